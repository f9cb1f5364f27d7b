"""Making graphs, beside SciPy, PyG and NetworkX. Ours also index their transpose."""

from collections.abc import Callable, Iterator
from typing import Any

import networkx
import numpy as np
import scipy.sparse
import torch
from harness import race, report, seconds, skewed_edges
from torch_geometric import utils
from torch_geometric.data import Batch, Data

import graphflow as gf


def line(job: str, given: str, ours: Callable, peers: dict[str, Any]) -> dict[str, Any]:
    """Each peer gives its number of arcs; the error is ours against the first."""
    first = 1000 * seconds(ours)
    error = abs(ours().num_arcs / next(iter(peers.values()))() - 1)
    facts = {"job": job, "input": given, "first ms": first, "error": error, "target": 2}
    return facts | race({"graphflow": ours, **peers})


def from_edges(nodes: int, edges: int) -> dict[str, Any]:
    ends = np.stack(skewed_edges(nodes, edges))

    def in_scipy() -> int:
        both = np.concatenate([ends, ends[::-1]], 1, dtype=np.int32)
        ones = np.ones(2 * edges, bool)
        return scipy.sparse.csr_array((ones, tuple(both)), (nodes, nodes)).nnz

    in_pyg = lambda: utils.to_undirected(torch.from_numpy(ends), num_nodes=nodes).shape[
        1
    ]
    ours = lambda: gf.Graph.from_edges(*ends, nodes)
    return line(
        "From edges", f"{edges:,} edges", ours, {"SciPy": in_scipy, "PyG": in_pyg}
    )


def from_networkx(nodes: int) -> dict[str, Any]:
    g = networkx.barabasi_albert_graph(nodes, 5, seed=0)
    peers = {"NetworkX": lambda: networkx.to_scipy_sparse_array(g).nnz}
    return line(
        "From NetworkX", f"{nodes:,} nodes", lambda: gf.Graph.from_networkx(g), peers
    )


def batching(count: int, nodes: int = 30) -> dict[str, Any]:
    edges = (skewed_edges(nodes, 3 * nodes, seed) for seed in range(count))
    graphs = [gf.Graph.from_edges(*ends, nodes) for ends in edges]
    arcs = (torch.tensor(np.array(g.to_arcs()[:2])).long() for g in graphs)
    items = [Data(edge_index=index, num_nodes=nodes) for index in arcs]
    peers = {"PyG": lambda: Batch.from_data_list(items).num_edges}
    return line("Batch", f"{count} graphs", lambda: gf.batch(graphs), peers)


def block_model(nodes: int) -> dict[str, Any]:
    """The error here is that of sampling."""
    p, q = 25 / nodes, 1.7 / nodes
    model = [nodes // 2] * 2, [[p, q], [q, p]]
    peers = {
        "NetworkX": lambda: 2 * networkx.stochastic_block_model(*model, seed=0).size()
    }
    return line(
        "SSBM", f"{nodes:,} nodes", lambda: gf.data.ssbm(nodes, 2, p, q).graph, peers
    )


def rows() -> Iterator[dict[str, Any]]:
    yield from_edges(3000, 10_000)
    yield from_edges(300_000, 3_000_000)
    yield from_networkx(20_000)
    yield batching(500)
    yield block_model(4000)


if __name__ == "__main__":
    report("Graphs", rows())
