"""Kernels between a value for each entry and a value for each row, or column.

The end of a short loop is hard to predict, so a row takes a few long strides.
"""

import numpy as np

from graphflow.ops.cpu.abi import ADDRESS
from graphflow.ops.cpu.kernels import MOST_TERMS, Kernel
from graphflow.ops.cpu.lanes import below
from graphflow.ops.cpu.memory import at
from graphflow.ops.cpu.vectors import add, dot, load_some, splat, store

_STRIDE = 16


def total(real: type, transpose: bool, signed: bool) -> Kernel:
    """`out[i] = Σ values[k]` over the entries k of row i, or those a column lists."""

    def kernel(address: int, first_row: int, stop_row: int) -> int:
        buffers = at(address, ADDRESS)
        offsets, listed = at(buffers[0], np.int32), at(buffers[1], np.int32)
        values, out = at(buffers[2], real), at(buffers[3], real)
        zeros = splat(real(0), _STRIDE)
        for row in range(first_row, stop_row):
            start, stop = np.intp(offsets[row]), np.intp(offsets[row + 1])
            if transpose or stop - start > _STRIDE * MOST_TERMS:
                precise, negative = np.float64(0), 0
                for k in range(start, stop):
                    value = values[listed[k] if transpose else k]
                    precise, negative = precise + value, negative | (value < 0)
                summed = real(precise)
            else:
                sums = load_some(values, start, stop - start, _STRIDE)
                negative = below(sums, zeros)
                for k in range(start + _STRIDE, stop, _STRIDE):
                    more = load_some(values, k, stop - k, _STRIDE)
                    sums, negative = add(sums, more), negative | below(more, zeros)
                summed = dot(sums, splat(real(1), _STRIDE))
            out[row] = summed if signed or not negative else np.nan
        return 0

    return kernel


def maximum(real: type, transpose: bool) -> Kernel:
    """As `total`, with the largest value."""

    def kernel(address: int, first_row: int, stop_row: int) -> int:
        buffers = at(address, ADDRESS)
        offsets, listed = at(buffers[0], np.int32), at(buffers[1], np.int32)
        values, out = at(buffers[2], real), at(buffers[3], real)
        for row in range(first_row, stop_row):
            largest = real(-np.inf)
            for k in range(offsets[row], offsets[row + 1]):
                value = values[listed[k] if transpose else k]
                largest = value if value > largest else largest
            out[row] = largest
        return 0

    return kernel


def spread(real: type, transpose: bool) -> Kernel:
    """`out[k] = values[i]`, or `values[columns[k]]`, for the entries k of row i."""

    def kernel(address: int, first_row: int, stop_row: int) -> int:
        buffers = at(address, ADDRESS)
        offsets, columns = at(buffers[0], np.int32), at(buffers[1], np.int32)
        values, out = at(buffers[2], real), at(buffers[3], real)
        end = offsets[stop_row]
        if transpose:
            for k in range(offsets[first_row], end):
                out[k] = values[columns[k]]
            return 0
        for row in range(first_row, stop_row):
            start, stop = np.intp(offsets[row]), np.intp(offsets[row + 1])
            # Later rows overwrite the excess, which must not reach another thread's.
            if stop + _STRIDE <= end:
                for k in range(start, stop, _STRIDE):
                    store(out, k, splat(values[row], _STRIDE))
            else:
                for k in range(start, stop):
                    out[k] = values[row]
        return 0

    return kernel
