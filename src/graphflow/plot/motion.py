"""Nodes as particles that move through the space of their features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection

from graphflow.graph import Graph
from graphflow.metrics.inputs import as_array
from graphflow.metrics.labels import Labels
from graphflow.plot import classes, style
from graphflow.solvers import Solution

States = Solution | Float[ArrayLike, "times nodes *channels"]


def particles(
    states: States,
    labels: Labels | None = None,
    *,
    ts: Float[ArrayLike, " times"] | None = None,
    channels: Sequence[int] | None = None,
    graph: Graph | None = None,
    names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The path of each node through two channels, with a marker where it ends.

    Args:
        states: A solve with `ts=` and no observers, or an array of states over time.
        labels: Classes, which set the colours. Unlabelled nodes are grey.
        ts: The times of an array's states. By default they count as layers.
        channels: Which two to draw: by default the first. One is drawn against time.
        graph: Leaves out its padding.
        names: What to call each class.
    """
    return _draw(states, labels, ts, channels, graph, names, ax).ax


def animate(
    states: States,
    labels: Labels | None = None,
    *,
    ts: Float[ArrayLike, " times"] | None = None,
    channels: Sequence[int] | None = None,
    graph: Graph | None = None,
    names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> FuncAnimation:
    """`particles` in motion, a frame for each time.

    Keep it with `.save("flow.gif", writer="pillow")`, or `.to_jshtml()` in a notebook.
    """
    scene = _draw(states, labels, ts, channels, graph, names, ax)
    clock = scene.ax.set_title(scene.captions[-1], loc="right")
    # The layout is found once: again for each frame it would be slow, and shake.
    figure = scene.ax.figure.figure
    figure.draw_without_rendering()
    figure.set_layout_engine("none")

    def show(frame: int) -> list[Any]:
        for paths, trails, heads in scene.swarms:
            trails.set_segments(list(paths[:, : frame + 1]))
            heads.set_offsets(paths[:, frame])
        clock.set_text(scene.captions[frame])
        return []

    return FuncAnimation(figure, show, len(scene.captions), interval=80)


class _Scene(NamedTuple):
    ax: Axes
    captions: list[str]
    swarms: list[
        tuple[Float[np.ndarray, "nodes times 2"], LineCollection, PathCollection]
    ]
    """For each class: its paths, their lines, and the markers at their ends."""


def _draw(
    states: States,
    labels: Labels | None,
    ts: ArrayLike | None,
    channels: Sequence[int] | None,
    graph: Graph | None,
    names: Sequence[Any] | None,
    ax: Axes | None,
) -> _Scene:
    if isinstance(states, Solution):
        states, ts = _stored_states(states), states.ts
    x = np.asarray(as_array(states))
    if x.ndim not in (2, 3) or not x.size:
        raise ValueError(f"states must be times by nodes by channels, not {x.shape}.")
    x = np.atleast_3d(x).swapaxes(0, 1)
    times = np.arange(x.shape[1]) if ts is None else np.asarray(ts)
    if times.shape != x.shape[1:2]:
        raise ValueError(f"ts has shape {times.shape}, for {x.shape[1]} states.")
    channels = list(range(x.shape[2])[:2] if channels is None else channels)
    if len(channels) not in (1, 2) or not set(channels) <= set(range(x.shape[2])):
        raise ValueError(f"channels must be one or two of 0 to {x.shape[2] - 1}.")
    by_class, keep = classes.checked_nodes(x, labels, None, graph)

    ax = style.axes_or_new(ax)
    area, swarms = classes.marker_area(int(keep.sum())), []
    for name, nodes, colour, marker in classes.groups(ax, by_class, keep, names):
        paths = x[..., channels][nodes]
        if len(channels) == 1:
            paths = np.dstack([np.broadcast_to(times, paths.shape[:2]), paths])
        trails = LineCollection([*paths], colors=colour, lw=area / 30, alpha=0.35)
        ax.add_collection(trails)
        ends = paths[:, -1]
        heads = ax.scatter(ends[:, 0], ends[:, 1], 1.5 * area, colour, marker=marker)
        heads.set(label=name, edgecolor="white", linewidth=area / 60, zorder=3)
        swarms.append((paths, trails, heads))
    clock = "layer" if ts is None else style.LABELS["t"]
    *_, across, up = clock, *(f"channel {channel}" for channel in channels)
    ax.set(xlabel=across, ylabel=up)
    if labels is not None and swarms:
        classes.legend(ax)
    return _Scene(ax, [f"{clock} = {time:.3g}" for time in times], swarms)


def _stored_states(sol: Solution) -> Any:
    if np.ndim(sol.ok) or not sol.ok:
        raise ValueError("This must be a single solve, and one that succeeded.")
    if "state" not in sol.observed:
        raise ValueError("This solve stored no states: give it ts= and no observers.")
    if not hasattr(sol.observed["state"], "shape"):
        raise ValueError(
            'This state has several parts. Pass one, such as sol.observed["state"][0], '
            "with ts=sol.ts."
        )
    return sol.observed["state"]
