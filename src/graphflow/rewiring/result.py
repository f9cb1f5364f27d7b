"""What every rewiring method returns."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Shaped

from graphflow.graph import Graph

Edges = Shaped[np.ndarray, "edges 2"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Rewiring:
    """A new `graph` on the nodes of the `original`, and how their edges differ.

    `added` and `removed` have a row of two node ids for each edge, or of two indices
    if the nodes have no ids. An undirected edge is listed once, unless one of the two
    graphs is directed: then rows are arcs, sender first. A new weight is no change.

    >>> path, star = Graph.from_edges([0, 1], [1, 2]), Graph.from_edges([0, 0], [1, 2])
    >>> change = Rewiring.between(path, star)
    >>> change.added.tolist(), change.removed.tolist()
    ([[0, 2]], [[1, 2]])
    """

    original: Graph
    graph: Graph

    @classmethod
    def between(cls, before: Graph, after: Graph) -> "Rewiring":
        """Compare two graphs on the same nodes. `after` gets the ids of `before`."""
        if before.num_nodes != after.num_nodes:
            raise ValueError(
                f"Rewiring keeps the nodes, but these graphs have {before.num_nodes} "
                f"and {after.num_nodes}."
            )
        return cls(before, dataclasses.replace(after, node_ids=before.node_ids))

    @functools.cached_property
    def added(self) -> Edges:
        return self._difference(self.graph, self.original)

    @functools.cached_property
    def removed(self) -> Edges:
        return self._difference(self.original, self.graph)

    def __repr__(self) -> str:
        changes = f"{len(self.added)} added, {len(self.removed)} removed"
        return f"Rewiring({self.graph}, {changes})"

    def _difference(self, having: Graph, lacking: Graph) -> Edges:
        pattern, other = having.to_scipy(), lacking.to_scipy()
        for matrix in pattern, other:
            matrix.data = np.ones(matrix.nnz, bool)
        edges = np.stack((pattern > other).nonzero(), axis=1)
        if not (having.directed or lacking.directed):
            edges = edges[edges[:, 0] <= edges[:, 1]]
        ids = self.graph.node_ids
        # Ids may be tuples, which np.array would take apart.
        return edges if ids is None else np.fromiter(ids, object)[edges]
