"""Drawing the new edge that is to raise the Balanced Forman curvature of an edge.

Two hubs have millions of candidates, which are therefore never listed. What a rung
does depends only on the squares through its two ends, so rungs are scored by kind.
"""

import numpy as np
from jaxtyping import Float, Int

from graphflow.curvature.adjacency import Side, Surroundings
from graphflow.curvature.balanced import Cycles, from_counts

_SHARED = -1  # The kind of a common neighbour. Any other's is its number of squares.


def draw_support(
    around: Surroundings, i: int, j: int, tau: float, rng: np.random.Generator
) -> tuple[int, int] | None:
    """A missing edge from N[i] to N[j], with odds exp(`tau` · new curvature of ij)."""
    left, right, cycles = around.left, around.right, around.cycles()
    rungs = _MissingRungs(left, right)
    counts = [~right.shared, ~left.shared, rungs.counts.ravel()]
    scores = [
        _after_triangle(left, right, around.is_square, cycles),
        _after_triangle(right, left, around.is_square, cycles),
        rungs.scores(cycles).ravel(),
    ]
    count, score = np.concatenate(counts), np.concatenate(scores)
    if not len(options := np.flatnonzero(count)):
        return None
    shortfall = score[options].max() - score[options]
    exponent = -tau * np.where(shortfall > 0, shortfall, 1)  # tau may be infinite.
    odds = count[options] * np.where(shortfall > 0, np.exp(exponent), 1)
    choice = options[_draw(odds, rng)]
    if choice < len(right.nodes):
        return i, right.nodes[choice]
    if (choice := choice - len(right.nodes)) < len(left.nodes):
        return left.nodes[choice], j
    row, column = divmod(choice - len(left.nodes), rungs.counts.shape[1])
    return rungs.draw(row, column, rng)


def _after_triangle(
    near: Side, far: Side, is_square: np.ndarray, cycles: Cycles
) -> Float[np.ndarray, " far"]:
    """The curvature once the near end is joined to each neighbour of the far end.

    The new edge is a diagonal of every square through that neighbour.
    """
    through = far.rung_ends[is_square]
    opposite = near.squares[near.rung_ends[is_square]]
    size, near_most = len(far.nodes), near.squares.max(initial=0)
    lost = (far.squares > 0) + np.bincount(through[opposite == 1], minlength=size)
    busiest_hit = np.bincount(through[opposite == near_most], minlength=size)
    all_hit = busiest_hit == np.count_nonzero(near.squares == near_most)
    second, most = np.sort(np.append(far.squares, [0, 0]))[-2:]
    far_most = np.where(far.squares == most, second, most)
    return from_counts(
        len(near.nodes) + 2,
        size + 1,
        cycles.triangles + 1,
        cycles.corners - lost,
        np.maximum(near_most - all_hit, far_most),
    )


class _MissingRungs:
    """The pairs of a left and a right neighbour that are not joined, by kind."""

    def __init__(self, left: Side, right: Side) -> None:
        self._left, self._right = left, right
        self._left_kinds, self._left_kind, left_sizes = _kinds(left)
        self._right_kinds, self._right_kind, right_sizes = _kinds(right)
        self._rung_kind = (
            self._left_kind[left.rung_ends] * len(right_sizes)
            + self._right_kind[right.rung_ends]
        )
        pairs = np.outer(left_sizes, right_sizes)
        present = np.bincount(self._rung_kind, minlength=pairs.size)
        self.counts = pairs - present.reshape(pairs.shape)
        if left.shared.any():
            # Common neighbours are paired with themselves, and twice with each other.
            self.counts[0, 0] = (self.counts[0, 0] - left_sizes[0]) // 2

    def scores(self, cycles: Cycles) -> Float[np.ndarray, "left right"]:
        left, right = self._left_kinds[:, None], self._right_kinds
        square = (left != _SHARED) & (right != _SHARED)
        return from_counts(
            len(self._left.nodes) + 1,
            len(self._right.nodes) + 1,
            cycles.triangles,
            cycles.corners + square * (1 * (left == 0) + (right == 0)),
            np.maximum(cycles.overlap, square * (np.maximum(left, right) + 1)),
        )

    def draw(self, row: int, column: int, rng: np.random.Generator) -> tuple[int, int]:
        """One of the pairs of `counts[row, column]`, each as likely as the next."""
        left, right = self._left, self._right
        of_kind = self._rung_kind == row * len(self._right_kinds) + column
        partners = self._right_kind == column
        present = np.bincount(left.rung_ends[of_kind], minlength=len(left.nodes))
        itself = left.shared & (self._right_kinds[column] == _SHARED)
        k = _draw((self._left_kind == row) * (partners.sum() - present - itself), rng)
        partners[right.rung_ends[left.rung_ends == k]] = False
        partner = _draw(partners & (right.nodes != left.nodes[k]), rng)
        return left.nodes[k], right.nodes[partner]


def _kinds(side: Side) -> tuple[Int[np.ndarray, " _"], ...]:
    """The kinds that occur, in order; each node's place among them; their sizes."""
    shifted = np.where(side.shared, _SHARED, side.squares) + 1
    sizes = np.bincount(shifted)
    occurring = np.flatnonzero(sizes)
    return occurring - 1, np.searchsorted(occurring, shifted), sizes[occurring]


def _draw(odds: np.ndarray, rng: np.random.Generator) -> int:
    totals = odds.cumsum()
    return int(totals.searchsorted(rng.random() * totals[-1], side="right"))
