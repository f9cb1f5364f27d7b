"""Exact optimal transport between the neighbourhoods at the two ends of each edge.

The method is successive shortest paths. Rows supply mass and columns demand it. Each
column has a price, and a row only ever ships where cost less price is least.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real
from numba.extending import register_jitable

from graphflow.curvature.skeleton import Neighbours, Offsets
from graphflow.curvature.threads import kernel

# Costs this close, as a share of the greatest, are tied: sums of lengths are rounded.
_TIE = 1e-14

_inner = register_jitable(_nrt=False, forceinline=True, error_model="numpy")


class Problem(NamedTuple):
    """Room for one problem at a time. With m columns, pair (r, c) is at r·m + c."""

    costs: Real[np.ndarray, " pairs"]
    flows: Float[np.ndarray, " pairs"]
    """Zeros between problems."""
    next_row: Int[np.ndarray, " pairs"]
    """From `first_row` on, a chain of the rows that ship to a column, ending in -1."""
    excess: Float[np.ndarray, " nodes"]
    """Zeros between problems."""
    supply: Float[np.ndarray, " rows"]
    demand: Float[np.ndarray, " columns"]
    price: Float[np.ndarray, " columns"]
    label: Float[np.ndarray, " columns"]
    settled: Float[np.ndarray, " columns"]
    rows: Int[np.ndarray, " rows"]
    columns: Int[np.ndarray, " columns"]
    first_row: Int[np.ndarray, " columns"]
    via_row: Int[np.ndarray, " columns"]
    via_column: Int[np.ndarray, " rows"]
    queue: Int[np.ndarray, " columns"]
    seen_in: Int[np.ndarray, " rows"]

    @classmethod
    def up_to(cls, nodes: int, degree: int, pairs: int, dtype: np.dtype) -> "Problem":
        per_pair = np.empty(pairs, dtype), np.zeros(pairs), np.empty(pairs, np.int32)
        floats, indices = np.empty((5, degree + 1)), np.empty((7, degree + 1), np.intp)
        return cls._make([*per_pair, np.zeros(nodes), *floats, *indices])


@kernel
def curvatures(
    offsets: Offsets,
    neighbours: Neighbours,
    weights: Float[np.ndarray, " arcs"],
    strengths: Float[np.ndarray, " nodes"],
    idleness: float,
    distances: Real[np.ndarray, "rows columns"],
    row_of: Int[np.ndarray, " nodes"],
    column_of: Int[np.ndarray, " nodes"],
    ends: Int[np.ndarray, "edges 2"],
    out: Float[np.ndarray, " edges"],
    p: Problem,
) -> None:
    """Write the Ollivier curvature of each edge (i, j) into `out`.

    `distances` needs rows for i and its neighbours, and columns for j and its own.
    """
    excess, costs = p.excess, p.costs
    for edge in range(len(ends)):
        i, j = ends[edge, 0], ends[edge, 1]
        # With this total, the masses of an unweighted graph are free of rounding.
        total = strengths[i] * strengths[j]
        # In a metric, mass that both walks put on a node is best left there.
        for side in range(2):
            centre, sign = ends[edge, side], 1 - 2 * side
            share = sign * (1 - idleness) * strengths[ends[edge, 1 - side]]
            excess[centre] += sign * idleness * total
            for arc in range(offsets[centre], offsets[centre + 1]):
                excess[neighbours[arc]] += share * weights[arc]

        n = m = 0
        for at in range(np.int64(offsets[i]) - 1, np.int64(offsets[i + 1])):
            u = i if at < offsets[i] else np.int64(neighbours[at])
            if excess[u] > 0:
                p.rows[n], p.supply[n], excess[u] = row_of[u], excess[u], 0
                n += 1
        for at in range(np.int64(offsets[j]) - 1, np.int64(offsets[j + 1])):
            u = j if at < offsets[j] else np.int64(neighbours[at])
            if excess[u] < 0:
                p.columns[m], p.demand[m], excess[u] = column_of[u], -excess[u], 0
                # These prices tie all routes that cross the edge itself.
                p.price[m], p.first_row[m] = distances[row_of[j], column_of[u]], -1
                m += 1

        apart = greatest = distances[row_of[i], column_of[j]]
        for r in range(n):
            row, start = np.uint64(p.rows[r]), np.uint64(r * m)
            for k in range(np.uint64(m)):
                costs[start + k] = cost = distances[row, np.uint64(p.columns[k])]
                greatest = cost if cost > greatest else greatest

        unfilled, search = m, 0
        for source in range(n):
            while p.supply[source] > 0 and unfilled:
                search += 1
                end = _find_path(p, m, source, search, _TIE * greatest)
                _ship(p, m, source, end)
                unfilled -= p.demand[end] == 0

        moved = 0.0
        for c in range(m):
            r = p.first_row[c]
            while r >= 0:
                moved += p.flows[r * m + c] * costs[r * m + c]
                p.flows[r * m + c], r = 0, p.next_row[r * m + c]
        out[edge] = 1 - moved / total / apart


@_inner
def _find_path(p: Problem, m: int, source: int, search: int, tie: float) -> int:
    """The nearest column with demand left, by Dijkstra's search; prices follow.

    A path may pass through a filled column, and on from any row that ships to it.
    Ties are taken breadth first, which bounds the number of paths.
    """
    costs, price, demand, label, via_row = (
        p.costs,
        p.price,
        p.demand,
        p.label,
        p.via_row,
    )
    p.seen_in[source], width = search, np.uint64(m)
    for k in range(width):
        label[k], via_row[k] = costs[np.uint64(source * m) + k] - price[k], source
    head = tail = end = 0
    level, arrived = 0.0, False
    while True:
        if arrived or head == tail:
            nearest = nearest_unfilled = np.inf
            for c in range(m):
                nearest = label[c] if label[c] < nearest else nearest
                if (demand[c] > 0) & (label[c] < nearest_unfilled):
                    nearest_unfilled, end = label[c], c
            level = level if arrived else nearest
            if nearest_unfilled <= level + tie:
                break
            for c in range(m):
                if label[c] <= level + tie:
                    p.queue[tail], p.settled[tail] = c, price[c] + label[c]
                    price[c], label[c] = -np.inf, np.inf  # Never labelled again.
                    tail += 1
        column = p.queue[head]
        r = p.first_row[column]
        while r >= 0 and not arrived:
            if p.seen_in[r] != search:
                p.seen_in[r], p.via_column[r] = search, column
                base, start = p.settled[head] - costs[r * m + column], np.uint64(r * m)
                for k in range(width):
                    reach, known = base + costs[start + k] - price[k], label[k]
                    via_row[k] = r if reach < known else via_row[k]
                    label[k] = reach if reach < known else known
                    arrived |= (reach <= level + tie) & (demand[k] > 0)
            r = p.next_row[r * m + column]
        head += 1
    for place in range(tail):
        price[p.queue[place]] = p.settled[place] - level
    return end


@_inner
def _ship(p: Problem, m: int, source: int, end: int) -> None:
    """Send all that fits along the path: each row on it switches to its next column."""
    flows, next_row, first_row = p.flows, p.next_row, p.first_row
    amount, r = min(p.supply[source], p.demand[end]), p.via_row[end]
    while r != source:
        amount = min(amount, flows[r * m + p.via_column[r]])
        r = p.via_row[p.via_column[r]]
    p.supply[source] -= amount
    p.demand[end] -= amount
    c = end
    while True:
        r = p.via_row[c]
        if flows[r * m + c] == 0:
            next_row[r * m + c], first_row[c] = first_row[c], r
        flows[r * m + c] += amount
        if r == source:
            return
        c = p.via_column[r]
        flows[r * m + c] -= amount
        if flows[r * m + c] == 0:
            before = first_row[c]
            if before == r:
                first_row[c] = next_row[r * m + c]
            else:
                while next_row[before * m + c] != r:
                    before = next_row[before * m + c]
                next_row[before * m + c] = next_row[r * m + c]
