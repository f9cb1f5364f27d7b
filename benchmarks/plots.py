"""The layout under `gf.plot.curvature`, beside NetworkX's spring layout."""

from collections.abc import Iterator
from typing import Any

import harness
import networkx as nx
import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import pdist, squareform

import graphflow as gf


def stress(graph: gf.Graph, points: Any) -> float:
    """The root mean square of distance / hops − 1, at the best scale."""
    ratios = pdist(points) / squareform(
        shortest_path(graph.to_scipy(), unweighted=True)
    )
    return float(np.sqrt(1 - ratios.mean() ** 2 / np.square(ratios).mean()))


def row(name: str) -> dict[str, Any]:
    graph = gf.data.load(name).largest_component().graph
    g, layout, found = graph.to_networkx(), gf.plot.layout, {}
    jobs = {
        "graphflow": lambda: found.update(ours=layout(graph)),
        "networkx": lambda: found.update(peer=[*nx.spring_layout(g, seed=0).values()]),
    }
    facts = {"job": "Layout", "input": name, "target": 2}
    facts["first ms"] = 1000 * harness.seconds(jobs["graphflow"])
    facts |= harness.race(jobs, rounds=1)
    errors = {"error": found["ours"], "peer error": found["peer"]}
    return facts | {key: stress(graph, points) for key, points in errors.items()}


def rows() -> Iterator[dict[str, Any]]:
    yield from map(row, ["texas", "cora"])


if __name__ == "__main__":
    harness.report("Layouts; the error is the stress", rows())
