"""Affine fields, solved by a polynomial whose error is known beforehand.

For `f(x) = Jx + b`, the exact step is `x + ∫₀ʰ exp(sJ) ds · f(x)`. With the spectrum
mapped into the unit disc, `M = (J - center) / radius`, that integral is expanded in
Chebyshev polynomials of M if the spectrum is real. Otherwise it is expanded in powers
of M, which for attention is uniformisation. Either basis has norm at most 1, so the
error is at most the sum of the coefficients left out.
"""

import functools
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, Float, Int

from graphflow import ops
from graphflow.fields import Disc
from graphflow.fields.base import Scalar, State
from graphflow.solvers.runge_kutta import combine
from graphflow.solvers.stepper import Solver

# The smallest radius to work with: a point spectrum still needs a scale.
_TINY = 1e-2


class _Series(diffrax.AbstractLocalInterpolation):
    """The solution anywhere within a step, from that step's basis."""

    t0: Scalar  # type: ignore[misc]
    t1: Scalar  # type: ignore[misc]
    y0: State
    basis: State
    disc: Disc

    def evaluate(self, t0: Any, t1: Any = None, left: bool = True) -> State:
        terms = len(jax.tree.leaves(self.basis)[0])
        weights = _coefficients(self.disc, t0 - self.t0, terms)
        total = lambda y, basis: (
            y + jnp.tensordot(weights, basis, 1, precision="highest")
        )
        return jax.tree.map(total, self.y0, self.basis)


class Exponential(Solver):
    """Solves an affine field to within `rtol` of the size of the state, without stages.

    Each step applies a polynomial of the given `degree` in J, at one evaluation of the
    field per degree, and `solve` takes the fewest equal steps that meet the tolerance.
    A degree that reaches `t1` in one step is cheapest: see `reaching`.
    """

    degree: int = eqx.field(default=16, static=True)
    disc: Disc | None = None
    """Set by `solve`, from the field's `spectrum`."""

    def __check_init__(self) -> None:
        if self.degree < 2:
            raise ValueError(f"degree must be at least 2, not {self.degree}.")

    @classmethod
    def reaching(
        cls, t1: float, rtol: float = 1e-4, real: bool = False
    ) -> "Exponential":
        """The lowest degree that takes normalised diffusion to `t1` in one step.

        `real` is for heat on an undirected graph; attention needs more terms.

        >>> Exponential.reaching(9, real=True).degree, Exponential.reaching(9).degree
        (14, 23)
        """
        degree = 2
        while _reach(degree, real, rtol / max(t1, _TINY), np) < 1.001 * t1:
            degree += 1
        return cls(degree)

    def fitted(self, disc: Disc, dtype: Any) -> "Exponential":
        if not disc.norms:
            raise ValueError(
                "Exponential cannot bound its error for this sum, whose terms are "
                "normalised in different ways. Use the default solver."
            )
        center, radius = (
            jax.lax.stop_gradient(jnp.asarray(x, dtype)) for x in disc[:2]
        )
        return Exponential(
            self.degree, disc._replace(center=center, radius=jnp.maximum(radius, _TINY))
        )

    def steps_needed(self, t1: Scalar, rtol: Scalar) -> Int[Array, ""]:
        center, radius, real, _ = self._disc
        # Modes that grow, or might, get steps over which they grow by at most e.
        growth = t1 * jnp.maximum(center + radius, 0)
        length = t1 * jnp.maximum(radius, self._disc.size / 2)
        allowed = rtol / jnp.exp(jnp.minimum(growth, 1)) / length
        steps = jnp.maximum(length / _reach(self.degree, real, allowed, jnp), growth)
        return jnp.ceil(jnp.clip(jnp.nan_to_num(steps), 1, 2**30)).astype(jnp.int32)

    @property
    def interpolation_cls(self) -> Any:  # type: ignore[override]
        return functools.partial(_Series, disc=self._disc)

    def order(self, terms: Any) -> int:
        return self.degree

    def step(
        self,
        terms: Any,
        t0: Any,
        t1: Any,
        y0: State,
        args: Any,
        solver_state: None,
        made_jump: Any,
    ) -> tuple:
        center, radius, real, _ = self._disc
        weights = _coefficients(self._disc, terms.contr(t0, t1), self.degree)
        rate, times_j = jax.linearize(lambda y: terms.vf(t0, y, args), y0)

        @jax.jit
        def following(v: State, previous: State | None = None) -> State:
            v = combine([1 / radius, -center / radius], [times_j(v), v])
            return v if previous is None else combine([2.0, -1.0], [v, previous])

        basis = [ops.materialize(rate)]
        while len(basis) < self.degree:
            previous = basis[-2] if real and len(basis) > 1 else None
            basis.append(ops.materialize(following(basis[-1], previous)))
        y1 = combine([1.0, *weights], [y0, *basis])
        dense = {"y0": y0, "basis": jax.tree.map(lambda *vs: jnp.stack(vs), *basis)}
        return y1, None, dense, None, diffrax.RESULTS.successful

    @property
    def _disc(self) -> Disc:
        if self.disc is None:
            raise ValueError("Exponential works through gf.solve.")
        return self.disc


def _coefficients(disc: Disc, h: Scalar, count: int) -> Float[Array, " count"]:
    """Of `∫₀ʰ exp(s(center + radius·z)) ds` in z, by a Fourier transform."""
    points = 2 * count + 16
    angles = np.pi * (np.arange(points) + 0.5) / points
    z = np.cos(angles) if disc.real else np.exp(1j * angles)
    waves = np.exp(-1j * np.arange(count)[:, None] * angles) / points
    if disc.real:
        waves = waves.real * np.where(np.arange(count), 2, 1)[:, None]
    dtype = h.dtype if disc.real else jnp.promote_types(h.dtype, jnp.complex64)
    rate = disc.center + disc.radius * z.astype(dtype)
    still = rate == 0
    values = jnp.where(still, h, jnp.expm1(h * rate) / jnp.where(still, 1, rate))
    return (waves.astype(dtype) * values).sum(1).real


def _reach(degree: int, real: bool, allowed: Any, xp: Any) -> Any:
    """The longest step, times the radius, whose error per unit length is `allowed`."""
    lengths, log_errors = _error_table(degree, real)
    # Copies, since JAX remembers a float64 array's precision across x64 scopes.
    log_allowed = xp.log(allowed)
    table = (x.astype(log_allowed.dtype) for x in (log_errors, np.log(lengths)))
    return xp.exp(xp.interp(log_allowed, *table))


@functools.cache
def _error_table(degree: int, real: bool) -> tuple[np.ndarray, np.ndarray]:
    """Step lengths, and the logarithm of the error per unit length that each makes."""
    longest = degree**2 / 4 if real else degree / 1.2
    lengths = np.geomspace(1e-12 ** (4 / (degree + 2)), longest, 1000)
    if real:
        orders = np.arange(degree, 4 * degree + 20)[:, None]
        left_out = 2 * scipy.special.ive(orders, lengths).sum(0)
    else:
        left_out = scipy.special.gammainc(degree, lengths)
    # An upper sum of the integral over the step. The 2 is for ‖f(x)‖ ≤ 2·radius·‖x‖.
    errors = 2 * np.cumsum(left_out * np.diff(lengths, prepend=0)) / lengths
    return lengths, np.log(np.maximum(errors, 1e-300))
