"""Positional encodings: a row for each node, which is zero for padding."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array, Float
from scipy.sparse.csgraph import connected_components

from graphflow import ops
from graphflow.checks import require_whole
from graphflow.graph import Graph
from graphflow.metrics.inputs import checked_adjacency

Encoding = Float[Array, "nodes width"]


def laplacian_encoding(graph: Graph, width: int, seed: int = 0) -> Encoding:
    """Unit eigenvectors of `I - D^-½ A D^-½`, for its lowest non-zero eigenvalues.

    Each component has one zero eigenvalue, and all of those are skipped. Columns past
    the last eigenvector are zero. A column's largest entry (the first, in a tie) is
    positive, so the `seed` matters only for the basis of a repeated eigenvalue.

    >>> path = Graph.from_edges([0, 1], [1, 2])
    >>> [round(value, 3) for value in laplacian_encoding(path, 2)[:, 1].tolist()]
    [-0.5, 0.707, -0.5]
    """
    require_whole(1, width=width)
    graph.require_undirected("The Laplacian encoding")
    if graph.num_graphs > 1:
        raise ValueError(
            "The Laplacian encoding is not defined for a batch: encode each graph, "
            "and concatenate the results."
        )
    laplacian, null_space = _symmetric_laplacian(graph)
    count = min(width, null_space.shape[0] - null_space.shape[1])
    encoding = np.zeros((graph.num_nodes, width))
    if count:
        from graphflow.spectral.subspace import lowest_eigenvectors  # Loads Numba.

        vectors = lowest_eigenvectors(laplacian, null_space, count, seed)
        # Symmetries make ties, which rounding must not decide.
        largest = np.argmax(abs(vectors) > 0.999 * abs(vectors).max(0), axis=0)
        signs = np.sign(vectors[largest, np.arange(count)])
        encoding[: len(vectors), :count] = vectors * signs
    return jnp.asarray(encoding, graph.weights.dtype)


def pagerank_encoding(
    graph: Graph, width: int, teleport: float = 0.05, seed: int = 0
) -> Encoding:
    """Each node's personalised PageRank vector, projected to `width` dimensions.

    That vector says where a walker along the arcs spends its time, if it returns to
    the node with probability `teleport` at each step, and from every dead end. The
    projection is `random_encoding(graph, width, seed) / √width`, which keeps squared
    distances on average. The cost grows as `1 / √teleport`, or without the root if
    the graph is directed.
    """
    if not 0 < teleport <= 1:
        raise ValueError(f"teleport must be above 0 and at most 1, not {teleport}.")
    projection = random_encoding(graph, width, seed) / math.sqrt(width)
    walk = ops.edge_softmax(graph, jnp.zeros_like(graph.weights), over="outgoing")
    # The error shrinks by `rate` at each step, until it is lost in rounding.
    rate, momentum = 1 - teleport, 0.0
    if not graph.directed:  # The spectrum is real, so momentum is safe.
        rate /= 1 + math.sqrt(1 - rate**2)
        momentum = rate**2
    steps = math.ceil(math.log(jnp.finfo(walk.dtype).eps / 4) / math.log(rate + 1e-30))
    return _mean_along_walks(graph, (1 - teleport) * walk, projection, momentum, steps)


def random_encoding(graph: Graph, width: int, seed: int = 0) -> Encoding:
    """Independent standard normal entries, which tell nodes apart and nothing more."""
    require_whole(1, width=width)
    # Drawn row by row, so that padding leaves the real nodes' rows as they were.
    draws = np.random.default_rng(seed).normal(size=(graph.num_nodes, width))
    return graph.zero_padding(jnp.asarray(draws, graph.weights.dtype))


@jax.jit
def _mean_along_walks(
    graph: Graph,
    walk: Float[Array, " arcs"],
    values: Encoding,
    momentum: float,
    steps: int,
) -> Encoding:
    # A column of ones counts the visits, which are fewer near a dead end.
    start = jnp.pad(values, ((0, 0), (0, 1)), constant_values=1)

    def extend(last: Array, before: Array) -> Array:
        longer = start + ops.propagate(graph, last, walk, reverse=True)
        return longer + momentum * (longer - before)

    # Two steps at a time, so that the two arrays need not trade places.
    def twice(_: int, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        between = extend(*pair)
        return extend(between, pair[0]), between

    total, _ = jax.lax.fori_loop(0, (steps + 1) // 2, twice, (start, start))
    return total[:, :-1] / total[:, -1:]


def _symmetric_laplacian(
    graph: Graph,
) -> tuple[scipy.sparse.csr_array, scipy.sparse.csr_array]:
    """In float64 over the real nodes, with an orthonormal basis of its null space."""
    adjacency = checked_adjacency(graph, "The Laplacian encoding")
    n, degree = adjacency.shape[0], adjacency.sum(1)
    count, component = connected_components(adjacency, connection="strong")
    mass = np.where(degree == 0, 1, degree)
    entries = np.sqrt(mass / np.bincount(component, mass)[component])
    null_space = scipy.sparse.csr_array(
        (entries, (np.arange(n), component)), (n, count)
    )
    rows = np.arange(n).repeat(np.diff(adjacency.indptr))
    adjacency.data /= np.sqrt(mass[rows] * mass[adjacency.indices])
    return (scipy.sparse.diags_array(np.sign(degree)) - adjacency).tocsr(), null_space
