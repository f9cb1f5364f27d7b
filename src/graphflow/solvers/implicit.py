"""Implicit steps by Newton–Krylov iteration, which needs only products with J."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from diffrax import RESULTS
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import gmres
from jaxtyping import Array

from graphflow.fields.base import Scalar, State
from graphflow.solvers.stepper import Stepper

_NEWTON_STEPS, _RESTART, _MOST_RESTARTS = 30, 16, 100


class ImplicitEuler(Stepper):
    """`x⁺ = x + h·field(x⁺)`: stable for diffusion at any step.

    Neither the step nor its gradient builds a Jacobian.
    """

    def order(self, terms: Any) -> int:
        return 1

    def advance(
        self, terms: Any, t0: Any, t1: Any, y0: State, args: Any, memory: None
    ) -> tuple:
        rate = lambda y: terms.vf(t1, y, args)
        y1, result = solve_implicit(rate, terms.contr(t0, t1), y0, guess=y0)
        return y1, None, result


def solve_implicit(
    rate: Callable[[State], State], h: Scalar, known: State, guess: State
) -> tuple[State, RESULTS]:
    """The y with `y = known + h·rate(y)`, differentiated as an implicit function."""
    known, unravel = ravel_pytree(known)
    residual = lambda y: y - known - h * ravel_pytree(rate(unravel(y)))[0]
    start = jax.lax.stop_gradient(ravel_pytree(guess)[0])
    y, last_change = jax.lax.custom_root(
        residual, start, _newton, _tangent, has_aux=True
    )
    converged = jax.lax.stop_gradient(last_change) <= _tolerance(y)
    return unravel(y), RESULTS.where(
        converged, RESULTS.successful, RESULTS.nonlinear_max_steps_reached
    )


def _tolerance(x: Array) -> float:
    """About 1e-4 in float32 and 1e-9 in float64."""
    return float(jnp.finfo(x.dtype).eps) ** 0.57


def _krylov(matvec: Callable, b: Array) -> Array:
    """GMRES; NaN, rather than a wrong answer, if it fails to converge."""
    # GMRES has absolute thresholds inside, so it gets a right-hand side of size one.
    scale = jnp.maximum(abs(b).max(), jnp.finfo(b.dtype).tiny)
    b, tolerance = b / scale, _tolerance(b)
    x, _ = gmres(
        matvec,
        b,
        tol=tolerance / 10,
        restart=_RESTART,
        maxiter=_MOST_RESTARTS,
        solve_method="incremental",
    )
    solved = jnp.linalg.norm(matvec(x) - b) <= tolerance**0.5 * jnp.linalg.norm(b)
    return jnp.where(solved, scale * x, jnp.nan)


def _tangent(matvec: Callable, b: Array) -> Array:
    return jax.lax.custom_linear_solve(matvec, b, _krylov, transpose_solve=_krylov)


def _newton(residual: Callable, y: Array) -> tuple[Array, Scalar]:
    """A root, and the relative size of the last correction."""

    def unfinished(carry: tuple) -> Array:
        y, change, count = carry
        return (change > _tolerance(y)) & (count < _NEWTON_STEPS)

    def correct(carry: tuple) -> tuple:
        y, _, count = carry
        value, matvec = jax.linearize(residual, y)
        correction = _krylov(matvec, value)
        size = jnp.maximum(abs(y).max(), jnp.finfo(y.dtype).tiny)
        return y - correction, abs(correction).max() / size, count + 1

    return jax.lax.while_loop(unfinished, correct, (y, jnp.ones((), y.dtype), 0))[:2]
