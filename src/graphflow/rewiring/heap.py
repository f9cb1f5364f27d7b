"""Keeping the k smallest of a stream of keys, inside a Numba kernel."""

import numpy as np
from jaxtyping import Float, Int

from graphflow.compiled import helper


@helper
def replace_largest(
    keys: Float[np.ndarray, "heaps k"],
    nodes: Int[np.ndarray, "heaps k"],
    heap: int,
    key: float,
    node: int,
) -> None:
    """Put a node in the place of `keys[heap, 0]`, and keep the largest key first."""
    at, child, k = 0, 1, keys.shape[1]
    while child < k:
        child += keys[heap, min(child + 1, k - 1)] > keys[heap, child]
        if keys[heap, child] <= key:
            break
        keys[heap, at], nodes[heap, at] = keys[heap, child], nodes[heap, child]
        at, child = child, 2 * child + 1
    keys[heap, at], nodes[heap, at] = key, node
