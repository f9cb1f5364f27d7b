"""A graph with what is known about its nodes, and ways to split those nodes."""

import dataclasses
import hashlib
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Bool, Float32, Int, Int32

from graphflow.checks import require_whole, seeded
from graphflow.graph import Graph, loops
from graphflow.graph.arcs import Arcs
from graphflow.graph.core import assemble


class Splits(NamedTuple):
    """One row per split. A node may be in none of the three masks."""

    train: Bool[np.ndarray, "splits nodes"]
    validation: Bool[np.ndarray, "splits nodes"]
    test: Bool[np.ndarray, "splits nodes"]


class Report(NamedTuple):
    """What the rules of reading did to a source."""

    format: str
    directed: bool
    listed: int
    """Edges as the source lists them."""
    repeated: int
    """Those of them that repeat an earlier one: either way round, if undirected."""
    duplicates: str
    self_loops: int
    notes: tuple[str, ...]

    def __str__(self) -> str:
        direction = "directed" if self.directed else "undirected"
        fate = "counted once" if self.duplicates == "merge" else "weights added up"
        counts = (
            f"Read as {self.format}, {direction}. Edges listed: {self.listed:,}; "
            f"repeats ({fate}): {self.repeated:,}; "
            f"self-loops (kept): {self.self_loops:,}."
        )
        return "\n".join([counts, *self.notes])


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A graph for node classification. All but the graph stays on the host.

    >>> graph = Graph.from_edges([0, 2, 3], [1, 3, 4])
    >>> data = Dataset(graph, None, np.int32([0, 1, 0, -1, 1]), name="toy")
    >>> data
    Dataset('toy', Graph(5 nodes, 6 arcs, undirected), 2 classes)
    >>> data.largest_component().node_ids
    [2, 3, 4]
    """

    graph: Graph
    features: Float32[np.ndarray, "nodes channels"] | None
    labels: Int32[np.ndarray, " nodes"]
    """Classes count from 0; an unlabelled node has -1."""
    splits: dict[str, Splits] = dataclasses.field(default_factory=dict)
    """Published splits, by the name of their protocol."""
    name: str = ""
    citation: str = ""
    feature_names: Sequence[str] = ()
    class_names: Sequence[Hashable] = ()
    """What each class is called in the source, if not by its number."""
    report: Report | None = None

    def __post_init__(self) -> None:
        self.graph.check_nodes(self.labels, "labels")
        if self.features is not None:
            self.graph.check_nodes(self.features)

    @property
    def node_ids(self) -> Sequence[Hashable]:
        """What each node is called in the source: by default, its position."""
        ids = self.graph.node_ids
        return range(self.graph.num_nodes) if ids is None else ids

    @property
    def num_classes(self) -> int:
        return int(self.labels.max(initial=-1)) + 1

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of graph, features, labels and their names, however stored."""
        senders, receivers, weights, _, directed = self.graph.to_arcs()
        digest = hashlib.sha256()
        for values, dtype in [
            (directed, "?"),
            (senders, "<i4"),
            (receivers, "<i4"),
            (weights, "<f4"),
            (() if self.features is None else self.features, "<f4"),
            (self.labels, "<i4"),
        ]:
            array = np.ascontiguousarray(values, dtype)
            digest.update(repr(array.shape).encode())
            digest.update(array.data)
        for names in self.graph.node_ids or (), self.feature_names, self.class_names:
            digest.update("".join(f"{name}\n" for name in names).encode())
        return digest.hexdigest()

    def name_classes(self, labels: Int[ArrayLike, " rows"]) -> np.ndarray:
        """The classes as the source calls them, and None for -1."""
        names = self.class_names or range(self.num_classes)
        return np.array([*names, None], object)[np.asarray(labels)]

    def require_features(self) -> Float32[np.ndarray, "nodes channels"]:
        """The features, if there are some and none is missing."""
        if self.features is None:
            raise ValueError(f"The dataset {self.name!r} has no features.")
        for node, channel in np.argwhere(~np.isfinite(self.features))[:1]:
            name = repr(self.feature_names[channel]) if self.feature_names else channel
            raise ValueError(
                f"Feature {name} of node {self.node_ids[node]!r} is "
                f"{self.features[node, channel]}. To read missing features as numbers, "
                "set `fill` to 'mean' or 'zero'."
            )
        return self.features

    def largest_component(self) -> "Dataset":
        """The largest weakly connected component, its nodes in the same order."""
        senders, receivers, weights, n, directed = self.graph.to_arcs()
        component = np.arange(n, dtype=np.uint32)
        loops.components(senders.view(np.uint32), receivers.view(np.uint32), component)
        inside = component == np.bincount(component).argmax()
        nodes, renumbered = np.flatnonzero(inside), inside.cumsum(dtype=np.int32) - 1
        kept, ids = inside.take(senders), self.graph.node_ids
        ends = renumbered.take(senders[kept]), renumbered.take(receivers[kept])
        arcs = Arcs(*ends, weights[kept], len(nodes), directed)
        ids = nodes.tolist() if ids is None else [ids[k] for k in nodes.tolist()]
        return dataclasses.replace(
            self,
            graph=assemble(arcs, node_ids=ids),
            features=None if self.features is None else self.features[nodes],
            labels=self.labels[nodes],
            splits={
                protocol: Splits(*(mask[:, nodes] for mask in masks))
                for protocol, masks in self.splits.items()
            },
        )

    def __repr__(self) -> str:
        facts = [repr(self.name), repr(self.graph), f"{self.num_classes} classes"]
        if self.features is not None:
            facts.append(f"{self.features.shape[1]} channels")
        facts += [f"splits {list(self.splits)}"] * bool(self.splits)
        return f"Dataset({', '.join(facts)})"


def random_splits(
    dataset: Dataset,
    count: int,
    seed: int = 0,
    per_class: int = 20,
    development: int = 1500,
) -> Splits:
    """Splits as in GRAND (Chamberlain et al. 2021), which uses the largest component.

    Each draws `development` labelled nodes, trains on `per_class` of them from every
    class and validates on the rest of them. All other labelled nodes are for testing.
    Asking for more splits leaves the first ones unchanged.
    """
    require_whole(1, count=count, per_class=per_class, development=development)
    labels, rng = dataset.labels, seeded(seed)
    labelled = np.flatnonzero(labels >= 0)
    classes = np.unique(labels[labelled])
    if not per_class * len(classes) < development < len(labelled):
        raise ValueError(
            f"development={development} must be more than the {len(classes)} classes "
            f"× {per_class} training nodes, to leave some for validation, and less "
            f"than the {len(labelled)} labelled nodes, to leave some for testing."
        )
    train, validation, test = np.zeros((3, count, len(labels)), bool)
    for split in range(count):
        drawn, others = np.split(rng.permutation(labelled), [development])
        for label in classes:
            members = drawn[labels[drawn] == label]
            if len(members) < per_class:
                raise ValueError(
                    f"Split {split} drew {len(members)} of the {sum(labels == label)} "
                    f"nodes of class {label}, too few for per_class={per_class}. "
                    "Lower per_class or raise development."
                )
            train[split, members[:per_class]] = True
            validation[split, members[per_class:]] = True
        test[split, others] = True
    return Splits(train, validation, test)


def stratified_splits(dataset: Dataset, count: int, seed: int = 0) -> Splits:
    """Of each class, 60% for training and 20% each for validation and testing.

    A class of one or two nodes is only trained on. Asking for more splits leaves the
    first ones unchanged.
    """
    require_whole(1, count=count)
    labels, rng = dataset.labels, seeded(seed)
    sizes = np.bincount(labels + 1)[labels + 1]
    held_out = np.round(sizes / 5)
    parts = []
    for _ in range(count):
        order = np.lexsort((rng.random(len(labels)), labels))
        rank = np.empty_like(order)
        rank[order] = np.arange(len(labels)) - labels[order].searchsorted(labels[order])
        parts.append(np.select([rank < held_out, rank < 2 * held_out], [2, 1], 0))
    return Splits(*(np.equal(parts, part) & (labels >= 0) for part in range(3)))
