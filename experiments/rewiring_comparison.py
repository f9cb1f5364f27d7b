"""What curvature and diffusion rewiring each do to a graph, and to a GCN on it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.sparse.csgraph
from tasks import scores

import graphflow as gf
from graphflow.cli.common import application, cache_compiled_programs, run

app = application("rewiring_comparison.py", __doc__)

HOPS = 4
METHODS = {
    "none": lambda graph: gf.rewiring.Rewiring.between(graph, graph),
    "sdrf": lambda graph: gf.rewiring.sdrf(graph, steps=graph.num_edges // 10),
    "digl": lambda graph: gf.rewiring.digl(graph, k=16),
}


def distant_pairs(graph: gf.Graph, count: int = 200) -> tuple[np.ndarray, np.ndarray]:
    """Random pairs of nodes that are `HOPS` apart."""
    rng = np.random.default_rng(0)
    targets = rng.permutation(graph.num_nodes)[:count]
    hops = scipy.sparse.csgraph.shortest_path(graph.to_scipy(), indices=targets)
    rows, sources = rng.permutation(np.argwhere(hops == HOPS))[:count].T
    return sources, targets[rows]


def convolutions(x: jax.Array, graph: gf.Graph) -> jax.Array:
    weights = gf.ops.normalized_weights(graph, "symmetric")
    for _ in range(HOPS):
        x = gf.ops.propagate(graph, x, weights)
    return x


def structure(change: gf.rewiring.Rewiring) -> dict[str, float]:
    """Counts leave out self-loops, which the GCN adds in any case."""
    proper = lambda edges: edges[edges[:, 0] != edges[:, 1]]
    graph, looped = change.graph, change.graph.add_self_loops()
    degrees = np.bincount(proper(graph.edges).ravel())
    x, pairs = np.zeros(graph.num_nodes), distant_pairs(change.original)
    return {
        "added": len(proper(change.added)),
        "removed": len(proper(change.removed)),
        "mean_degree": degrees.mean(),
        "max_degree": degrees.max(),
        "gap": gf.metrics.spectral_gap(looped),
        "sensitivity": np.median(
            gf.metrics.sensitivity(convolutions, x, *pairs, looped)
        ),
    }


@app.default
def rewiring_comparison(
    *,
    data: Sequence[str] = ("cora", "texas", "wisconsin"),
    quick: bool = False,
    out: Path = Path("results/rewiring"),
) -> None:
    """
    Args:
        data: Datasets with Geom-GCN's splits. Each is cut to its largest component.
        quick: Texas alone, on two splits instead of ten.
        out: The folder for results.csv.
    """
    cache_compiled_programs()
    data, num_splits = (["texas"], 2) if quick else (data, 10)

    def measure(data: str, method: str) -> dict[str, Any]:
        dataset = gf.data.load(data).largest_component()
        change = METHODS[method](dataset.graph)
        dataset = dataclasses.replace(dataset, graph=change.graph)
        result = gf.train(
            "gcn", dataset, "geom-gcn", num_splits=num_splits, progress=False
        )
        return structure(change) | scores(result)

    grid, settings = {"data": data, "method": list(METHODS)}, {"num_splits": num_splits}
    results = gf.sweep(measure, grid, out, dims="split", settings=settings)
    table = results.mean("split").assign(test_std=results.test.std("split"))
    print(table.to_dataframe().to_string(float_format="{:.4g}".format))


if __name__ == "__main__":
    run(app)
