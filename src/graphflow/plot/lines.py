"""Measurements over time, as curves."""

from collections.abc import Sequence

import jax
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from graphflow.plot import style
from graphflow.solvers import Solution


def trajectory(
    sol: Solution,
    names: str | Sequence[str] | None = None,
    *,
    log: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """What a solve observed, or just `names`, against time.

    An observer with several values gets one curve for each, in one colour.
    """
    if not sol.observed:
        raise ValueError("This solve observed nothing: pass observe= or ts= to solve.")
    if np.ndim(sol.ok):
        raise ValueError("This holds many solves: draw one lane at a time.")
    if not sol.ok:
        raise ValueError("This solve failed, so it has nothing to draw.")
    names = [names] if isinstance(names, str) else names or list(sol.observed)
    for name in (name for name in names if name not in sol.observed):
        raise ValueError(f"{name!r} was not observed, only {list(sol.observed)}.")
    ts = np.asarray(sol.ts)
    series = {
        style.LABELS.get(name, name) + jax.tree_util.keystr(path): np.reshape(
            np.asarray(leaf), (len(ts), -1)
        )
        for name in names
        for path, leaf in jax.tree.leaves_with_path(sol.observed[name])
    }
    ax = style.axes_or_new(ax)
    for (name, values), look in zip(
        series.items(), style.line_styles(ax), strict=False
    ):
        ax.plot(ts, values, **look)[0].set_label(name)
    ax.set_xlabel(style.LABELS["t"])
    ax.set_ylabel(next(iter(series)) if len(series) == 1 else "observed value")
    if style.wants_log(np.hstack(list(series.values())), log):
        ax.set_yscale("log", nonpositive="mask")
    if len(series) > 1:
        ax.legend(frameon=False)
    return ax


def curves(
    array: xr.DataArray,
    x: str,
    hue: str | None = None,
    *,
    over: str | None = "seed",
    log: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One output of a sweep along the dimension `x`, a curve for each value of `hue`.

    The line is the median `over` a dimension, and the band is its full range.
    """
    is_log = style.wants_log(array, log)
    # A band with a corner at log 0 would be drawn as a wedge across the plot.
    array = array.where(array > 0) if is_log else array
    low, middle, high = style.summarise(array, over, [hue, x] if hue else [x])
    ax = style.axes_or_new(ax)
    selections = [{hue: k} for k in range(array.sizes[hue])] if hue else [{}]
    for at, look in zip(selections, style.line_styles(ax), strict=False):
        line = middle.isel(at)
        name = style.tick(line[hue].item()) if hue else style.label(array)
        band = low.isel(at), high.isel(at)
        ax.fill_between(line[x], *band, color=look["color"], alpha=0.2, linewidth=0)
        ax.plot(line[x], line, label=name, **look)
    ax.set(xlabel=style.label(array[x]), ylabel=style.label(array))
    if is_log:
        ax.set_yscale("log")
    if hue:
        ax.legend(title=style.label(array[hue]), frameon=False)
    return ax
