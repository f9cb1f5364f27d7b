"""The gUFM in float64: descent against PyTorch, and the minimum against SciPy."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import harness
import jax
import numpy as np
import scipy.optimize
import scipy.sparse.linalg
import torch

import graphflow as gf

P, Q, PENALTY, RATE = 0.025, 0.0017, 0.005, 0.1
# Times are per epoch. Our call covers the epochs between two of the talk's
# measurements, and includes its setup; the peers set up untimed.
EPOCHS, PEER_EPOCHS = 5000, 20

Gradient = Callable[[int, torch.Tensor, torch.Tensor], tuple[torch.Tensor, ...]]


def mean_matrix(graph: gf.Graph) -> scipy.sparse.csr_array:
    a = graph.to_scipy().astype(float)
    a.data /= a.sum(1).repeat(np.diff(a.indptr))
    return a


def torch_gradients(graphs: list[gf.Graph], labels: np.ndarray) -> dict[str, Gradient]:
    """Graph k's gradients in H and W. Both are transposed, which BLAS prefers."""
    y, n = torch.tensor(np.eye(2)[:, labels]), len(labels)
    dense = [torch.tensor(mean_matrix(graph).toarray()) for graph in graphs]
    csr = lambda p: torch.sparse_csr_tensor(
        *map(
            torch.tensor,
            (p.indptr.astype(np.int32), p.indices.astype(np.int32), p.data),
        )
    )
    sparse = [(csr(p), csr(p.T.tocsr())) for p in map(mean_matrix, graphs)]

    def autograd(k: int, h: torch.Tensor, w: torch.Tensor) -> Any:
        h, w = h.detach().requires_grad_(), w.detach().requires_grad_()
        risk = (w @ h @ dense[k].T - y).square().sum() / n
        risk = risk + PENALTY * (h.square().sum() + w.square().sum())
        return torch.autograd.grad(risk / 2, (h, w))

    def by_hand(pull: Callable, k: int, h: torch.Tensor, w: torch.Tensor) -> Any:
        pulled, scales = pull(k, w @ h), {"beta": PENALTY, "alpha": 1 / n}
        return h.addmm(w.T, pulled, **scales), w.addmm(pulled, h.T, **scales)

    pulls = {
        "dense PyTorch by hand": lambda k, b: (b @ dense[k].T - y) @ dense[k],
        "sparse PyTorch by hand": lambda k, b: (
            (sparse[k][1] @ (sparse[k][0] @ b.T - y.T)).T
        ),
    }
    tuned = {name: functools.partial(by_hand, pull) for name, pull in pulls.items()}
    return {"dense PyTorch autograd": autograd} | tuned


def torch_descent(gradient: Gradient, h0: Any, w0: Any, in_turn: bool) -> Any:
    hs, w = torch.tensor(h0.mT.copy()), torch.tensor(w0.T.copy())
    for _ in range(PEER_EPOCHS):
        total = torch.zeros_like(w)
        for k, h in enumerate(hs):
            to_h, to_w = gradient(k, h, w)
            h.sub_(to_h, alpha=RATE)
            (w if in_turn else total).sub_(to_w, alpha=RATE)
        w.add_(total, alpha=1 / len(hs))
    return hs.mT.flatten(0, 1).numpy(), w.T.numpy()


def descent_rows(authors: bool) -> Iterator[dict[str, Any]]:
    p, q = (x * (2 - x) if authors else x for x in (P, Q))
    drawn = [gf.data.ssbm(1000, 2, p, q, seed) for seed in range(10)]
    graphs, labels = [data.graph for data in drawn], drawn[0].labels
    rng = np.random.default_rng(0)
    h0, w0 = rng.normal(size=(10, 1000, 8)), rng.normal(size=(8, 2))
    start = gf.batch(graphs), np.tile(labels, 10), np.concatenate(h0), w0
    ours = functools.partial(gf.theory.gufm_descent, *start, in_turn=authors)
    peers = {
        name: functools.partial(torch_descent, gradient, h0, w0, authors)
        for name, gradient in torch_gradients(graphs, labels).items()
    }
    jobs = {"graphflow": lambda: ours(epochs=EPOCHS)} | peers
    first, fit = 1000 * harness.seconds(jobs["graphflow"]), ours(epochs=PEER_EPOCHS)
    error = max(harness.relative_error((fit.h, fit.w), job()) for job in peers.values())
    assert error < 1e-12, f"The iterates differ by {error}."
    times = harness.timings(jobs)
    ms = times.pop("graphflow") / EPOCHS
    row = {
        "job": "gUFM descent, an epoch" + " in turn" * authors,
        "input": f"10 SSBMs of 1,000 nodes, degree {500 * (p + q):.0f}",
        "first ms": first,
        "error": error,
        "peak MB": harness.peak_megabytes(jobs["graphflow"]),
    }
    for kind, target in ("dense", 20), ("sparse", 2):
        rivals = {name: t / PEER_EPOCHS for name, t in times.items() if kind in name}
        yield row | {"target": target} | harness.compare(ms, rivals)


def fixed_point(data: gf.data.Dataset, penalty: float, tolerance: float) -> float:
    """Reweighted ridge regressions, by conjugate gradients from the last solution."""
    p, y = mean_matrix(data.graph), np.eye(data.num_classes)[data.labels]
    (n, classes), pt = y.shape, p.T
    b, scales, basis = np.zeros_like(y), np.sqrt(y.sum(0)), np.eye(classes)
    pulled, risk, last = pt @ y, 0.5, np.inf
    while abs(last - risk) > tolerance**2 * risk:
        columns = []
        for scale, v in zip(scales.clip(1e-12), basis, strict=True):
            ridge = lambda x, scale=scale: pt @ (p @ x) + n * penalty / scale * x
            system = scipy.sparse.linalg.LinearOperator(p.shape, ridge, dtype=float)
            found = scipy.sparse.linalg.cg(system, pulled @ v, b @ v, rtol=tolerance)
            columns.append(found[0])
        b = np.transpose(columns) @ basis
        _, scales, basis = np.linalg.svd(b, full_matrices=False)
        last, risk = risk, ((p @ b - y) ** 2).sum() / (2 * n) + penalty * scales.sum()
    return risk


def bfgs(data: gf.data.Dataset, penalty: float, tolerance: float) -> float:
    """On H stacked over W, with as many channels as classes."""
    p, y = mean_matrix(data.graph), np.eye(data.num_classes)[data.labels]
    (n, classes), pt = y.shape, p.T

    def risk(x: np.ndarray) -> tuple[float, np.ndarray]:
        h, w = np.split(x.reshape(-1, classes), [n])
        errors = p @ (h @ w) - y
        pulled = pt @ errors / n
        value = np.vdot(errors, errors) / (2 * n) + penalty * (x @ x) / 2
        return value, np.append(pulled @ w.T, h.T @ pulled) + penalty * x

    start = np.append(y / n**0.25, np.eye(classes) * n**0.25)
    options = {"ftol": tolerance**2, "gtol": 0}
    return scipy.optimize.minimize(
        risk, start, (), "L-BFGS-B", True, options=options
    ).fun


def minimum_row(name: str, data: gf.data.Dataset, penalty: float) -> dict[str, Any]:
    """Each method at the loosest tolerance that gives the risk to 1e-7."""
    given = {"lambda_h": penalty, "lambda_w": penalty}
    ours = lambda rtol: (
        gf.theory.gufm_minimum(data.graph, data.labels, rtol=rtol, **given).risk
    )
    first = 1000 * harness.seconds(lambda: ours(1e-8))
    exact = bfgs(data, penalty, 1e-7)
    methods = {
        "SciPy fixed point": functools.partial(fixed_point, data, penalty),
        "SciPy L-BFGS": functools.partial(bfgs, data, penalty),
    }
    peers = {name: harness.at_error(job, exact, 1e-7) for name, job in methods.items()}
    job, given_as = harness.at_error(ours, exact, 1e-7), f"{name}, λ = {penalty:g}"
    row = harness.row(
        "gUFM minimum", given_as, job, peers, reference=exact, tolerance=1e-7
    )
    return row | {"first ms": first}


def rows() -> Iterator[dict[str, Any]]:
    with jax.enable_x64():
        for authors in False, True:
            yield from descent_rows(authors)
    yield minimum_row("SSBM, 1,000 nodes", gf.data.ssbm(1000, 2, P, Q), PENALTY)
    yield minimum_row("Cora", gf.data.load("cora"), 0.001)
    large = gf.data.ssbm(100_000, 2, P / 100, Q / 100)
    yield minimum_row("SSBM, 100,000 nodes", large, 0.0005)


if __name__ == "__main__":
    harness.describe_machine("jax", "torch", "scipy")
    harness.report("The gUFM", rows())
