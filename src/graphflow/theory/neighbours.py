"""The neighbour mean P = D⁻¹A on the host in float64, and sums over its rows."""

import numpy as np
import scipy.sparse
from jaxtyping import Float

from graphflow.compiled import Indices, Vector, kernel
from graphflow.graph import Graph
from graphflow.graph.core import real_offsets
from graphflow.metrics.inputs import checked_adjacency
from graphflow.ops.cpu.host import in_row_chunks
from graphflow.ops.normalization import require_nonnegative

Weights = Float[np.ndarray, " arcs"]

_WHAT = "The neighbour mean"


def neighbour_mean(graph: Graph) -> scipy.sparse.csr_array:
    """P, with zero rows for isolated nodes and padding."""
    mean, n = checked_adjacency(graph, _WHAT), graph.num_nodes
    mean.resize(n, n)
    mean.data /= (mean @ np.ones(n)).repeat(np.diff(mean.indptr))
    return mean


def moments(graph: Graph) -> tuple[float, float]:
    """The means of P_ii and of Σ_j P_ij² over the real nodes i."""
    return _moments(*_rows(graph))


def class_mixing(
    graph: Graph, classes: Indices, count: int
) -> tuple[Float[np.ndarray, "classes classes"], float, float]:
    """YᵀPY, the largest |P − Pᵀ|, and the widest range of PY within a class.

    The graph is undirected, and each real node has a class below `count`.
    """
    offsets, senders, weights = _rows(graph)
    inverse, parts = np.empty(len(classes)), {}
    arrays = offsets, senders, weights, classes.astype(np.uint32), count, inverse
    in_row_chunks(lambda a, b: parts.update({a: _mixing(*arrays, a, b)}), offsets)
    totals, least, most = np.stack([parts[first] for first in sorted(parts)], axis=1)
    asymmetry = 0.0
    if (inverse != inverse[0]).any():
        arcs = slice(offsets[-1])
        steps = inverse.repeat(np.diff(offsets)) - inverse[senders[arcs]]
        asymmetry = abs(weights[arcs] * steps).max()
    return totals.sum(0), asymmetry, (most.max(0) - least.min(0)).max()


def _rows(graph: Graph) -> tuple[Indices, Indices, Weights]:
    """The graph's own arrays: to copy them would take longer than the sums."""
    require_nonnegative(graph, _WHAT)
    offsets = real_offsets(graph)
    senders, weights = np.asarray(graph.senders), np.asarray(graph.weights)
    weights = weights.astype(np.promote_types(weights.dtype, np.float32), copy=False)
    return offsets.view(np.uint32), senders.view(np.uint32), weights


@kernel
def _moments(offsets: Indices, senders: Indices, weights: Weights) -> tuple:
    on_diagonal, squares, nodes = 0.0, 0.0, len(offsets) - 1
    for node in range(nodes):
        degree = own = square = 0.0
        for arc in range(offsets[node], offsets[node + 1]):
            weight = np.float64(weights[arc])
            degree, square = degree + weight, square + weight * weight
            own += weight if senders[arc] == node else 0.0
        if degree > 0:
            on_diagonal, squares = (
                on_diagonal + own / degree,
                squares + square / degree**2,
            )
    return on_diagonal / nodes, squares / nodes


@kernel
def _mixing(
    offsets: Indices,
    senders: Indices,
    weights: Weights,
    classes: Indices,
    count: int,
    inverse: Vector,
    first: int,
    stop: int,
) -> Float[np.ndarray, "3 classes classes"]:
    """Sums, minima and maxima of PY by class. Also sets the `inverse` degrees."""
    # Four sums for each class, since additions to one would wait on each other.
    out, sums = np.zeros((3, count, count)), np.zeros((count, 4))
    for own in range(count):
        for k in range(count):
            out[1, own, k] = 1
    for node in range(np.uint32(first), np.uint32(stop)):
        degree, own = 0.0, classes[node]
        for arc in range(offsets[node], offsets[node + 1]):
            sums[classes[senders[arc]], np.uint32(arc & 3)] += weights[arc]
        for k in range(count):
            sums[k, 0] += sums[k, 1] + sums[k, 2] + sums[k, 3]
            degree += sums[k, 0]
        inverse[node] = scale = 1 / degree if degree > 0 else 0
        for k in range(count):
            share = sums[k, 0] * scale
            sums[k, 0] = sums[k, 1] = sums[k, 2] = sums[k, 3] = 0
            out[0, own, k] += share
            out[1, own, k] = min(out[1, own, k], share)
            out[2, own, k] = max(out[2, own, k], share)
    return out
