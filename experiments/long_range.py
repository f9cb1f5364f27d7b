"""A task on barbells that a GCN fails, before and after rewiring.

Every node holds unit Gaussian noise. Those of the first clique also hold the barbell's
class, as ±1, and those of the second clique must tell it. Three layers reach that far.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from tasks import scores

import graphflow as gf
from graphflow.cli.common import application, cache_compiled_programs, run

app = application("long_range.py", __doc__)

MODEL = gf.models.GCN(depth=3, width=16, input_dropout=0.0, dropout=0.0, patience=50)
METHODS = {
    "none": lambda graph: graph,
    "digl": lambda graph: gf.rewiring.digl(graph).graph,
    "sdrf": lambda graph: gf.rewiring.sdrf(graph, graph.num_edges // 4).graph,
    "complete": lambda graph: gf.rewiring.complete(graph).graph,
}


def barbells(
    method: str, clique: int, count: int, largest: int, num_splits: int
) -> tuple[gf.data.Dataset, gf.data.Splits]:
    """Padded to one size, so that all cells share a compiled program."""
    barbell = gf.Graph.from_networkx(nx.barbell_graph(clique, 0))
    batch = gf.batch([METHODS[method](barbell).add_self_loops()] * count)
    graph = gf.pad(batch, count * 2 * largest + 1, count * largest * (2 * largest + 1))

    rng, is_first = np.random.default_rng(0), np.arange(2 * clique) < clique
    classes = np.arange(count)[:, None] % 2
    features = rng.normal(size=(count, 2 * clique)) + is_first * (2 * classes - 1)
    features = np.asarray(graph.pad_nodes(features.reshape(-1, 1)))
    labels = np.asarray(graph.pad_nodes(np.where(is_first, -1, classes).ravel(), -1))
    # Whole barbells are split: half train, a quarter validate and a quarter test.
    roles = np.resize([0, 0, 1, 2], count)
    roles = rng.permuted(np.tile(roles, (num_splits, 1)), axis=1)
    by_node = roles[:, np.minimum(graph.graph_index, count - 1)]
    masks = ((by_node == role) & (labels >= 0) for role in range(3))
    return gf.data.Dataset(graph, features, labels), gf.data.Splits(*masks)


def train(method: str, clique: int, **sizes: int) -> dict[str, Any]:
    problem = barbells(method, clique, **sizes)
    return scores(gf.train(MODEL, *problem, metric="accuracy", progress=False))


@app.default
def long_range(
    *,
    clique: Sequence[int] = (3, 5, 8, 12, 16),
    quick: bool = False,
    out: Path = Path("results/long-range"),
) -> None:
    """
    Args:
        clique: The numbers of nodes in a clique.
        quick: Cliques of 14 alone, with fewer barbells and one split instead of three.
        out: The folder for results.csv and the figure.
    """
    cache_compiled_programs()
    clique, count, num_splits = ([14], 80, 1) if quick else (clique, 400, 3)
    sizes = {"count": count, "largest": max(clique), "num_splits": num_splits}
    grid = {"method": list(METHODS), "clique": clique}
    results = gf.sweep(functools.partial(train, **sizes), grid, out, dims="split")
    accuracy = results.test.assign_attrs(long_name="test accuracy (%)")
    ax = Figure((6, 3.8), layout="constrained").subplots()
    gf.plot.curves(accuracy, "clique", "method", over="split", ax=ax)
    ax.set_xlabel("nodes in each clique")
    gf.plot.save({"long_range": ax.figure}, out)
    print(accuracy.mean("split").to_pandas().round(1))


if __name__ == "__main__":
    run(app)
