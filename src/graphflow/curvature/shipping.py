"""Exact optimal transport between the neighbourhoods at the two ends of each edge.

The method is successive shortest paths. Rows supply mass and columns demand it. Each
column has a price, and a row only ever ships where cost less price is least.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real, UInt32
from numba.extending import register_jitable

from graphflow.compiled import bare_kernel
from graphflow.curvature.skeleton import Neighbours, Offsets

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
    floor: Float[np.ndarray, " rows"]
    """A row's least cost less price over unfilled columns, when it last looked."""
    row_label: Float[np.ndarray, " rows"]
    label: Float[np.ndarray, " columns"]
    rows: UInt32[np.ndarray, " rows"]
    """With `columns`, where in the table of distances each lies."""
    columns: UInt32[np.ndarray, " columns"]
    order: UInt32[np.ndarray, " columns"]
    """The unfilled columns, then the filled, which end with those a search settled."""
    favourite: Int[np.ndarray, " rows"]
    """The column at `floor`."""
    first_row: Int[np.ndarray, " columns"]
    via_row: Int[np.ndarray, " columns"]
    """With `via_column`, the way back to the search's source."""
    via_column: Int[np.ndarray, " rows"]
    queue: Int[np.ndarray, " rows"]
    seen_in: Int[np.ndarray, " rows"]

    @classmethod
    def up_to(cls, nodes: int, degree: int, pairs: int, dtype: np.dtype) -> "Problem":
        per_pair = np.empty(pairs, dtype), np.zeros(pairs), np.empty(pairs, np.int32)
        kinds = [np.float64] * 6 + [np.uint32] * 3 + [np.intp] * 6
        per_neighbour = (np.empty(degree + 1, kind) for kind in kinds)
        return cls._make([*per_pair, np.zeros(nodes), *per_neighbour])


@bare_kernel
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
    excess, costs, price = p.excess, p.costs, p.price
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
                p.order[m], p.first_row[m] = m, -1
                m += 1

        apart = greatest = distances[row_of[i], column_of[j]]
        for r in range(n):
            row, start = np.uint64(p.rows[r]), np.uint64(r * m)
            for k in range(np.uint64(m)):
                costs[start + k] = cost = distances[row, np.uint64(p.columns[k])]
                greatest = cost if cost > greatest else greatest
                # Any prices would do. These, the least costs but for those of the
                # first row (most often i, which is close to all), shorten the searches.
                price[k] = cost if (r < 2) | (cost < price[k]) else price[k]

        unfilled, search, tie = m, 0, _TIE * greatest
        for source in range(n):
            level = 0.0 if source else -np.inf
            p.floor[source], p.favourite[source] = level, -1
            while p.supply[source] > 0 and unfilled:
                search += 1
                end, level = _find_path(p, m, unfilled, source, search, level, tie)
                _ship(p, m, source, end)
                if p.demand[end] == 0:
                    unfilled, place = unfilled - 1, 0
                    while p.order[place] != end:
                        place += 1
                    p.order[place], p.order[unfilled] = p.order[unfilled], end

        moved = 0.0
        for c in range(m):
            r = p.first_row[c]
            while r >= 0:
                moved += p.flows[r * m + c] * costs[r * m + c]
                p.flows[r * m + c], r = 0, p.next_row[r * m + c]
        out[edge] = 1 - moved / total / apart


@_inner
def _find_path(
    p: Problem,
    m: int,
    unfilled: int,
    source: int,
    search: int,
    level: float,
    tie: float,
) -> tuple[int, float]:
    """The nearest unfilled column and its label, by Dijkstra's search; prices follow.

    A path may pass through a filled column, and on from any row that ships to it.
    No label may start below `level`. Ties are taken breadth first, which bounds the
    number of paths.
    """
    costs, price, label, order = p.costs, p.price, p.label, p.order
    best, end = np.inf, 0
    unsettled = unvisited = m
    queued = relaxed = 0
    r, column = source, np.int64(-1)
    while best > level + tie:
        if r >= 0:
            # Most searches end here, at a row that can switch to an unfilled column.
            if column < 0 or p.seen_in[r] != search:
                base = 0.0
                if column >= 0:
                    base = label[column] + price[column] - costs[r * m + column]
                p.seen_in[r], p.via_column[r], p.row_label[r] = search, column, base
                p.queue[queued] = r
                queued += 1
                if base + p.floor[r] < best:
                    _update_favourite(p, m, unfilled, r, tie)
                    if base + p.floor[r] < best:
                        best, end = base + p.floor[r], p.favourite[r]
                        p.via_row[end] = r
            r = p.next_row[r * m + column] if column >= 0 else -1
        elif unvisited > unsettled:  # On to the rows of a settled column.
            unvisited -= 1
            column = np.int64(order[unvisited])
            r = p.first_row[column]
        elif relaxed < queued:  # Label the filled columns from a visited row.
            row = p.queue[relaxed]
            base, start = p.row_label[row], np.uint64(row * m)
            for place in range(unsettled - 1, unfilled - 1, -1):
                c = order[np.uint64(place)]
                reach = base + costs[start + c] - price[c]
                if relaxed == 0 or reach < label[c]:
                    label[c], p.via_row[c] = reach, row
                    if reach <= level + tie:
                        unsettled -= 1
                        order[place], order[unsettled] = order[unsettled], c
            relaxed += 1
        else:  # This level is exhausted: settle the next.
            level = best
            for k in range(np.uint64(unfilled), np.uint64(unsettled)):
                level = label[order[k]] if label[order[k]] < level else level
            if best > level + tie:
                for place in range(unsettled - 1, unfilled - 1, -1):
                    c = order[np.uint64(place)]
                    if label[c] <= level + tie:
                        unsettled -= 1
                        order[place], order[unsettled] = order[unsettled], c
    for place in range(unsettled, m):
        price[order[place]] += label[order[place]] - level
    return end, level


@_inner
def _update_favourite(p: Problem, m: int, unfilled: int, r: int, tie: float) -> None:
    """Unfilled columns keep their price and only get fewer, so floors only rise."""
    if p.favourite[r] >= 0 and p.demand[p.favourite[r]] > 0:
        return
    start, least, enough = np.uint64(r * m), np.inf, p.floor[r] + tie
    for k in range(np.uint64(unfilled)):
        c = p.order[k]
        if p.costs[start + c] - p.price[c] < least:
            least, p.favourite[r] = p.costs[start + c] - p.price[c], c
            if least <= enough:
                break
    p.floor[r] = least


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
