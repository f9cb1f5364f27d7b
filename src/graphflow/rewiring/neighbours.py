"""Joining each node to those whose points are nearest.

Points are cut into small boxes, as for a k-d tree. In few dimensions most boxes are too
far away to open. In many all are opened, at the speed of a matrix product.
"""

import itertools

import numpy as np
from jaxtyping import ArrayLike, Float, Int

from graphflow.checks import require_whole
from graphflow.compiled import helper, kernel, trailing_zeros
from graphflow.fields.nearest import check_points, knn_graph
from graphflow.graph import Graph
from graphflow.graph.arcs import from_edges
from graphflow.ops.cpu.memory import at
from graphflow.ops.cpu.vectors import add, load, multiply, splat, store, subtract
from graphflow.rewiring.heap import replace_largest
from graphflow.rewiring.result import MAX_ARCS, Rewiring, require_room, rewired
from graphflow.threads import in_chunks

__all__ = ["knn", "knn_graph"]

Points = Float[np.ndarray, "nodes width"]

# Points per box: their distances fit in the registers, even in float64.
_BOX = 48


def knn(
    graph: Graph,
    points: Float[ArrayLike, "nodes width"],
    k: int,
    *,
    directed: bool = False,
    max_arcs: int = MAX_ARCS,
) -> Rewiring:
    """Replace all edges: join each node to the `k` others whose points are nearest.

    Distances are Euclidean, and weights are 1. If `directed`, a node receives arcs from
    just those k. In a batch, a node chooses within its own graph, and takes all of it
    if there are too few. `knn_graph` is the form that works under `jit`.

    >>> change = knn(Graph.from_edges([0, 0], [1, 2]), [[0.0], [1.0], [3.0]], k=1)
    >>> change.added.tolist(), change.removed.tolist()
    ([[1, 2]], [[0, 2]])
    """
    require_whole(1, k=k)
    points, sizes = np.asarray(points), graph.sizes
    check_points(points)
    graph.check_nodes(points, "points")
    for node, channel in np.argwhere(~np.isfinite(points[: sum(sizes)]))[:1]:
        raise ValueError(f"points has {points[node, channel]} in row {node}.")
    counts = [min(int(k), size - 1) for size in sizes]
    require_room("kNN", int(np.dot(counts, sizes)) * (1 if directed else 2), max_arcs)

    ends = [np.empty((2, 0), np.int32)]
    spans = itertools.pairwise(np.cumsum([0, *sizes]).tolist())
    for (first, stop), count in zip(spans, counts, strict=True):
        if count > 0:
            ends.append(first + _nearest(points[first:stop], count))
    senders, receivers = np.hstack(ends)
    return rewired(
        graph, from_edges(senders, receivers, graph.num_nodes, None, directed, "merge")
    )


def _nearest(points: Points, k: int) -> Int[np.ndarray, "2 arcs"]:
    """The senders and receivers of each node's k arcs."""
    points = points.astype(np.promote_types(points.dtype, np.float32))
    # Scaled by a power of two, which is exact, so that no square leaves the range.
    points = np.ldexp(points, 50 - np.frexp(abs(points).max())[1])
    order, n = _box_order(points), len(points)
    # Copies of the last point fill the last box.
    points = points[np.pad(order, (0, -n % _BOX), "edge")]
    boxes = points.reshape(-1, _BOX, points.shape[1]).swapaxes(1, 2).copy()
    corners = boxes.min(2), boxes.max(2)
    distances = np.full((n, k), np.inf, points.dtype)
    found = np.empty((n, k), np.int32)
    in_chunks(
        lambda *span: _search(points, boxes, *corners, distances, found, *span),
        np.full(len(boxes), _BOX * (100 * k + points.shape[1] ** 2 * n // 2000)),
    )
    return np.stack([order[found.ravel()], order.repeat(k)])


def _box_order(points: Points) -> Int[np.ndarray, " nodes"]:
    """Halve the points along their widest axis, and so on, until each part is a box."""
    order = np.arange(len(points), dtype=np.int32)
    parts = [order]
    for part in parts:
        if len(part) > _BOX:
            axis = np.ptp(points[part[:: len(part) // 24]], axis=0).argmax()
            middle = -(-len(part) // (2 * _BOX)) * _BOX
            part[:] = part[np.argpartition(points[part, axis], middle)]
            parts += part[:middle], part[middle:]
    return order


@kernel
def _search(
    points: Points,
    boxes: Float[np.ndarray, "boxes width box"],
    lows: Float[np.ndarray, "boxes width"],
    highs: Float[np.ndarray, "boxes width"],
    distances: Float[np.ndarray, "nodes k"],
    found: Int[np.ndarray, "nodes k"],
    first_box: int,
    stop_box: int,
) -> None:
    n, width, squares = len(found), points.shape[1], np.zeros(_BOX, points.dtype)
    zero, coordinates = squares[0], at(np.intp(boxes.ctypes.data), points.dtype)
    for home in range(first_box, stop_box):
        reach = np.inf
        # Outward from home, since boxes that are close in order are close in space.
        for step in range(2 * len(boxes)):
            box = home + (step + 1) // 2 * (1 if step % 2 else -1)
            if not 0 <= box < len(boxes):
                continue
            if _gap(lows, highs, box, lows, highs, home) >= reach:
                continue
            reach, count = 0.0, min(_BOX, n - box * _BOX)
            for node in range(home * _BOX, min((home + 1) * _BOX, n)):
                worst = distances[node, 0]
                if _gap(lows, highs, box, points, points, node) < worst:
                    total = splat(zero, _BOX)
                    for axis in range(width):
                        there = load(coordinates, (box * width + axis) * _BOX, _BOX)
                        offset = subtract(there, splat(points[node, axis], _BOX))
                        total = add(multiply(offset, offset), total)
                    store(at(np.intp(squares.ctypes.data), points.dtype), 0, total)
                    nearer = 0  # One bit per point, found without a branch.
                    for lane in range(_BOX):
                        nearer |= (squares[lane] < worst) << lane
                    while nearer:
                        lane, nearer = trailing_zeros(nearer), nearer & (nearer - 1)
                        other, square = box * _BOX + lane, squares[lane]
                        if lane < count and other != node and square < worst:
                            replace_largest(distances, found, node, square, other)
                            worst = distances[node, 0]
                reach = max(reach, worst)


@helper
def _gap(
    lows: Points, highs: Points, box: int, starts: Points, ends: Points, other: int
) -> float:
    """A lower bound on the squared distance between two boxes."""
    total = 0.0
    # With more axes than this, the bound would cost more than it saves.
    for axis in range(min(lows.shape[1], 12)):
        below = lows[box, axis] - ends[other, axis]
        total += max(below, starts[other, axis] - highs[box, axis], 0) ** 2
    return total
