"""Which nodes a scatter plot draws, and how each class looks."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from matplotlib.axes import Axes

from graphflow.graph import Graph
from graphflow.metrics.inputs import Mask, as_array, checked_mask, require_rows
from graphflow.metrics.labels import UNLABELLED, Labels, checked_labels
from graphflow.plot import style

MAX_POINTS = 3000
MARKERS = "o", "s", "^", "D", "v", "P"


class Group(NamedTuple):
    """The nodes that are drawn for one class."""

    name: str
    nodes: Int[np.ndarray, " members"]
    colour: str
    marker: str


def checked_nodes(
    x: np.ndarray, labels: Labels | None, mask: Mask | None, graph: Graph | None
) -> tuple[Int[np.ndarray, " nodes"], Bool[np.ndarray, " nodes"]]:
    """The label of each row of `x`, and whether it is neither masked nor padding."""
    keep = np.ones(len(x), bool)
    if mask is not None:
        keep &= np.asarray(checked_mask(mask, len(x), "the features"))
    if graph is not None:
        graph.check_nodes(x)
        keep &= np.asarray(graph.node_mask)
    if labels is None:
        return np.zeros(len(x), int), keep
    require_rows(labels, len(x), "labels", "the features")
    return np.asarray(checked_labels(as_array(labels))[0]), keep


def groups(
    ax: Axes,
    labels: Int[np.ndarray, " nodes"],
    keep: Bool[np.ndarray, " nodes"],
    names: Sequence[Any] | None,
) -> Iterator[Group]:
    """Each class that has a node. Too many nodes are sampled, and `ax` says so."""
    nodes = np.flatnonzero(keep)
    present = np.unique(labels[nodes]).tolist()
    if names is not None and len(names) <= max(present, default=-1):
        raise ValueError(
            f"There are {len(names)} names, but class {present[-1]} occurs."
        )
    if len(nodes) > MAX_POINTS:
        note = f"a sample of {MAX_POINTS:,} of {len(nodes):,} nodes"
        ax.text(0.01, 0.01, note, transform=ax.transAxes, size="x-small", color="0.3")
        nodes = np.random.default_rng(0).choice(nodes, MAX_POINTS, replace=False)
    for c in present:
        members = nodes[labels[nodes] == c]
        if c == UNLABELLED:
            yield Group("unlabelled", members, "0.7", ".")
            continue
        name = f"class {c}" if names is None else style.text(names[c])
        colour = style.COLOURS[c % len(style.COLOURS)]
        yield Group(name, members, colour, MARKERS[c % len(MARKERS)])


def marker_area(count: int) -> float:
    """Smaller markers for more nodes, in square points."""
    return float(np.clip(3000 / max(count, 1), 4, 30))


def legend(ax: Axes) -> None:
    """Beside the axes, since the points may fill them."""
    columns = 1 + len(ax.get_legend_handles_labels()[0]) // 20
    place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    ax.legend(ncols=columns, frameon=False, fontsize="small", **place)
