"""The sparse kernels, each compiled for one dtype and one width."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from graphflow.ops.cpu import runtime
from graphflow.ops.cpu.abi import ADDRESS
from graphflow.ops.cpu.memory import at
from graphflow.ops.cpu.vectors import (
    CACHE_LINE_BYTES,
    REGISTER_BYTES,
    add,
    dot,
    load,
    multiply,
    prefetch,
    splat,
    store,
    subtract,
)

# Of sixteen registers, twelve can hold a row's sums; any more would spill to memory.
_TILE_BYTES = 12 * REGISTER_BYTES
# Rows wider than a cache line are prefetched this many entries ahead.
_LOOK_AHEAD = 16
# A hub is summed in parts: one running sum of like terms rounds the same way each time.
MOST_TERMS = 256

Kernel = Callable[[int, int, int], int]


def matrix_product(real: type, width: int) -> Kernel:
    """`out[i] = Σ values[k] · x[columns[k]]` over the entries k of row i."""
    size = np.dtype(real).itemsize
    tiles, register = -(-width * size // _TILE_BYTES), REGISTER_BYTES // size
    tile = min(width, -(-width // (register * tiles)) * register)
    wide = tile * size > CACHE_LINE_BYTES

    def kernel(address: int, first_row: int, stop_row: int) -> int:
        buffers = at(address, ADDRESS)
        offsets, columns = at(buffers[0], np.int32), at(buffers[1], np.int32)
        values, x = at(buffers[2], real), at(buffers[3], real)
        out = at(buffers[4], real)
        last = offsets[stop_row] - 1

        def term(k: Any, channel: int) -> Any:
            value = splat(values[k], tile)
            return multiply(value, load(x, columns[k] * width + channel, tile))

        def pair(k: Any, channel: int) -> Any:
            return add(term(k, channel), term(k + 1, channel))

        def summed(start: Any, stop: Any, channel: int) -> Any:
            k, total = start, splat(real(0), tile)
            if wide:
                while k < stop:
                    ahead = columns[min(k + _LOOK_AHEAD, last)]
                    prefetch(x, ahead * width + channel, tile)
                    total, k = add(term(k, channel), total), k + 1
            else:  # One narrow sum would wait on itself at every entry.
                other = total
                while k + 4 <= stop:
                    total = add(total, pair(k, channel))
                    other, k = add(other, pair(k + 2, channel)), k + 4
                if k + 2 <= stop:
                    total, k = add(total, pair(k, channel)), k + 2
                if k < stop:
                    other = add(term(k, channel), other)
                total = add(total, other)
            return total

        for row in range(first_row, stop_row):
            for t in range(tiles):
                # The last tile overlaps the one before, rather than being shorter.
                channel = width - tile if t == tiles - 1 else t * tile
                start, stop = np.intp(offsets[row]), np.intp(offsets[row + 1])
                place = row * width + channel
                if stop - start <= MOST_TERMS:
                    store(out, place, summed(start, stop, channel))
                    continue
                store(out, place, splat(real(0), tile))
                while start < stop:
                    part = summed(start, min(start + MOST_TERMS, stop), channel)
                    store(out, place, add(part, load(out, place, tile)))
                    start += MOST_TERMS
        return 0

    return kernel


def pairwise(real: type, width: int, distance: bool) -> Kernel:
    """`out[k] = a[i] · b[columns[k]]` for the entries k of row i.

    With `distance`, `‖a[i] - b[columns[k]]‖²` instead.
    """
    size = np.dtype(real).itemsize
    tile = min(width, _TILE_BYTES // size)
    tiles, rest = divmod(width, tile)
    tail, wide = max(rest, 1), tile * size > CACHE_LINE_BYTES

    def kernel(address: int, first_row: int, stop_row: int) -> int:
        buffers = at(address, ADDRESS)
        offsets, columns = at(buffers[0], np.int32), at(buffers[1], np.int32)
        a, b, out = at(buffers[2], real), at(buffers[3], real), at(buffers[4], real)
        last = offsets[stop_row] - 1

        def sweep(row: int, channel: int, lanes: int) -> None:
            u = load(a, row * width + channel, lanes)
            for k in range(offsets[row], offsets[row + 1]):
                if wide:
                    ahead = columns[min(k + _LOOK_AHEAD, last)]
                    prefetch(b, ahead * width + channel, lanes)
                v = load(b, columns[k] * width + channel, lanes)
                part = dot(subtract(u, v), subtract(u, v)) if distance else dot(u, v)
                out[k] = part if channel == 0 else out[k] + part

        for row in range(first_row, stop_row):
            for t in range(tiles):
                sweep(row, t * tile, tile)
            if rest:
                sweep(row, width - rest, tail)
        return 0

    return kernel


_registered: set[str] = set()
_lock = threading.Lock()


def custom_call(build: Callable[..., Kernel], dtype: np.dtype, *constants: int) -> str:
    """The name under which XLA finds a kernel, compiling it on first use."""
    name = "_".join(map(str, ["graphflow", build.__name__, dtype, *constants]))
    with _lock:
        if name not in _registered:
            runtime.register(name, build(dtype.type, *constants))
            _registered.add(name)
    return name
