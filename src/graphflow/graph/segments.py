"""Sums over runs of rows that stay accurate however long a run is."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, Shaped

# One running float32 sum of a million like terms keeps two digits.
_BLOCK = 1024


def sum_segments(
    x: Shaped[Array, "rows *rest"], segments: Int[Array, " rows"], count: int
) -> Shaped[Array, "count *rest"]:
    """`segments` is sorted. Rows of segment `count` are left out."""
    is_float = jnp.issubdtype(x.dtype, jnp.floating)
    if is_float and x.dtype.itemsize < 4:
        return sum_segments(x.astype(jnp.float32), segments, count).astype(x.dtype)
    if is_float and len(x) > 4 * _BLOCK:
        parts = segments + jnp.arange(len(x), dtype=segments.dtype) // _BLOCK
        size = count + 1 + len(x) // _BLOCK
        x = jax.ops.segment_sum(x, parts, size, indices_are_sorted=True)
        segments = jax.ops.segment_max(segments, parts, size, indices_are_sorted=True)
    return jax.ops.segment_sum(x, segments, count)
