"""Plain backpropagation through a short, fixed number of steps."""

from collections.abc import Callable
from typing import Any

import diffrax
import equinox as eqx
import jax

# Unrolled steps need no copies into a stack, but each is compiled separately.
_MOST_UNROLLED = 12


class StoredSteps(diffrax.AbstractAdjoint):
    """Keeps what every step computed, so that the gradient recomputes nothing.

    For fixed `steps` only. It is the fastest adjoint, and its memory grows with the
    number of steps.
    """

    def loop(
        self,
        *,
        throw: Any,
        passed_solver_state: Any,
        passed_controller_state: Any,
        **options: Any,
    ) -> Any:  # type: ignore[override]
        def save_loop(*args: Any, **kwargs: Any) -> Any:
            return eqx.internal.while_loop(*args, kind="checkpointed", **kwargs)

        return self._loop(inner_while_loop=save_loop, outer_while_loop=_scan, **options)


def _scan(
    unfinished: Callable, step: Callable, state: Any, max_steps: int, buffers: Any
) -> Any:
    state = jax.tree.map(jax.numpy.asarray, state)
    unroll = max_steps <= _MOST_UNROLLED
    return jax.lax.fori_loop(0, max_steps, lambda _, x: step(x), state, unroll=unroll)
