"""Primitives that tell `jax.shard_map` over which mesh axes their results vary."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import Primitive


class Varying(Primitive):
    """Its operands are made to vary alike, which sums the gradient of a shared one."""

    def bind(self, *operands: Any, **params: Any) -> Any:
        if jax.sharding.get_abstract_mesh().manual_axes:
            own = [jax.typeof(x).manual_axis_type.varying for x in operands]
            operands = tuple(
                jax.lax.pcast(x, tuple(frozenset().union(*own) - axes), to="varying")
                for x, axes in zip(operands, own, strict=True)
            )
        return super().bind(*operands, **params)


def result_type(shape: tuple[int, ...], dtype: Any, operands: Sequence[Any]) -> Any:
    """For the abstract evaluation of a `Varying` primitive."""
    first = operands[0]
    whole = first.sharding.update(spec=jax.P())
    return first.update(shape=shape, dtype=dtype, weak_type=False, sharding=whole)
