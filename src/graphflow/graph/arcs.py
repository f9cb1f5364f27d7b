"""Edge lists checked and put in order on the host, before they become a `Graph`."""

import operator
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from graphflow.checks import require_choice
from graphflow.graph import loops, sorting
from graphflow.graph.sorting import Reversal
from graphflow.graph.transfer import blank, copied, release_dropped

MAX_SIZE = 2**31 - 1  # of nodes and of arcs: indices are 32-bit
_MANY_EDGES = 200_000

Indices = Int[np.ndarray, " arcs"]
Weights = Float[np.ndarray | Array, " arcs"]
Duplicates = Literal["merge", "sum"]


class Arcs(NamedTuple):
    """Arcs sorted by receiver, then sender. An undirected edge runs both ways."""

    senders: Indices
    receivers: Indices
    weights: Weights
    num_nodes: int
    directed: bool


def from_edges(
    senders: Any,
    receivers: Any,
    num_nodes: int | None,
    weights: Any,
    directed: bool,
    duplicates: Duplicates,
) -> Arcs:
    """Check an edge list, resolve repeated edges and mirror undirected ones."""
    require_choice("duplicates", duplicates, Duplicates)
    senders, receivers, num_nodes = _checked_endpoints(senders, receivers, num_nodes)
    if weights is None and duplicates == "merge":
        senders, receivers, _ = sorting.sort_arcs(
            senders, receivers, num_nodes, mirror=not directed, repeats=False
        )
        return Arcs(senders, receivers, ones(len(senders)), num_nodes, directed)
    weights = checked_weights(weights, senders, receivers)
    return _sorted(Arcs(senders, receivers, weights, num_nodes, directed), duplicates)


def from_matrix_entries(
    senders: Any, receivers: Any, num_nodes: int, weights: Any, directed: bool | None
) -> tuple[Arcs, Reversal | None]:
    """Arcs as matrices list them: repeats add up, and undirected means symmetric.

    A reversal that the test for symmetry finds is returned, for `assemble`.
    """
    senders, receivers, num_nodes = _checked_endpoints(senders, receivers, num_nodes)
    weights = checked_weights(weights, senders, receivers)
    # Most come row by row, which for a symmetric matrix is also column by column.
    mirrored = Arcs(receivers, senders, weights, num_nodes, False)
    if not directed and _is_sorted(mirrored) and (reversal := _reversal(mirrored)):
        parts = copied(receivers), copied(senders), copied(weights)
        return Arcs(*parts, num_nodes, False), reversal
    arcs = _sorted(Arcs(senders, receivers, weights, num_nodes, True), "sum")
    if directed:
        return arcs, None
    if reversal := _reversal(arcs):
        return arcs._replace(directed=False), reversal
    if directed is None:
        return arcs, None
    return _sorted(arcs._replace(directed=False), "merge"), None


def with_self_loops(arcs: Arcs, offsets: Indices, weight: float) -> Arcs:
    """Insert one in each row that has none, of those that `offsets` cover."""
    nodes, places = np.empty((2, len(offsets) - 1), np.uint32)
    rows = arcs.senders.view(np.uint32), offsets.view(np.uint32)
    count = loops.missing_diagonal(*rows, nodes, places)
    nodes, places = nodes[:count], places[:count]
    weights = checked_weights(np.full(count, weight), nodes, nodes)

    def merged(old: Any, new: Any) -> np.ndarray:
        both = blank(len(old) + count, old.dtype)
        bits = f"u{old.itemsize}"  # One compiled loop then serves all three.
        new = new.astype(old.dtype)
        loops.insert(both.view(bits), old.view(bits), places, new.view(bits))
        return both

    senders, receivers, weights = map(merged, arcs[:3], (nodes, nodes, weights))
    return Arcs(senders, receivers, weights, *arcs[3:])


def ones(count: int) -> Weights:
    weights = blank(count, jax.dtypes.canonicalize_dtype(np.float64))
    weights.fill(1)
    return weights


def checked_weights(weights: Any, senders: Indices, receivers: Indices) -> Weights:
    """One finite real weight per edge. Traced values can only have their shape read."""
    if weights is None:
        return ones(len(senders))
    dtype = jax.dtypes.canonicalize_dtype(np.float64)
    if not isinstance(weights, jax.core.Tracer):
        weights = np.asarray(weights)
        if weights.dtype.kind == "c":
            raise ValueError("Edge weights must be real, but these are complex.")
        weights = weights if weights.dtype == dtype else weights.astype(np.float64)
    if weights.shape != senders.shape:
        raise ValueError(
            f"weights has shape {weights.shape}, but there are {len(senders)} edges."
        )
    if isinstance(weights, np.ndarray):
        for k in np.flatnonzero(~(np.abs(weights) <= np.finfo(dtype).max))[:1]:
            raise ValueError(
                f"Edge {k} ({senders[k]} -> {receivers[k]}) has weight {weights[k]}; "
                f"weights must be finite in {dtype}."
            )
    return weights


def require_size(count: int, what: str) -> None:
    if not 0 <= count <= MAX_SIZE:
        raise ValueError(f"A graph holds 0 to {MAX_SIZE:,} {what}, not {count:,}.")


def _checked_endpoints(
    senders: Any, receivers: Any, num_nodes: int | None
) -> tuple[Indices, Indices, int]:
    senders, receivers = np.asarray(senders), np.asarray(receivers)
    if senders.ndim != 1 or senders.shape != receivers.shape:
        raise ValueError(
            "senders and receivers must be flat and equally long, "
            f"but have shapes {senders.shape} and {receivers.shape}."
        )
    require_size(len(senders), "arcs")
    if len(senders) > _MANY_EDGES:  # Or this graph would lie beside the last one.
        release_dropped()
    if num_nodes is not None:
        require_size(num_nodes := operator.index(num_nodes), "nodes")
    limit = MAX_SIZE if num_nodes is None else num_nodes
    for name, ends in ("sender", senders), ("receiver", receivers):
        if ends.dtype.kind not in "iuf":
            raise ValueError(
                f"{name}s must be integer node indices, not {ends.dtype} values. "
                "Graph.from_networkx takes nodes with names."
            )
        is_whole = ends.dtype.kind != "f"
        if is_whole and len(ends) and 0 <= ends.min() <= ends.max() < limit:
            continue
        valid = (ends >= 0) & (ends < limit)
        if not is_whole:
            valid &= ends == np.floor(ends)
        for k in np.flatnonzero(~valid)[:1]:
            raise ValueError(
                f"Edge {k} ({senders[k]} -> {receivers[k]}) has {name} {ends[k]}, "
                f"but node indices are whole numbers in the range 0 to {limit - 1:,}."
            )
    senders, receivers = (np.require(x, "i4", ["C", "A"]) for x in (senders, receivers))
    if num_nodes is None:
        num_nodes = int(max(senders.max(initial=-1), receivers.max(initial=-1))) + 1
    return senders, receivers, num_nodes


def _sorted(listed: Arcs, duplicates: Duplicates) -> Arcs:
    """The arcs of checked edges that are in any order, and may repeat."""
    n, directed = listed.num_nodes, listed.directed
    senders, receivers, edges = sorting.sort_arcs(
        listed.senders, listed.receivers, n, mirror=not directed, repeats=True
    )
    weights: Any = listed.weights
    concrete = isinstance(weights, np.ndarray)
    weights = sorting.gather(weights, edges) if concrete else weights[edges]
    is_first = np.ones(len(senders), bool)
    is_first[1:] = (senders[1:] != senders[:-1]) | (receivers[1:] != receivers[:-1])
    if is_first.all():
        return Arcs(senders, receivers, weights, n, directed)
    first = np.flatnonzero(is_first)
    if duplicates == "sum" and concrete:
        weights = np.add.reduceat(weights, first, dtype=np.float64)
        weights = checked_weights(weights, senders[first], receivers[first])
    elif duplicates == "sum":
        weights = jax.ops.segment_sum(weights, is_first.cumsum() - 1, len(first))
    else:
        differs = weights[1:] != weights[:-1] if concrete else True
        for k in np.flatnonzero(~is_first[1:] & differs)[:1]:
            values = f"weights {weights[k]} and {weights[k + 1]}"
            raise ValueError(
                f"Edges {edges[k]} and {edges[k + 1]} both join nodes {senders[k]} and "
                f"{receivers[k]}, with {values if concrete else 'traced weights'}. "
                "List the edge once, or pass duplicates='sum', or directed=True if the "
                "two directions differ."
            )
        weights = weights[first]
    return Arcs(senders[first], receivers[first], weights, n, directed)


def _is_sorted(arcs: Arcs) -> bool:
    """And without repeats."""
    senders, earlier, later = arcs.senders, arcs.receivers[:-1], arcs.receivers[1:]
    ascending = (earlier != later) | (senders[:-1] < senders[1:])
    return bool((earlier <= later).all() and ascending.all())


def _reversal(arcs: Arcs) -> Reversal | None:
    senders, receivers, weights, n, _ = arcs
    return sorting.reversal_if_symmetric(senders, receivers, np.asarray(weights), n)
