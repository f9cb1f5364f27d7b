"""The jobs that matter on a GPU, beside PyTorch on the same card."""

import functools
from collections.abc import Iterator
from typing import Any

import gradients
import jax
import measures
import numpy as np
import operators
import solves
import sweeps
import torch
import torchdiffeq
import training
from harness import (
    ON_GPU,
    at_error,
    features,
    load_graph,
    relative_error,
    report,
    row,
    seconds,
    timings,
)
from jax.experimental import sparse
from sparse_peer import Adjacency, tensor

import graphflow as gf
from graphflow.ops import lowerings

PRODUCTS = [
    *((name, 64, "float32") for name in ("cora", "squirrel", "170k")),
    ("170k", 7, "float32"),
    ("170k", 1, "float32"),
    ("million", 32, "float32"),
    ("grid", 32, "float32"),
    ("directed", 200, "float32"),
    ("directed", 16, "float64"),
]
EDGE_PRODUCTS = [("squirrel", 64), ("170k", 16), ("million", 32)]
FLOWS = [("Heat", "million", 32), ("GRAND-nl", "170k", 64)]


def products() -> Iterator[dict[str, Any]]:
    for name, width, dtype in PRODUCTS:
        with jax.enable_x64(dtype == "float64"):
            yield operators.propagation(name, width, dtype)
    yield from (operators.edge_products(*case) for case in EDGE_PRODUCTS)
    yield operators.softmax("170k")


def other_lowerings(name: str, width: int, chained: int = 20) -> dict[str, Any]:
    """What a propagation in JAX would cost without our kernel."""

    def cusparse(graph: gf.Graph, x: jax.Array) -> jax.Array:
        arrays = graph.weights, graph.senders, graph.pattern.row_offsets
        return sparse.csr_matmat(sparse.CSR(arrays, shape=(len(x), len(x))), x)

    def portable(graph: gf.Graph, x: jax.Array) -> jax.Array:
        return lowerings.MULTIPLY.portable(graph.pattern, graph.weights, x, False)

    @functools.partial(jax.jit, static_argnums=0)
    def chain(product: Any, graph: gf.Graph, x: jax.Array) -> jax.Array:
        return functools.reduce(lambda x, _: product(graph, x), range(chained), x)

    graph = load_graph(name)
    x = jax.device_put(features(graph, width))
    ways = {"Pallas": gf.ops.propagate, "cuSPARSE": cusparse, "portable": portable}
    times = timings({k: functools.partial(chain, f, graph, x) for k, f in ways.items()})
    given = {"propagation": f"{name}, width {width}"}
    return given | {f"{way}, ms": ms / chained for way, ms in times.items()}


def metrics(*case: Any) -> Iterator[dict[str, Any]]:
    """The error is against the same call in float64."""
    with jax.enable_x64():
        references = [jax.device_get(race[2]()) for race in measures.races(*case)]
    for race, reference in zip(measures.races(*case), references, strict=True):
        yield row(*race, reference=reference, tolerance=1e-3)


def central_paths(
    problem: sweeps.Problem, rtol: float, lambda_h: torch.Tensor, h0: torch.Tensor
) -> dict[str, torch.Tensor]:
    """Any number of cells in one call of torchdiffeq, as nodes × cells × channels."""
    p, y, class_means, labels = _on_card(problem)
    ridge = len(y) * sweeps.LAMBDA_W * torch.eye(sweeps.WIDTH).to(y)
    mean = lambda h: (p @ h.flatten(1)).view_as(h)
    speed, pulled_back = 10 / lambda_h[:, None, None] / len(y), _transposed(problem)

    def flow(share: torch.Tensor, h: torch.Tensor) -> torch.Tensor:
        g = mean(h).transpose(0, 1)
        w = torch.linalg.solve_ex(g.mT @ g + ridge, g.mT @ y)[0]
        errors = (y - g @ w).transpose(0, 1)
        pulled = (pulled_back @ errors.flatten(1)).view_as(errors).transpose(0, 1)
        return (pulled @ (speed * w.mT)).transpose(0, 1) - 10 * h

    shares = tensor(sweeps.SHARES)
    states = torchdiffeq.odeint(flow, h0, shares, rtol=rtol, atol=rtol / 1000)
    h = states.transpose(1, 2)
    means = class_means @ h
    within, centred = h - means[:, :, labels], means - means.mean(2, keepdim=True)
    between = torch.linalg.pinv(centred.mT @ centred, 1e-10, hermitian=True)
    nc1 = (within.mT @ within * between).sum((2, 3)) / len(y)
    return {"h": h[-1], "nc1": nc1.T}


@functools.cache
def _on_card(problem: sweeps.Problem) -> tuple[torch.Tensor, ...]:
    graph = problem.data.graph
    p = Adjacency(graph).csr(tensor(gf.ops.normalized_weights(graph, dtype=float)))
    labels = tensor(problem.data.labels).long()
    return p, tensor(problem.y), tensor(problem.class_means), labels


@functools.cache
def _transposed(problem: sweeps.Problem) -> torch.Tensor:
    values = _on_card(problem)[0].values()
    return Adjacency(problem.data.graph).transposed_csr(values)


def sweep(sample: int = 4) -> Iterator[dict[str, Any]]:
    """The peer that takes one cell at a time runs only a `sample` of them."""
    problem, grid = sweeps.Problem("ssbm"), sweeps.GRID
    lambda_h, seeds = (x.ravel() for x in np.meshgrid(*grid.values(), indexing="ij"))
    cells = tensor(lambda_h), tensor(problem.starts[seeds]).transpose(0, 1).contiguous()
    stacked = lambda rtol: central_paths(problem, rtol, *cells)
    reference, chosen = stacked(1e-10), range(0, len(seeds), len(seeds) // sample + 1)

    def ours(rtol: float) -> dict[str, np.ndarray]:
        # An axis of one value, so that another tolerance compiles nothing.
        axes = grid | {"rtol": [rtol]}
        found = gf.sweep(problem.ours, axes, traced=list(axes), progress=False)
        return {k: found[k].values.reshape(reference[k].shape) for k in reference}

    def in_turn(rtol: float) -> list[dict[str, torch.Tensor]]:
        each = ((cells[0][[k]], cells[1][:, [k]]) for k in chosen)
        return [central_paths(problem, rtol, *cell) for cell in each]

    first = 1000 * seconds(lambda: ours(1e-3))
    sampled = [{name: x[[k]] for name, x in reference.items()} for k in chosen]
    jobs = {"ours": (ours, reference), "in turn": (in_turn, sampled)}
    jobs["stacked by hand"] = stacked, reference
    tuned = {name: at_error(*job, sweeps.ERROR) for name, job in jobs.items()}
    times = timings(tuned)
    times["in turn"] *= len(seeds) / len(chosen)
    for peer in "in turn", "stacked by hand":
        yield {
            "job": f"Sweep of {len(seeds)} cells",
            "input": "ssbm",
            "first ms": first,
            "graphflow ms": times["ours"],
            "error": relative_error(tuned["ours"](), reference),
            "peer": f"torchdiffeq, {peer}",
            "peer ms": times[peer],
            "ratio": times[peer] / times["ours"],
            "target": 10,
        }


def rows() -> Iterator[dict[str, Any]]:
    if not ON_GPU:
        raise RuntimeError("JAX finds no GPU. Install its CUDA build.")
    yield training.call("graff", "cora")
    yield training.command("graff", "cora", None, 10, None)
    with jax.enable_x64():
        yield from sweep()
    yield from (solves.flow(*case) for case in FLOWS)
    yield from metrics("170k", 32, 40)
    yield from products()
    yield from (other_lowerings(name, width) for name, width, _ in PRODUCTS[:6])
    yield from (training.epoch(name, "cora", None) for name in ("graff", "grand-l"))
    yield next(gradients.diffusion("170k"))


if __name__ == "__main__":
    report("GPU", rows())
