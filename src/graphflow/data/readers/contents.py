"""What a source holds, and the one set of rules that makes a `Dataset` of it."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse
from jaxtyping import Int, Shaped

from graphflow.data.dataset import Dataset, Report, Splits
from graphflow.data.readers.limits import ReadError, require_nodes
from graphflow.graph import Graph
from graphflow.graph.arcs import Duplicates
from graphflow.graph.sorting import gather, reversal_if_symmetric, rows_of


@dataclasses.dataclass
class Contents:
    """Edges as they are listed, with whatever else the source says of its nodes."""

    source: object
    format: str
    ids: Sequence[Hashable]
    ends: Int[np.ndarray, "2 rows"] | Sequence[Int[np.ndarray, " rows"]]
    """Senders and receivers, as positions in `ids`."""
    weights: Shaped[np.ndarray, " rows"] | None = None
    directed: bool = False
    duplicates: Duplicates = "merge"
    place: Callable[[int], str] = "edge {}".format
    features: Shaped[np.ndarray, "nodes channels"] | None = None
    feature_names: Sequence[str] = ()
    labels: Shaped[np.ndarray, " nodes"] | None = None
    class_names: Sequence[Hashable] = ()
    masks: dict[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    """For each protocol: train, validation and test, each (splits, nodes)."""
    citation: str = ""
    notes: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def from_matrix(cls, source: object, format: str, a: Any) -> Self:
        """`a[i, j]` weighs i -> j. Of a symmetric matrix, one triangle is listed."""
        if len(a.shape) != 2 or a.shape[0] != a.shape[1]:
            raise ReadError(source, f"An adjacency matrix is square, not {a.shape}.")
        require_nodes(source, a.shape[0])
        a = scipy.sparse.csr_array(a, copy=True)
        a.check_format()  # What follows trusts the indices.
        a.sum_duplicates()
        if zeros := a.nnz - np.count_nonzero(a.data):
            a.eliminate_zeros()
        n, weights = a.shape[0], a.data
        ends = [
            np.ascontiguousarray(x, np.int32) for x in (rows_of(a.indptr), a.indices)
        ]
        directed = reversal_if_symmetric(ends[1], ends[0], weights, n) is None
        if not directed:
            upper = np.flatnonzero(ends[0] <= ends[1])
            *ends, weights = (gather(x, upper) for x in (*ends, weights))
        contents = cls(source, format, range(n), ends, weights, directed)
        contents.notes += [f"Stored zeros are not edges: {zeros:,}."] * bool(zeros)
        may_cancel = (weights < 0).any()
        if may_cancel and np.abs(a.sum(1)).max() <= 1e-6 * np.abs(weights).max():
            contents.notes.append(
                "Every row adds up to 0, as in a Laplacian. The entries are taken as "
                "weights all the same."
            )
        return contents

    def to_dataset(
        self,
        name: str,
        directed: bool | None = None,
        duplicates: Duplicates | None = None,
    ) -> Dataset:
        """`directed` and `duplicates` overrule what the source implies."""
        if directed is None:
            directed = self.directed
        if duplicates is None:
            duplicates = self.duplicates if directed == self.directed else "merge"
        graph = self._graph(directed, duplicates)
        loops = np.count_nonzero(
            np.asarray(graph.senders) == np.asarray(graph.receivers)
        )
        edges = graph.num_arcs if directed else (graph.num_arcs + loops) // 2
        listed = len(self.ends[0])
        report = Report(
            self.format,
            directed,
            listed,
            int(listed - edges),
            duplicates,
            int(loops),
            tuple(self.notes),
        )
        labels, features = self._whole_labels(), self.features
        try:
            return Dataset(
                graph,
                None if features is None else np.asarray(features, np.float32),
                labels,
                {
                    protocol: Splits(*np.logical_and(masks, labels >= 0))
                    for protocol, masks in self.masks.items()
                },
                name,
                self.citation,
                tuple(self.feature_names),
                tuple(self.class_names),
                report,
            )
        except ValueError as error:
            raise ReadError(self.source, f"Its parts do not fit: {error}") from error

    def _graph(self, directed: bool, duplicates: Duplicates) -> Graph:
        (senders, receivers), count = self.ends, len(self.ids)
        all_one = self.weights is None or (self.weights == 1).all()
        weights = None if all_one else self.weights
        try:
            graph = Graph.from_edges(
                senders, receivers, count, weights, directed, duplicates=duplicates
            )
        except ValueError as error:
            if duplicates == "merge" and weights is not None:
                self._refuse_clash(weights, directed)
            raise ReadError(self.source, str(error)) from error
        are_positions = isinstance(self.ids, range) and self.ids.start == 0
        return graph if are_positions else dataclasses.replace(graph, node_ids=self.ids)

    def _refuse_clash(self, weights: np.ndarray, directed: bool) -> None:
        """Say in the source's own terms which edge has two weights, if one has."""
        ends = np.array(self.ends, np.int64)
        low, high = ends if directed else np.sort(ends, 0)
        _, first, edge = np.unique(low << 32 | high, True, True)
        earlier = first[edge]
        for k in np.flatnonzero(np.abs(weights - weights[earlier]) > 0)[:1]:
            other = "" if directed else ", or `directed` if the direction matters"
            raise ReadError(
                self.source,
                f"The edge from {self.ids[ends[0, k]]!r} to {self.ids[ends[1, k]]!r} "
                f"has weight {weights[k]:g}, but {weights[earlier[k]]:g} at "
                f"{self.place(earlier[k])}. Set `duplicates` to 'sum' to add them "
                f"up{other}.",
                self.place(k),
            )

    def _whole_labels(self) -> Int[np.ndarray, " nodes"]:
        labels = np.full(len(self.ids), -1) if self.labels is None else self.labels
        if labels.ndim == 2 and labels.shape[1] == 1:
            labels = labels[:, 0]
        if labels.dtype.kind == "f":
            labels = np.where(np.isnan(labels), -1, labels)
        if labels.ndim != 1 or labels.dtype.kind not in "biuf" or (labels % 1).any():
            raise ReadError(self.source, "Its labels are not one class for each node.")
        return np.maximum(labels.astype(np.int32), -1)


def listing(names: Sequence[Any], most: int = 5) -> str:
    """
    >>> listing("abc", most=2)
    "'a', 'b' and 1 more"
    """
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
