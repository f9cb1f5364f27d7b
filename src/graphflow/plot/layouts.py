"""Positions in the plane for a graph's nodes, from distances to a few pivots.

Pivot MDS (Brandes and Pich) gives the start, and the sparse stress model (Ortmann,
Klimenta and Brandes) refines it. Points are complex numbers, and all components are
handled at once.
"""

import numpy as np
import scipy.sparse
from jaxtyping import Complex, Float, Int
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from graphflow.graph import Graph

MAX_NODES = 50_000
MAX_EDGES = 250_000
PIVOTS = 40
ROUNDS = 60
ELBOW_ROOM = 0.6
"""The distance to which crowded nodes are pushed apart, where an edge is 1 long."""

Points = Complex[np.ndarray, " nodes"]
Groups = list[Int[np.ndarray, " members"]]


def layout(graph: Graph) -> Float[np.ndarray, "real_nodes 2"]:
    """A position for each node, with distances that follow those in hops.

    Components lie side by side, largest first. Weights and directions are ignored, and
    the same graph always gets the same picture. Time and memory are linear in its size.
    """
    require_drawable(graph)
    n = sum(graph.sizes)
    if n == 0:
        return np.zeros((0, 2))
    ends = graph.edges[graph.edges[:, 0] != graph.edges[:, 1]].T
    one_way = scipy.sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (n, n))
    adjacency = (one_way + one_way.T).tocoo()
    component = csgraph.connected_components(adjacency)[1]
    by_component = np.argsort(component, kind="stable")
    groups = np.split(by_component, np.cumsum(np.bincount(component))[:-1])
    pivots, hops, weights = _pivots(adjacency.tocsr(), component)
    # Packed already, so that nodes of different components do not crowd each other.
    points = _packed(_pivot_mds(hops, groups), groups)
    points = _relaxed(points, adjacency, pivots, hops, weights)
    points = _packed(points, groups, enlarge=True)
    return np.stack([points.real, points.imag], 1)


def require_drawable(graph: Graph) -> None:
    nodes, edges = sum(graph.sizes), graph.num_edges
    if nodes > MAX_NODES or edges > MAX_EDGES:
        raise ValueError(
            f"A graph of {nodes:,} nodes and {edges:,} edges is too large to draw: the "
            f"limits are {MAX_NODES:,} and {MAX_EDGES:,}. Draw a part of it."
        )


def _pivots(
    adjacency: scipy.sparse.csr_array, component: Int[np.ndarray, " nodes"]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's pivots, its hops to them and their weights: pivots by nodes.

    Each pivot is the node of its component that is farthest from the earlier ones.
    """
    n = len(component)
    nearest, owner = np.full(n, n), np.zeros(n, int)
    last = np.cumsum(np.bincount(component)) - 1
    found: list[tuple[np.ndarray, ...]] = []
    while len(found) < PIVOTS and nearest.any():
        chosen = np.lexsort((nearest, component))[last]
        pivot = chosen[component]
        hops = csgraph.dijkstra(
            adjacency, indices=chosen, unweighted=True, min_only=True
        )
        found.append((pivot, hops.astype(int), nearest[pivot] > 0))
        owner = np.where(hops < nearest, pivot, owner)
        nearest = np.minimum(nearest, hops.astype(int))
    pivots, hops, is_new = np.stack(found, 1)
    # A pivot stands in for the nodes of its region that are nearer to it than halfway.
    keys, first = np.sort(owner * n + nearest), pivots * n
    count = keys.searchsorted(first + hops // 2, "right") - keys.searchsorted(first)
    weights = is_new * (hops > 1) * count / np.maximum(hops, 1) ** 2
    return pivots, hops.astype(np.float32), weights.astype(np.float32)


def _pivot_mds(hops: np.ndarray, groups: Groups) -> Points:
    # The jitter parts twins, which have the same distances to every pivot.
    points = np.random.default_rng(0).normal(0, 0.1, (hops.shape[1], 2)) @ [1, 1j]
    for nodes in (nodes for nodes in groups if len(nodes) > 3):
        squares = hops[: len(nodes), nodes].astype(float) ** 2
        squares -= squares.mean(0)
        squares -= squares.mean(1, keepdims=True)
        _, sizes, axes = np.linalg.svd(squares, full_matrices=False)
        shape = [1, 1j] * np.sqrt(sizes[:2]) @ axes[:2]
        points[nodes] += shape * hops[0, nodes].max() / 2 / np.abs(shape).max()
    return points


def _relaxed(
    points: Points,
    adjacency: scipy.sparse.coo_array,
    pivots: np.ndarray,
    hops: np.ndarray,
    weights: np.ndarray,
) -> Points:
    """Move each node to the weighted mean of where neighbours and pivots want it."""
    n, (nodes, neighbours) = len(points), adjacency.coords
    gather = scipy.sparse.csr_array(
        (np.ones(len(nodes)), (nodes, np.arange(len(nodes)))), (n, len(nodes))
    )
    total = np.maximum(weights.sum(0) + gather.sum(1), 1)
    for done in range(ROUNDS):
        pull = gather @ _toward(points[nodes] - points[neighbours], 1)
        pull += (weights * _toward(points - points[pivots], hops)).sum(0)
        # Less than a full step, with which two nodes would swap their errors forever.
        points = points + 0.9 * pull / total
        if done >= ROUNDS - 15 and n > 1:
            plane = np.stack([points.real, points.imag], 1)
            gaps, others = KDTree(plane).query(plane, range(2, min(n, 5) + 1))
            push = _toward(points[:, None] - points[others], ELBOW_ROOM)
            points += (push * (gaps < ELBOW_ROOM)).sum(1) / 3
    return points


def _toward(offset: np.ndarray, length: np.ndarray | float) -> np.ndarray:
    """The move that gives `offset` this length."""
    return offset * (length / np.maximum(np.abs(offset), 1e-9) - 1)


def _packed(points: Points, groups: Groups, enlarge: bool = False) -> Points:
    """The components in rows, with the length of an edge between them.

    `enlarge` gives each a unit of area per node. A giant component is few hops wide,
    and would otherwise be dwarfed by the specks around it.
    """
    sizes = np.array([len(nodes) for nodes in groups])
    order, starts = np.concatenate(groups), np.cumsum(sizes) - sizes
    plane = np.stack([points.real, points.imag], 1)[order]
    corners = np.minimum.reduceat(plane, starts)
    boxes = np.maximum.reduceat(plane, starts) - corners
    zoom = np.sqrt(np.maximum(enlarge * sizes / (boxes + 1).prod(1), 1))
    boxes = zoom[:, None] * boxes + 1
    width = max(boxes[:, 0].max(), 1.1 * np.sqrt(boxes.prod(1).sum()))
    points, x, y, height = points.copy(), 0.0, 0.0, 0.0
    for k in np.argsort(-sizes, kind="stable"):
        if x + boxes[k, 0] > width:
            x, y, height = 0.0, y - height, 0.0
        shape = zoom[k] * (points[groups[k]] - complex(*corners[k]))
        points[groups[k]] = shape + complex(x, y - boxes[k, 1])
        x, height = x + boxes[k, 0], max(height, boxes[k, 1])
    return points
