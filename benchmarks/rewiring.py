"""Rewiring, connectivity and positional encodings, against PyG, SciPy and PyTorch.

Each side starts from its own type of graph and ends with its own type of result. With
--large, DIGL runs alone on graphs where the peer would take too long.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import harness
import numpy as np
import scipy.sparse
import scipy.sparse.linalg as linalg
import scipy.spatial
from harness import load_graph

import graphflow as gf

Rows = Iterator[dict[str, Any]]


def row(
    job: str,
    given: str,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    read: Callable[[Any], Any] = np.asarray,
    tolerance: float = 1e-5,
) -> dict[str, Any]:
    """`read` turns either side's result into an array, outside of the timing."""
    results: dict[str, Any] = {}

    def recorded(name: str, run: Callable[[], Any]) -> Callable[[], Any]:
        return lambda: results.update({name: run()})

    jobs = {key: recorded(key, f) for key, f in {"graphflow": ours, **peers}.items()}
    first = 1000 * harness.seconds(jobs["graphflow"])
    times = harness.race(jobs, rounds=1)
    arrays = [read(results[name]) for name in jobs]
    error = max(harness.relative_error(arrays[0], other) for other in arrays[1:])
    assert error <= tolerance, f"{job} on {given}: the error is {error}."
    facts = {"job": job, "input": given, "first ms": first, "error": error}
    return facts | {"target": 2} | times


def connected(name: str) -> gf.Graph:
    graph = load_graph(name)
    labels = np.zeros(graph.num_nodes, np.int32)
    return gf.data.Dataset(graph, None, labels).largest_component().graph


def received(result: Any) -> scipy.sparse.csr_array:
    """Row i holds what node i receives, from any library's result."""
    if isinstance(result, gf.rewiring.Rewiring):
        return result.graph.to_scipy().T.tocsr()
    if scipy.sparse.issparse(result):
        return result
    senders, receivers = result.edge_index.numpy()
    return scipy.sparse.csr_array((result.edge_attr.numpy(), (receivers, senders)))


def digl_rows() -> Rows:
    import torch
    from torch_geometric.data import Data
    from torch_geometric.transforms import GDC

    def case(name: str, graph: gf.Graph, kernel: dict, peer: GDC, **kept: Any) -> dict:
        graph = graph.add_self_loops()
        arcs = torch.tensor(np.stack([graph.senders, graph.receivers])).long()
        data = Data(edge_index=arcs, num_nodes=graph.num_nodes)
        return row(
            f"DIGL, {'heat' if 'time' in kernel else 'PageRank'}",
            name,
            lambda: gf.rewiring.digl(graph, **kernel, **kept, directed=True),
            {f"PyG, {'dense' if peer.exact else 'push'}": lambda: peer(data)},
            # Tied entries may be kept at different nodes, but have the same weights.
            lambda result: received(result).power(2).sum(1),
            tolerance=1e-3 if peer.exact else 0.5,
        )

    pagerank, heat = {"method": "ppr", "alpha": 0.15}, {"method": "heat", "t": 5.0}
    gdc = lambda kernel, kept, exact=True: GDC(0, "sym", "col", kernel, kept, exact)
    top = {"method": "topk", "k": 64, "dim": 0}
    yield case("cora", load_graph("cora"), {}, gdc(pagerank, top))
    yield case("cora", load_graph("cora"), {"time": 5.0}, gdc(heat, top))
    yield case("squirrel", load_graph("squirrel"), {}, gdc(pagerank, top))
    # Both push, with the same guarantee: hence the looser agreement.
    above = {"method": "threshold", "eps": 1e-3}
    push = gdc(pagerank | {"eps": 1e-4}, above, exact=False)
    push(Data(edge_index=torch.tensor([[0, 1], [1, 0]]), num_nodes=2))  # Compiles.
    skewed = gf.Graph.from_edges(*harness.skewed_edges(20_000, 150_000))
    yield case("20k", skewed, {}, push, k=None, threshold=1e-3)


def knn_row(nodes: int, width: int, k: int = 16) -> dict[str, Any]:
    import torch

    graph = gf.Graph.from_edges([], [], nodes)
    points = harness.features(graph, width).astype(np.float32)
    tensor = torch.from_numpy(points)

    def by_blocks() -> np.ndarray:
        blocks = (torch.cdist(block, tensor) for block in tensor.split(512))
        return torch.cat(
            [b.topk(k + 1, largest=False)[1][:, 1:] for b in blocks]
        ).numpy()

    def by_tree() -> np.ndarray:
        return scipy.spatial.KDTree(points).query(points, k + 1, workers=-1)[1][:, 1:]

    def distances(result: Any) -> np.ndarray:
        chosen = result if isinstance(result, np.ndarray) else received(result).indices
        offsets = points[chosen.reshape(nodes, k)] - points[:, None]
        return np.sort(np.linalg.norm(offsets, axis=2))

    peers = {"PyTorch": by_blocks} if width > 3 else {}
    peers |= {"SciPy k-d tree": by_tree} if width <= 8 else {}
    ours = lambda: gf.rewiring.knn(graph, points, k, directed=True)
    return row("kNN", f"{nodes:,} × {width}", ours, peers, distances)


def multi_hop_row(name: str, hops: int) -> dict[str, Any]:
    graph = load_graph(name)
    step = graph.to_scipy().astype(bool)
    step += scipy.sparse.eye_array(graph.num_nodes, dtype=bool)

    def powers() -> scipy.sparse.csr_array:
        reach = step
        for _ in range(hops - 1):
            reach = reach @ step
        return reach.T.tocsr()  # The quickest way to sort its indices.

    def counts(result: Any) -> np.ndarray:
        return received(result).sum(1) - received(result).diagonal()

    ours = lambda: gf.rewiring.multi_hop(graph, hops)
    return row(f"{hops} hops", name, ours, {"SciPy": powers}, counts)


def sampling_row(name: str, k: int = 5) -> dict[str, Any]:
    """PyG's sampler needs a compiled extension, so the peer ranks random keys."""
    graph, rng = load_graph(name), np.random.default_rng(0)
    a = graph.to_scipy()

    def by_ranks() -> scipy.sparse.csr_array:
        rows = a.tocoo(copy=False).row
        order = np.argsort(rows + rng.random(a.nnz))
        kept = np.sort(order[np.arange(a.nnz) - a.indptr[rows] < k])
        offsets = np.append(0, np.minimum(np.diff(a.indptr), k).cumsum())
        return scipy.sparse.csr_array((a.data[kept], a.indices[kept], offsets), a.shape)

    # Self-loops are kept apart from the k arcs, by graphflow alone.
    counts = lambda result: np.minimum(received(result).sum(1), k)
    ours = lambda: gf.rewiring.sample_neighbours(graph, k, directed=True)
    return row("Sampling", name, ours, {"NumPy": by_ranks}, counts)


def factored(matrix: Any) -> linalg.SuperLU:
    options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    return linalg.splu(matrix.tocsc(), "MMD_AT_PLUS_A", **options)


def eigen_peers(name: str, graph: gf.Graph, count: int) -> dict[str, Callable]:
    """Lanczos stalls on the grid, and the factor of the skewed graph is dense."""
    a, identity = (
        graph.to_scipy().astype(float),
        scipy.sparse.eye_array(graph.num_nodes),
    )

    def lowest(invert: bool) -> np.ndarray:
        scale = scipy.sparse.diags_array(a.sum(1) ** -0.5)
        matrix = scale @ a @ scale
        if invert:
            solve = factored((1 + 1e-7) * identity - matrix).solve
            matrix = linalg.LinearOperator(a.shape, solve, dtype=float)
        return linalg.eigsh(matrix, count + 1, which="LA", tol=1e-6)[1][:, -2::-1]

    peers = {"SciPy Lanczos": lambda: lowest(False)} if name != "grid" else {}
    return peers | (
        {"SciPy shift-invert": lambda: lowest(True)} if name != "170k" else {}
    )


def eigen_row(name: str, width: int | None = None) -> dict[str, Any]:
    """The gap or, given a width, the Laplacian encoding."""
    graph = connected(name)
    a, root = graph.to_scipy().astype(float), np.sqrt(graph.to_scipy().sum(1, float))

    def values(result: Any) -> np.ndarray:
        if np.ndim(result) == 0:
            return np.array([result])
        vectors = np.asarray(result, float) / root[:, None]
        vectors /= np.linalg.norm(vectors * root[:, None], axis=0)
        return 1 - (vectors * (a @ vectors)).sum(0)

    job, ours = "Spectral gap", lambda: gf.metrics.spectral_gap(graph)
    if width:
        job = f"Laplacian encoding, {width}"
        ours = lambda: np.asarray(gf.spectral.laplacian_encoding(graph, width))
    return row(job, name, ours, eigen_peers(name, graph, width or 1), values)


def resistance_row(name: str, count: int) -> dict[str, Any]:
    graph = connected(name)
    a, n = graph.to_scipy().astype(float), graph.num_nodes
    sources, targets = np.random.default_rng(0).choice(n, (2, count), replace=False)
    pairs, currents = np.arange(count), np.zeros((n, count), order="F")
    currents[sources, pairs], currents[targets, pairs] = 1, -1

    def direct() -> np.ndarray:
        laplacian = scipy.sparse.diags_array(a.sum(1) + (np.arange(n) == 0)) - a
        potentials = factored(laplacian).solve(currents)
        return potentials[sources, pairs] - potentials[targets, pairs]

    def iterated() -> np.ndarray:
        degree = scipy.sparse.diags_array(a.sum(1))
        laplacian, inverse = degree - a, degree.power(-1)
        solve = lambda b: linalg.cg(laplacian, b, rtol=3e-6, M=inverse)[0]
        return np.array([b @ solve(b) for b in currents.T])

    peers = {"SciPy CG": iterated} if name == "170k" else {"SciPy LU": direct}
    ours = lambda: gf.metrics.effective_resistance(graph, sources, targets)
    return row(f"Resistance, {count} pairs", name, ours, peers)


def pagerank_encoding_row(name: str, width: int = 64) -> dict[str, Any]:
    graph = connected(name)
    a = graph.to_scipy().astype(float)

    def direct() -> np.ndarray:
        degree, projection = a.sum(1), harness.features(graph, width) / width**0.5
        matrix = scipy.sparse.diags_array(degree) - 0.95 * a
        return factored(matrix).solve(0.05 * degree[:, None] * projection)

    ours = lambda: np.asarray(gf.spectral.pagerank_encoding(graph, width))
    return row(f"PageRank encoding, {width}", name, ours, {"SciPy LU": direct})


def rows() -> Rows:
    yield from digl_rows()
    yield from map(knn_row, (2708, 10_000, 10_000, 100_000), (512, 64, 8, 3))
    yield from map(multi_hop_row, ("cora", "squirrel", "grid"), (3, 2, 3))
    yield from map(sampling_row, ("cora", "170k"))
    yield from map(eigen_row, ("cora", "grid", "170k"))
    yield from map(resistance_row, ("cora", "grid", "grid", "170k"), (1000, 2, 100, 4))
    yield from map(eigen_row, ("cora", "squirrel"), (16, 16))
    yield from map(pagerank_encoding_row, ("cora", "squirrel"))


def large() -> Rows:
    """The peak is that of the whole process so far."""
    for name in "squirrel", "170k":
        graph = load_graph(name)
        for kernel in {"teleport": 0.15}, {"time": 5.0}:
            seconds = harness.seconds(lambda: gf.rewiring.digl(graph, **kernel))  # noqa: B023
            facts = {"input": name, "kernel": kernel, "seconds": seconds}
            yield facts | {"peak MB": harness.resident_peak()}


if __name__ == "__main__":
    harness.report("Rewiring", large() if "--large" in sys.argv else rows())
