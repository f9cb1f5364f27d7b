"""Step-size controllers that stop as soon as the state diverges."""

from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from diffrax import RESULTS
from jaxtyping import Array, Bool

from graphflow.fields.base import State


def all_finite(state: State) -> Bool[Array, ""]:
    return jnp.stack([jnp.isfinite(x).all() for x in jax.tree.leaves(state)]).all()


class Adaptive(diffrax.PIDController):
    """diffrax's controller, failing once a step is too short to advance the time."""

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
        # Begin with a fraction of the time in which the state changes by its own size.
        size, rate = self.norm(y0), self.norm(func(terms, t0, y0, args))
        natural = jnp.where(size > self.atol, 0.2 * size / rate, 0.01)
        dt0 = jax.lax.stop_gradient(jnp.minimum(natural, (t1 - t0) / 4))
        return super().init(terms, t0, t1, y0, dt0, args, func, error_order)

    def adapt_step_size(self, t0: Any, t1: Any, *rest: Any) -> tuple:  # type: ignore[override]
        *decision, result = super().adapt_step_size(t0, t1, *rest)
        accepted, start, stop = decision[:3]
        resolution = 4 * jnp.finfo(start.dtype).eps * jnp.abs(start)
        # An accepted step may have been cut short by the end of the interval.
        alive = jnp.where(accepted, t1 > t0, stop - start > resolution)
        return *decision, RESULTS.where(alive, result, RESULTS.nonfinite)


class EvenSteps(diffrax.AbstractStepSizeController):
    """Exactly `count` steps of equal length."""

    count: int = eqx.field(static=True)

    def wrap(self, direction: Any) -> "EvenSteps":
        return self

    def init(self, terms: Any, t0: Any, t1: Any, *rest: Any) -> tuple:  # type: ignore[override]
        return self._grid(t0, t1, 1), (jnp.asarray(1), t0, t1)

    def adapt_step_size(
        self, t0: Any, t1: Any, y0: State, y1: State, *rest: Any
    ) -> tuple:  # type: ignore[override]
        done, start, end = rest[-1]
        result = RESULTS.where(all_finite(y1), RESULTS.successful, RESULTS.nonfinite)
        following = self._grid(start, end, done + 1)
        return True, t1, following, False, (done + 1, start, end), result

    def _grid(self, start: Array, end: Array, k: Any) -> Array:
        fraction = jnp.asarray(k, start.dtype) / self.count
        return jnp.where(k < self.count, start + fraction * (end - start), end)
