"""The two sparse kernels, each compiled for one dtype and one width."""

import threading
from collections.abc import Callable

import numpy as np

from graphflow.ops.cpu import runtime
from graphflow.ops.cpu.abi import ADDRESS
from graphflow.ops.cpu.memory import at
from graphflow.ops.cpu.vectors import dot, load, multiply_add, splat, store, subtract

# Twelve 256-bit registers: a wider tile would spill its sums to memory.
_TILE_BYTES = 384

Kernel = Callable[[int, int, int], int]


def multiply(real: type, width: int, permuted: bool) -> Kernel:
    """`out[i] = Σ values[k] · x[columns[k]]` over the entries k of row i.

    With `permuted`, entry k has the value `values[order[k]]`.
    """
    tiles = -(-width * np.dtype(real).itemsize // _TILE_BYTES)
    tile = min(width, -(-width // (8 * tiles)) * 8)

    def kernel(address: int, first_row: int, stop_row: int) -> int:
        buffers = at(address, ADDRESS)
        offsets, columns = at(buffers[0], np.int32), at(buffers[1], np.int32)
        order, values = at(buffers[2], np.int32), at(buffers[3], real)
        x, out = at(buffers[4], real), at(buffers[5], real)
        for row in range(first_row, stop_row):
            for t in range(tiles):
                # The last tile overlaps the one before, rather than being shorter.
                channel = width - tile if t == tiles - 1 else t * tile
                total = splat(real(0), tile)
                for k in range(offsets[row], offsets[row + 1]):
                    value = splat(values[order[k] if permuted else k], tile)
                    neighbour = load(x, columns[k] * width + channel, tile)
                    total = multiply_add(value, neighbour, total)
                store(out, row * width + channel, total)
        return 0

    return kernel


def pairwise(real: type, width: int, distance: bool) -> Kernel:
    """`out[k] = a[i] · b[columns[k]]` for the entries k of row i.

    With `distance`, `‖a[i] - b[columns[k]]‖²` instead.
    """
    tile = min(width, 2 * _TILE_BYTES // 3 // np.dtype(real).itemsize)
    tiles, rest = divmod(width, tile)
    tail = max(rest, 1)

    def kernel(address: int, first_row: int, stop_row: int) -> int:
        buffers = at(address, ADDRESS)
        offsets, columns = at(buffers[0], np.int32), at(buffers[1], np.int32)
        a, b, out = at(buffers[2], real), at(buffers[3], real), at(buffers[4], real)
        for row in range(first_row, stop_row):
            for k in range(offsets[row], offsets[row + 1]):
                i, j, total = row * width, columns[k] * width, real(0)
                for t in range(tiles):
                    u, v = load(a, i + t * tile, tile), load(b, j + t * tile, tile)
                    total += (
                        dot(subtract(u, v), subtract(u, v)) if distance else dot(u, v)
                    )
                if rest:
                    p, q = (
                        load(a, i + width - rest, tail),
                        load(b, j + width - rest, tail),
                    )
                    total += (
                        dot(subtract(p, q), subtract(p, q)) if distance else dot(p, q)
                    )
                out[k] = total
        return 0

    return kernel


_registered: set[str] = set()
_lock = threading.Lock()


def custom_call(
    build: Callable[[type, int, bool], Kernel], dtype: np.dtype, width: int, flag: bool
) -> str:
    """The name under which XLA finds a kernel, compiling it on first use."""
    name = f"graphflow_{build.__name__}_{dtype}_{width}_{int(flag)}"
    with _lock:
        if name not in _registered:
            runtime.register(name, build(dtype.type, width, flag))
            _registered.add(name)
    return name
