"""GraphCON's layer, as a solver."""

from typing import Any

from diffrax import RESULTS

from graphflow.fields.base import State
from graphflow.solvers.runge_kutta import combine
from graphflow.solvers.stepper import Stepper


class VelocityFirst(Stepper):
    """`v⁺ = v + h·force(x, v)`, then `x⁺ = x + h·v⁺`, for a state `(x, v)`.

    Without damping this is symplectic Euler, under which oscillations keep their size.
    """

    def order(self, terms: Any) -> int:
        return 1

    def advance(
        self, terms: Any, t0: Any, t1: Any, y0: State, args: Any, memory: None
    ) -> tuple:
        if not (isinstance(y0, tuple) and len(y0) == 2):
            raise ValueError("VelocityFirst needs a state (features, velocities).")
        (x, v), h = y0, terms.contr(t0, t1)
        v = combine([1.0, h], [v, terms.vf(t0, (x, v), args)[1]])
        x = combine([1.0, h], [x, terms.vf(t0, (x, v), args)[0]])
        return (x, v), None, RESULTS.successful
