"""Stochastic discrete Ricci flow: new edges where curvature is least."""

import math

import numpy as np

from graphflow.checks import require_whole
from graphflow.curvature.skeleton import Skeleton
from graphflow.curvature.tracking import Tracker
from graphflow.graph import Graph, arcs
from graphflow.rewiring.result import MAX_ARCS, Rewiring, require_room, rewired
from graphflow.rewiring.support import draw_support


def sdrf(
    graph: Graph,
    steps: int,
    seed: int = 0,
    *,
    tau: float = 100.0,
    remove_above: float | None = None,
    max_arcs: int = MAX_ARCS,
) -> Rewiring:
    """Rewire by stochastic discrete Ricci flow (Topping et al. 2022).

    A step takes the edge ij of least Balanced Forman curvature, and joins i or one of
    its neighbours to j or one of its neighbours. Each missing edge has the odds
    exp(`tau` · gain), where the gain is what it adds to the curvature of ij; with
    `tau=inf` only the best are drawn. The step then removes the edge of greatest
    curvature if that exceeds `remove_above`. A step that changes nothing is the last.

    Components neither split nor merge, self-loops stay, and each graph of a batch is
    rewired as it would be alone.

    >>> path = Graph.from_edges([0, 1, 2], [1, 2, 3])
    >>> sdrf(path, steps=1).added.tolist()
    [[0, 2]]
    """
    require_whole(0, steps=steps, seed=seed)
    if not tau >= 0:
        raise ValueError(f"tau must be a number ≥ 0, not {tau!r}.")
    if remove_above is not None and not remove_above >= 0:
        raise ValueError(
            f"remove_above must be None or a number ≥ 0, not {remove_above!r}: below 0 "
            "it would remove bridges, and so split the graph."
        )
    skeleton = Skeleton.of(graph, "sdrf")
    skeleton.require_unweighted("sdrf")
    parts = list(skeleton.split(graph.sizes))
    capacities = [_most_edges(part, int(steps)) for _, part in parts]
    require_room(f"sdrf with {steps:,} steps", 2 * sum(capacities), max_arcs)

    old = graph.to_arcs()
    is_loop = old.senders == old.receivers
    edges = [np.tile(old.senders[is_loop], (2, 1))]
    for (first, part), capacity in zip(parts, capacities, strict=True):
        tracker, rng = Tracker(part, capacity), np.random.default_rng(int(seed))
        for _ in range(steps):
            if not step(tracker, tau, remove_above, rng):
                break
        edges.append(first + tracker.edges)
    senders, receivers = np.concatenate(edges, axis=1)
    new = arcs.from_edges(senders, receivers, graph.num_nodes, None, False, "merge")
    weights = np.ones(len(new.senders))
    weights[new.senders == new.receivers] = old.weights[is_loop]
    return rewired(graph, new._replace(weights=weights))


def step(
    tracker: Tracker, tau: float, remove_above: float | None, rng: np.random.Generator
) -> bool:
    """Take one step of `sdrf`, and say whether it changed anything."""
    if (lowest := tracker.lowest()) is None:
        return False
    i, j = tracker.ends[:, lowest]
    support = draw_support(tracker.adjacency.around(i, j), i, j, tau, rng)
    if support is not None:
        tracker.add(*support)
    highest = None if remove_above is None else tracker.highest(remove_above)
    if highest is not None:
        tracker.remove(highest)
    return support is not None or highest is not None


def _most_edges(skeleton: Skeleton, steps: int) -> int:
    return min(len(skeleton.weights) + steps, math.comb(len(skeleton.degrees), 2))
