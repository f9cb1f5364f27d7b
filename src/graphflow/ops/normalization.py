"""Degrees, and arc weights normalised by them or by a softmax."""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float

from graphflow.checks import require_choice
from graphflow.graph import Graph
from graphflow.ops.messages import (
    at_receivers,
    at_senders,
    per_arc,
    sum_incoming,
)
from graphflow.ops.rows import row_maximum, row_sum, spread

Normalization = Literal["random_walk", "symmetric", "combinatorial"]
Side = Literal["incoming", "outgoing"]


def degree(graph: Graph, dtype: DTypeLike | None = None) -> Float[Array, " nodes"]:
    """The total weight of the arcs that each node receives."""
    return sum_incoming(graph, _weights(graph, dtype))


def inverse_sqrt_degree(
    graph: Graph, dtype: DTypeLike | None = None
) -> Float[Array, " nodes"]:
    """`degree^-½`, or 0 at an isolated node."""
    total = row_sum(graph.pattern, _checked_weights(graph, dtype), signed=False)
    return jnp.where(total == 0, 0, jax.lax.rsqrt(_nonzero(total)))


def normalized_weights(
    graph: Graph,
    normalization: Normalization = "random_walk",
    dtype: DTypeLike | None = None,
) -> Float[Array, " arcs"]:
    """The entries of D⁻¹A, of D^-½ A D^-½, or ("combinatorial") of A itself."""
    require_choice("normalization", normalization, Normalization)
    if normalization == "combinatorial":
        return _weights(graph, dtype)
    weights = _checked_weights(graph, dtype)
    if normalization == "random_walk":
        return _share(graph, weights)
    graph.require_undirected("Symmetric normalisation")
    scale = inverse_sqrt_degree(graph, dtype)
    return weights * at_receivers(graph, scale) * at_senders(graph, scale)


def edge_softmax(
    graph: Graph, scores: Float[ArrayLike, " arcs"], over: Side = "incoming"
) -> Float[Array, " arcs"]:
    """`w · exp(score)`, scaled to sum to 1 over each node's incoming or outgoing arcs.

    Equal scores give the random walk's weights. Padding arcs get 0.
    """
    require_choice("over", over, Side)
    scores = per_arc(graph, scores, "scores")
    weights = _checked_weights(graph, scores.dtype)
    scores = jnp.where(weights == 0, -jnp.inf, scores)
    transpose = over == "outgoing"
    top = row_maximum(graph.pattern, scores, transpose)
    top = spread(graph.pattern, jnp.where(top == -jnp.inf, 0, top), transpose)
    # The exponential can vanish, and hide a weight's sign.
    shares = jnp.where(weights < 0, jnp.nan, weights * jnp.exp(scores - top))
    return _share(graph, shares, transpose)


def require_nonnegative(graph: Graph, what: str | None = None) -> None:
    """Name an edge that `what`, by default normalisation, cannot take.

    Traced weights cannot be read, so call this before `jit`.
    """
    if isinstance(graph.weights, jax.core.Tracer):
        return
    weights = np.asarray(graph.weights)
    if not weights.min(initial=0) >= 0:
        k = np.argmin(weights >= 0)
        i, j = (
            graph.names[np.asarray(end)[k]] for end in (graph.senders, graph.receivers)
        )
        hint = " The combinatorial Laplacian takes any, and ACMP's beta repels."
        raise ValueError(
            f"Edge {i!r} -> {j!r} has weight {weights[k]:g}. {what or 'Normalisation'} "
            f"needs non-negative weights.{'' if what else hint}"
        )


def _share(graph: Graph, values: Array, transpose: bool = False) -> Array:
    """Each arc's share of its receiver's total, or its sender's; NaN if any is < 0."""
    total = row_sum(graph.pattern, values, transpose, signed=False)
    return values / spread(graph.pattern, _nonzero(total), transpose)


def _weights(graph: Graph, dtype: DTypeLike | None) -> Array:
    # NumPy features are float64 even where JAX will hold them in float32.
    dtype = jax.dtypes.canonicalize_dtype(
        graph.weights.dtype if dtype is None else dtype
    )
    return jnp.asarray(graph.weights, dtype)


def _nonzero(x: Array) -> Array:
    return jnp.where(x == 0, 1, x)


def _checked_weights(graph: Graph, dtype: DTypeLike | None) -> Array:
    require_nonnegative(graph)
    return _weights(graph, dtype)
