"""A first look at a graph: its size, its classes and its bottlenecks."""

import dataclasses
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.sparse.csgraph import connected_components

import graphflow as gf
from graphflow.checks import require_whole
from graphflow.data.dataset import Dataset, Report
from graphflow.graph import Graph

_MOST_CLASSES_SHOWN = 12


class Bottleneck(NamedTuple):
    source: Hashable
    target: Hashable
    curvature: float


@dataclasses.dataclass(frozen=True)
class Summary:
    """None stands for what is undefined on this graph."""

    nodes: int
    edges: int
    directed: bool
    weighted: bool
    self_loops: int
    components: int
    """Direction aside."""
    largest_component: int
    isolated_nodes: int
    """Those without a neighbour other than themselves."""
    features: int
    missing_features: int
    labelled_nodes: int
    class_sizes: dict[str, int]
    homophily: float | None
    """Of the edges between two labelled nodes, the share within a class."""
    condition_c_distance: float | None
    spectral_gap: float | None
    """Of the symmetric Laplacian, direction aside. Undefined for negative weights."""
    largest_component_gap: float | None
    bottlenecks: list[Bottleneck]
    """The edges of least Balanced Forman curvature, direction and weights aside."""
    reading: Report | None
    skeleton: Graph = dataclasses.field(repr=False)
    """The graph without direction and weights."""
    curvature: Float[np.ndarray, " edges"] = dataclasses.field(repr=False)
    """One for each of `skeleton.edges`."""

    def to_dict(self) -> dict[str, Any]:
        shown = (field.name for field in dataclasses.fields(self) if field.repr)
        return {name: getattr(self, name) for name in shown} | {
            "bottlenecks": [edge._asdict() for edge in self.bottlenecks],
            "reading": self.reading and self.reading._asdict(),
        }

    def __str__(self) -> str:
        facts = self.to_dict()
        del facts["reading"]
        sizes = [f"{name!r}: {size:,}" for name, size in self.class_sizes.items()]
        more = ["..."] * (len(sizes) > _MOST_CLASSES_SHOWN)
        facts["class_sizes"] = ", ".join(sizes[:_MOST_CLASSES_SHOWN] + more)
        edges = (f"{c:+.3f}  {i!r} to {j!r}" for i, j, c in self.bottlenecks)
        facts["bottlenecks"] = f"\n{'':24}".join(edges)
        return "\n".join(
            f"{name.replace('_', ' '):24}{_shown(value)}"
            for name, value in facts.items()
        )


def summarize(data: Dataset | Graph, bottlenecks: int = 5) -> Summary:
    """What `graphflow inspect` prints.

    >>> summary = summarize(Graph.from_edges([0, 1], [1, 2], num_nodes=4))
    >>> summary.components, summary.isolated_nodes, summary.spectral_gap
    (2, 1, 0.0)
    """
    require_whole(0, bottlenecks=bottlenecks)
    if isinstance(data, Graph):
        data = Dataset(data, None, np.full(data.num_nodes, -1, np.int32))
    graph, labels, ids = data.graph, data.labels, data.node_ids
    if graph.padded or graph.num_graphs > 1:
        raise ValueError("A summary is of one graph, without padding.")
    edges, weights = graph.edges, np.asarray(graph.weights)
    is_link = edges[:, 0] != edges[:, 1]
    is_weighted, is_signed = bool((weights != 1).any()), bool((weights < 0).any())
    skeleton = graph
    if graph.directed or is_weighted:
        skeleton = Graph.from_edges(edges[:, 0], edges[:, 1], graph.num_nodes)
        skeleton = dataclasses.replace(skeleton, node_ids=graph.node_ids)
    _, component = connected_components(skeleton.to_scipy(), connection="strong")
    sizes = np.bincount(component)
    gaps = (None, None) if is_signed else _gaps(graph, component)

    ends = labels[edges[is_link]]
    ends = ends[(ends >= 0).all(1)]
    distance = math.nan
    if len(ends) and not is_signed:
        distance = float(gf.theory.condition_c_distance(graph, labels))
    class_sizes = np.bincount(labels[labels >= 0])
    names = map(str, data.name_classes(np.arange(len(class_sizes))))

    curvature, pairs = gf.curvature.balanced_forman(skeleton), skeleton.edges
    links = np.flatnonzero(pairs[:, 0] != pairs[:, 1])
    worst = links[np.argsort(curvature[links], kind="stable")[:bottlenecks]]
    features = np.empty((0, 0)) if data.features is None else data.features
    return Summary(
        nodes=graph.num_nodes,
        edges=len(edges),
        directed=graph.directed,
        weighted=is_weighted,
        self_loops=int((~is_link).sum()),
        components=len(sizes),
        largest_component=int(sizes.max(initial=0)),
        isolated_nodes=int((sizes == 1).sum()),
        features=features.shape[1],
        missing_features=int(np.isnan(features).sum()),
        labelled_nodes=int(class_sizes.sum()),
        class_sizes=dict(zip(names, class_sizes.tolist(), strict=True)),
        homophily=float(np.equal(*ends.T).mean()) if len(ends) else None,
        condition_c_distance=None if math.isnan(distance) else distance,
        spectral_gap=gaps[0],
        largest_component_gap=gaps[1],
        bottlenecks=[
            Bottleneck(ids[pairs[k, 0]], ids[pairs[k, 1]], float(curvature[k]))
            for k in worst
        ],
        reading=data.report,
        skeleton=skeleton,
        curvature=curvature,
    )


def _gaps(graph: Graph, component: np.ndarray) -> tuple[float, float]:
    """Of the whole graph and of its largest component."""
    inside = component == np.bincount(component, minlength=1).argmax()
    if graph.directed or not inside.all():
        a = graph.to_scipy()[inside][:, inside]
        graph = Graph.from_scipy(a + a.T if graph.directed else a)
    gap = float(gf.metrics.spectral_gap(graph))
    return (gap if inside.all() else 0.0), gap


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    return value or "n/a"
