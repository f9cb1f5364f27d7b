"""The graph of nearest neighbours, built on the device so that a solve can do it."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from graphflow import ops
from graphflow.checks import require_whole
from graphflow.graph import Graph, Pattern
from graphflow.graph.arcs import require_size

_DISTANCES_PER_BLOCK = 2**21


def knn_graph(
    points: Float[ArrayLike, "nodes width"], k: int, like: Graph | None = None
) -> Graph:
    """The directed graph in which each node has arcs from its `k` nearest points.

    Distances are Euclidean, a node is always its own neighbour, and every weight is 1.
    The search is exhaustive, but goes by blocks and so never holds all distances. It
    compares squared distances to within the rounding of the points' squared spread.

    `points` may be traced, and no gradient flows to them. One that is not finite
    counts as farther than all others, so the graph is always well formed.

    The result is batched and padded `like` another graph. No arc then leaves its own
    graph: those that would, and those of padding, become self-loops of weight 0.

    >>> knn_graph([[0.0], [1.0], [3.0]], k=2).senders.reshape(3, 2).tolist()
    [[0, 1], [0, 1], [1, 2]]
    """
    points = ops.as_float(points)
    check_points(points)
    require_whole(1, k=k)
    if k > len(points):
        raise ValueError(f"k must be at most {len(points)}, the number of points: {k}.")
    require_size(len(points) * int(k), "arcs")
    if like is not None:
        like.check_nodes(points, "points")
        like = like if like.padded or like.batch_size else None
    return _knn(jax.lax.stop_gradient(points), int(k), like)


def check_points(points: Array | np.ndarray) -> None:
    if points.ndim != 2 or not points.shape[1] or points.dtype.kind in "cOSU":
        raise ValueError(
            "points must be real and of shape (nodes, width), "
            f"not {points.dtype} of shape {points.shape}."
        )


@functools.partial(jax.jit, static_argnums=1)
def _knn(points: Float[Array, "nodes width"], k: int, like: Graph | None) -> Graph:
    points = points.astype(jnp.promote_types(points.dtype, jnp.float32))
    if like is None:
        pattern = _pattern(_nearest(points, k, None))
        weights = jnp.ones(len(points) * k, points.dtype)
        index = jnp.zeros(len(points), jnp.int32)
        return Graph(pattern, weights, index, True, batch_size=None, padded=False)
    index, real = like.graph_index, like.node_mask[:, None]
    neighbours = _nearest(jnp.where(real, points, jnp.nan), k, index)
    inside = real & (index[neighbours] == index[:, None])
    pattern = _pattern(jnp.where(inside, neighbours, jnp.arange(len(points))[:, None]))
    # Of a node's self-loops, which are adjacent, only the first counts.
    senders = pattern.columns.reshape(-1, k)
    counts = real & (jnp.diff(senders, prepend=-1) != 0)
    weights = counts.ravel().astype(points.dtype)
    return dataclasses.replace(like, pattern=pattern, weights=weights, directed=True)


def _nearest(
    points: Float[Array, "nodes width"], k: int, groups: Int[Array, " nodes"] | None
) -> Int[Array, "nodes k"]:
    # Distances come from products, which cancel badly far from the origin.
    points -= points.mean(0, where=jnp.isfinite(points))
    nodes, half_squares = jnp.arange(len(points)), (points * points).sum(1) / 2

    def around(node: Int[Array, ""]) -> Int[Array, " k"]:
        # -‖p - q‖²/2, less a term that is the same for every q.
        closeness = jnp.dot(points[node], points.T, precision="highest") - half_squares
        allowed = jnp.isfinite(closeness)
        if groups is not None:
            allowed &= groups == groups[node]
        closeness = jnp.where(allowed, closeness, -jnp.inf)
        return jax.lax.top_k(jnp.where(nodes == node, jnp.inf, closeness), k)[1]

    block = max(_DISTANCES_PER_BLOCK // len(points), 1)
    return jax.lax.map(around, nodes, batch_size=block)


def _pattern(neighbours: Int[Array, "nodes k"]) -> Pattern:
    """What `Pattern.from_sorted` builds, for traced rows of equal length."""
    n, k = neighbours.shape
    nodes, columns = jnp.arange(n + 1), jnp.sort(neighbours).ravel()
    by_column = jnp.argsort(columns, stable=True)
    pattern = Pattern(
        row_offsets=k * nodes,
        rows=jnp.arange(n * k) // k,
        columns=columns,
        column_offsets=jnp.searchsorted(columns[by_column], nodes),
        rows_by_column=by_column // k,
        entries_by_column=by_column,
    )
    return jax.tree.map(lambda part: part.astype(jnp.int32), pattern)
