"""Runs a kernel as an XLA custom call, with its rows shared over XLA's thread pool.

A kernel is a C function `(buffers, first_row, stop_row)`, where `buffers` lists the
addresses of the operands and then of the results. Every buffer has a leading batch
axis, of length one if the whole batch shares it. The first operand holds CSR row
offsets, the second one index per entry, and the last a dense matrix.
"""

from collections.abc import Callable
from typing import Any

import jax
import llvmlite.binding
import numba
import numpy as np
from numba import types
from numba.extending import register_jitable

from graphflow.ops.cpu import abi
from graphflow.ops.cpu.memory import at, call, fetch_add, on_stack, symbol

NO_OP = "graphflow_no_op"

# In multiply-adds. With less, moving rows between distant cores' caches can cost more
# than the second core saves.
_WORK_PER_THREAD = 600_000
# Threads claim chunks one at a time, which evens out hubs and late starts.
_WORK_PER_CHUNK = 100_000
_SCRATCH_BYTES = 128

_JOB = np.dtype(
    [
        (field, np.intp)
        for field in (
            "claimed",
            "finished",
            "owners",
            "frame",
            "kernel",
            "parts",
            "chunks",
        )
    ]
)
_CLAIMED, _FINISHED, _OWNERS, _JOB_BYTES = 0, 8, 16, _JOB.itemsize
_SCHEDULE_BYTES, _NUM_THREADS_BYTES = abi.SCHEDULE.itemsize, abi.NUM_THREADS.itemsize
_DESTROY_ERROR_BYTES = abi.DESTROY_ERROR.itemsize

_malloc: Any = types.ExternalFunction("malloc", types.intp(types.intp))
_free: Any = types.ExternalFunction("free", types.void(types.intp))


def register(name: str, kernel: Callable[[int, int, int], int]) -> None:
    """Make `kernel` the custom call `name`."""
    kernel_name = f"{name}_rows"

    def handler(frame: int) -> int:
        return call(symbol("graphflow_dispatch"), (frame, symbol(kernel_name)))

    _compile(kernel_name, kernel)
    _register_handler(name, handler)


def _register_handler(name: str, handler: Callable[[int], int]) -> None:
    capsule = jax.ffi.pycapsule(_compile(name, handler).ctypes)
    jax.ffi.register_ffi_target(name, capsule, platform="cpu")


def _compile(name: str, function: Callable[..., int]) -> Any:
    """Compile a function of words, or load it from disk, and publish its address."""
    # Numba names cache files after the function: processes must not race for one.
    function.__qualname__ = name
    signature = types.intp(*[types.intp] * function.__code__.co_argcount)
    compiled = numba.cfunc(signature, cache=True, error_model="numpy")(function)
    llvmlite.binding.add_symbol(name, compiled.address)
    _alive.append(compiled)
    return compiled


@register_jitable
def _buffer(frame: np.record, k: int) -> np.record:
    """Operand `k`; the results follow the last operand."""
    if k < frame.args.size:
        return at(at(frame.args.args, abi.ADDRESS)[k], abi.BUFFER)
    return at(at(frame.rets.rets, abi.ADDRESS)[k - frame.args.size], abi.BUFFER)


@register_jitable
def _length(buffer: np.record, axis: int) -> int:
    return at(buffer.dims, np.int64)[axis]


def _work(address: int) -> int:
    """Run chunks of a job until none is left unclaimed."""
    job, buffers = at(address, _JOB), on_stack(_SCRATCH_BYTES)
    # XLA's frame is only valid while some claimed chunk is unfinished.
    chunk = fetch_add(address + _CLAIMED, 1)
    while chunk < job.chunks:
        frame = at(job.frame, abi.CALL_FRAME)
        lane, part = chunk // job.parts, chunk % job.parts
        for k in range(frame.args.size + frame.rets.size):
            buffer = _buffer(frame, k)
            stride = 8 if buffer["dtype"] == abi.FLOAT64_TYPE else 4
            for axis in range(1, buffer.rank):
                stride *= _length(buffer, axis)
            shared = _length(buffer, 0) == 1
            at(buffers, abi.ADDRESS)[k] = buffer["data"] + (
                0 if shared else lane * stride
            )
        rows = _length(_buffer(frame, 0), 1) - 1
        first, stop = rows * part // job.parts, rows * (part + 1) // job.parts
        call(job.kernel, (buffers, first, stop))
        fetch_add(address + _FINISHED, 1)
        chunk = fetch_add(address + _CLAIMED, 1)
    return 0


def _help(address: int) -> int:
    """Work on a job, then let go of it. The last owner frees it."""
    call(symbol("graphflow_work"), (address,))
    if fetch_add(address + _OWNERS, -1) == 1:
        _free(address)
    return 0


@register_jitable
def _succeeded(api: np.record, error: int) -> bool:
    if error:
        address = on_stack(_SCRATCH_BYTES)
        request = at(address, abi.DESTROY_ERROR)
        request.struct_size, request.error = _DESTROY_ERROR_BYTES, error
        call(api.XLA_FFI_Error_Destroy, (address,))
    return error == 0


@register_jitable
def _pool_size(frame: np.record) -> int:
    api, address, answer = at(frame.api, abi.API), on_stack(_SCRATCH_BYTES), on_stack(8)
    request = at(address, abi.NUM_THREADS)
    request.struct_size, request.ctx = _NUM_THREADS_BYTES, frame.ctx
    request.num_threads = answer
    error = call(api.XLA_FFI_ThreadPool_NumThreads, (address,))
    return at(answer, np.int64)[0] if _succeeded(api, error) else 1


@register_jitable
def _recruit(frame: np.record, job: int) -> None:
    api, address = at(frame.api, abi.API), on_stack(_SCRATCH_BYTES)
    request = at(address, abi.SCHEDULE)
    request.struct_size, request.ctx = _SCHEDULE_BYTES, frame.ctx
    request.task, request["data"] = symbol("graphflow_help"), job
    if not _succeeded(api, call(api.XLA_FFI_ThreadPool_Schedule, (address,))):
        fetch_add(job + _OWNERS, -1)


@register_jitable
def _is_query(frame: np.record) -> bool:
    extension = frame.extension_start
    return (
        extension != 0
        and at(extension, abi.EXTENSION).type == abi.METADATA_EXTENSION_TYPE
    )


def _answer_query(frame_address: int) -> int:
    """XLA first calls a handler to ask for its version. Otherwise this does nothing."""
    frame = at(frame_address, abi.CALL_FRAME)
    if _is_query(frame):
        query = at(frame.extension_start, abi.METADATA_EXTENSION)
        metadata = at(query.metadata, abi.METADATA)
        version = metadata.api_version
        version.major_version, version.minor_version = abi.API_VERSION
        metadata.traits = 0
    return 0


def _dispatch(frame_address: int, kernel: int) -> int:
    """Run `kernel` on the frame's buffers."""
    frame = at(frame_address, abi.CALL_FRAME)
    if _is_query(frame):
        return call(symbol(NO_OP), (frame_address,))

    lanes = _length(_buffer(frame, frame.args.size), 0)
    entries = _length(_buffer(frame, 0), 1) + _length(_buffer(frame, 1), 1)
    width = _length(_buffer(frame, frame.args.size - 1), 2)
    work = entries * max(width, 16)
    threads = lanes * work // _WORK_PER_THREAD
    threads = max(min(threads, _pool_size(frame)), 1) if threads > 1 else 1

    # On the heap, since a busy pool may start a helper after we have returned.
    address = _malloc(_JOB_BYTES)
    job = at(address, _JOB)
    job.claimed, job.finished, job.owners = 0, 0, threads
    job.frame, job.kernel = frame_address, kernel
    job.parts = 1 if threads == 1 else 1 + work // _WORK_PER_CHUNK
    job.chunks = lanes * job.parts
    for _ in range(threads - 1):
        _recruit(frame, address)
    call(symbol("graphflow_work"), (address,))
    # Only chunks that are running are awaited, so a full pool cannot deadlock.
    while fetch_add(address + _FINISHED, 0) < job.chunks:
        pass
    return call(symbol("graphflow_help"), (address,))


_alive: list[Any] = []
_register_handler(NO_OP, _answer_query)
_compile("graphflow_work", _work)
_compile("graphflow_help", _help)
_compile("graphflow_dispatch", _dispatch)
