"""Discrete Ricci flow on edge lengths, and the communities that it pulls apart."""

import numpy as np
from jaxtyping import ArrayLike, Float, Int
from scipy.sparse.csgraph import connected_components

from graphflow.checks import require_between, require_whole
from graphflow.curvature.skeleton import PerEdge, PerLink, Skeleton
from graphflow.curvature.transport import checked_inputs, link_curvatures
from graphflow.graph import Graph

# An edge of curvature 1 would shrink to a point, where it has no curvature.
_SHORTEST = 1e-9
# Past this, the product of two weights could round to zero.
_GREATEST_PENALTY = 200


def ricci_flow(
    graph: Graph,
    steps: int = 20,
    *,
    step_size: float = 1.0,
    idleness: float = 0.5,
    exponent: float = 2.0,
    lengths: Float[ArrayLike, " edges"] | None = None,
) -> PerEdge:
    """The length of each of `graph.edges` after Euler steps of dℓ/dt = −κℓ.

    κ is the `ollivier` curvature under the current lengths, which start as `lengths`,
    or else as 1. Its walks shun long edges: each weight is multiplied by
    exp(−ℓ^`exponent`), which has no effect at 0. Before and after each step, every
    component is scaled to a mean length of 1. Edges between communities stretch and
    those inside shrink (Ni et al. 2019). A self-loop gets 0.

    >>> ricci_flow(Graph.from_edges([0, 1, 2], [1, 2, 3]), steps=1).tolist()
    [0.75, 1.5, 0.75]
    """
    require_whole(0, steps=steps)
    if not 0 < step_size <= 1:
        raise ValueError(
            f"step_size must be above 0 and at most 1, not {step_size!r}: a longer "
            "step can make a length negative."
        )
    require_between(0, 10, exponent=exponent)
    skeleton, start = checked_inputs(graph, idleness, lengths, "ricci_flow")
    component = connected_components(skeleton.to_scipy())[1][skeleton.ends[0]]
    sizes = np.bincount(component)[component]

    def rescaled(values: PerLink) -> PerLink:
        means = np.bincount(component, values)[component] / sizes
        return np.maximum(values / means, _SHORTEST)

    current = np.ones(len(component)) if start is None else rescaled(start)
    for _ in range(steps):
        if np.all(current == 1):
            curvature = link_curvatures(skeleton, idleness, None)
        else:
            penalty = np.minimum(current**exponent, _GREATEST_PENALTY)
            walk = skeleton._replace(weights=skeleton.weights * np.exp(1 - penalty))
            curvature = link_curvatures(walk, idleness, current)
        current = rescaled(current * np.maximum(1 - step_size * curvature, _SHORTEST))
    return skeleton.per_edge(current)


def communities(
    graph: Graph, lengths: Float[ArrayLike, " edges"] | None = None
) -> Int[np.ndarray, " nodes"]:
    """A community for each node, left by cutting the edges that `ricci_flow` stretched.

    Joining nodes along their edges, shortest first, gives nested clusters. The result
    is the partition into such clusters that has the greatest modularity. `lengths`
    takes the result of a flow with other settings.

    Communities are numbered from 0 in each graph of a batch, and padding gets -1.

    >>> two_triangles = Graph.from_edges([0, 0, 1, 2, 3, 3, 4], [1, 2, 2, 3, 4, 5, 5])
    >>> communities(two_triangles).tolist()
    [0, 0, 0, 1, 1, 1]
    """
    skeleton = Skeleton.of(graph, "communities")
    skeleton.require_positive(skeleton.weights, "weights", "communities")
    lengths = ricci_flow(graph) if lengths is None else lengths
    link_lengths = skeleton.per_link(lengths, "lengths")
    skeleton.require_positive(link_lengths, "lengths", "communities")
    labels = np.full(graph.num_nodes, -1)
    for first, part in skeleton.split(graph.sizes):
        own, link_lengths = np.split(link_lengths, [len(part.weights)])
        labels[first : first + len(part.degrees)] = _best_clusters(part, own)
    return labels


def _best_clusters(skeleton: Skeleton, lengths: PerLink) -> Int[np.ndarray, " nodes"]:
    nodes, shares = len(skeleton.degrees), skeleton.weights / skeleton.weights.sum()
    volume = (skeleton.sum_at_nodes(shares) / 2).tolist()
    # A cluster's part in the modularity: if kept whole, and if divided at its best.
    whole = [-(share**2) for share in volume]
    best = whole.copy()
    # A cluster bears the name of its first member, and later ones are appended.
    name, members = list(range(nodes)), [[node] for node in range(nodes)]
    offsets, neighbours = skeleton.offsets.tolist(), skeleton.neighbours.tolist()
    arc_shares = skeleton.per_arc(shares).tolist()
    undivided = []
    for i, j in skeleton.ends.T[np.argsort(lengths, kind="stable")].tolist():
        if name[i] == name[j]:
            continue
        small, large = sorted([name[i], name[j]], key=lambda k: len(members[k]))
        between = sum(
            arc_shares[arc]
            for node in members[small]
            for arc in range(offsets[node], offsets[node + 1])
            if name[neighbours[arc]] == large
        )
        whole[large] += whole[small] + between - 2 * volume[large] * volume[small]
        volume[large] += volume[small]
        best[large] = max(best[large] + best[small], whole[large])
        members[large] += members[small]
        for node in members[small]:
            name[node] = large
        if best[large] == whole[large]:
            undivided.append((large, len(members[large])))

    labels, placed = np.arange(nodes), np.zeros(nodes, bool)
    for cluster, size in reversed(undivided):
        if not placed[cluster]:
            inside = members[cluster][:size]
            labels[inside], placed[inside] = min(inside), True
    return np.unique(labels, return_inverse=True)[1]
