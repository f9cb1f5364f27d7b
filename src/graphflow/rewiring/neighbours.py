"""The graph of nearest neighbours, built on the device."""

import functools
import numbers

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from graphflow import ops
from graphflow.graph import Graph, Pattern
from graphflow.graph.arcs import require_size

_DISTANCES_PER_BLOCK = 2**21


def knn(points: Float[ArrayLike, "nodes width"], k: int) -> Graph:
    """The directed graph in which each node has arcs from its `k` nearest points.

    Distances are Euclidean, a node is always its own neighbour, and every weight is 1.
    The search is exhaustive, but goes by blocks and so never holds all distances. It
    compares squared distances to within the rounding of the points' squared spread.

    `points` may be traced, and no gradient flows to them. One that is not finite
    counts as farther than all others, so the graph is always well formed.

    >>> knn([[0.0], [1.0], [3.0]], k=2).senders.reshape(3, 2).tolist()
    [[0, 1], [0, 1], [1, 2]]
    """
    points = ops.as_float(points)
    if points.ndim != 2 or jnp.iscomplexobj(points):
        raise ValueError(
            "points must be real and of shape (nodes, width), "
            f"not {points.dtype} of shape {points.shape}."
        )
    if not isinstance(k, numbers.Integral) or not 1 <= k <= len(points):
        raise ValueError(
            f"k must be a whole number from 1 to {len(points)}, the number of points, "
            f"and static under jit; not {k!r}."
        )
    require_size(len(points) * int(k), "arcs")
    return _knn(jax.lax.stop_gradient(points), int(k))


@functools.partial(jax.jit, static_argnums=1)
def _knn(points: Float[Array, "nodes width"], k: int) -> Graph:
    points = points.astype(jnp.promote_types(points.dtype, jnp.float32))
    return Graph(
        _pattern(_nearest(points, k)),
        weights=jnp.ones(len(points) * k, points.dtype),
        graph_index=jnp.zeros(len(points), jnp.int32),
        directed=True,
        batch_size=None,
        padded=False,
    )


def _nearest(points: Float[Array, "nodes width"], k: int) -> Int[Array, "nodes k"]:
    # Distances come from products, which cancel badly far from the origin.
    points -= points.mean(0, where=jnp.isfinite(points))
    nodes, half_squares = jnp.arange(len(points)), (points * points).sum(1) / 2

    def around(node: Int[Array, ""]) -> Int[Array, " k"]:
        # -‖p - q‖²/2, less a term that is the same for every q.
        closeness = jnp.dot(points[node], points.T, precision="highest") - half_squares
        closeness = jnp.where(jnp.isfinite(closeness), closeness, -jnp.inf)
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
