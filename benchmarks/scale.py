"""Time and memory on a million nodes and on a tenth of that, at width 32.

Each measurement has a process of its own, whose whole resident memory counts.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from harness import report, resident_peak, seconds, skewed_edges

import graphflow as gf
from graphflow.training import loop

SIZES, EDGES_PER_NODE, WIDTH, CLASSES = (100_000, 1_000_000), 10, 32, 8
LIMITS = {"GB": 8, "memory growth": 12, "time growth": 25}


def dataset(nodes: int) -> gf.data.Dataset:
    rng = np.random.default_rng(0)
    return gf.data.Dataset(
        gf.Graph.from_edges(*skewed_edges(nodes, EDGES_PER_NODE * nodes), nodes),
        rng.standard_normal((nodes, WIDTH), np.float32),
        rng.integers(CLASSES, size=nodes, dtype=np.int32),
    )


def building(nodes: int) -> Callable[[], Any]:
    edges = skewed_edges(nodes, EDGES_PER_NODE * nodes)
    return lambda: gf.Graph.from_edges(*edges, nodes)


def heat_flow(nodes: int) -> Callable[[], Any]:
    data = dataset(nodes)
    observe = {
        "energy": lambda x: gf.metrics.dirichlet_energy(data.graph, x),
        "nc1": lambda x: gf.metrics.nc1(x, data.labels),
    }
    options = {"ts": np.linspace(0, 3, 4), "observe": observe}
    return lambda: gf.solve(gf.fields.Heat(), data.graph, data.features, 3, **options)


def training(name: str, nodes: int) -> Callable[[], Any]:
    """An epoch of `gf.train`: the gradient, the update and a validation pass."""
    data, model = dataset(nodes), gf.models.preset(name).replace(width=WIDTH, epochs=1)
    even = np.arange(nodes) % 2 == 0
    task = loop.Task(model.prepare(data), *jax.device_put((data.labels, even, ~even)))

    def epoch() -> loop.Progress:
        start = loop.start(model, task.inputs, CLASSES, jax.random.key(0))
        progress = loop.run_round(model, task, start, "accuracy")
        assert progress.epoch == 1 and not progress.diverged
        return progress

    return epoch


JOBS = {
    "Build the graph": building,
    "Heat flow with metrics": heat_flow,
    "GRAND-l epoch": lambda nodes: training("grand-l", nodes),
    "GRAFF epoch": lambda nodes: training("graff", nodes),
}


def measure(job: str, nodes: int) -> dict[str, float]:
    run = JOBS[job](nodes)
    first = seconds(run)
    steady = min(seconds(run) for _ in range(1 if nodes == max(SIZES) else 3))
    return {"first, s": first, "steady, s": steady, "GB": resident_peak() / 1000}


def gradient_memory(steps: int) -> dict[str, Any]:
    """The compiled gradient's scratch space, in units of the state."""
    data = dataset(min(SIZES))
    field = gf.fields.Heat() + gf.fields.DoubleWell()

    def loss(x: jax.Array, graph: gf.Graph) -> jax.Array:
        options = {"solver": gf.solvers.Euler(), "steps": steps}
        return gf.solve(field, graph, x, 1.0, **options).state.sum()

    program = jax.jit(jax.grad(loss)).lower(data.features, data.graph).compile()
    scratch = program.memory_analysis().temp_size_in_bytes
    return {
        "steps": steps,
        "gradient's memory, in states": scratch / data.features.nbytes,
    }


def rows() -> Iterator[dict[str, Any]]:
    for job in JOBS:
        small, large = (
            json.loads(subprocess.check_output([sys.executable, __file__, job, str(n)]))
            for n in SIZES
        )
        row = {"job": job, **large}
        row |= {"memory growth": large["GB"] / small["GB"]}
        row |= {"time growth": large["steady, s"] / small["steady, s"]}
        yield row | {"met": all(row[name] <= most for name, most in LIMITS.items())}
    yield from map(gradient_memory, (4, 16, 256, 4096))


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
    else:
        report("A million nodes", rows())
