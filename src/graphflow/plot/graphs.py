"""A graph, with its edges coloured by curvature."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap

from graphflow.graph import Graph
from graphflow.plot import style
from graphflow.plot.layouts import layout, require_drawable

MAX_NAMED = 40

# The usual diverging maps are white at zero, which would hide the flat edges.
DIVERGING = LinearSegmentedColormap.from_list(
    "curvature", ["#8C2D04", style.COLOURS[1], "0.75", style.COLOURS[0], "#08306B"]
).with_extremes(bad="black")


def curvature(
    graph: Graph,
    values: Float[ArrayLike, " edges"],
    ax: Axes | None = None,
    *,
    positions: Float[ArrayLike, "nodes 2"] | None = None,
    limit: float | None = None,
    label: str | None = "curvature",
) -> Axes:
    """An undirected graph with its edges orange where negative and blue where positive.

    The most negative edges lie on top. A self-loop is a ring around its node, and an
    edge whose value is not finite is black. Up to 40 nodes are shown with their ids.

    Args:
        values: One per row of `graph.edges`.
        positions: By default `layout(graph)`. Pass the same to compare two graphs.
        limit: The colours run from `-limit` to `limit`: by default, over all values.
        label: The name on the colour bar, or None for no bar.
    """
    graph.require_undirected("plot.curvature")
    require_drawable(graph)
    edges, n = graph.edges, sum(graph.sizes)
    shades = np.ma.masked_invalid(np.asarray(values, float))
    if shades.shape != (len(edges),):
        raise ValueError(
            f"values has shape {shades.shape}, but needs one number for each of the "
            f"{len(edges)} rows of graph.edges."
        )
    if limit is not None and not limit > 0:
        raise ValueError(f"limit must be positive, not {limit}.")
    points = layout(graph) if positions is None else np.asarray(positions, float)
    if points.shape not in ((n, 2), (graph.num_nodes, 2)) or np.isnan(points[:n]).any():
        raise ValueError(f"positions must hold two numbers for each of the {n} nodes.")

    order = np.argsort(-shades.filled(np.inf), kind="stable")
    edges, shades = edges[order], shades[order]
    largest = np.abs(shades.filled(0)).max(initial=0)
    norm = CenteredNorm(0, limit or largest or 1)
    width = float(np.clip(12 / (len(edges) + 1) ** 0.375, 0.2, 2.5))
    is_named = n <= MAX_NAMED
    size = 130 if is_named else min(600 / n, 12)

    ax = style.axes_or_new(ax)
    lines = LineCollection(
        list(points[edges]), array=shades, cmap=DIVERGING, norm=norm, linewidths=width
    )
    ax.add_collection(lines)
    x, y = points[:n].T
    fill, rim = ("white", 0.6) if is_named else ("0.15", 0)
    ax.scatter(x, y, size, facecolors=fill, edgecolors="0.3", linewidths=rim, zorder=3)
    if (is_loop := edges[:, 0] == edges[:, 1]).any():
        looped, colours = edges[is_loop, 0], lines.to_rgba(shades[is_loop])
        ring: dict[str, Any] = {"facecolors": "none", "edgecolors": colours}
        ax.scatter(x[looped], y[looped], 2 * size + 8, linewidths=width, **ring)
    if is_named:
        for k, name in enumerate(graph.names):
            shown = style.text(name)
            tag = ax.text(x[k], y[k], shown, ha="center", va="center_baseline", size=7)
            if len(shown) > 2:  # Wider than its disc.
                box = {"boxstyle": "round,pad=0.45", "fc": fill, "ec": "0.3", "lw": rim}
                tag.set_bbox(box)
    ax.set_aspect("equal", "datalim")
    ax.set_axis_off()  # A layout's coordinates mean nothing.
    if label is not None:
        extend = "both" if limit and largest > limit else "neither"
        ax.figure.colorbar(lines, ax=ax, label=label, shrink=0.7, extend=extend)
    return ax
