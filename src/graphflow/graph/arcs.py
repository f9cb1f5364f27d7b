"""Edge lists checked and put in order on the host, before they become a `Graph`."""

import operator
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from graphflow.checks import require_choice
from graphflow.graph import sorting

MAX_SIZE = 2**31 - 1  # of nodes and of arcs: indices are 32-bit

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
        return _unweighted(senders, receivers, num_nodes, directed)
    weights = checked_weights(weights, senders, receivers)
    if not directed:
        low, high = np.minimum(senders, receivers), np.maximum(senders, receivers)
        senders, receivers = high, low
    keys = sorting.pack(senders, receivers)
    order = sorting.key_order(keys)
    starts = sorting.starts_run(keys := keys[order])
    first = order[starts]
    if len(first) < len(order):
        edge_of_row = np.empty_like(order)
        edge_of_row[order] = np.cumsum(starts) - 1
        if duplicates == "sum":
            weights = _sum_by(edge_of_row, weights, len(first))[edge_of_row]
        else:
            _require_equal(weights, first[edge_of_row], senders, receivers)
    senders, receivers = sorting.unpack(keys[starts])
    arcs = Arcs(senders, receivers, weights[first], num_nodes, directed)
    if directed:
        return arcs
    order, new_receivers = sorting.stable_order(senders)
    new_senders = receivers[order]
    is_new = new_senders != new_receivers
    return extend(
        arcs, new_senders[is_new], new_receivers[is_new], arcs.weights[order[is_new]]
    )


def from_matrix_entries(
    senders: Any, receivers: Any, num_nodes: int, weights: Any, directed: bool | None
) -> Arcs:
    """Arcs as matrices list them: repeats add up, and undirected means symmetric."""
    arcs = from_edges(senders, receivers, num_nodes, weights, True, "sum")
    if directed:
        return arcs
    reverse, _ = sorting.stable_order(arcs.senders)
    if (
        np.array_equal(arcs.senders[reverse], arcs.receivers)
        and np.array_equal(arcs.receivers[reverse], arcs.senders)
        and np.array_equal(arcs.weights[reverse], arcs.weights)
    ):
        return arcs._replace(directed=False)
    if directed is None:
        return arcs
    return from_edges(*arcs[:2], num_nodes, arcs.weights, False, "merge")


def extend(arcs: Arcs, senders: Indices, receivers: Indices, weights: Weights) -> Arcs:
    """Insert further arcs, keeping the order."""
    require_size(len(arcs.senders) + len(senders), "arcs")
    senders = np.concatenate([arcs.senders, senders], dtype=np.int32)
    receivers = np.concatenate([arcs.receivers, receivers], dtype=np.int32)
    weights = arcs.weights.__array_namespace__().concat([arcs.weights, weights])
    # A merge sort, which takes linear time if the new arcs are in order too.
    order = np.argsort(sorting.pack(senders, receivers), kind="stable")
    return arcs._replace(
        senders=senders[order], receivers=receivers[order], weights=weights[order]
    )


def checked_weights(weights: Any, senders: Indices, receivers: Indices) -> Weights:
    """One finite real weight per edge. Traced values can only have their shape read."""
    if weights is None:
        return np.ones(len(senders))
    if not isinstance(weights, jax.core.Tracer):
        if np.iscomplexobj(weights):
            raise ValueError("Edge weights must be real, but these are complex.")
        weights = np.asarray(weights, dtype=np.float64)
    if weights.shape != senders.shape:
        raise ValueError(
            f"weights has shape {weights.shape}, but there are {len(senders)} edges."
        )
    if isinstance(weights, np.ndarray):
        dtype = jax.dtypes.canonicalize_dtype(np.float64)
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
    if num_nodes is not None:
        require_size(num_nodes := operator.index(num_nodes), "nodes")
    limit = MAX_SIZE if num_nodes is None else num_nodes
    for name, ends in ("sender", senders), ("receiver", receivers):
        if ends.dtype.kind not in "iuf":
            raise ValueError(
                f"{name}s must be integer node indices, not {ends.dtype} values. "
                "Graph.from_networkx takes nodes with names."
            )
        valid = (ends >= 0) & (ends < limit)
        if ends.dtype.kind == "f":
            valid &= ends == np.floor(ends)
        for k in np.flatnonzero(~valid)[:1]:
            raise ValueError(
                f"Edge {k} ({senders[k]} -> {receivers[k]}) has {name} {ends[k]}, "
                f"but node indices are whole numbers in the range 0 to {limit - 1:,}."
            )
    senders, receivers = np.asarray(senders, np.int32), np.asarray(receivers, np.int32)
    if num_nodes is None:
        num_nodes = int(max(senders.max(initial=-1), receivers.max(initial=-1))) + 1
    return senders, receivers, num_nodes


def _unweighted(
    senders: Indices, receivers: Indices, num_nodes: int, directed: bool
) -> Arcs:
    """With no weights to carry along, one plain sort does."""
    ways = np.empty((1 if directed else 2, len(senders)), sorting.KEY)
    sorting.pack(senders, receivers, out=ways[0])
    if not directed:
        sorting.pack(receivers, senders, out=ways[1])
    sorting.sort(keys := ways.ravel())
    starts = sorting.starts_run(keys)
    senders, receivers = sorting.unpack(keys if starts.all() else keys[starts])
    require_size(len(senders), "arcs")
    ones = np.ones(len(senders), jax.dtypes.canonicalize_dtype(np.float64))
    return Arcs(senders, receivers, ones, num_nodes, directed)


def _sum_by(groups: Indices, weights: Weights, count: int) -> Weights:
    if isinstance(weights, np.ndarray):
        return np.bincount(groups, weights, count).astype(np.float64)
    return jax.ops.segment_sum(weights, groups, count)


def _require_equal(
    weights: Weights, first: Indices, senders: Indices, receivers: Indices
) -> None:
    """Refuse an edge that is listed twice with weights that differ, or might."""
    concrete = isinstance(weights, np.ndarray)
    clash = weights != weights[first] if concrete else first != np.arange(len(first))
    for k in np.flatnonzero(clash)[:1]:
        values = f"weights {weights[first[k]]} and {weights[k]}"
        raise ValueError(
            f"Edges {first[k]} and {k} both join nodes {senders[k]} and "
            f"{receivers[k]}, with {values if concrete else 'traced weights'}. List "
            "the edge once, or pass duplicates='sum', or directed=True if the two "
            "directions differ."
        )
