"""Vectors of any fixed length for Numba, which LLVM keeps in SIMD registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

CACHE_LINE_BYTES = 64
_INT32 = ir.IntType(32)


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
        first = builder.insert_element(empty, args[0], _INT32(0))
        lane_zero = ir.VectorType(_INT32, vector.lanes)(None)
        return builder.shuffle_vector(first, empty, lane_zero)

    return vector(value, lanes), emit


@intrinsic(prefer_literal=True)
def load(_: Any, pointer: Any, start: Any, lanes: Any) -> Any:
    """`pointer[start : start + lanes]`"""
    vector = Vector(pointer.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        # A masked load fills a whole register at once; LLVM would load seven lanes in
        # three pieces.
        count = vector.lanes
        rounded = min(1 << (count - 1).bit_length(), -(-count // 8) * 8)
        kind = context.get_value_type(Vector(vector.dtype, rounded))
        source = builder.bitcast(builder.gep(args[0], [args[1]]), kind.as_pointer())
        if rounded == count:
            return builder.load(source, align=4)
        mask = ir.VectorType(ir.IntType(1), rounded)(
            [k < count for k in range(rounded)]
        )
        name = f"llvm.masked.load.v{rounded}f{vector.dtype.bitwidth}.p0"
        whole = _call(builder, name, kind, [source, _INT32(4), mask, kind(None)])
        wanted = ir.VectorType(_INT32, count)(list(range(count)))
        return builder.shuffle_vector(whole, whole, wanted)

    return vector(pointer, types.intp, lanes), emit


@intrinsic
def store(_: Any, pointer: Any, start: Any, vector: Any) -> Any:
    """`pointer[start : start + lanes] = vector`"""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = args[2].type.as_pointer()
        target = builder.bitcast(builder.gep(args[0], [args[1]]), kind)
        builder.store(args[2], target, align=4)

    return types.none(pointer, types.intp, vector), emit


def _lanewise(instruction: str) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        # "contract" lets a product fuse with the sum that it feeds.
        return getattr(builder, instruction)(*args, flags=["contract"])

    return intrinsic(lambda _, a, b: (a(a, b), emit))


add, subtract, multiply = map(_lanewise, ("fadd", "fsub", "fmul"))


@intrinsic
def dot(_: Any, a: Any, b: Any) -> Any:
    """The sum of `a * b` over lanes, in whichever order is fastest."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        lane, any_order = args[0].type.element, ["reassoc", "contract", "nsz"]
        name = f"llvm.vector.reduce.fadd.v{a.lanes}f{a.dtype.bitwidth}"
        product = builder.fmul(*args, flags=any_order)
        return _call(builder, name, lane, [lane(0), product], any_order)

    return a.dtype(a, b), emit


@intrinsic(prefer_literal=True)
def prefetch(_: Any, pointer: Any, start: Any, lanes: Any) -> Any:
    """Start bringing `pointer[start : start + lanes]` into the cache."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        size = lanes.literal_value * pointer.dtype.bitwidth // 8
        read, keep, data = _INT32(0), _INT32(3), _INT32(1)
        for offset in range(0, size, CACHE_LINE_BYTES):
            line = builder.gep(first, [_INT32(offset)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), [line, read, keep, data])

    return types.none(pointer, types.intp, lanes), emit


def _call(builder: Any, name: str, result: Any, args: list, flags: Any = ()) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, args, fastmath=flags)
