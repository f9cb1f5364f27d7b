"""Distances between the neighbourhoods at the two ends of edges, a block at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real, UInt8
from scipy.sparse.csgraph import reverse_cuthill_mckee

from graphflow.compiled import Indices, bare_kernel
from graphflow.curvature.skeleton import Neighbours, Offsets, PerLink, Skeleton
from graphflow.threads import in_chunks

# A table past the first size is split if that saves entries, past the second always.
_SMALL_ENTRIES = 2**23
_LARGE_BYTES = 2**28


class Block(NamedTuple):
    """Some links, and the nodes at or next to their first and their second ends."""

    links: Indices
    rows: Indices
    columns: Indices

    @property
    def entries(self) -> int:
        return len(self.rows) * len(self.columns)


class Table(NamedTuple):
    distances: Real[np.ndarray, "rows columns+1"]
    row_of: Int[np.ndarray, " nodes"]
    column_of: Int[np.ndarray, " nodes"]
    """0, a spare column, for nodes that have none."""


def tables(
    skeleton: Skeleton, ends: Int[np.ndarray, "links 2"], lengths: PerLink | None
) -> Iterator[tuple[Indices, Table]]:
    """Groups of links, each with the distances that they need: hops, or `lengths`."""
    offsets, neighbours, degrees = skeleton[:3]
    if lengths is not None:
        arc_lengths, radii = skeleton.per_arc(lengths), _radii(skeleton, lengths)

    def fill(block: Block) -> Table:
        shape = len(block.rows), len(block.columns) + 1
        row_of, column_of = np.zeros((2, len(degrees)), np.uint32)
        row_of[block.rows] = np.arange(shape[0])
        column_of[block.columns] = np.arange(1, shape[1])
        distances = np.empty(shape, np.uint8 if lengths is None else np.float64)

        def fill_rows(first: int, stop: int) -> None:
            rows = block.rows[first:stop], column_of, distances[first:stop]
            if lengths is None:
                return _count_hops(offsets, neighbours, *rows)
            heap = np.empty(len(neighbours) + 2), np.empty(len(neighbours) + 2, np.intp)
            reached = np.empty(len(degrees)), np.zeros(len(degrees), np.intp)
            _search(offsets, neighbours, arc_lengths, radii, *rows, *heap, *reached)

        in_chunks(
            fill_rows, np.full(shape[0], shape[1] * (0.2 if lengths is None else 20))
        )
        return Table(distances, row_of, column_of)

    most = _LARGE_BYTES // (1 if lengths is None else 8)
    for block in _blocks(skeleton, ends, most):
        yield block.links, fill(block)


def _blocks(
    skeleton: Skeleton, ends: Int[np.ndarray, "links 2"], most_entries: int
) -> Iterator[Block]:
    nodes = np.flatnonzero(skeleton.degrees)
    if len(nodes) ** 2 <= _SMALL_ENTRIES:
        yield Block(np.arange(len(ends)), nodes, nodes)
        return
    adjacency = skeleton.to_scipy()

    def near(centres: Indices) -> Indices:
        marked = np.zeros(len(skeleton.degrees), bool)
        marked[centres] = True
        marked[adjacency[np.flatnonzero(marked)].indices] = True
        return np.flatnonzero(marked)

    def block_of(links: Indices) -> Block:
        return Block(links, near(ends[links, 0]), near(ends[links, 1]))

    # In this order, links that are close in the graph are mostly close in the list.
    rank = np.argsort(reverse_cuthill_mckee(adjacency, symmetric_mode=True))
    pending = [block_of(np.argsort(rank[ends[:, 0]], kind="stable"))]
    while pending:
        block = pending.pop()
        if block.entries > _SMALL_ENTRIES and len(block.links) > 1:
            halves = [block_of(links) for links in np.array_split(block.links, 2)]
            saves = sum(half.entries for half in halves) < 0.75 * block.entries
            if saves or block.entries > most_entries:
                pending += halves
                continue
        yield block


def _radii(skeleton: Skeleton, lengths: PerLink) -> Float[np.ndarray, " nodes"]:
    """The longest walk of three edges from each node, with a margin for rounding."""
    radii = np.zeros(len(skeleton.degrees))
    for _ in range(3):
        walks = lengths + radii[skeleton.ends[::-1]]
        np.maximum.at(radii, skeleton.ends.ravel(), walks.ravel())
    return radii * (1 + 1e-9)


@bare_kernel
def _count_hops(
    offsets: Offsets,
    neighbours: Neighbours,
    sources: Indices,
    column_of: Int[np.ndarray, " nodes"],
    out: UInt8[np.ndarray, "sources columns"],
) -> None:
    """Hops from each source, up to three: no node that matters is farther."""
    for row in range(len(sources)):
        source = sources[row]
        for column in range(out.shape[1]):
            out[row, column] = 3
        for arc in range(offsets[source], offsets[source + 1]):
            middle = neighbours[arc]
            for onward in range(offsets[middle], offsets[middle + 1]):
                out[row, column_of[neighbours[onward]]] = 2
        for arc in range(offsets[source], offsets[source + 1]):
            out[row, column_of[neighbours[arc]]] = 1
        out[row, column_of[source]] = 0


@bare_kernel
def _search(
    offsets: Offsets,
    neighbours: Neighbours,
    lengths: Float[np.ndarray, " arcs"],
    radii: Float[np.ndarray, " nodes"],
    sources: Indices,
    column_of: Int[np.ndarray, " nodes"],
    out: Float[np.ndarray, "sources columns"],
    heap_keys: Float[np.ndarray, " arcs+2"],
    heap_nodes: Int[np.ndarray, " arcs+2"],
    best: Float[np.ndarray, " nodes"],
    reached_from: Int[np.ndarray, " nodes"],
) -> None:
    """Dijkstra's search from each source. Entries past its radius are left unset.

    SciPy's returns a row over all nodes, and so costs N for even the smallest search.
    """
    for row in range(len(sources)):
        source, mark, size = sources[row], row + 1, 1
        heap_keys[1], heap_nodes[1] = 0, source
        best[source], reached_from[source] = 0, mark
        while size:
            distance, node = heap_keys[1], heap_nodes[1]
            hole = 1
            while 2 * hole < size:
                child = 2 * hole + (heap_keys[2 * hole + 1] < heap_keys[2 * hole])
                if heap_keys[child] >= heap_keys[size]:
                    break
                heap_keys[hole], heap_nodes[hole] = heap_keys[child], heap_nodes[child]
                hole = child
            heap_keys[hole], heap_nodes[hole] = heap_keys[size], heap_nodes[size]
            size -= 1
            if distance > best[node]:
                continue
            out[row, column_of[node]] = distance
            for arc in range(offsets[node], offsets[node + 1]):
                target, key = neighbours[arc], distance + lengths[arc]
                known = best[target] if reached_from[target] == mark else radii[source]
                if key < known:
                    best[target], reached_from[target] = key, mark
                    hole = size = size + 1
                    while hole > 1 and heap_keys[hole >> 1] > key:
                        heap_keys[hole] = heap_keys[hole >> 1]
                        heap_nodes[hole] = heap_nodes[hole >> 1]
                        hole >>= 1
                    heap_keys[hole], heap_nodes[hole] = key, target
