"""The kernel of `ops/totals.py`."""

import numpy as np
from jaxtyping import Array

from graphflow.ops.cpu.abi import ADDRESS
from graphflow.ops.cpu.kernels import Kernel, custom_call
from graphflow.ops.cpu.lanes import where_greater
from graphflow.ops.cpu.memory import at, on_stack
from graphflow.ops.cpu.parts import run_once
from graphflow.ops.cpu.vectors import add, dot, load, load_some, splat, store, subtract

_PART, _MOST_PARTS = 2**19, 8
# Each block is added to a sum in float64, so that rounding does not grow with size.
_LANES, _BLOCK = 16, 1024


def totals(x: Array) -> list[Array]:
    parts = min(1 + x.size // _PART, _MOST_PARTS)
    bounds = np.arange(parts + 1, dtype=np.int32)
    sizes = np.array([parts, *divmod(x.size, 2**30)], np.int32)
    given, results = [bounds, sizes, x.reshape(1, -1)], [((parts,), x.dtype)] * 2
    sums, largest = run_once(custom_call(fold, x.dtype), given, results)
    return [sums.sum(), largest.max()]


def fold(real: type) -> Kernel:
    """The sum and the largest size of each equal part of x."""

    def kernel(address: int, first_part: int, stop_part: int) -> int:
        buffers = at(address, ADDRESS)
        sizes, x = at(buffers[1], np.int32), at(buffers[2], real)
        parts, size = sizes[0], np.intp(sizes[1]) * 2**30 + sizes[2]
        zeros, lanes = splat(real(0), _LANES), at(on_stack(128), real)
        for part in range(first_part, stop_part):
            start, stop = size * part // parts, size * (part + 1) // parts
            whole = stop - (stop - start) % _LANES
            rest = load_some(x, whole, stop - whole, _LANES)
            total, high, low = np.float64(dot(rest, splat(real(1), _LANES))), rest, rest
            for block in range(start, whole, _BLOCK):
                sums = zeros
                for k in range(block, min(block + _BLOCK, whole), _LANES):
                    v = load(x, k, _LANES)
                    sums = add(sums, v)
                    high = where_greater(v, high, v, high)
                    low = where_greater(low, v, v, low)
                total += dot(sums, splat(real(1), _LANES))
            low = subtract(zeros, low)
            store(lanes, 0, where_greater(low, high, low, high))
            largest = real(0)
            for k in range(_LANES):
                largest = max(largest, lanes[k])
            at(buffers[3], real)[part], at(buffers[4], real)[part] = total, largest
        return 0

    return kernel
