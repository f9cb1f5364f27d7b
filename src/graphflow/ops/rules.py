"""What the JAX primitives on a `Pattern` share: shapes, batching and lowering.

The operands are a pattern's six arrays and one or two more. Any of them may have one
leading batch axis, into which `vmap` folds its own; the batch shares the others.
"""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from graphflow.graph import Pattern
from graphflow.ops.lowerings import Lowerings, has_gpu_kernels
from graphflow.ops.varying import Varying, result_type

KERNEL_DTYPES = ("float32", "float64")

_FLAGS = "distance", "signed", "transpose"
# Of the operands, without a batch axis.
_ranks: dict[Primitive, tuple[int, ...]] = {}


def define(name: str, ways: Lowerings, ranks: tuple[int, ...]) -> Primitive:
    """`ranks` are those of the operands after the pattern."""
    primitive = Varying(f"graphflow_{name}")
    _ranks[primitive] = (1,) * len(Pattern._fields) + ranks

    def anywhere(*operands: Array, **params: bool) -> Array:
        axes = [0 if batch else None for batch in _batch_shapes(primitive, operands)]
        lane = lambda *xs: ways.portable(Pattern(*xs[:6]), *xs[6:], **params)
        return (jax.vmap(lane, axes) if 0 in axes else lane)(*operands)

    def by_kernel(kernel: Callable, *operands: Array, **params: bool) -> Array:
        dense = operands[-1]
        if dense.dtype.name not in KERNEL_DTYPES or not all(x.size for x in operands):
            return anywhere(*operands, **params)
        result, _ = primitive.abstract_eval(*map(jax.typeof, operands), **params)
        batches = _batch_shapes(primitive, operands)
        full = [
            x if batch else x[None] for x, batch in zip(operands, batches, strict=True)
        ]
        shape = result.shape if any(batches) else (1, *result.shape)
        out = jax.ShapeDtypeStruct(shape, result.dtype)
        lanes = kernel(out, Pattern(*full[:6]), *full[6:], **params)
        return lanes.reshape(result.shape)

    def rule(kernel: Callable | None) -> Callable:
        function = functools.partial(by_kernel, kernel) if kernel else anywhere
        return mlir.lower_fun(_widened(function), multiple_results=False)

    def on_cuda(context: Any, *operands: Any, **params: bool) -> Any:
        # An exported program must run on any card, and under later versions of JAX.
        is_exported = context.module_context.lowering_parameters.for_export
        kernel = ways.gpu if not is_exported and has_gpu_kernels() else None
        with warnings.catch_warnings():  # Every JAX that we allow has this backend.
            warnings.filterwarnings("ignore", "The Pallas Triton backend is deprecated")
            return rule(kernel)(context, *operands, **params)

    primitive.def_impl(jax.jit(primitive.bind, static_argnames=_FLAGS))
    batching.primitive_batchers[primitive] = functools.partial(_batch, primitive)
    mlir.register_lowering(primitive, rule(None))
    mlir.register_lowering(primitive, rule(ways.cpu), "cpu")
    mlir.register_lowering(primitive, on_cuda, "cuda")
    return primitive


def result_shape(
    primitive: Primitive, operands: Sequence[Any], expected: list, shape: tuple
) -> Any:
    """The kernels do not check bounds, so this must."""
    dense = operands[6:]
    shapes = [x.shape[-len(e) :] for x, e in zip(dense, expected, strict=True)]
    batches = set(_batch_shapes(primitive, operands)) - {()}
    batch = sum(batches, ())
    if shapes != expected or dense[0].dtype != dense[-1].dtype or len(batch) > 1:
        raise TypeError(f"Expected one dtype and shapes {expected}: {dense}.")
    return result_type(batch + shape, dense[0].dtype, operands)


def to_linear_operand(cotangent: Array, operands: Sequence[Any]) -> list[Array | None]:
    (linear,) = filter(ad.is_undefined_primal, operands)
    if linear.aval.shape != cotangent.shape:
        cotangent = cotangent.sum(0)
    return [cotangent if x is linear else None for x in operands]


def _widened(function: Callable[..., Array]) -> Callable[..., Array]:
    """A running sum in half precision would stop growing after 256 terms."""

    def widened(*operands: Array, **params: bool) -> Array:
        wide = (x.astype(jnp.float32) if x.dtype.itemsize < 4 else x for x in operands)
        return function(*wide, **params).astype(operands[-1].dtype)

    return widened


def _batch_shapes(primitive: Primitive, operands: Sequence[Any]) -> list[tuple]:
    return [
        x.shape[:-rank] for x, rank in zip(operands, _ranks[primitive], strict=True)
    ]


def _batch(primitive: Primitive, operands: Any, axes: Any, **params: bool) -> Any:
    """Fold the mapped axis into the batch axis, leaving shared operands uncopied."""
    operands = [
        x if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands, axes, strict=True)
    ]
    batches = _batch_shapes(primitive, operands)
    # Each operand's batch shape as (mapped, own), with 1 for an axis that it lacks.
    pairs = [
        (1, *b, 1)[:2] if axis is None else (*b, 1)[:2]
        for b, axis in zip(batches, axes, strict=True)
    ]
    if all(len(b) == (axis is not None) for b, axis in zip(batches, axes, strict=True)):
        return primitive.bind(*operands, **params), 0
    both = jnp.broadcast_shapes(*pairs)

    def fold(x: Array, batch: tuple, pair: tuple) -> Array:
        rest = x.shape[len(batch) :]
        grown = jnp.broadcast_to(x.reshape(pair + rest), both + rest)
        return jax.lax.collapse(grown, 0, 2) if batch else x

    result = primitive.bind(*map(fold, operands, batches, pairs), **params)
    return result.reshape(both + result.shape[1:]), 0
