"""Step-size controllers that stop as soon as the state diverges."""

from collections.abc import Callable
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from diffrax import RESULTS
from jaxtyping import Array, Bool, Int

from graphflow.fields.base import Scalar, State
from graphflow.ops.totals import total, total_and_largest

_SAFETY, _MOST_SHRINK, _MOST_GROWTH = 0.9, 0.2, 10.0
# No entry's error may pass this many tolerances, or this share of its size.
_WORST_TOLERANCES, _WORST_SHARE = 100, 0.05


def all_finite(state: State) -> Bool[Array, ""]:
    """By a sum, which is fast. A state so large that it overflows has diverged too."""
    return jnp.isfinite(sum(map(total, jax.tree.leaves(jax.lax.stop_gradient(state)))))


def root_mean_square(state: State) -> Scalar:
    """In units of the largest entry, so that squares neither overflow nor vanish."""
    leaves = jax.tree.leaves(jax.lax.stop_gradient(state))
    largest = jnp.stack([total_and_largest(x)[1] for x in leaves]).max()
    unit = jnp.where((largest > 0) & (largest < jnp.inf), largest, 1)
    squares = sum(total(jnp.square(x / unit)) for x in leaves)
    return unit * jnp.sqrt(squares / sum(x.size for x in leaves))


class Adaptive(diffrax.AbstractAdaptiveStepSizeController):
    """The classical integral controller, on the root mean square of the scaled error.

    It differs from `diffrax.PIDController` in reading the state once per step, in
    bounding the worst entry's error too, and in failing as soon as a step is too short
    to advance the time.
    """

    rtol: Scalar
    atol: Scalar
    real_share: Scalar
    """Of the nodes. Padding holds zeros, which would dilute every mean."""
    norm: Callable[[State], Scalar] = eqx.field(
        default=root_mean_square, static=True, kw_only=True
    )

    def size(self, state: State) -> Scalar:
        return root_mean_square(state) / jnp.sqrt(self.real_share)

    def fraction(self, order: int) -> Scalar:
        """Roughly the share of a mode's time constant that one step can cover."""
        return 2 * self.rtol ** (1 / order)

    def limit(
        self,
        t0: Scalar,
        t1: Scalar,
        y0: State,
        y1: State,
        args: Any,
        error: Scalar,
        order: int,
        memory: Any,
    ) -> tuple[Any, Any, Any]:
        """The longest steps allowed from `t0` and from `t1`, and what to remember."""
        return jnp.inf, jnp.inf, memory

    def wrap(self, direction: Any) -> "Adaptive":
        return self

    def init(
        self,
        terms: Any,
        t0: Any,
        t1: Any,
        y0: State,
        dt0: Any,
        args: Any,
        func: Any,
        error_order: Any,
    ) -> tuple:
        size, rate = self.size(y0), self.size(func(terms, t0, y0, args))
        natural = jnp.where(
            size > self.atol, self.fraction(error_order) * size / rate, 0.01
        )
        step = jnp.fmin(jnp.where(natural > 0, natural, jnp.nan), (t1 - t0) / 4)
        return t0 + jax.lax.stop_gradient(step), None

    def adapt_step_size(
        self,
        t0: Any,
        t1: Any,
        y0: State,
        y1: State,
        args: Any,
        y_error: State,
        error_order: Any,
        controller_state: Any,
    ) -> tuple:
        def scaled(before: Array, after: Array, error: Array) -> Array:
            return error / (
                self.atol + self.rtol * jnp.maximum(abs(before), abs(after))
            )

        errors = jax.lax.stop_gradient(jax.tree.map(scaled, y0, y1, y_error))
        squares = jax.tree.leaves(jax.tree.map(jnp.square, errors))
        sums, largest = zip(*map(total_and_largest, squares), strict=True)
        count = sum(x.size for x in squares) * self.real_share
        mean = sum(sums) / count
        # A mean over a large graph can hide one node that has gone quite wrong.
        worst = jnp.stack(largest).max()
        allowed = jnp.clip(_WORST_SHARE / self.rtol, 1, _WORST_TOLERANCES)
        error = jnp.sqrt(jnp.maximum(mean, worst / allowed**2))
        now, later, memory = self.limit(
            t0, t1, y0, y1, args, error, error_order, controller_state
        )
        accepted = (error < 1) & (t1 - t0 <= 2 * now)
        factor = jnp.nan_to_num(_SAFETY * error ** (-1 / error_order), nan=0)
        factor = jnp.clip(factor, jnp.where(accepted, 1, _MOST_SHRINK), _MOST_GROWTH)
        step = jnp.minimum((t1 - t0) * factor, jnp.where(accepted, later, now))
        start = jnp.where(accepted, t1, t0)
        stop = start + jax.lax.stop_gradient(step).astype(start.dtype)
        # An accepted step may have been cut short by the end of the interval.
        resolution = 4 * jnp.finfo(start.dtype).eps * abs(start)
        alive = jnp.where(accepted, t1 > t0, stop - start > resolution)
        result = RESULTS.where(alive, RESULTS.successful, RESULTS.nonfinite)
        return accepted, start, stop, False, memory, result


class EvenSteps(diffrax.AbstractStepSizeController):
    """Exactly `count` steps of equal length."""

    count: int | Int[Array, ""]

    def wrap(self, direction: Any) -> "EvenSteps":
        return self

    def init(self, terms: Any, t0: Any, t1: Any, *rest: Any) -> tuple:  # type: ignore[override]
        return self.time(1, t0, t1), (jnp.asarray(1), t0, t1)

    def adapt_step_size(
        self, t0: Any, t1: Any, y0: State, y1: State, *rest: Any
    ) -> tuple:  # type: ignore[override]
        done, start, end = rest[-1]
        finite = all_finite(y1)
        result = RESULTS.where(finite, RESULTS.successful, RESULTS.nonfinite)
        # Time stands still after a divergence, so that the end tells when it was.
        done = jnp.where(finite, done, done - 1)
        following = self.time(done + 1, start, end)
        return True, t1, following, False, (done + 1, start, end), result

    def time(self, k: Any, start: Array, end: Array) -> Array:
        """Where step `k` ends. The controller's state is these arguments."""
        fraction = jnp.asarray(k, start.dtype) / self.count
        return jnp.where(k < self.count, start + fraction * (end - start), end)
