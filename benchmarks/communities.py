"""A community detector's training step against PyG; power iteration against SciPy."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import harness
import jax
import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
import torch
import torch.nn.functional as F
from flax import nnx
from sparse_peer import Adjacency, Product, tensor
from torch_geometric.nn import SimpleConv

import graphflow as gf
from graphflow.spectral.power import NORM_TOLERANCE, VECTOR_TOLERANCE
from graphflow.training import community
from graphflow.training.community_data import Example, examples

RATES = 0.004, 0.9, 0.0005
# The authors' graphs, whose probabilities are twice the nominal ones.
P, Q = 0.0494, 0.0034


def neighbour_means(graph: gf.Graph, dtype: torch.dtype) -> dict[str, Product]:
    """PyG's two paths, and a CSR product whose transpose is stored beforehand."""
    arcs = Adjacency(graph)
    walk = 1 / tensor(gf.ops.degree(graph)).to(dtype)[arcs.receivers]
    edge_index = torch.stack([arcs.senders, arcs.receivers])
    return {
        "PyG scatter": functools.partial(SimpleConv("mean"), edge_index=edge_index),
        "PyG CSR": functools.partial(SimpleConv("sum"), edge_index=arcs.csr(walk)),
        "tuned PyTorch": arcs.tuned(walk),
    }


def peer_step(
    model: gf.models.CommunityGNN,
    example: Example,
    mean: Product,
    rates: tuple[float, float, float],
) -> Callable[[], tuple[float, list[Any]]]:
    """A step of the same model from the same weights, giving its loss and weights.

    On one graph, PyTorch's fused batch norm is PyG's InstanceNorm, and faster.
    """
    real = sum(example.graph.sizes)
    x = tensor(example.features[:real])
    onehot = F.one_hot(tensor(example.labels[:real]).long()).to(x.dtype)
    leaf = lambda array: tensor(array).to(x.dtype).requires_grad_()
    matrices = [model.first[...], *model.hidden[...]]
    blocks = [[leaf(m[:-2]), leaf(m[-2]), leaf(m[-1])] for m in matrices]
    readout = leaf(model.readout[...])
    leaves = [readout, *(part for block in blocks for part in block)]
    optimizer = torch.optim.SGD(leaves, rates[0], rates[1], 0, rates[2], fused=True)
    terms = (lambda h: torch.cat([h, mean(h)], 1)) if model.family == "F" else mean

    def step() -> tuple[float, list[Any]]:
        optimizer.zero_grad()
        h = x
        for w, scale, shift in blocks:
            h = F.batch_norm((terms(h) @ w).relu(), None, None, scale, shift, True)
        scores = terms(h) @ readout
        _, match = scipy.optimize.linear_sum_assignment(
            scores.detach().T @ onehot, True
        )
        loss = (scores - onehot[:, match]).square().sum() / (2 * real)
        loss.backward()
        optimizer.step()
        return loss.item(), [*blocks, [readout]]

    return step


def our_step(
    model: gf.models.CommunityGNN, example: Example, rates: tuple[float, float, float]
) -> Callable[[], tuple[float, list[Any]]]:
    weights, structure = jax.tree.flatten(model)
    state = community.sgd(*rates).init(weights)

    def step() -> tuple[float, list[Any]]:
        nonlocal weights, state
        weights, state, loss = community.descend(
            structure, weights, state, example, rates
        )
        return float(loss), weights

    return step


def step_error(
    model: gf.models.CommunityGNN, graph: gf.Graph, example: Example
) -> float:
    """Of loss and gradient. In float64, since 33 normalisations magnify rounding."""
    flat = lambda arrays: np.concatenate([np.ravel(array) for array in arrays])
    unit_rate, errors = (1.0, 0.0, 0.0), []
    with jax.enable_x64():
        model = jax.tree.map(lambda array: array.astype(float), model)
        example = example._replace(features=example.features.astype(float))
        start = flat(jax.tree.leaves(model))
        loss, weights = our_step(model, example, unit_rate)()
        for mean in neighbour_means(graph, torch.float64).values():
            peer_loss, blocks = peer_step(model, example, mean, unit_rate)()
            moved = flat(part.detach().numpy() for block in blocks for part in block)
            ours, theirs = (loss, start - flat(weights)), (peer_loss, start - moved)
            errors.append(harness.relative_error(ours, theirs))
    return max(errors)


def training_rows(family: Any) -> Iterator[dict[str, Any]]:
    data = gf.data.ssbm(1000, 2, P, Q)
    model = gf.models.CommunityGNN(8, 2, family=family, rngs=nnx.Rngs(0))
    (example,) = examples(model, [data])
    ours = our_step(model, example, RATES)
    first = 1000 * harness.seconds(ours)
    means = neighbour_means(data.graph, torch.float32)
    peers = {
        name: peer_step(model, example, mean, RATES) for name, mean in means.items()
    }
    times = harness.timings({"graphflow": ours} | peers)
    row = {
        "job": f"training step of {family}, 34 layers",
        "input": "SSBM, 1,000 nodes",
        "first ms": first,
        "error": step_error(model, data.graph, example),
        "peak MB": harness.peak_megabytes(ours),
    }
    assert row["error"] < 1e-8, row
    ms, tuned = times.pop("graphflow"), {"tuned PyTorch": times.pop("tuned PyTorch")}
    yield row | {"target": 15} | harness.compare(ms, times)
    yield row | {"target": 10} | harness.compare(ms, tuned)


def scipy_iteration(a: scipy.sparse.csr_array, matrix: str) -> np.ndarray:
    """The same 32 steps from the same start, with ARPACK at the same tolerances."""
    w, probe = np.random.default_rng(0).normal(size=(a.shape[0], 2)).astype(a.dtype).T
    degree, b = a.sum(1), a.copy()
    if matrix == "laplacian":
        scale = 1 / np.sqrt(np.maximum(degree, 1))
        b.data *= scale[b.indices] * scale.repeat(np.diff(b.indptr))
        diagonal, v = 1, np.sqrt(degree / degree.sum())
    else:
        b.data *= np.sqrt(degree.mean())
        diagonal = degree.mean() - 1 + degree

    def top(product: Callable, guess: np.ndarray, tol: float) -> tuple:
        operator = scipy.sparse.linalg.LinearOperator(a.shape, product, dtype=a.dtype)
        found = scipy.sparse.linalg.eigsh(operator, 1, which="LA", v0=guess, tol=tol)
        return found[0][0], found[1][:, 0]

    c, _ = top(lambda x: diagonal * x - b @ x, probe, NORM_TOLERANCE)
    diagonal = c - diagonal
    if matrix == "bethe_hessian":
        _, v = top(lambda x: diagonal * x + b @ x, abs(probe), VECTOR_TOLERANCE)
    for step in range(33):
        x = diagonal * w + b @ w if step else w
        x = x - (x @ v) * v
        w = x / np.linalg.norm(x)
    return w


def spectral_row(matrix: Any, nodes: int) -> dict[str, Any]:
    scale = 1000 / nodes * math.log(nodes, 1000)
    graph = gf.data.ssbm(nodes, 2, P * scale, Q * scale).graph
    return harness.row(
        f"power iteration, {matrix}",
        f"SSBM, {nodes:,} nodes",
        lambda: gf.spectral.power_iteration(graph, matrix).vector,
        {"SciPy": functools.partial(scipy_iteration, graph.to_scipy(), matrix)},
    )


def rows() -> Iterator[dict[str, Any]]:
    for family in "F", "F'":
        yield from training_rows(family)
    for matrix in "laplacian", "bethe_hessian":
        for nodes in 1000, 100_000:
            yield spectral_row(matrix, nodes)


if __name__ == "__main__":
    harness.describe_machine("jax", "torch", "torch-geometric", "scipy")
    harness.report("Community detection", rows())
