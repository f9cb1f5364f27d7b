"""A dense layer, ReLU and instance normalisation as one operation.

On narrow features XLA spends several times longer on the thin products and the sums
over nodes than on propagation, so a CPU runs all three in one kernel.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, Int

from graphflow.graph import Graph
from graphflow.ops.primitives import KERNEL_DTYPES

EPSILON = 1e-5
# Wider rows no longer fit the kernel's registers, and suit XLA's own products.
_MOST_CHANNELS = 32
# The runtime has room for a fixed number of buffers.
_MOST_TERMS = 4

Bounds = Int[Array, " graphs+2"]
Parameters = Float[Array, "terms*channels+2 width"]
Input = Float[Array, "nodes channels"]
Output = Float[Array, "nodes width"]


def node_bounds(graph: Graph) -> Bounds:
    """Where each graph's nodes start and end. The padding counts as one more graph."""
    indices = jnp.arange(graph.num_graphs + 2)
    return jnp.searchsorted(graph.graph_index, indices).astype(jnp.int32)


def normalized_layer(bounds: Bounds, parameters: Parameters, *xs: Input) -> Output:
    """`ReLU(Σ x W)`, standardised over each graph's nodes, then scaled and shifted.

    `parameters` has the rows of each x's W, then the scale, then the shift, in the
    dtype of the `xs`. The kernel trusts `bounds`, which must come from `node_bounds`.
    """
    (nodes, channels), (rows, width), dtype = xs[0].shape, parameters.shape, xs[0].dtype
    kinds = {(x.shape, x.dtype) for x in xs}
    if len(kinds) > 1 or rows != len(xs) * channels + 2 or parameters.dtype != dtype:
        raise TypeError(f"{jax.typeof(parameters)} does not fit the inputs {kinds}.")
    is_small = max(channels, width) <= _MOST_CHANNELS and len(xs) <= _MOST_TERMS
    if is_small and nodes * channels * width and dtype.name in KERNEL_DTYPES:
        return _layer_p.bind(bounds, parameters, *xs)[0]
    return portable_layer(bounds, parameters, *xs)


def portable_layer(bounds: Bounds, parameters: Parameters, *xs: Input) -> Output:
    """`normalized_layer` in plain JAX."""
    x, sizes = jnp.concatenate(xs, 1), jnp.diff(bounds)
    index = jnp.repeat(jnp.arange(len(sizes)), sizes, total_repeat_length=len(x))
    share = (1 / jnp.maximum(sizes, 1).astype(x.dtype))[index, None]

    def mean(values: Output) -> Output:
        totals = jax.ops.segment_sum(
            share * values, index, len(sizes), indices_are_sorted=True
        )
        return totals[index]

    active = jax.nn.relu(x @ parameters[:-2])
    centred = active - mean(active)
    standard = centred * jax.lax.rsqrt(mean(centred**2) + EPSILON)
    return standard * parameters[-2] + parameters[-1]


def _tangent(bounds: Bounds, *arrays: Array) -> list[Array]:
    layer = functools.partial(portable_layer, bounds)
    half = len(arrays) // 2
    return [jax.jvp(layer, arrays[:half], arrays[half:])[1]]


def _gradient(bounds: Bounds, *arrays: Array) -> list[Array]:
    layer = functools.partial(portable_layer, bounds)
    return list(jax.vjp(layer, *arrays[:-1])[1](arrays[-1]))


def _layer_on_cpu(bounds: Bounds, parameters: Parameters, *xs: Input) -> list[Array]:
    return _call_kernel([(len(xs[0]), parameters.shape[1])], bounds, parameters, xs)


def _gradient_on_cpu(
    bounds: Bounds, parameters: Parameters, *arrays: Array
) -> list[Array]:
    *xs, cotangent = arrays
    transposed = parameters[:-2].reshape(len(xs), -1, parameters.shape[1]).mT
    shapes = [
        cotangent.shape,
        (len(bounds) - 1, *parameters.shape),
        *(x.shape for x in xs),
    ]
    _, per_graph, *to_xs = _call_kernel(
        shapes, bounds, parameters, xs, transposed, cotangent
    )
    return [per_graph.sum(0), *to_xs]


def _call_kernel(
    shapes: list[tuple[int, ...]],
    bounds: Bounds,
    parameters: Parameters,
    xs: Sequence[Input],
    *backward: Array,
) -> list[Array]:
    from graphflow.ops.cpu import dense, kernels  # Numba is slow to import.

    constants = len(xs), xs[0].shape[1], parameters.shape[1], bool(backward)
    name = kernels.custom_call(dense.normalized_layer, parameters.dtype, *constants)
    # The runtime wants a batch axis everywhere.
    operands = [operand[None] for operand in (bounds, *xs, parameters, *backward)]
    results = [jax.ShapeDtypeStruct((1, *shape), parameters.dtype) for shape in shapes]
    return [result[0] for result in jax.ffi.ffi_call(name, results)(*operands)]


def _primitive(
    name: str, shapes: Callable, portable: Callable, on_cpu: Callable | None = None
) -> Primitive:
    """A primitive whose derivative and `vmap` are those of `portable`."""

    def jvp(primals: Any, tangents: Any) -> Any:
        tangents = tuple(map(ad.instantiate_zeros, tangents[1:]))
        function = functools.partial(portable, primals[0])
        return jax.jvp(function, tuple(primals[1:]), tangents)

    def batch(operands: Any, axes: Any) -> Any:
        results = jax.vmap(portable, tuple(axes))(*operands)
        return results, [0] * len(results)

    primitive = Primitive(f"graphflow_{name}")
    primitive.multiple_results = True
    primitive.def_impl(jax.jit(primitive.bind))
    primitive.def_abstract_eval(shapes)
    ad.primitive_jvps[primitive] = jvp
    batching.primitive_batchers[primitive] = batch
    mlir.register_lowering(primitive, mlir.lower_fun(portable))
    mlir.register_lowering(primitive, mlir.lower_fun(on_cpu or portable), "cpu")
    return primitive


def _output_shape(bounds: Any, parameters: Any, x: Any, *_: Any) -> list[Any]:
    return [jax.core.ShapedArray((x.shape[0], parameters.shape[1]), x.dtype)]


# The layer's tangent is a primitive too, so that its transpose can be the kernel.
def _layer_jvp(primals: Any, tangents: Any) -> Any:
    tangents = map(ad.instantiate_zeros, tangents[1:])
    return _layer_p.bind(*primals), _tangent_p.bind(*primals, *tangents)


def _tangent_transpose(cotangents: Any, *operands: Any) -> list[Array | None]:
    primals = operands[: len(operands) // 2 + 1]
    back = _gradient_p.bind(*primals, ad.instantiate_zeros(cotangents[0]))
    pairs = zip(operands, [None] * len(primals) + back, strict=True)
    return [to if ad.is_undefined_primal(x) else None for x, to in pairs]


_layer_p = _primitive(
    "layer", _output_shape, lambda *xs: [portable_layer(*xs)], _layer_on_cpu
)
_tangent_p = _primitive("layer_tangent", _output_shape, _tangent)
_gradient_p = _primitive(
    "layer_gradient", lambda *xs: xs[1:-1], _gradient, _gradient_on_cpu
)
ad.primitive_jvps[_layer_p] = _layer_jvp
ad.primitive_transposes[_tangent_p] = _tangent_transpose
