"""How each kind of device computes the sparse primitives.

`portable` takes one lane. The kernels take the result's shape first, and operands with
a leading axis of lanes, of length one where they are shared. Their modules are slow to
import, so each is imported when it is first needed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from graphflow.graph import Pattern


class Lowerings(NamedTuple):
    portable: Callable[..., Array]
    cpu: Callable[..., Array]
    gpu: Callable[..., Array] | None = None


def has_gpu_kernels() -> bool:
    """Triton, which compiles them, needs an NVIDIA card from Ampere on."""
    device = jax.local_devices()[0]
    return "NVIDIA" in device.device_kind and float(device.compute_capability) >= 8


def _multiply(pattern: Pattern, values: Array, x: Array, transpose: bool) -> Array:
    messages = values[:, None] * _spread(pattern, x, not transpose)
    return _reduce("sum", pattern, messages, transpose)


def _reduce(
    how: str, pattern: Pattern, values: Array, transpose: bool, signed: bool = True
) -> Array:
    rows = pattern.columns if transpose else pattern.rows
    count = pattern.matrix_shape[transpose]
    return getattr(jax.ops, f"segment_{how}")(
        _allowed(values, signed), rows, count, indices_are_sorted=not transpose
    )


def _allowed(values: Array, signed: bool) -> Array:
    return values if signed else jnp.where(values < 0, jnp.nan, values)


def _spread(pattern: Pattern, values: Array, transpose: bool) -> Array:
    return values[pattern.columns if transpose else pattern.rows]


def _pairwise(pattern: Pattern, a: Array, b: Array, distance: bool) -> Array:
    a, b = a[pattern.rows], b[pattern.columns]
    return (jnp.square(a - b) if distance else a * b).sum(-1)


def _by_rows(
    pattern: Pattern, values: Array, transpose: bool
) -> tuple[Array, Array, Array]:
    """The offsets, columns and values of the matrix, or of its transpose."""
    if not transpose:
        return pattern.row_offsets, pattern.columns, values
    # Outside the kernel, so that XLA reorders once for all products of a solve.
    order = pattern.entries_by_column
    values = jnp.take_along_axis(values, order, 1, mode="promise_in_bounds")
    return pattern.column_offsets, pattern.rows_by_column, values


def _multiply_on_cpu(
    result: Any, pattern: Pattern, values: Array, x: Array, transpose: bool
) -> Array:
    from graphflow.ops.cpu import kernels

    name = kernels.custom_call(kernels.matrix_product, x.dtype, x.shape[-1])
    return jax.ffi.ffi_call(name, result)(*_by_rows(pattern, values, transpose), x)


def _pairwise_on_cpu(
    result: Any, pattern: Pattern, a: Array, b: Array, distance: bool
) -> Array:
    from graphflow.ops.cpu import kernels

    name = kernels.custom_call(kernels.pairwise, b.dtype, b.shape[-1], distance)
    return jax.ffi.ffi_call(name, result)(pattern.row_offsets, pattern.columns, a, b)


def _rows_on_cpu(
    kernel: str,
    result: Any,
    pattern: Pattern,
    values: Array,
    transpose: bool,
    **flags: bool,
) -> Array:
    from graphflow.ops.cpu import kernels, rows

    name = kernels.custom_call(
        getattr(rows, kernel), values.dtype, transpose, *flags.values()
    )
    index = pattern.row_offsets, pattern.columns
    if transpose and kernel != "spread":
        index = pattern.column_offsets, pattern.entries_by_column
    return jax.ffi.ffi_call(name, result)(*index, values[..., None])


def _multiply_on_gpu(
    result: Any, pattern: Pattern, values: Array, x: Array, transpose: bool
) -> Array:
    from graphflow.ops import gpu

    return gpu.product(result, *_by_rows(pattern, values, transpose), x)


def _sum_on_gpu(
    result: Any, pattern: Pattern, values: Array, transpose: bool, signed: bool
) -> Array:
    column = jax.ShapeDtypeStruct((*result.shape, 1), result.dtype)
    ones = jnp.ones((1, pattern.matrix_shape[not transpose], 1), values.dtype)
    return _multiply_on_gpu(column, pattern, _allowed(values, signed), ones, transpose)


MULTIPLY = Lowerings(_multiply, _multiply_on_cpu, _multiply_on_gpu)
MAXIMUM = Lowerings(partial(_reduce, "max"), partial(_rows_on_cpu, "maximum"))
SUM = Lowerings(partial(_reduce, "sum"), partial(_rows_on_cpu, "total"), _sum_on_gpu)
SPREAD = Lowerings(_spread, partial(_rows_on_cpu, "spread"))
PAIRWISE = Lowerings(_pairwise, _pairwise_on_cpu)
