"""Keeping a random few of each node's neighbours (Hamilton et al., GraphSAGE, 2017)."""

import numpy as np
from jaxtyping import Bool, Int

from graphflow.checks import require_whole, seeded
from graphflow.compiled import kernel
from graphflow.graph import Graph
from graphflow.graph.arcs import Arcs
from graphflow.graph.core import real_offsets
from graphflow.rewiring.result import Rewiring, rewired


def sample_neighbours(
    graph: Graph, k: int, *, seed: int = 0, directed: bool = False
) -> Rewiring:
    """Each node picks `k` of the arcs that it receives, uniformly, or all if fewer.

    An undirected edge stays if either end picks it. If `directed`, or if the graph is,
    just the picked arcs stay. So do all self-loops, which are not counted, and weights.

    >>> star = Graph.from_edges([0, 0, 0], [1, 2, 3])
    >>> sample_neighbours(star, 2, directed=True).graph.num_arcs
    5
    """
    require_whole(1, k=k)
    senders, receivers, weights, n, _ = graph.to_arcs()
    offsets = real_offsets(graph)
    k, kept = min(int(k), n), senders == receivers
    draws = seeded(seed).random(k * (np.diff(offsets) > k).sum())
    _pick(offsets, k, draws, kept)
    directed = directed or graph.directed
    if not directed:
        # In a symmetric pattern, column order is row order with every arc reversed.
        kept |= kept.take(np.asarray(graph.pattern.entries_by_column)[: len(kept)])
    arcs = np.flatnonzero(kept)
    parts = senders[arcs], receivers[arcs], weights[arcs]
    return rewired(graph, Arcs(*parts, n, directed))


@kernel
def _pick(
    offsets: Int[np.ndarray, " nodes+1"],
    k: int,
    draws: np.ndarray,
    kept: Bool[np.ndarray, " arcs"],
) -> None:
    """Floyd's sampling, among the arcs that are not kept yet: all but a self-loop."""
    drawn = 0
    for node in range(len(offsets) - 1):
        first, stop = int(offsets[node]), int(offsets[node + 1])
        if stop - first <= k:
            kept[first:stop] = True
            continue
        loop = first
        while loop < stop and not kept[loop]:
            loop += 1
        choices = stop - first - (loop < stop)
        for last in range(first + choices - k, first + choices):
            arc = first + int(draws[drawn] * (last - first + 1))
            arc = last if kept[arc + (arc >= loop)] else arc
            kept[arc + (arc >= loop)], drawn = True, drawn + 1
