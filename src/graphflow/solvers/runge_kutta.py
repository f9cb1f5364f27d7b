"""Explicit Runge–Kutta methods with their stages unrolled."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, ClassVar

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from graphflow.fields.base import Scalar, State
from graphflow.solvers.stepper import Solver


def combine(coefficients: Sequence[Any], states: Sequence[State]) -> State:
    """`Σ coefficient · state`, skipping the Python zeros of a tableau."""
    pairs = zip(coefficients, states, strict=True)
    scales, kept = zip(
        *((c, s) for c, s in pairs if not isinstance(c, float) or c), strict=True
    )
    total = lambda *xs: functools.reduce(operator.add, map(operator.mul, scales, xs))
    return jax.tree.map(total, *kept)


class _Interpolant(diffrax.AbstractLocalInterpolation):
    """A method's own interpolant, without the stack of stages that it would need."""

    t0: Scalar  # type: ignore[misc]
    t1: Scalar  # type: ignore[misc]
    y0: State
    y1: State
    h: Scalar
    rates: list[State]
    method: diffrax.AbstractERK

    def evaluate(self, t0: Any, t1: Any = None, left: bool = True) -> State:
        # It is linear, so on unit vectors it gives its weights.
        units = jnp.eye(2 + len(self.rates), dtype=self.h.dtype)
        weights = self.method.interpolation_cls(
            t0=self.t0, t1=self.t1, y0=units[0], y1=units[1], k=self.h * units[2:]
        ).evaluate(t0, t1, left)
        return combine(list(weights), [self.y0, self.y1, *self.rates])


class Unrolled(Solver, diffrax.AbstractAdaptiveSolver):
    """An explicit Runge–Kutta method of diffrax, with its steps and interpolant.

    diffrax loops over a buffer of stages. Written out, they fuse with the field, and
    their gradient is several times faster.
    """

    method: diffrax.AbstractERK = diffrax.Tsit5()

    @property
    def interpolation_cls(self) -> Any:  # type: ignore[override]
        return functools.partial(_Interpolant, method=self.method)

    def order(self, terms: Any) -> int | None:
        return self.method.order(terms)

    def init(self, terms: Any, t0: Any, t1: Any, y0: State, args: Any) -> State | None:
        # Where a step's last stage is the next one's first, it is carried over.
        return terms.vf(t0, y0, args) if self._tableau.fsal else None

    def step(
        self,
        terms: Any,
        t0: Any,
        t1: Any,
        y0: State,
        args: Any,
        solver_state: Any,
        made_jump: Any,
    ) -> tuple:
        tableau, h = self._tableau, terms.contr(t0, t1)
        rates = [solver_state if tableau.fsal else terms.vf(t0, y0, args)]
        advance = lambda row: combine([1.0, h], [y0, combine(row.tolist(), rates)])
        for row, c in zip(tableau.a_lower, tableau.c.tolist(), strict=True):
            y = advance(row)
            rates.append(terms.vf(t1 if c == 1 else t0 + c * (t1 - t0), y, args))
        y1 = y if tableau.fsal else advance(tableau.b_sol)
        error = None
        if tableau.b_error.any():
            error = combine([h], [combine(tableau.b_error.tolist(), rates)])
        dense = {"y0": y0, "y1": y1, "h": h, "rates": rates}
        carried = rates[-1] if tableau.fsal else None
        return y1, error, dense, carried, diffrax.RESULTS.successful

    @property
    def _tableau(self) -> diffrax.ButcherTableau:
        return self.method.tableau  # type: ignore[return-value]


class _Classical(diffrax.AbstractERK):
    tableau: ClassVar = diffrax.ButcherTableau(
        a_lower=(np.array([1 / 2]), np.array([0, 1 / 2]), np.array([0, 0, 1.0])),
        b_sol=np.array([1, 2, 2, 1]) / 6,
        b_error=np.zeros(4),
        c=np.array([1 / 2, 1 / 2, 1]),
    )
    interpolation_cls: ClassVar = (
        diffrax.ThirdOrderHermitePolynomialInterpolation.from_k
    )

    def order(self, terms: Any) -> int:
        return 4


class RK4(Unrolled):
    """The classical fourth-order method. It has no error estimate: pass `steps`."""

    method: diffrax.AbstractERK = _Classical()
