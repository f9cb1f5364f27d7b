"""Step control for the gradient, where the state's own error says nothing.

At or near an equilibrium every step looks exact, so steps would grow without limit.
The state stays right, but perturbations of it, and so the gradient, blow up.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from graphflow.fields.base import Scalar, State
from graphflow.solvers.control import Adaptive

# Below this share of the tolerance, the error is not what limits the step.
_QUIET = 0.02
# Below this relative change, the tolerance is too coarse to see what moves.
_STILL = 0.01
_POWER_ITERATIONS = 8


class _Modes(NamedTuple):
    """The Jacobian's fastest mode, as measured at some time."""

    speed: Scalar
    decays: Bool[Array, ""]
    stale_after: Scalar


class Guarded(Adaptive):
    """While the error is quiet, steps are as short as a generic state would need."""

    rate: Callable[[Scalar, State, Any], State] = eqx.field(static=True)
    stable_length: float = eqx.field(static=True)
    """The solver is stable for decaying modes up to this `h·|λ|`."""
    active: Bool[Array, ""]
    end: Scalar

    def init(self, *args: Any) -> tuple:  # type: ignore[override]
        t1, _ = super().init(*args)
        return t1, _Modes(jnp.zeros_like(t1), jnp.bool(False), -jnp.ones_like(t1))

    def limit(
        self,
        t0: Scalar,
        t1: Scalar,
        y0: State,
        y1: State,
        args: Any,
        error: Scalar,
        order: int,
        modes: _Modes,
    ) -> tuple[Scalar, Scalar, _Modes]:
        still = self.size(jax.tree.map(jnp.subtract, y1, y0)) < _STILL * self.size(y0)
        quiet = self.active & ((error < _QUIET) | still) & (t1 < self.end)
        arrays, static = eqx.partition((t0, y0, args), eqx.is_array)
        measure = lambda: self._measure(
            *eqx.combine(jax.lax.stop_gradient(arrays), static)
        )
        modes = jax.lax.cond(quiet & (t0 > modes.stale_after), measure, lambda: modes)

        def longest(t: Scalar) -> Scalar:
            # Decaying modes die out, so by time t those faster than 1/t have gone.
            length = self.fraction(order) * jnp.maximum(
                1, modes.decays * t * modes.speed
            )
            step = jnp.minimum(length, 0.8 * self.stable_length) / modes.speed
            return jax.lax.stop_gradient(jnp.where(quiet & (step > 0), step, jnp.inf))

        return longest(t0), longest(t1), modes

    def _measure(self, t: Scalar, y: State, args: Any) -> _Modes:
        """Power iteration on finite differences, which every field allows."""
        here, tiny = self.rate(t, y, args), jnp.finfo(t.dtype).tiny
        nudge = jnp.finfo(t.dtype).eps ** 0.5 * (1 + self.size(y))

        def iterate(_: int, carry: tuple) -> tuple:
            v = jax.tree.map(lambda x: x / (self.size(carry[1]) + tiny), carry[1])
            there = self.rate(t, jax.tree.map(lambda y, v: y + nudge * v, y, v), args)
            return v, jax.tree.map(lambda a, b: (a - b) / nudge, there, here)

        _, graph, _ = args
        start = jax.tree.map(lambda x: graph.zero_padding(_scrambled(x)), y)
        v, image = jax.lax.fori_loop(0, _POWER_ITERATIONS, iterate, (start, start))
        speed = self.size(image)
        residual = self.size(jax.tree.map(lambda a, b: a + speed * b, image, v))
        return _Modes(1.1 * speed, residual < speed, 2 * t + 1 / speed)


def _scrambled(x: Array) -> Array:
    """Noise that is cheap to compile, and that padding leaves unchanged."""
    k = jnp.arange(1, x.size + 1, dtype=jnp.uint32) * jnp.uint32(2654435761)
    k = (k ^ (k >> 15)) * jnp.uint32(2246822519)
    return ((k >> 16).astype(x.dtype) - 2**15).reshape(x.shape)


def is_differentiated(tree: Any) -> Bool[Array, ""]:
    """True only while a derivative is being taken in some leaf."""
    return _under_jvp(jax.tree.leaves(eqx.filter(tree, eqx.is_inexact_array))) > 0


@jax.custom_jvp
def _under_jvp(leaves: list[Array]) -> Scalar:
    return jnp.float32(0)


_under_jvp.defjvp(lambda leaves, tangents: (jnp.float32(1), jnp.float32(0)))
