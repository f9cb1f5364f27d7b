"""The metrics, called from Python, beside their formulas in PyTorch."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.optimize
import torch
from harness import features, load_graph, report, row
from sparse_peer import Adjacency, tensor

import graphflow as gf

CASES = [("cora", 64, 7), ("170k", 32, 40), ("directed", 200, 2)]


def class_metrics(name: str, width: int, classes: int) -> Iterator[dict[str, Any]]:
    graph, rng = load_graph(name), np.random.default_rng(0)
    labels, w = (
        rng.integers(classes, size=graph.num_nodes),
        rng.normal(size=(width, classes)),
    )
    h = features(graph, width) + 0.3 * w.T[labels]
    ours = jnp.asarray(h), jnp.asarray(labels)
    weights, scores = jnp.asarray(w), jnp.asarray(h @ w)
    x, y, m, s = tensor(h).float(), tensor(labels), tensor(w).float(), tensor(scores)

    def means() -> torch.Tensor:
        sums = x.new_zeros(classes, width).index_add_(0, y, x)
        return sums / y.bincount()[:, None]

    def nc1() -> torch.Tensor:
        mu = means()
        inverse = torch.linalg.pinv(mu - mu.mean(0), rtol=1e-5)
        return ((x - mu[y]) @ inverse).square().sum() / len(x)

    def nc3() -> torch.Tensor:
        mu = means()
        products = (mu - mu.mean(0)) @ m
        frame = (torch.eye(classes) - 1 / classes) / (classes - 1) ** 0.5
        return (products / products.norm() - frame).norm()

    def nc4() -> torch.Tensor:
        mu = means()
        nearest = torch.addmm(-mu.square().sum(1) / 2, x, mu.T).argmax(1)
        return 1 - (nearest != (x @ m).argmax(1)).float().mean()

    def overlap() -> float:
        pairs = (y * classes + s.argmax(1)).bincount(minlength=classes**2)
        table = pairs.reshape(classes, classes).numpy()
        hits = table[scipy.optimize.linear_sum_assignment(table, maximize=True)].sum()
        return (hits / len(y) - 1 / classes) / (1 - 1 / classes)

    jobs = {
        "NC1": (lambda: gf.metrics.nc1(*ours), nc1),
        "NC3": (lambda: gf.metrics.nc3(*ours, weights), nc3),
        "NC4": (lambda: 1 - float(gf.metrics.nc4(*ours, weights)), nc4),
        "Overlap": (lambda: gf.metrics.overlap(scores, ours[1]), overlap),
    }
    given = f"{len(h):,} × {width}, {classes} classes"
    for job, (run, peer) in jobs.items():
        yield row(job, given, run, {"PyTorch": peer}, tolerance=1e-3)


def energy(name: str, width: int) -> dict[str, Any]:
    graph = load_graph(name)
    ours, adjacency = jnp.asarray(features(graph, width)), Adjacency(graph)
    x, weights = tensor(ours), tensor(graph.weights)
    matrix, share = adjacency.csr(weights), 1 if graph.directed else 1 / 2
    ends = torch.cat([adjacency.senders, adjacency.receivers])
    degree = ends.bincount(weights.repeat(2), len(x))
    quadratic = lambda: share * (degree @ (x * x).sum(1) - 2 * (x * (matrix @ x)).sum())
    return row(
        "Dirichlet energy",
        f"{name}, width {width}",
        lambda: gf.metrics.dirichlet_energy(graph, ours),
        {"torch.sparse": quadratic},
    )


def rows() -> Iterator[dict[str, Any]]:
    for name, width, classes in CASES:
        yield from class_metrics(name, width, classes)
        yield energy(name, width)


if __name__ == "__main__":
    report("Metrics", rows())
