"""What `solve` returns, and what it raises."""

import enum
from typing import Any

import equinox as eqx
from jaxtyping import Array, Bool, Float

from graphflow.fields.base import State


class Status(enum.IntEnum):
    """How a solve ended; `sol.stats["status"]` holds the number."""

    OK = 0
    DIVERGED = 1
    OUT_OF_STEPS = 2
    SOLVER_FAILED = 3
    INVALID_TIMES = 4
    INACCURATE = 5


class SolveError(RuntimeError):
    """A solve failed. `status` says how, and `time` how far it came."""

    def __init__(self, status: Status, time: float) -> None:
        super().__init__(status, time)
        self.status, self.time = status, time

    def __str__(self) -> str:
        return _EXPLANATIONS[self.status].format(time=f"t = {self.time:.4g}")


_EXPLANATIONS = {
    Status.DIVERGED: (
        "The solve diverged at {time}: the state is non-finite there, or grows too "
        "fast for any step. Raising max_steps will not help. Check the field's signs "
        "and coefficients or, with fixed steps, take more of them."
    ),
    Status.OUT_OF_STEPS: (
        "The solve ran out of steps at {time}, with the state still finite. Raise "
        "max_steps or loosen rtol and atol; if the field is stiff, normalise it or use "
        "an implicit solver."
    ),
    Status.SOLVER_FAILED: "An implicit step failed at {time}. Take more steps.",
    Status.INACCURATE: (
        "Exponential cannot meet rtol in so few steps. Leave steps out, or raise it or "
        "the degree."
    ),
    Status.INVALID_TIMES: "t1 must be finite, and ts must rise from 0 up to t1.",
}


class Solution(eqx.Module):
    """The outcome of `solve`. Where `ok` is false, `state` and `observed` are NaN."""

    state: State
    """The state at `t1`."""
    ts: Float[Array, " times"] | None
    observed: dict[str, Any]
    """Each observer's values, with a leading axis over `ts`."""
    ok: Bool[Array, ""]
    stats: dict[str, Array]
    """diffrax's counts of steps, the `status`, and `t_reached`."""
