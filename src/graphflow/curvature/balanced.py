"""Balanced Forman curvature, from the triangles and 4-cycles on each edge."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt32, UInt64
from numba import extending, types

from graphflow.curvature.skeleton import Neighbours, Offsets, PerEdge, Skeleton
from graphflow.curvature.threads import in_chunks, kernel
from graphflow.graph import Graph

Counts = Int[np.ndarray, "*links"] | int


class Cycles(NamedTuple):
    """The short cycles on an edge. A *square* is a 4-cycle with no diagonal."""

    triangles: Counts
    corners: Counts
    """How many nodes other than the edge's ends lie on its squares."""
    overlap: Counts
    """The most squares that pass through one of those nodes."""


def balanced_forman(graph: Graph) -> PerEdge:
    """The Balanced Forman curvature (Topping et al. 2022) of each of `graph.edges`.

        2/M + 2/m − 2 + 2t/M + t/m + q/(γM)

    M ≥ m are the degrees of the edge's ends and t counts its triangles. Its 4-cycles
    without a diagonal visit q further nodes, and at most γ of them share one such node.
    An edge to a leaf gets 0. A self-loop gets 0 and changes no other value.

    >>> balanced_forman(Graph.from_edges([0, 1, 2], [1, 2, 0])).tolist()
    [1.5, 1.5, 1.5]
    """
    skeleton = Skeleton.of(graph, "balanced_forman")
    skeleton.require_unweighted("balanced_forman")
    degrees = skeleton.degrees.take(skeleton.ends)
    return skeleton.per_edge(from_counts(*degrees, *count_cycles(skeleton)))


def from_counts(
    degree: Counts, other: Counts, triangles: Counts, corners: Counts, overlap: Counts
) -> Float[np.ndarray, "*links"]:
    """The curvature as one quotient of whole numbers, so that ties are exact."""
    low, overlap = np.minimum(degree, other), np.maximum(overlap, 1.0)
    total, product = degree + other, degree * other
    without_squares = 2 * (total - product) + triangles * (total + low)
    numerator = overlap * without_squares + corners * low
    return np.where(low > 1, numerator, 0) / (overlap * product)


def count_cycles(skeleton: Skeleton) -> Cycles:
    offsets, neighbours, degrees = skeleton[:3]
    counts = np.zeros((3, len(neighbours)), np.uint32)

    def count(first: int, stop: int) -> None:
        bits = np.zeros(len(degrees), np.uint64)
        closing = np.empty(len(degrees), np.uint64)
        squares = np.empty(len(neighbours), np.uint32)
        _count(offsets, neighbours, first, stop, bits, closing, squares, counts)

    in_chunks(count, 3.0 * degrees * degrees)
    (triangles, corners, overlap), arcs = counts, skeleton.arcs
    return Cycles(
        triangles.take(arcs[0]),
        np.add(*corners.take(arcs)),
        np.maximum(*overlap.take(arcs)),
    )


@extending.intrinsic
def _count_bits(_: Any, word: Any) -> Any:
    return types.int64(word), lambda _, builder, __, words: builder.ctpop(words[0])


@kernel
def _count(
    offsets: Offsets,
    neighbours: Neighbours,
    first: int,
    stop: int,
    bits: UInt64[np.ndarray, " nodes"],
    closing: UInt64[np.ndarray, " nodes"],
    squares: UInt32[np.ndarray, " arcs"],
    counts: UInt32[np.ndarray, "3 arcs"],
) -> None:
    """For each arc i -> j: its triangles, and its corners and overlap on j's side.

    The squares i-j-w-k are counted for 64 neighbours k at a time, with a bit for each.
    """
    for i in range(first, stop):
        begin, end = np.int64(offsets[i]), np.int64(offsets[i + 1])
        if end - begin < 2:
            continue
        for block in range(begin, end, 64):
            block_end = min(block + 64, end)
            for arc in range(block, block_end):
                k, bit = neighbours[arc], np.uint64(1) << np.uint64(arc - block)
                closing[k] = bit
                for onward in range(offsets[k], offsets[k + 1]):
                    bits[neighbours[onward]] |= bit

            # A square has a diagonal if w is next to i, or k next to j.
            bits[i] = 0
            for arc in range(begin, end):
                j = neighbours[arc]
                own = closing[j] if block <= arc < block_end else np.uint64(0)
                counts[0, arc] += _count_bits(bits[j])
                closing[j], bits[j] = ~(bits[j] | own), 0

            for arc in range(begin, end):
                j, corners, overlap = neighbours[arc], 0, 0
                allowed = closing[j]
                for onward in range(offsets[j], offsets[j + 1]):
                    through_w = _count_bits(bits[neighbours[onward]] & allowed)
                    if block > begin:
                        through_w += squares[onward]
                    if block_end < end:
                        squares[onward] = through_w
                    else:
                        corners += through_w > 0
                        overlap = max(overlap, through_w)
                counts[1, arc], counts[2, arc] = corners, overlap

            for arc in range(block, block_end):
                k = neighbours[arc]
                for onward in range(offsets[k], offsets[k + 1]):
                    bits[neighbours[onward]] = 0
