"""What C has and Numba lacks: raw addresses, stack space, atomics, indirect calls.

Each intrinsic takes the types of its arguments, and returns its signature with a
function that emits LLVM code.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

# Its annotation keeps the typing context, which callers never pass.
intrinsic: Any = extending.intrinsic

_ADDRESS = cgutils.intp_t


@intrinsic
def at(_: Any, address: Any, dtype: Any) -> Any:
    """The struct at an address or, for a scalar dtype, a pointer to index."""
    is_struct = isinstance(dtype.dtype, types.Record)
    result = dtype.dtype if is_struct else types.CPointer(dtype.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return result(types.intp, dtype), emit


@intrinsic(prefer_literal=True)
def on_stack(_: Any, size: Any) -> Any:
    """The address of `size` zeroed bytes that live until the caller returns."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        words = ir.ArrayType(_ADDRESS, -(-size.literal_value // 8))
        return builder.ptrtoint(cgutils.alloca_once(builder, words), _ADDRESS)

    return types.intp(size), emit


@intrinsic
def fetch_add(_: Any, address: Any, amount: Any) -> Any:
    """Atomically add to the word at an address, and return its earlier value."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = builder.inttoptr(args[0], _ADDRESS.as_pointer())
        return builder.atomic_rmw("add", word, args[1], "seq_cst")

    return types.intp(types.intp, types.intp), emit


@intrinsic
def call(_: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of words; it returns a word."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(_ADDRESS, [_ADDRESS] * len(arguments))
        target = builder.inttoptr(args[0], kind.as_pointer())
        return builder.call(target, cgutils.unpack_tuple(builder, args[1]))

    return types.intp(types.intp, types.UniTuple(types.intp, len(arguments))), emit


@intrinsic(prefer_literal=True)
def symbol(_: Any, name: Any) -> Any:
    """A named function's address, found at load time so that callers can be cached."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        kind = ir.FunctionType(_ADDRESS, [_ADDRESS])
        function = cgutils.get_or_insert_function(
            builder.module, kind, name.literal_value
        )
        return builder.ptrtoint(function, _ADDRESS)

    return types.intp(name), emit
