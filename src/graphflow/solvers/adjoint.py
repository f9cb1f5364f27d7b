"""diffrax's adjoints own the integration loop. These two change how it is run."""

import functools
from collections.abc import Callable
from typing import Any

import diffrax
import equinox as eqx
import jax
from jaxtyping import Array, Float

from graphflow.solvers.control import EvenSteps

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

        scan = functools.partial(_scan, options["stepsize_controller"])
        return self._loop(inner_while_loop=save_loop, outer_while_loop=scan, **options)


class TrustedTimes(diffrax.AbstractAdjoint):
    """Runs `adjoint` on the times as they were before diffrax checked them.

    `solve` has checked them already. diffrax's check is then dead code, and with it a
    host callback that would keep the program from being exported or cached.
    """

    adjoint: diffrax.AbstractAdjoint
    ts: Float[Array, " times"]

    def loop(self, *, saveat: diffrax.SaveAt, **options: Any) -> Any:  # type: ignore[override]
        is_part = lambda x: isinstance(x, diffrax.SubSaveAt)
        parts = lambda saveat: jax.tree.leaves(saveat.subs, is_part)
        times = lambda saveat: [p.ts for p in parts(saveat) if p.ts is not None]
        return self.adjoint.loop(
            saveat=eqx.tree_at(times, saveat, [self.ts]), **options
        )


def _scan(
    grid: EvenSteps,
    unfinished: Callable,
    step: Callable,
    state: Any,
    max_steps: int,
    buffers: Any,
) -> Any:
    def advance(_: Array, state: Any) -> Any:
        # The grid ends at t1 exactly. This drops diffrax's rounding to it, whose
        # hundred `nextafter` calls take seconds to compile for a GPU.
        state = step(state)
        stop = grid.time(*state.controller_state)
        return eqx.tree_at(lambda state: state.tnext, state, stop)

    state = jax.tree.map(jax.numpy.asarray, state)
    unroll = max_steps <= _MOST_UNROLLED
    return jax.lax.fori_loop(0, max_steps, advance, state, unroll=unroll)
