"""Heat flow with its gradient, beside torchdiffeq on `torch.sparse`."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import torch
import torchdiffeq
from harness import at_error, features, load_graph, report, row, seconds
from sparse_peer import Adjacency, tensor

import graphflow as gf

WIDTH, ERROR = 64, 1e-3


def diffusion(name: str, t1: float = 9.0) -> Iterator[dict[str, Any]]:
    """The state, and a gradient in features and arc weights, all within `ERROR`."""
    graph = load_graph(name)
    adjacency, x0, probe = (
        Adjacency(graph),
        features(graph, WIDTH),
        features(graph, WIDTH, 1),
    )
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
        "Exponential": functools.partial(
            ours, lambda _: {"solver": gf.solvers.Exponential()}
        ),
        "one exponential step": functools.partial(ours, one_step),
    }
    peers = {
        "torchdiffeq, stock CSR": functools.partial(peer, adjacency.stock, inputs),
        "torchdiffeq, tuned CSR": functools.partial(peer, adjacency.tuned, inputs),
    }
    peers = {label: at_error(job, reference, ERROR) for label, job in peers.items()}
    for label, job in solvers.items():
        first = 1000 * seconds(functools.partial(job, 1e-2))
        line = row(
            f"Heat with gradient, {label}",
            f"{name}, width {WIDTH}",
            at_error(job, reference, ERROR),
            peers,
            reference=reference,
            tolerance=ERROR,
            target=4 if label == "adaptive" else 20,
        )
        yield line | {"first ms": first}


def rows() -> Iterator[dict[str, Any]]:
    for name in "cora", "squirrel":
        yield from diffusion(name)


if __name__ == "__main__":
    report("Gradients", rows())
