"""Ollivier curvature: how much closer two random walks are than their starts."""

import numpy as np
from jaxtyping import ArrayLike, Float, Int

from graphflow.checks import require_between
from graphflow.curvature import shipping
from graphflow.curvature.distances import Table, tables
from graphflow.curvature.skeleton import PerEdge, PerLink, Skeleton
from graphflow.graph import Graph
from graphflow.threads import in_chunks

# Of neighbours, over the edges being solved at once. A pair takes 13 to 20 bytes.
_MAX_PAIRS = 2**27


def ollivier(
    graph: Graph,
    idleness: float = 0.5,
    *,
    lengths: Float[ArrayLike, " edges"] | None = None,
) -> PerEdge:
    """The exact Ollivier curvature 1 − W₁(μᵢ, μⱼ)/d(i, j) of each of `graph.edges`.

    μᵢ keeps the share `idleness` at i, and divides the rest among i's neighbours in
    proportion to the graph's weights, which are thus conductances. Distances are those
    of shortest paths: in hops, or by `lengths`, one per row of `graph.edges`.
    A self-loop gets 0 and changes no other value.

    >>> triangle = Graph.from_edges([0, 0, 1], [1, 2, 2])
    >>> ollivier(triangle, lengths=[10, 1, 1]).tolist()
    [0.75, 0.75, 0.75]
    """
    return _per_edge(graph, idleness, lengths, "ollivier")


def lin_lu_yau(
    graph: Graph, *, lengths: Float[ArrayLike, " edges"] | None = None
) -> PerEdge:
    """The limit of `ollivier`/(1 − idleness) as idleness tends to 1 (Lin et al. 2011).

    The quotient is constant from idleness ½ on. In hops and without weights, it is
    never below `balanced_forman`.

    >>> lin_lu_yau(Graph.from_edges([0, 1, 2], [1, 2, 0])).tolist()
    [1.5, 1.5, 1.5]
    """
    return 2 * _per_edge(graph, 0.5, lengths, "lin_lu_yau")


def _per_edge(
    graph: Graph, idleness: float, lengths: ArrayLike | None, what: str
) -> PerEdge:
    skeleton, link_lengths = checked_inputs(graph, idleness, lengths, what)
    return skeleton.per_edge(link_curvatures(skeleton, idleness, link_lengths))


def checked_inputs(
    graph: Graph, idleness: float, lengths: ArrayLike | None, what: str
) -> tuple[Skeleton, PerLink | None]:
    require_between(0, 1, idleness=idleness)
    skeleton = Skeleton.of(graph, what)
    skeleton.require_positive(skeleton.weights, "weights", what)
    sizes = skeleton.degrees[skeleton.ends] + 1
    for link in np.flatnonzero(sizes[0] * sizes[1] > _MAX_PAIRS)[:1]:
        raise ValueError(
            f"{what} pairs the neighbourhoods at the two ends of an edge, up to "
            f"{_MAX_PAIRS:,} pairs, but edge {skeleton.name(link)} has "
            f"{sizes[0, link]:,} × {sizes[1, link]:,}. balanced_forman has no limit."
        )
    if lengths is None:
        return skeleton, None
    link_lengths = skeleton.per_link(lengths, "lengths")
    skeleton.require_positive(link_lengths, "lengths", what)
    return skeleton, link_lengths


def link_curvatures(
    skeleton: Skeleton, idleness: float, lengths: PerLink | None
) -> PerLink:
    result = np.empty(len(skeleton.weights))
    if not len(result):
        return result
    # The solver is quickest with many small supplies and few large demands.
    first, second = skeleton.degrees[skeleton.ends]
    ends = np.where(first >= second, skeleton.ends, skeleton.ends[::-1]).T
    weights = skeleton.weights
    walk = *skeleton[:2], skeleton.per_arc(weights), skeleton.sum_at_nodes(weights)

    def solve(ends: Int[np.ndarray, "links 2"], table: Table) -> PerLink:
        degrees, values = skeleton.degrees[ends], np.empty(len(ends))
        pairs = (degrees[:, 0] + 1) * (degrees[:, 1] + 1)

        def solve_chunk(first: int, stop: int) -> None:
            part = slice(first, stop)
            sizes = len(skeleton.degrees), degrees[part].max(), pairs[part].max()
            room = shipping.Problem.up_to(*sizes, table.distances.dtype)
            shipping.curvatures(
                *walk, float(idleness), *table, ends[part], values[part], room
            )

        per_pair = 3 if lengths is None else 10
        in_chunks(solve_chunk, 500 + per_pair * pairs, _MAX_PAIRS // pairs.max())
        return values

    for links, table in tables(skeleton, ends, lengths):
        result[links] = solve(np.ascontiguousarray(ends[links]), table)
    return result
