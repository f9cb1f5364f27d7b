"""Gradient, divergence and Laplacians: `divergence(gradient(x)) = -(D - A) x`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float

from graphflow.graph import Graph
from graphflow.ops.messages import as_float, propagate, sum_incoming
from graphflow.ops.normalization import Normalization, degree, normalized_weights


def gradient(
    graph: Graph, x: Float[ArrayLike, "nodes *channels"]
) -> Float[Array, "arcs *channels"]:
    """`x_j - x_i` for each arc j -> i."""
    x = as_float(x)
    graph.check_nodes(x)
    return x[graph.senders] - x[graph.receivers]


def divergence(
    graph: Graph, flux: Float[ArrayLike, "arcs *channels"]
) -> Float[Array, "nodes *channels"]:
    """`Σ w · flux` over the arcs that each node receives."""
    flux = as_float(flux)
    if flux.shape[:1] != (graph.num_arcs,):
        raise ValueError(
            f"flux has shape {flux.shape}, but the graph has {graph.num_arcs} arcs."
        )
    weighted = scale_rows(graph.weights.astype(flux.dtype), flux)
    return jax.ops.segment_sum(
        weighted, graph.receivers, graph.num_nodes, indices_are_sorted=True
    )


class Laplacian(NamedTuple):
    """`L = diag(diagonal) - A`, where A has `weights` on a graph's arcs."""

    weights: Float[Array, " arcs"]
    diagonal: Float[Array, " nodes"]

    @classmethod
    def from_weights(cls, graph: Graph, weights: Float[Array, " arcs"]) -> "Laplacian":
        """`(L x)_i = Σ weights · (x_i - x_j)` over the arcs j -> i."""
        return cls(weights, sum_incoming(graph, weights))

    @classmethod
    def of(
        cls, graph: Graph, normalization: Normalization, dtype: DTypeLike | None = None
    ) -> "Laplacian":
        """I - D⁻¹A, I - D^-½ A D^-½ or D - A, with zero rows for isolated nodes."""
        weights = normalized_weights(graph, normalization, dtype)
        if normalization == "combinatorial":
            return cls.from_weights(graph, weights)
        return cls(weights, (degree(graph, dtype) != 0).astype(weights.dtype))

    def diffuse(
        self, graph: Graph, x: Float[Array, "nodes *channels"]
    ) -> Float[Array, "nodes *channels"]:
        """`-L x`"""
        return propagate(graph, x, self.weights) - scale_rows(self.diagonal, x)


def laplacian(
    graph: Graph,
    x: Float[ArrayLike, "nodes *channels"],
    normalization: Normalization = "random_walk",
) -> Float[Array, "nodes *channels"]:
    """`L x` for the random-walk, symmetric or combinatorial Laplacian.

    >>> laplacian(Graph.from_edges([0, 1], [1, 2]), [0, 1, 3], "combinatorial").tolist()
    [-1.0, -1.0, 2.0]
    """
    x = as_float(x)
    return -Laplacian.of(graph, normalization, x.dtype).diffuse(graph, x)


def scale_rows(
    scale: Float[Array, " rows"], x: Float[Array, "rows *channels"]
) -> Float[Array, "rows *channels"]:
    return jnp.expand_dims(scale, range(1, x.ndim)) * x
