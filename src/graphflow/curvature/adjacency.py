"""Neighbour lists that can change, and the edges that surround a pair of nodes."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from graphflow.compiled import Indices, bare_kernel
from graphflow.curvature.balanced import Cycles
from graphflow.curvature.skeleton import Skeleton


class Side(NamedTuple):
    """The neighbours of one node of a pair, without the other node."""

    nodes: Int[np.ndarray, " neighbours"]
    edges: Int[np.ndarray, " neighbours"]
    shared: Bool[np.ndarray, " neighbours"]
    """Whether each is also a neighbour of the other node."""
    squares: Int[np.ndarray, " neighbours"]
    """How many of the pair's squares pass through each."""
    rung_ends: Int[np.ndarray, " rungs"]
    """The position in `nodes` at which each rung ends."""


class Surroundings(NamedTuple):
    """A *rung* is an edge from a neighbour of one node to a neighbour of the other."""

    left: Side
    right: Side
    rungs: Int[np.ndarray, " rungs"]
    is_square: Bool[np.ndarray, " rungs"]

    def cycles(self) -> Cycles:
        squares = np.concatenate([self.left.squares, self.right.squares])
        triangles = np.count_nonzero(self.left.shared)
        return Cycles(triangles, np.count_nonzero(squares), squares.max(initial=0))


class Adjacency:
    """Each node's (neighbour, edge number) pairs, in one pool with room to grow."""

    def __init__(self, skeleton: Skeleton) -> None:
        self.degrees = skeleton.degrees.copy()
        self._starts = skeleton.offsets[:-1].astype(np.intp)
        self._room = skeleton.degrees.copy()
        self._used = len(skeleton.neighbours)
        self._pool = np.empty((2 * self._used, 2), np.uint32)
        self._pool[: self._used, 0] = skeleton.neighbours
        self._pool[skeleton.arcs, 1] = np.arange(len(skeleton.weights))
        self._position = np.full(len(self.degrees), -1, np.int32)

    def join(self, i: int, j: int, edge: int) -> None:
        for node, neighbour in (i, j), (j, i):
            if self.degrees[node] == self._room[node]:
                self._move(node, 2 * self._room[node] + 2)
            self.degrees[node] += 1
            self._list(node)[-1] = neighbour, edge

    def part(self, i: int, j: int) -> None:
        for node, neighbour in (i, j), (j, i):
            entries = self._list(node)
            entries[entries[:, 0] == neighbour] = entries[-1]
            self.degrees[node] -= 1

    def around(self, i: int, j: int) -> Surroundings:
        """The same whether or not `i` and `j` are joined."""
        if self.degrees[i] < self.degrees[j]:
            # The search reads the list of every node on the right.
            mirrored = self.around(j, i)
            return mirrored._replace(left=mirrored.right, right=mirrored.left)
        left, right = self._others(i, j), self._others(j, i)
        self._position[left[0]] = np.arange(left.shape[1])
        twins = self._position[right[0]]
        found = np.empty((3, self.degrees[right[0]].sum() + 1), np.intp)
        count = _find_rungs(
            self._starts, self.degrees, self._pool, self._position, right[0], found
        )
        self._position[left[0]] = -1

        on_left, on_right, rungs = found[:, :count]
        left_shared, right_shared = np.zeros(left.shape[1], bool), twins >= 0
        left_shared[twins[right_shared]] = True
        is_square = ~(left_shared[on_left] | right_shared[on_right])

        def side(entries: Indices, shared: np.ndarray, ends: Indices) -> Side:
            squares = np.bincount(ends[is_square], minlength=len(shared))
            return Side(entries[0], entries[1], shared, squares, ends)

        sides = side(left, left_shared, on_left), side(right, right_shared, on_right)
        return Surroundings(*sides, rungs, is_square)

    def _list(self, node: int) -> Int[np.ndarray, "degree 2"]:
        start = self._starts[node]
        return self._pool[start : start + self.degrees[node]]

    def _others(self, node: int, omitted: int) -> Int[np.ndarray, "2 neighbours"]:
        entries = self._list(node).T
        return entries.compress(entries[0] != omitted, axis=1).astype(np.intp, "C")

    def _move(self, node: int, room: int) -> None:
        entries = self._list(node)
        self._starts[node], self._room[node] = self._used, room
        self._used += room
        if self._used > len(self._pool):
            self._pool = np.pad(self._pool, [(0, self._used), (0, 0)])
        self._list(node)[:] = entries


@bare_kernel
def _find_rungs(
    starts: Int[np.ndarray, " nodes"],
    degrees: Int[np.ndarray, " nodes"],
    pool: Int[np.ndarray, "entries 2"],
    position: Int[np.ndarray, " nodes"],
    right: Indices,
    found: Int[np.ndarray, "3 room"],
) -> int:
    """List the edges from `right` to nodes that have a `position`, and count them."""
    count = 0
    for k in range(len(right)):
        start = starts[right[k]]
        for entry in range(start, start + degrees[right[k]]):
            on_left = position[pool[entry, 0]]
            # Always written and seldom kept: a branch here could not be predicted.
            found[0, count], found[1, count] = on_left, k
            found[2, count] = pool[entry, 1]
            count += on_left >= 0
    return count
