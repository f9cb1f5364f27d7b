"""A graph without its self-loops and padding, as the arrays that kernels read."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
import scipy.sparse
from jaxtyping import ArrayLike, Float, Int, UInt32

from graphflow.compiled import bare_kernel
from graphflow.graph import Graph, require_graph
from graphflow.graph.core import real_offsets

PerEdge = Float[np.ndarray, " edges"]
PerLink = Float[np.ndarray, " links"]
Offsets = UInt32[np.ndarray, " nodes+1"]
Neighbours = UInt32[np.ndarray, " arcs"]


class Skeleton(NamedTuple):
    """A *link* is an edge that is no self-loop. It has an arc at each of its ends."""

    offsets: Offsets
    neighbours: Neighbours
    degrees: Int[np.ndarray, " nodes"]
    ends: Int[np.ndarray, "2 links"]
    arcs: Int[np.ndarray, "2 links"]
    """Where each end of a link lists the other end in `neighbours`."""
    weights: PerLink
    is_link: np.ndarray
    """One boolean per row of `graph.edges`."""
    names: Sequence[Hashable]

    @classmethod
    def of(cls, graph: Graph, what: str) -> "Skeleton":
        """`what` names the caller in errors."""
        _require_on_host(graph, what)
        neighbours, nodes, weights, *_ = graph.to_arcs()
        # In a symmetric pattern, column order is row order with every arc reversed.
        reverse = np.asarray(graph.pattern.entries_by_column)
        offsets = np.asarray(graph.pattern.row_offsets)
        (forward,) = (nodes < neighbours).nonzero()
        arcs = np.array([forward, reverse.take(forward)])
        ends, weights = nodes.take(arcs).astype(np.intp), weights.take(forward)
        is_link = np.ones(len(forward), bool)
        if graph.padded or 2 * len(forward) < len(nodes):
            kept = nodes != neighbours
            place = np.append(0, np.cumsum(kept))
            offsets, arcs = place.take(offsets, mode="clip"), place[arcs]
            is_link, neighbours = kept[nodes <= neighbours], neighbours[kept]
        return cls(
            # Unsigned indices spare kernels a test for negative ones.
            offsets.astype(np.uint32),
            neighbours.astype(np.uint32),
            np.subtract(offsets[1:], offsets[:-1], dtype=np.intp),
            ends,
            arcs,
            np.asarray(weights, np.float64),
            is_link,
            graph.names,
        )

    def split(self, sizes: list[int]) -> Iterator[tuple[int, "Skeleton"]]:
        """The first node and the skeleton of each graph of a batch."""
        for first, stop in itertools.pairwise(itertools.accumulate([0, *sizes])):
            links = slice(*np.searchsorted(self.ends[0], [first, stop]))
            begin, end = self.offsets[[first, stop]]
            part = Skeleton(
                self.offsets[first : stop + 1] - begin,
                self.neighbours[begin:end] - np.uint32(first),
                self.degrees[first:stop],
                self.ends[:, links] - first,
                self.arcs[:, links] - int(begin),
                self.weights[links],
                np.ones(links.stop - links.start, bool),
                self.names[first:stop],
            )
            yield first, part

    def to_scipy(self) -> scipy.sparse.csr_array:
        entries = np.ones(len(self.neighbours), bool), self.neighbours, self.offsets
        return scipy.sparse.csr_array(entries, (len(self.degrees),) * 2)

    def require_unweighted(self, what: str) -> None:
        for k in np.flatnonzero(self.weights != 1)[:1]:
            raise ValueError(
                f"{what} needs an unweighted graph, but edge {self.name(k)} has "
                f"weight {self.weights[k]:g}. To drop the weights, pass "
                "graph.with_weights(np.ones(graph.num_edges))."
            )

    def require_positive(self, values: PerLink, name: str, what: str) -> None:
        """Within a range in which no sum or product overflows or rounds to zero."""
        for k in np.flatnonzero(~((values >= 1e-50) & (values <= 1e50)))[:1]:
            raise ValueError(
                f"{what} needs positive {name}, from 1e-50 to 1e50, but edge "
                f"{self.name(k)} has {values[k]:g}."
            )

    def per_link(self, values: Float[ArrayLike, " edges"], name: str) -> PerLink:
        return _checked_per_edge(values, len(self.is_link), name)[self.is_link]

    def per_edge(self, values: PerLink) -> PerEdge:
        """One value per row of `graph.edges`: zero for a self-loop."""
        if len(values) == len(self.is_link):
            return values
        result = np.zeros(len(self.is_link))
        result[self.is_link] = values
        return result

    def per_arc(self, values: PerLink) -> Float[np.ndarray, " arcs"]:
        result = np.empty(len(self.neighbours), values.dtype)
        result[self.arcs] = values
        return result

    def sum_at_nodes(self, values: PerLink) -> Float[np.ndarray, " nodes"]:
        sums = np.bincount(self.ends.ravel(), np.tile(values, 2), len(self.degrees))
        return sums.astype(np.float64)  # Without links, bincount gives integers.

    def name(self, link: int) -> str:
        return "({!r}, {!r})".format(*(self.names[end] for end in self.ends[:, link]))


def per_node(
    graph: Graph, values: Float[ArrayLike, " edges"]
) -> Float[np.ndarray, " nodes"]:
    """The mean of `values`, one per row of `graph.edges`, over each node's edges.

    Self-loops are left out. A node with no other edge gets 0, as does padding.

    >>> per_node(Graph.from_edges([0, 1], [1, 2], num_nodes=4), [1.0, 2.0]).tolist()
    [1.0, 1.5, 2.0, 0.0]
    """
    _require_on_host(graph, "per_node")
    values = _checked_per_edge(values, graph.num_edges, "values")
    offsets = real_offsets(graph)
    neighbours, means = np.asarray(graph.senders), np.zeros(graph.num_nodes)
    _means(offsets.view(np.uint32), neighbours.view(np.uint32), values, means)
    return means


@bare_kernel
def _means(
    offsets: Offsets,
    neighbours: Neighbours,
    values: PerEdge,
    out: Float[np.ndarray, " nodes"],
) -> None:
    """Edges are listed by their lower end, so a node's sum is whole after its row."""
    edge = 0
    for node in range(len(offsets) - 1):
        total, degree = out[node], offsets[node + 1] - offsets[node]
        for other in neighbours[offsets[node] : offsets[node + 1]]:
            if other > node:
                total += values[edge]
                out[other] += values[edge]
            degree -= other == node
            edge += other >= node
        out[node] = total / max(degree, 1)


def _require_on_host(graph: Graph, what: str) -> None:
    require_graph(graph).require_undirected(what)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(graph)):
        raise ValueError(
            f"{what} runs on the host, so it cannot take a traced graph. Call it "
            "outside jit, vmap and grad, and pass its result in."
        )


def _checked_per_edge(
    values: Float[ArrayLike, " edges"], count: int, name: str
) -> PerEdge:
    if np.shape(values) != (count,) or np.iscomplexobj(values):
        raise ValueError(
            f"{name} must hold one real number for each of the {count} rows of "
            f"graph.edges, but has shape {np.shape(values)} and type "
            f"{np.asarray(values).dtype}."
        )
    return np.require(values, np.float64, ["C", "A"])
