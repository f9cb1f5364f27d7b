"""Moving values between nodes and arcs, without an arcs-by-channels array."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from graphflow.graph import Graph
from graphflow.ops import primitives, rows


def detached(x: Any) -> Any:
    """NumPy takes no torch tensor that records gradients, or that is bfloat16."""
    if not hasattr(x, "detach"):
        return x
    is_bfloat16 = str(getattr(x, "dtype", "")) == "torch.bfloat16"
    return x.detach().float() if is_bfloat16 else x.detach()


def as_float(x: ArrayLike) -> Float[Array, "..."]:
    """`x` as a JAX array. Floats keep their precision, and integers become floats."""
    if isinstance(x, jax.Array) and x.dtype == np.float32 and not x.weak_type:
        return x  # The general case takes as long as a small metric.
    x = jnp.asarray(detached(x))
    if jnp.iscomplexobj(x):
        raise ValueError(f"Values must be real, not {x.dtype}.")
    return x.astype(x.dtype if jnp.issubdtype(x.dtype, jnp.floating) else float)


def propagate(
    graph: Graph,
    x: Float[ArrayLike, "nodes *channels"],
    weights: Float[ArrayLike, " arcs"] | None = None,
    *,
    reverse: bool = False,
) -> Float[Array, "nodes *channels"]:
    """`y_i = Σ w · x_j` over the arcs j -> i, or over the arcs i -> j if `reverse`.

    `weights`, one per arc, replace the graph's own.

    >>> propagate(Graph.from_edges([0], [1], directed=True), [3.0, 5.0]).tolist()
    [0.0, 3.0]
    """
    x = as_float(x)
    weights = per_arc(graph, graph.weights if weights is None else weights, "weights")
    y = primitives.multiply(
        graph.pattern, weights.astype(x.dtype), _matrix(graph, x), reverse
    )
    return y.reshape(x.shape)


def edge_dot(
    graph: Graph,
    a: Float[ArrayLike, "nodes *channels"],
    b: Float[ArrayLike, "nodes *channels"] | None = None,
) -> Float[Array, " arcs"]:
    """`a_i · b_j` for each arc j -> i. `b` defaults to `a`."""
    return _pairwise(primitives.pair_dot, graph, a, b)


def edge_squared_distance(
    graph: Graph,
    a: Float[ArrayLike, "nodes *channels"],
    b: Float[ArrayLike, "nodes *channels"] | None = None,
) -> Float[Array, " arcs"]:
    """`‖a_i - b_j‖²` for each arc j -> i. `b` defaults to `a`."""
    return _pairwise(primitives.pair_distance, graph, a, b)


def sum_incoming(graph: Graph, values: Float[Array, " arcs"]) -> Float[Array, " nodes"]:
    """For each node, the sum of `values` over the arcs that it receives."""
    return rows.row_sum(graph.pattern, per_arc(graph, values, "values"))


def sum_outgoing(graph: Graph, values: Float[Array, " arcs"]) -> Float[Array, " nodes"]:
    """For each node, the sum of `values` over the arcs that it sends."""
    return rows.row_sum(graph.pattern, per_arc(graph, values, "values"), True)


def at_receivers(graph: Graph, values: Float[Array, " nodes"]) -> Float[Array, " arcs"]:
    """`values[graph.receivers]`, with a faster gradient."""
    return rows.spread(graph.pattern, _per_node(graph, values))


def at_senders(graph: Graph, values: Float[Array, " nodes"]) -> Float[Array, " arcs"]:
    """`values[graph.senders]`, with a faster gradient."""
    return rows.spread(graph.pattern, _per_node(graph, values), True)


def per_arc(graph: Graph, values: ArrayLike, name: str) -> Float[Array, " arcs"]:
    values = as_float(values)
    if values.shape != (graph.num_arcs,):
        raise ValueError(
            f"{name} has shape {values.shape}, but needs one value for each of the "
            f"graph's {graph.num_arcs} arcs (an undirected edge has two)."
        )
    return values


def as_matrix(x: Array) -> Float[Array, "rows width"]:
    return x.reshape(len(x), math.prod(x.shape[1:]))


def _per_node(graph: Graph, values: ArrayLike) -> Float[Array, " nodes"]:
    values = as_float(values)
    graph.check_nodes(values, "values")
    if values.ndim > 1:
        raise ValueError(f"values must be one number per node, not {values.shape}.")
    return values


def _matrix(graph: Graph, x: Array) -> Float[Array, "nodes width"]:
    graph.check_nodes(x)
    return as_matrix(x)


def _pairwise(
    product: Callable[..., Array], graph: Graph, a: ArrayLike, b: ArrayLike | None
) -> Float[Array, " arcs"]:
    a, b = as_float(a), as_float(a if b is None else b)
    if a.shape != b.shape:
        raise ValueError(f"The two features differ in shape: {a.shape} and {b.shape}.")
    dtype = jnp.result_type(a, b)
    return product(graph.pattern, *(_matrix(graph, x).astype(dtype) for x in (a, b)))
