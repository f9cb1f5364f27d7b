"""Sparse-times-dense and per-entry products as JAX primitives.

Each is the other's transpose, so derivatives of every order stay within the two.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad
from jaxtyping import Array, Float

from graphflow.graph import Pattern
from graphflow.ops import lowerings
from graphflow.ops.rules import define, result_shape, to_linear_operand

_multiply_p = define("multiply", lowerings.MULTIPLY, ranks=(1, 2))
_pairwise_p = define("pairwise", lowerings.PAIRWISE, ranks=(2, 2))


def multiply(
    pattern: Pattern,
    values: Float[Array, " entries"],
    x: Float[Array, "columns width"],
    transpose: bool = False,
) -> Float[Array, "rows width"]:
    """`A @ x`, or `A.T @ x`, where A has `values` at `pattern`."""
    return _multiply_p.bind(*pattern, values, x, transpose=transpose)


def pair_dot(
    pattern: Pattern, a: Float[Array, "rows width"], b: Float[Array, "columns width"]
) -> Float[Array, " entries"]:
    """`a[i] · b[j]` for each entry (i, j)."""
    return _pairwise_p.bind(*pattern, a, b, distance=False)


def pair_distance(
    pattern: Pattern, a: Float[Array, "rows width"], b: Float[Array, "columns width"]
) -> Float[Array, " entries"]:
    """`‖a[i] - b[j]‖²` for each entry (i, j), accurate even for close rows."""
    return _pairwise_p.bind(*pattern, a, b, distance=True)


# Shapes.


@_multiply_p.def_abstract_eval
def _multiply_shape(*operands: Any, transpose: bool) -> Any:
    pattern, width = Pattern(*operands[:-2]), operands[-1].shape[-1]
    rows, columns = pattern.matrix_shape[:: -1 if transpose else 1]
    expected = [pattern.rows.shape[-1:], (columns, width)]
    return result_shape(_multiply_p, operands, expected, (rows, width))


@_pairwise_p.def_abstract_eval
def _pairwise_shape(*operands: Any, distance: bool) -> Any:
    pattern, width = Pattern(*operands[:-2]), operands[-1].shape[-1]
    expected = [(length, width) for length in pattern.matrix_shape]
    return result_shape(_pairwise_p, operands, expected, pattern.rows.shape[-1:])


# Derivatives.


def _nonzero_sum(*terms: tuple[Any, Callable[[Array], Array]]) -> Array:
    """Σ f(tangent) over the tangents that are not known to be zero."""
    parts = [f(tangent) for tangent, f in terms if not isinstance(tangent, ad.Zero)]
    return functools.reduce(operator.add, parts)


def _bilinear_jvp(
    primitive: Primitive, primals: Any, tangents: Any, **params: bool
) -> Any:
    *pattern, a, b = primals
    product = functools.partial(primitive.bind, *pattern, **params)
    return product(a, b), _nonzero_sum(
        (tangents[-2], lambda da: product(da, b)),
        (tangents[-1], lambda db: product(a, db)),
    )


def _pairwise_jvp(primals: Any, tangents: Any, *, distance: bool) -> Any:
    if not distance:
        return _bilinear_jvp(_pairwise_p, primals, tangents, distance=False)
    *pattern, a, b = primals
    dot = functools.partial(_pairwise_p.bind, *pattern, distance=False)
    row_dot = lambda u, v: (u * v).sum(-1, keepdims=True)
    one_a, one_b = jnp.ones_like(a[..., :1]), jnp.ones_like(b[..., :1])
    return _pairwise_p.bind(*primals, distance=True), 2 * _nonzero_sum(
        (tangents[-2], lambda da: dot(row_dot(a, da), one_b) - dot(da, b)),
        (tangents[-1], lambda db: dot(one_a, row_dot(b, db)) - dot(a, db)),
    )


def _multiply_transpose(cotangent: Any, *operands: Any, transpose: bool) -> Any:
    *pattern, values, x = operands
    cotangent = ad.instantiate_zeros(cotangent)
    if ad.is_undefined_primal(x):
        back = _multiply_p.bind(*pattern, values, cotangent, transpose=not transpose)
    else:
        pair = (x, cotangent) if transpose else (cotangent, x)
        back = _pairwise_p.bind(*pattern, *pair, distance=False)
    return to_linear_operand(back, operands)


def _pairwise_transpose(cotangent: Any, *operands: Any, distance: bool) -> Any:
    *pattern, a, b = operands
    known, transpose = (b, False) if ad.is_undefined_primal(a) else (a, True)
    cotangent = ad.instantiate_zeros(cotangent)
    back = _multiply_p.bind(*pattern, cotangent, known, transpose=transpose)
    return to_linear_operand(back, operands)


ad.primitive_jvps[_multiply_p] = functools.partial(_bilinear_jvp, _multiply_p)
ad.primitive_jvps[_pairwise_p] = _pairwise_jvp
ad.primitive_transposes[_multiply_p] = _multiply_transpose
ad.primitive_transposes[_pairwise_p] = _pairwise_transpose
