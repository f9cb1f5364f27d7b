"""Vectors of any fixed length for Numba, which LLVM keeps in SIMD registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_LANE_INDEX = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """A vector with `value` in every lane."""
    vector = Vector(value, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        empty = context.get_value_type(vector)(None)
        first = builder.insert_element(empty, args[0], _LANE_INDEX(0))
        lane_zero = ir.VectorType(_LANE_INDEX, vector.lanes)(None)
        return builder.shuffle_vector(first, empty, lane_zero)

    return vector(value, lanes), emit


@intrinsic(prefer_literal=True)
def load(_: Any, pointer: Any, start: Any, lanes: Any) -> Any:
    """`pointer[start : start + lanes]`"""
    vector = Vector(pointer.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = context.get_value_type(vector).as_pointer()
        source = builder.bitcast(builder.gep(args[0], [args[1]]), kind)
        return builder.load(source, align=4)

    return vector(pointer, types.intp, lanes), emit


@intrinsic
def store(_: Any, pointer: Any, start: Any, vector: Any) -> Any:
    """`pointer[start : start + lanes] = vector`"""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = args[2].type.as_pointer()
        target = builder.bitcast(builder.gep(args[0], [args[1]]), kind)
        builder.store(args[2], target, align=4)

    return types.none(pointer, types.intp, vector), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, fused where the processor can."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        product = builder.fmul(args[0], args[1], flags=["contract"])
        return builder.fadd(product, args[2], flags=["contract"])

    return a(a, b, c), emit


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), lambda context, builder, _, args: builder.fsub(*args)


@intrinsic
def dot(_: Any, a: Any, b: Any) -> Any:
    """The sum of `a * b` over lanes, in whichever order is fastest."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        lane, any_order = args[0].type.element, ["reassoc", "contract", "nsz"]
        total = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(lane, [lane, args[0].type]),
            f"llvm.vector.reduce.fadd.v{a.lanes}f{a.dtype.bitwidth}",
        )
        product = builder.fmul(*args, flags=any_order)
        return builder.call(total, [lane(0), product], fastmath=any_order)

    return a.dtype(a, b), emit
