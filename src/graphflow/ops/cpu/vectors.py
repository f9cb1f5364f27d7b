"""Vectors of any fixed length for Numba, held in SIMD registers.

A vector is a row of equal registers, the last perhaps with zeros to spare. Left to
LLVM, a length such as 80 would be widened to 128 and spill to memory.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from graphflow.ops.cpu.memory import intrinsic

REGISTER_BYTES, CACHE_LINE_BYTES = 32, 64
_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, length: int) -> None:
        self.dtype, self.length = dtype, length
        self.lanes = min(
            8 * REGISTER_BYTES // dtype.bitwidth, 1 << (length - 1).bit_length()
        )
        scalar = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.register = ir.VectorType(scalar, self.lanes)
        self.suffix = f"v{self.lanes}f{dtype.bitwidth}"
        super().__init__(f"Vector({dtype}, {length})")

    def spans(
        self, builder: Any, pointer: Any, start: Any
    ) -> Iterator[tuple[Any, int]]:
        """Where in memory each register lies, and how many of its lanes are used."""
        for offset in range(0, self.length, self.lanes):
            address = builder.gep(builder.gep(pointer, [start]), [_INT32(offset)])
            yield address, min(self.lanes, self.length - offset)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        count = -(-vector.length // vector.lanes)
        super().__init__(manager, vector, ir.ArrayType(vector.register, count))


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, length: Any) -> Any:
    """A vector with `value` in every lane."""
    vector = Vector(value, length.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        register = _repeated(builder, vector.register, args[0])
        return cgutils.pack_array(
            builder, [register] * context.get_value_type(vector).count
        )

    return vector(value, length), emit


@intrinsic(prefer_literal=True)
def load(_: Any, pointer: Any, start: Any, length: Any) -> Any:
    """`pointer[start : start + length]`"""
    vector = Vector(pointer.dtype, length.literal_value)

    def read(builder: Any, address: Any, used: int) -> Any:
        kind, lanes = vector.register, vector.lanes
        if used == lanes:
            return builder.load(builder.bitcast(address, kind.as_pointer()), align=4)
        mask = ir.VectorType(ir.IntType(1), lanes)([k < used for k in range(lanes)])
        return _masked_load(builder, vector, address, mask)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        spans = vector.spans(builder, *args[:2])
        return cgutils.pack_array(builder, [read(builder, *span) for span in spans])

    return vector(pointer, types.intp, length), emit


@intrinsic(prefer_literal=True)
def load_some(_: Any, pointer: Any, start: Any, count: Any, length: Any) -> Any:
    """As `load`, but with zeros past the first `count` lanes, which go unread."""
    vector = Vector(pointer.dtype, length.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        places, registers = ir.VectorType(_INT32, vector.lanes), []
        limit = _repeated(builder, places, builder.trunc(args[2], _INT32))
        for k, (address, _) in enumerate(vector.spans(builder, *args[:2])):
            lanes = places([k * vector.lanes + lane for lane in range(vector.lanes)])
            mask = builder.icmp_signed("<", lanes, limit)
            registers.append(_masked_load(builder, vector, address, mask))
        return cgutils.pack_array(builder, registers)

    return vector(pointer, types.intp, types.intp, length), emit


@intrinsic
def store(_: Any, pointer: Any, start: Any, vector: Any) -> Any:
    """`pointer[start : start + length] = vector`"""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        for k, (address, used) in enumerate(vector.spans(builder, *args[:2])):
            part = _pick(builder, builder.extract_value(args[2], k), range(used))
            builder.store(
                part, builder.bitcast(address, part.type.as_pointer()), align=4
            )

    return types.none(pointer, types.intp, vector), emit


def _lanewise(instruction: str) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        # "contract" lets a product fuse with the sum that it feeds.
        operation = functools.partial(getattr(builder, instruction), flags=["contract"])
        a, b = (cgutils.unpack_tuple(builder, x) for x in args)
        return cgutils.pack_array(builder, list(map(operation, a, b)))

    return intrinsic(lambda _, a, b: (a(a, b), emit))


add, subtract, multiply = map(_lanewise, ("fadd", "fsub", "fmul"))


@intrinsic
def dot(_: Any, a: Any, b: Any) -> Any:
    """The sum of `a * b`, in whichever order is fastest."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        flags, scalar = ["reassoc", "contract", "nsz"], a.register.element
        pairs = zip(*(cgutils.unpack_tuple(builder, x) for x in args), strict=True)
        products = (builder.fmul(u, v, flags=flags) for u, v in pairs)
        total = functools.reduce(functools.partial(builder.fadd, flags=flags), products)
        name = f"llvm.vector.reduce.fadd.{a.suffix}"
        return _call(builder, name, scalar, [scalar(0), total], flags)

    return a.dtype(a, b), emit


@intrinsic(prefer_literal=True)
def prefetch(_: Any, pointer: Any, start: Any, length: Any) -> Any:
    """Start bringing `pointer[start : start + length]` into the cache."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        size = length.literal_value * pointer.dtype.bitwidth // 8
        read, keep, data = _INT32(0), _INT32(3), _INT32(1)
        for offset in range(0, size, CACHE_LINE_BYTES):
            line = builder.gep(first, [_INT32(offset)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), [line, read, keep, data])

    return types.none(pointer, types.intp, length), emit


def _masked_load(builder: Any, vector: Vector, address: Any, mask: Any) -> Any:
    kind, name = vector.register, f"llvm.masked.load.{vector.suffix}.p0"
    source = builder.bitcast(address, kind.as_pointer())
    return _call(builder, name, kind, [source, _INT32(4), mask, kind(None)])


def _repeated(builder: Any, kind: Any, value: Any) -> Any:
    first = builder.insert_element(kind(None), value, _INT32(0))
    return _pick(builder, first, [0] * kind.count)


def _pick(builder: Any, register: Any, lanes: Iterable[int]) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(
        register, register, ir.VectorType(_INT32, len(lanes))(lanes)
    )


def _call(builder: Any, name: str, result: Any, args: list, flags: Any = ()) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, args, fastmath=flags)
