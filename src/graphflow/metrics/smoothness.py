"""How much features vary along edges: Dirichlet energy and its scale-free form."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from graphflow import ops
from graphflow.checks import require_choice
from graphflow.graph import Graph
from graphflow.metrics.inputs import Features, Mask, checked_mask, checked_matrix
from graphflow.metrics.numerics import ratio, scale_of
from graphflow.ops.groups import residual_squares

Normalization = Literal["combinatorial", "symmetric", "per_node"]

# From this mean square up, float32 holds the squares of the least differences.
_SAFE_SQUARE = 1e-15


def dirichlet_energy(
    graph: Graph,
    x: Features,
    *,
    normalization: Normalization = "combinatorial",
    mask: Mask | None = None,
) -> Float[Array, "*graphs"]:
    """The sum over edges of w ‖x_i − x_j‖², one value per graph of a batch.

    - "combinatorial" counts each edge once: tr(Xᵀ(D − A)X) if undirected.
    - "symmetric" does so with x_i / √d_i: tr(Xᵀ(I − D^-½ A D^-½)X).
    - "per_node" is the mean over nodes of the sum over their incoming arcs.

    `mask` keeps the edges with both ends in it; degrees stay those of the graph.

    >>> path = Graph.from_edges([0, 1], [1, 2])
    >>> float(dirichlet_energy(path, [0, 1, 3]))
    5.0
    >>> round(float(dirichlet_energy(path, [0, 1, 3], normalization="per_node")), 3)
    3.333
    """
    return _energy(graph, *_checked(graph, x, normalization, mask))


def rayleigh_quotient(
    graph: Graph,
    x: Features,
    *,
    normalization: Normalization = "combinatorial",
    mask: Mask | None = None,
) -> Float[Array, "*graphs"]:
    """The Dirichlet energy of X / ‖X‖: shrinking leaves it alone, smoothing lowers it.

    X is not centred. Its variance falls as fast as its energy when rows approach a
    common value, so dividing by the variance would hide just that. X = 0 gives NaN.

    >>> float(rayleigh_quotient(Graph.from_edges([0, 1], [1, 2]), [0, 1, 3]))
    0.5
    """
    return _quotient(graph, *_checked(graph, x, normalization, mask))


def _checked(
    graph: Graph, x: Features, normalization: Normalization, mask: Mask | None
) -> tuple[Array, Array | None, Array | None, bool]:
    require_choice("normalization", normalization, Normalization)
    x = checked_matrix(x, "x")
    graph.check_nodes(x, "x")
    # Outside of jit, so that the error for a negative weight can name its edge.
    symmetric = normalization == "symmetric"
    factors = ops.inverse_sqrt_degree(graph, x.dtype) if symmetric else None
    return x, checked_mask(mask, len(x), "x"), factors, normalization == "per_node"


@functools.partial(jax.jit, static_argnames="per_node")
def _energy(
    graph: Graph,
    x: Float[Array, "nodes channels"],
    mask: Bool[Array, " nodes"] | None,
    factors: Float[Array, " nodes"] | None,
    per_node: bool,
) -> Float[Array, "*graphs"]:
    x = _zero_uncounted(graph, x, mask)
    x = x if factors is None else x * factors[:, None]
    per_arc = graph.weights.astype(x.dtype) * ops.edge_squared_distance(graph, x)
    if mask is not None:
        per_arc = jnp.where(mask[graph.senders] & mask[graph.receivers], per_arc, 0)
    if graph.batch_size:
        total = graph.sum_per_graph(ops.sum_incoming(graph, per_arc))
    else:
        total = ops.total(per_arc)
    if per_node:
        counted = _zero_uncounted(graph, jnp.ones((len(x), 1), jnp.int32), mask)
        return total / graph.sum_per_graph(counted[:, 0])
    return total if graph.directed else total / 2


@functools.partial(jax.jit, static_argnames="per_node")
def _quotient(
    graph: Graph,
    x: Float[Array, "nodes channels"],
    mask: Bool[Array, " nodes"] | None,
    factors: Float[Array, " nodes"] | None,
    per_node: bool,
) -> Float[Array, "*graphs"]:
    x = _zero_uncounted(graph, x, mask)
    squares = functools.partial(_squared_norm, graph)
    energy = lambda x: _energy(graph, x, mask, factors, per_node)

    def rescaled() -> Array:
        index, segments = graph.graph_index, graph.num_graphs + 1
        largest = jax.ops.segment_max(jnp.abs(x).max(-1), index, segments)
        scaled = x / scale_of(largest[:, None], -1)[index]
        return ratio(energy(scaled), squares(scaled))

    # Deep networks shrink features until their squares underflow.
    total = squares(x)
    in_range = (total > _SAFE_SQUARE * x.size) & (total < 1 / _SAFE_SQUARE)
    return jax.lax.cond(in_range.all(), lambda: energy(x) / total, rescaled)


def _squared_norm(
    graph: Graph, x: Float[Array, "nodes channels"]
) -> Float[Array, "*graphs"]:
    """As the residuals of one group per graph, which stores no squares."""
    graphs = (graph.batch_size,) if graph.batch_size else ()
    origin, scale = (
        jnp.zeros((*graphs, 1, x.shape[1]), x.dtype),
        jnp.ones(graphs, x.dtype),
    )
    groups = jnp.where(graph.node_mask, graph.graph_index, -1)
    return residual_squares(groups, x, origin, origin, scale)


def _zero_uncounted(
    graph: Graph, x: Float[Array, "nodes channels"], mask: Bool[Array, " nodes"] | None
) -> Float[Array, "nodes channels"]:
    return graph.zero_padding(x if mask is None else jnp.where(mask[:, None], x, 0))
