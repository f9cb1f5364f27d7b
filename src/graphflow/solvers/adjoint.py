"""diffrax's adjoints own the integration loop. These two change how it is run."""

from collections.abc import Callable
from typing import Any

import diffrax
import equinox as eqx
import jax
from jaxtyping import Array, Float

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
    unfinished: Callable, step: Callable, state: Any, max_steps: int, buffers: Any
) -> Any:
    state = jax.tree.map(jax.numpy.asarray, state)
    unroll = max_steps <= _MOST_UNROLLED
    return jax.lax.fori_loop(0, max_steps, lambda _, x: step(x), state, unroll=unroll)
