"""Reducing a whole array, which XLA does at a tenth of a CPU's speed."""

from typing import Any

import jax.numpy as jnp
from jax.interpreters import ad
from jaxtyping import Array, Float

from graphflow.ops.accelerated import accelerated_primitive
from graphflow.ops.fusion import materialize

Scalar = Float[Array, ""]

_SMALL = 1024


def total(x: Float[Array, "..."]) -> Scalar:
    """`x.sum()`, several times faster on a CPU."""
    return total_and_largest(x)[0]


def total_and_largest(x: Float[Array, "..."]) -> tuple[Scalar, Scalar]:
    """`x.sum()`, and the largest `|x|`. The second may pass over a NaN."""
    suits_kernel = jnp.issubdtype(x.dtype, jnp.floating) and x.size > _SMALL
    summed, largest = _totals_p.bind(x) if suits_kernel else _totals(x)
    return summed, largest


def _totals(x: Array) -> list[Array]:
    # Fused with what computes x, a sum is up to 30 times slower still.
    x = materialize(x)
    return [x.sum(), abs(x).max(initial=0)]


def _totals_on_cpu(x: Array) -> list[Array]:
    from graphflow.ops.cpu.totals import totals  # Numba is slow to import.

    return totals(x)


def _transpose_of_sum(cotangents: Any, x: Any) -> list[Array]:
    return [jnp.broadcast_to(ad.instantiate_zeros(cotangents[0]), x.aval.shape)]


_totals_p = accelerated_primitive(_totals, _totals_on_cpu)
ad.primitive_transposes[_totals_p] = _transpose_of_sum
