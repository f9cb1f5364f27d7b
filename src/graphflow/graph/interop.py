"""Arcs to and from the graph types of SciPy, NetworkX, jraph and PyG."""

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain, compress, count
from operator import methodcaller
from typing import Any

import lazy_loader
import numpy as np
import scipy.sparse

from graphflow.graph.arcs import Arcs, from_edges, from_matrix_entries
from graphflow.graph.sorting import Reversal, rows_of
from graphflow.graph.transfer import to_device

jraph = lazy_loader.load("jraph")
networkx = lazy_loader.load("networkx")
_flatten, _values = chain.from_iterable, methodcaller("values")


def read_scipy(a: Any, directed: bool | None) -> tuple[Arcs, Reversal | None]:
    a = a if scipy.sparse.issparse(a) else scipy.sparse.coo_array(a)
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        raise ValueError(f"An adjacency matrix is square, not of shape {a.shape}.")
    if a.format == "csr":  # Making a COO matrix would check all indices once more.
        rows, columns = rows_of(a.indptr), a.indices
    else:
        rows, columns = (a := a.tocoo(copy=False)).coords
    stored = slice(None) if (a.data != 0).all() else a.data != 0
    return from_matrix_entries(
        rows[stored], columns[stored], a.shape[0], a.data[stored], directed
    )


def read_networkx(g: Any, weight: str | None) -> Arcs:
    # Walking the dictionaries in C is several times quicker than `g.edges`.
    rows = dict(g.adjacency())
    position = dict(zip(g, count())).__getitem__
    senders = np.fromiter(map(position, rows), np.int32)
    senders = senders.repeat([*map(len, rows.values())])
    receivers = np.fromiter(map(position, _flatten(rows.values())), np.int32)
    listed = g.is_directed() | (senders <= receivers)
    ends = np.stack([senders, receivers]).compress(listed, axis=1)
    edges = [*compress(_flatten(map(_values, rows.values())), listed.tolist())]
    if g.is_multigraph():
        ends = ends.repeat([*map(len, edges)], axis=1)
        edges = [*_flatten(map(_values, edges))]
    elif not any(edges):
        return from_edges(ends[0], ends[1], len(g), None, g.is_directed(), "merge")
    values = [attributes.get(weight, 1.0) for attributes in edges]
    weights = np.asarray(values)
    if weights.dtype.kind in "OSU" or not np.isfinite(weights).all():
        for k, value in enumerate(values):
            if isinstance(value, str | None) or not math.isfinite(value):
                i, j = (list(g)[end] for end in ends[:, k])
                raise ValueError(f"Edge {i!r} -> {j!r} has {weight} {value!r}.")
    return from_edges(ends[0], ends[1], len(g), weights, g.is_directed(), "sum")


def write_networkx(
    arcs: Arcs, ids: Sequence[Hashable], attributes: Mapping[str, Any]
) -> Any:
    g = networkx.DiGraph() if arcs.directed else networkx.Graph()
    g.add_nodes_from(ids)
    for name, values in attributes.items():
        by_id = dict(zip(ids, np.asarray(values), strict=False))
        networkx.set_node_attributes(g, by_id, name)
    # As `add_weighted_edges_from`, without its checks for new nodes and old edges.
    successors, predecessors = g._adj, g._pred if arcs.directed else g._adj
    listed, ids = arcs.directed | (arcs.senders <= arcs.receivers), list(ids)
    for i, j, w in zip(*(part[listed].tolist() for part in arcs[:3]), strict=True):
        successors[ids[i]][ids[j]] = predecessors[ids[j]][ids[i]] = {"weight": w}
    return g


def read_jraph(g: Any, directed: bool | None, padded: bool) -> tuple[Arcs, list[int]]:
    """The arcs, and the number of nodes in each real graph."""
    n_node, n_edge = np.ravel(g.n_node), np.ravel(g.n_edge)
    # The padding graph is the last with any nodes; empty graphs may follow it.
    graphs = np.flatnonzero(n_node)[-1] if padded else len(n_node)
    real, total = n_edge[:graphs].sum(), n_edge.sum()
    senders, receivers = (
        np.asarray(() if e is None else e) for e in (g.senders, g.receivers)
    )
    if len(senders) != total:
        raise ValueError(
            f"n_edge counts {total} edges, but senders has {len(senders)}."
        )
    scalar = getattr(g.edges, "shape", None) in [(total,), (total, 1)]
    weights = np.ravel(g.edges)[:real] if scalar else None
    sizes = n_node[:graphs].tolist()
    arcs, _ = from_matrix_entries(
        senders[:real], receivers[:real], sum(sizes), weights, directed
    )
    _require_separate(arcs, sizes)
    if padded:
        loops = np.full(total - real, sum(sizes))
        added = loops, loops, np.zeros(len(loops), arcs.weights.dtype)
        senders, receivers, weights = map(np.append, arcs[:3], added)
        arcs = Arcs(senders, receivers, weights, int(n_node.sum()), arcs.directed)
    return arcs, sizes


def write_jraph(arcs: Arcs, sizes: Sequence[int], nodes: Any) -> Any:
    n_edge = np.diff(np.searchsorted(arcs.receivers, np.cumsum([0, *sizes])))
    edges, receivers, senders, *counts = to_device(
        arcs.weights, arcs.receivers, arcs.senders, np.asarray(sizes), n_edge
    )
    return jraph.GraphsTuple(nodes, edges, receivers, senders, None, *counts)


def read_pyg(
    d: Any, directed: bool | None
) -> tuple[Arcs, Reversal | None, list[int] | None]:
    """As `from_matrix_entries`, and for a `Batch` the number of nodes in each graph."""

    def array(name: str) -> Any:
        tensor: Any = getattr(d, name, None)
        return tensor.detach().cpu().numpy() if hasattr(tensor, "detach") else tensor

    edge_index, offsets = array("edge_index"), array("ptr")
    if np.shape(edge_index)[:-1] != (2,):
        raise ValueError(
            f"edge_index must have shape (2, E), not {np.shape(edge_index)}."
        )
    arcs, reversal = from_matrix_entries(
        edge_index[0], edge_index[1], d.num_nodes, array("edge_weight"), directed
    )
    return arcs, reversal, None if offsets is None else np.diff(offsets).tolist()


def _require_separate(arcs: Arcs, sizes: Sequence[int]) -> None:
    graph_of = np.repeat(np.arange(len(sizes)), sizes)
    for k in np.flatnonzero(graph_of[arcs.senders] != graph_of[arcs.receivers])[:1]:
        raise ValueError(
            f"Edge {arcs.senders[k]} -> {arcs.receivers[k]} spans two batched graphs."
        )
