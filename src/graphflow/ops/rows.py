"""JAX primitives between a value for each entry and one for each row, or column.

Summing and spreading are each other's transpose. The maximum has no derivative.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.interpreters import ad
from jaxtyping import Array, Float

from graphflow.graph import Pattern
from graphflow.ops import lowerings
from graphflow.ops.rules import define, result_shape, to_linear_operand

_maximum_p = define("maximum", lowerings.MAXIMUM, ranks=(1,))
_sum_p = define("sum", lowerings.SUM, ranks=(1,))
_spread_p = define("spread", lowerings.SPREAD, ranks=(1,))


def row_maximum(
    pattern: Pattern, values: Float[Array, " entries"], transpose: bool = False
) -> Float[Array, " rows"]:
    """The largest value in each row, or column; -inf if there is none. A constant."""
    values = jax.lax.stop_gradient(values)
    return _maximum_p.bind(*pattern, values, transpose=transpose)


def row_sum(
    pattern: Pattern,
    values: Float[Array, " entries"],
    transpose: bool = False,
    signed: bool = True,
) -> Float[Array, " rows"]:
    """Of each row, or column. Unless `signed`, a negative value makes it NaN."""
    return _sum_p.bind(*pattern, values, transpose=transpose, signed=signed)


def spread(
    pattern: Pattern, values: Float[Array, " rows"], transpose: bool = False
) -> Float[Array, " entries"]:
    """For each entry, the value of its row, or column."""
    return _spread_p.bind(*pattern, values, transpose=transpose)


@_maximum_p.def_abstract_eval
@_sum_p.def_abstract_eval
def _sum_shape(*operands: Any, transpose: bool, signed: bool = True) -> Any:
    pattern = Pattern(*operands[:6])
    rows = pattern.matrix_shape[transpose]
    return result_shape(_sum_p, operands, [pattern.rows.shape[-1:]], (rows,))


@_spread_p.def_abstract_eval
def _spread_shape(*operands: Any, transpose: bool) -> Any:
    pattern = Pattern(*operands[:6])
    rows = pattern.matrix_shape[transpose]
    return result_shape(_spread_p, operands, [(rows,)], pattern.rows.shape[-1:])


def _linear_jvp(function: Callable, primals: Any, tangents: Any, **params: bool) -> Any:
    pattern = Pattern(*primals[:6])
    change = function(pattern, tangents[6], params["transpose"])
    return function(pattern, primals[6], **params), change


def _linear_transpose(
    adjoint: Callable, cotangent: Any, *operands: Any, transpose: bool, **_: bool
) -> Any:
    back = adjoint(Pattern(*operands[:6]), ad.instantiate_zeros(cotangent), transpose)
    return to_linear_operand(back, operands)


ad.primitive_jvps[_sum_p] = functools.partial(_linear_jvp, row_sum)
ad.primitive_jvps[_spread_p] = functools.partial(_linear_jvp, spread)
ad.primitive_transposes[_sum_p] = functools.partial(_linear_transpose, spread)
ad.primitive_transposes[_spread_p] = functools.partial(_linear_transpose, row_sum)
