"""Propagation, a diffusion solve with its gradient, and one cell of the main sweep.

Usage: python benchmarks/core.py [propagation] [diffusion] [cell] [commands]
"""

import dataclasses
import functools
import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.integrate
import scipy.sparse
import torch
import torchdiffeq
from harness import (
    at_error,
    compare,
    describe_machine,
    load_graph,
    process,
    race,
    relative_error,
    report,
    seconds,
    timings,
)
from sparse_peer import Adjacency, tensor

import graphflow as gf

WIDTH = 64


def features(graph: gf.Graph, width: int = WIDTH, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=(graph.num_nodes, width))


def propagation(name: str, width: int = WIDTH) -> dict[str, Any]:
    """Each library chains products, as a solver would."""
    graph, products = load_graph(name), 4 if name == "170k" else 20
    weights = gf.ops.normalized_weights(graph)
    x = features(graph, width).astype(np.float32)
    matrix = Adjacency(graph).csr(tensor(weights))
    in_scipy = scipy.sparse.csr_array(
        (weights, graph.senders, graph.pattern.row_offsets)
    )

    def chain(product: Callable, x: Any) -> Any:
        return functools.reduce(lambda x, _: product(x), range(products), x)

    @jax.jit
    def ours(graph: gf.Graph, weights: jax.Array, x: jax.Array) -> jax.Array:
        return chain(lambda x: gf.ops.propagate(graph, x, weights), x)

    jobs = {
        "graphflow": functools.partial(ours, graph, weights, jnp.asarray(x)),
        "torch CSR": functools.partial(chain, matrix.matmul, tensor(x)),
        "SciPy CSR": functools.partial(chain, in_scipy.dot, x),
    }
    first = seconds(jobs["graphflow"])
    assert relative_error(jobs["graphflow"](), jobs["torch CSR"]()) < 1e-4
    return {"graph": name, "width": width, "first s": first} | race(jobs, products)


def diffusion(name: str, t1: float = 9.0) -> Iterator[dict[str, Any]]:
    """The state, and a gradient in features and arc weights, all to within 1e-3."""
    graph = load_graph(name)
    adjacency, x0, probe = Adjacency(graph), features(graph), features(graph, seed=1)
    on_device = graph, jnp.asarray(x0), jnp.asarray(probe)

    @eqx.filter_jit
    def with_gradient(
        graph: gf.Graph, x0: Any, probe: Any, rtol: Any, options: dict
    ) -> Any:
        def final(x0: jax.Array, weights: jax.Array) -> jax.Array:
            weighted, heat = (
                dataclasses.replace(graph, weights=weights),
                gf.fields.Heat(),
            )
            return gf.solve(
                heat, weighted, x0, t1, rtol=rtol, atol=rtol / 100, **options
            ).state

        state, pull_back = jax.vjp(final, x0, graph.weights)
        return state, *pull_back(probe)

    def ours(options: Callable[[float], dict], rtol: float) -> Any:
        return with_gradient(*on_device, np.float32(rtol), options(rtol))

    @functools.cache
    def one_step(rtol: float) -> dict[str, Any]:
        solver = gf.solvers.Exponential.reaching(t1, rtol, real=True)
        return {"solver": solver, "steps": 1, "adjoint": gf.solvers.StoredSteps()}

    def peer(multiply: Callable, inputs: list[torch.Tensor], rtol: float) -> Any:
        x0, weights, probe = (x.detach().requires_grad_() for x in inputs)
        degree = x0.new_zeros(len(x0)).index_add(0, adjacency.receivers, weights)
        product = multiply(weights / degree[adjacency.receivers])
        times = x0.new_tensor([0, t1])
        state = torchdiffeq.odeint(
            lambda t, x: product(x) - x, x0, times, rtol=rtol, atol=rtol / 100
        )[1]
        return state.detach(), *torch.autograd.grad(state, (x0, weights), probe)

    inputs = [tensor(x).double() for x in (x0, graph.weights, probe)]
    reference = peer(adjacency.tuned, inputs, 1e-7)
    inputs = [x.float() for x in inputs]
    solvers = {
        "adaptive": functools.partial(ours, lambda _: {}),
        "Exponential()": functools.partial(
            ours, lambda _: {"solver": gf.solvers.Exponential()}
        ),
        "Exponential, one step": functools.partial(ours, one_step),
    }
    peers = {
        "torchdiffeq, stock CSR": functools.partial(peer, adjacency.stock, inputs),
        "torchdiffeq, tuned CSR": functools.partial(peer, adjacency.tuned, inputs),
    }
    first = {
        label: seconds(functools.partial(job, 1e-2)) for label, job in solvers.items()
    }
    times = timings(
        {
            label: at_error(job, reference, 1e-3)
            for label, job in (solvers | peers).items()
        }
    )
    for label in solvers:
        row = {"graph": name, "solver": label, "first s": first[label]}
        yield row | compare(times[label], {peer: times[peer] for peer in peers})


def cell(name: str, width: int = 8, rate: float = 0.005) -> dict[str, Any]:
    """The central path in float64, with NC1 at 51 times, all to within 1e-5."""
    data = (
        gf.data.ssbm(1000, 2, 0.025, 0.0017) if name == "ssbm" else gf.data.load(name)
    )
    graph, labels, n = data.graph, data.labels, data.graph.num_nodes
    h0, ts = features(graph, width), np.linspace(0, 10 / rate, 51)
    a, y = graph.to_scipy().astype(float), np.eye(data.num_classes)[labels]
    p = (scipy.sparse.diags_array(1 / np.maximum(a.sum(1), 1)) @ a).tocsr()
    p_transposed, class_means = p.T.tocsr(), (y / y.sum(0)).T

    def ours(rtol: float) -> Any:
        field = gf.fields.CentralPath(labels, rate, rate)
        observe = {"nc1": lambda h: gf.metrics.nc1(h, labels)}
        options = {"ts": ts, "observe": observe, "rtol": rtol, "atol": rtol / 1000}
        sol = gf.solve(field, graph, h0, ts[-1], **options)
        return sol.state, sol.observed["nc1"]

    def flow(t: float, flat: np.ndarray) -> np.ndarray:
        h = flat.reshape(n, width)
        g = p @ h
        w = np.linalg.solve(g.T @ g + n * rate * np.eye(width), g.T @ y)
        return ((p_transposed @ (y - g @ w)) @ (w.T / n) - rate * h).ravel()

    def nc1(h: np.ndarray) -> float:
        means = class_means @ h
        within, centred = h - means[labels], means - means.mean(0)
        between = np.linalg.pinv(centred.T @ centred, 1e-10, hermitian=True)
        return np.vdot(within.T @ within / n, between)

    def peer(rtol: float) -> Any:
        options = {"t_eval": ts, "rtol": rtol, "atol": rtol / 1000}
        sol = scipy.integrate.solve_ivp(flow, (0, ts[-1]), h0.ravel(), **options)
        states = np.ascontiguousarray(sol.y.T).reshape(-1, n, width)
        return states[-1], np.array([nc1(h) for h in states])

    with jax.enable_x64():
        reference, first = peer(1e-10), seconds(lambda: ours(1e-3))
        jobs = {"graphflow": ours, "solve_ivp on CSR": peer}
        timed = {label: at_error(job, reference, 1e-5) for label, job in jobs.items()}
        return {"graph": name, "first s": first} | race(timed)


def commands() -> Iterator[dict[str, Any]]:
    """Fresh processes, with an empty compilation cache and then with what that left."""
    for command in "--help", "sweep":
        with tempfile.TemporaryDirectory() as folder:
            out = ["--out", Path(folder, "out")] * command.startswith("sweep")
            arguments = (
                Path(folder, "cache"),
                "-m",
                "graphflow.cli",
                *command.split(),
                *out,
            )
            first, again = (process(*arguments)[0] for _ in range(2))
        yield {"graphflow": command, "first s": first, "again s": again}


BENCHMARKS = {
    "propagation": lambda: (
        propagation(name, width)
        for width in (WIDTH, 7)
        for name in ("cora", "squirrel", "170k")
    ),
    "diffusion": lambda: itertools.chain(*map(diffusion, ("cora", "squirrel"))),
    "cell": lambda: map(cell, ("ssbm", "cora")),
    "commands": commands,
}

if __name__ == "__main__":
    describe_machine("jax", "torch", "torchdiffeq", "scipy")
    for title in sys.argv[1:] or BENCHMARKS:
        report(title, BENCHMARKS[title]())
