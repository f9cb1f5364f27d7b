"""The kernel of a narrow dense layer with instance normalisation, and its gradient."""

from typing import Any

import numpy as np
from numba.core import cgutils

from graphflow.ops.cpu.abi import ADDRESS
from graphflow.ops.cpu.kernels import Kernel
from graphflow.ops.cpu.memory import at, intrinsic, on_stack
from graphflow.ops.cpu.vectors import add, load, multiply, splat, store, subtract
from graphflow.ops.dense import EPSILON

# Nodes are summed in blocks: a running float32 sum of a million keeps three digits.
_BLOCK = 1024


@intrinsic
def zero_where_off(_: Any, gate: Any, vector: Any) -> Any:
    """`vector`, but 0 in the lanes where `gate ≤ 0`. A NaN gate is not off."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        zero = vector.register(None)
        pairs = zip(*(cgutils.unpack_tuple(builder, x) for x in args), strict=True)
        parts = [
            builder.select(builder.fcmp_ordered("<=", g, zero), zero, v)
            for g, v in pairs
        ]
        return cgutils.pack_array(builder, parts)

    return vector(gate, vector), emit


def normalized_layer(
    real: type, terms: int, channels: int, width: int, backward: bool
) -> Kernel:
    """One graph at a time, whose nodes run from `bounds[g]` to `bounds[g + 1]`.

    The buffers are (bounds, *xs, parameters) → out. Going `backward` they are (bounds,
    *xs, parameters, each Wᵀ, ∂out) → (scratch, each graph's ∂parameters, *∂xs).
    """
    row_bytes, term_size = width * np.dtype(real).itemsize, channels * width
    scale_at, shift_at = terms * term_size, terms * term_size + width
    active_at = terms + (4 if backward else 2)

    def kernel(address: int, first_graph: int, stop_graph: int) -> int:
        buffers = at(address, ADDRESS)
        bounds, parameters = at(buffers[0], np.int32), at(buffers[terms + 1], real)
        active = at(buffers[active_at], real)
        lanes, zero = at(on_stack(row_bytes), real), splat(real(0), width)

        def product(
            graph: int, source: int, count: int, inner: int, b: Any, n: int, out: Any
        ) -> None:
            """`count` buffers of `inner` columns, side by side, times b's n columns."""
            last = bounds[graph + 1] - 1
            # Four rows share each load of b. Past the end, the last row is repeated.
            for i in range(bounds[graph], last + 1, 4):
                j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
                at_i = at_j = at_k = at_m = splat(real(0), n)
                for t in range(count):
                    a = at(buffers[source + t], real)
                    for c in range(inner):
                        b_c = load(b, (t * inner + c) * n, n)
                        at_i = add(at_i, multiply(splat(a[i * inner + c], n), b_c))
                        at_j = add(at_j, multiply(splat(a[j * inner + c], n), b_c))
                        at_k = add(at_k, multiply(splat(a[k * inner + c], n), b_c))
                        at_m = add(at_m, multiply(splat(a[m * inner + c], n), b_c))
                store(out, i * n, at_i)
                store(out, j * n, at_j)
                store(out, k * n, at_k)
                store(out, m * n, at_m)

        def row(array: Any, index: int) -> Any:
            return load(array, index * width, width)

        def outer(x: Any, node: int, c: int, gradient: Any) -> Any:
            return multiply(splat(x[node * channels + c], width), gradient)

        for graph in range(first_graph, stop_graph):
            first, stop = np.intp(bounds[graph]), np.intp(bounds[graph + 1])
            share = splat(real(1 / np.maximum(stop - first, 1)), width)
            product(graph, 1, terms, channels, parameters, width, active)
            total = squares = zero
            for start in range(first, stop, _BLOCK):
                part = zero
                for i in range(start, min(start + _BLOCK, int(stop))):
                    value = zero_where_off(row(active, i), row(active, i))
                    store(active, i * width, value)
                    part = add(part, value)
                total = add(total, part)
            mean = multiply(total, share)
            for start in range(first, stop, _BLOCK):
                part = zero
                for i in range(start, min(start + _BLOCK, int(stop))):
                    centred = subtract(row(active, i), mean)
                    part = add(part, multiply(centred, centred))
                squares = add(squares, part)
            store(lanes, 0, multiply(squares, share))
            for c in range(width):
                lanes[c] = 1 / np.sqrt(lanes[c] + EPSILON)
            inverse = load(lanes, 0, width)
            gain = multiply(inverse, load(parameters, scale_at, width))

            if not backward:
                shift = load(parameters, shift_at, width)
                for i in range(first, stop):
                    centred = subtract(row(active, i), mean)
                    store(active, i * width, add(multiply(centred, gain), shift))
                continue

            cotangent = at(buffers[terms + 3], real)
            mine = buffers[terms + 5] + graph * (terms * channels + 2) * row_bytes
            to_parameters = at(mine, real)
            to_scale = to_shift = zero
            for start in range(first, stop, _BLOCK):
                weighted = part = zero
                for i in range(start, min(start + _BLOCK, int(stop))):
                    centred = subtract(row(active, i), mean)
                    weighted = add(weighted, multiply(row(cotangent, i), centred))
                    part = add(part, row(cotangent, i))
                to_scale, to_shift = add(to_scale, weighted), add(to_shift, part)
            to_scale = multiply(to_scale, inverse)
            store(to_parameters, scale_at, to_scale)
            store(to_parameters, shift_at, to_shift)

            # From here on, `active` holds the gradient of the product x W.
            offset = multiply(to_shift, share)
            slope = multiply(multiply(to_scale, inverse), share)
            for i in range(first, stop):
                value = row(active, i)
                explained = add(multiply(subtract(value, mean), slope), offset)
                passed = multiply(gain, subtract(row(cotangent, i), explained))
                store(active, i * width, zero_where_off(value, passed))

            for k in range(scale_at):
                to_parameters[k] = 0
            whole = stop - (stop - first) % 4
            for t in range(terms):
                x, to_x = at(buffers[1 + t], real), at(buffers[terms + 6 + t], real)
                transposed = at(buffers[terms + 2] + t * channels * row_bytes, real)
                product(graph, active_at, 1, width, transposed, channels, to_x)
                to_w = at(mine + t * channels * row_bytes, real)
                for i in range(first, whole, 4):
                    g0, g1 = row(active, i), row(active, i + 1)
                    g2, g3 = row(active, i + 2), row(active, i + 3)
                    for c in range(channels):
                        total = add(outer(x, i, c, g0), row(to_w, c))
                        total = add(outer(x, i + 1, c, g1), total)
                        total = add(outer(x, i + 2, c, g2), total)
                        store(to_w, c * width, add(outer(x, i + 3, c, g3), total))
                for i in range(whole, stop):
                    for c in range(channels):
                        total = add(outer(x, i, c, row(active, i)), row(to_w, c))
                        store(to_w, c * width, total)
        return 0

    return kernel
