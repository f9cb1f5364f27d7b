"""Forman curvature, of the graph alone or with its triangles as faces."""

import numpy as np
from jaxtyping import Float

from graphflow.compiled import bare_kernel
from graphflow.curvature.skeleton import Neighbours, Offsets, PerEdge, Skeleton
from graphflow.graph import Graph
from graphflow.threads import in_chunks


def forman(graph: Graph, *, augmented: bool = False) -> PerEdge:
    """The Forman curvature of each of `graph.edges`: 4 − dᵢ − dⱼ without weights.

    `augmented` makes a face of each of the edge's t triangles, which adds 3t.

    An edge of weight w has 2 + tw² − Σ √(w/w′), summed over the edges that share an
    end with it but no face; nodes and faces weigh 1. A self-loop gets 0 and changes
    no other value.

    >>> triangle = Graph.from_edges([0, 1, 2], [1, 2, 0])
    >>> forman(triangle).tolist(), forman(triangle, augmented=True).tolist()
    ([0.0, 0.0, 0.0], [3.0, 3.0, 3.0])
    """
    skeleton = Skeleton.of(graph, "forman")
    skeleton.require_positive(skeleton.weights, "weights", "forman")
    roots = np.sqrt(skeleton.weights)
    # These sums hold the edge itself at both ends: hence 4, not 2.
    values = 4 - roots * skeleton.sum_at_nodes(1 / roots)[skeleton.ends].sum(0)
    if augmented:
        offsets, neighbours, degrees = skeleton[:3]
        inverse_roots = skeleton.per_arc(1 / roots)
        faces = np.zeros((2, len(neighbours)))

        def visit(first: int, stop: int) -> None:
            marks = np.zeros(len(degrees))
            _sum_faces(offsets, neighbours, inverse_roots, first, stop, marks, faces)

        in_chunks(visit, degrees * np.minimum(degrees, 100))
        triangles, sides = faces[:, skeleton.arcs].sum(1)
        values += triangles * skeleton.weights**2 + roots * sides
    return skeleton.per_edge(values)


@bare_kernel
def _sum_faces(
    offsets: Offsets,
    neighbours: Neighbours,
    values: Float[np.ndarray, " arcs"],
    first: int,
    stop: int,
    marks: Float[np.ndarray, " nodes"],
    faces: Float[np.ndarray, "2 arcs"],
) -> None:
    """Count each link's triangles, and sum the positive `values` of their other sides.

    Only the arc from the end of higher degree is written, so hubs are read once.
    """
    for i in range(first, stop):
        degree = offsets[i + 1] - offsets[i]
        for arc in range(offsets[i], offsets[i + 1]):
            marks[neighbours[arc]] = values[arc]
        for arc in range(offsets[i], offsets[i + 1]):
            j = neighbours[arc]
            other = offsets[j + 1] - offsets[j]
            if other < degree or (other == degree and j < i):
                triangles, sides = 0, 0.0
                for onward in range(offsets[j], offsets[j + 1]):
                    mark = marks[neighbours[onward]]
                    triangles += mark > 0
                    sides += mark + (mark > 0) * values[onward]
                faces[0, arc], faces[1, arc] = triangles, sides
        for arc in range(offsets[i], offsets[i + 1]):
            marks[neighbours[arc]] = 0
