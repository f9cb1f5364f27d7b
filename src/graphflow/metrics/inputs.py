"""Turn features, masks and graphs into checked arrays."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from graphflow import ops
from graphflow.graph import Graph
from graphflow.graph.core import real_offsets
from graphflow.ops.messages import detached
from graphflow.ops.normalization import require_nonnegative

Features = Real[ArrayLike, "nodes ..."] | Sequence[Any]
Mask = Bool[ArrayLike, " nodes"] | Sequence[bool]


def as_array(x: Any) -> Any:
    """A JAX array as it is, anything else as a NumPy array."""
    return x if isinstance(x, jax.Array) else np.asarray(detached(x))


def checked_matrix(x: Any, name: str) -> Float[Array, "rows columns"]:
    """Floats of at least 32 bits. A vector becomes one column."""
    x = ops.as_float(as_array(x))
    if x.ndim not in (1, 2) or x.size == 0:
        raise ValueError(f"{name} must be a non-empty vector or matrix, not {x.shape}.")
    x = x.astype(jnp.float32) if x.dtype.itemsize < 4 else x
    return x[:, None] if x.ndim == 1 else x


def checked_mask(mask: Mask | None, rows: int, other: str) -> Any:
    """One boolean for each row of the argument named `other`, or None."""
    if mask is None:
        return None
    values = as_array(mask)
    # Integers could as well be node indices.
    if values.dtype != bool or values.ndim != 1:
        raise ValueError(
            f"mask must be one boolean per node, not {values.dtype} {values.shape}."
        )
    require_rows(values, rows, "mask", other)
    return values


def require_rows(x: Any, rows: int, name: str, other: str) -> None:
    if len(x) != rows:
        raise ValueError(f"{name} has {len(x)} rows, but {other} has {rows}.")


def checked_adjacency(
    graph: Graph, what: str, self_loops: bool = False
) -> scipy.sparse.csr_array:
    """Row i holds the positive weights that real node i receives, in float64.

    With `self_loops`, each node that has none gets one of weight 1.
    """
    require_nonnegative(graph, what)
    senders, _, weights, *_ = graph.to_arcs()
    offsets = real_offsets(graph)
    n = len(offsets) - 1
    parts = weights.astype(np.float64), senders.copy(), offsets.copy()
    adjacency = scipy.sparse.csr_array(parts, (n, n))
    adjacency.eliminate_zeros()
    if self_loops and n:
        adjacency += scipy.sparse.diags_array(1.0 * (adjacency.diagonal() == 0))
    return adjacency
