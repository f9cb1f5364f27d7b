"""Measurements over time or depth, as curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import ArrayLike, Float
from matplotlib.axes import Axes

from graphflow.plot import noise, runs, style
from graphflow.plot.runs import Run
from graphflow.solvers import Solution

MAX_CURVES = 2000


def trajectory(
    sol: Run | Sequence[Run],
    names: str | Sequence[str] | None = None,
    *,
    floor: Solution | Sequence[Solution] | Mapping[str, ArrayLike] | None = None,
    spread: style.Spread = "range",
    log: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """What a solve observed, or just `names`, against time.

    An observer with several values gets one curve for each, in one colour.

    Args:
        sol: A solve, or a dict of any network's metrics with one value per layer.
            Several, as a list or from `vmap`, get a band.
        floor: Where to hatch the values that are noise. Given the same solve at
            another tolerance or precision, that is up to the difference of the two.
            A dict gives the level by name, as one number or one per time.
        spread: The median with the full `"range"`, or the mean ± one `"std"`.
        log: By default, true for values ≥ 0 that span over two decades.
    """
    ts, series = runs.read(sol, names)
    if (count := sum(values.shape[2] for values in series.values())) > MAX_CURVES:
        raise ValueError(
            f"That is {count:,} curves, and the limit is {MAX_CURVES:,}. Observe a "
            "summary of the state, or draw it with plot.particles."
        )
    levels = {} if floor is None else runs.noise_levels(floor, ts, series)
    is_log = style.wants_log(np.concatenate([*series.values()], axis=None), log)
    ax = style.axes_or_new(ax)
    for ((name, part), values), look in zip(
        series.items(), style.line_styles(ax), strict=False
    ):
        label = style.LABELS.get(name, style.text(name)) + style.text(part)
        array = xr.DataArray(values, dims=["solve", "t", "column"])
        band = style.summarise(array, "solve", ["t", "column"], spread, is_log)
        _draw(ax, ts, [edge.values for edge in band], label, look, is_log)
        if (name, part) in levels:
            noise.hatch(ax, ts, levels[name, part], look["color"], f"noise in {label}")
    if isinstance(runs.listed(sol)[0], Solution):
        ax.set_xlabel(style.LABELS["t"])
    else:
        ax.set_xlabel("layer")
        ax.locator_params("x", integer=True)
    ax.set_ylabel(label if len(series) == 1 else "observed value")
    if len(ax.get_legend_handles_labels()[0]) > 1:
        ax.legend(frameon=False)
    return ax


def curves(
    array: xr.DataArray,
    x: str,
    hue: str | None = None,
    *,
    over: str | None = "seed",
    spread: style.Spread = "range",
    floor: xr.DataArray | float | None = None,
    log: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One output of a sweep along the dimension `x`, a curve for each value of `hue`.

    Args:
        over: The dimension that the band summarises.
        spread: The median with the full `"range"`, or the mean ± one `"std"`.
        floor: The level up to which values are noise, and hatched. Of an array, the
            highest value at each `x` counts.
        log: By default, true for values ≥ 0 that span over two decades.
    """
    band = style.summarise(array, over, [hue, x] if hue else [x], spread, log)
    is_log = style.wants_log(array, log)
    places = array[x].values
    is_numeric = places.dtype.kind in "iuf"
    order = np.argsort(places) if is_numeric else slice(None)
    places = places[order] if is_numeric else np.array([*map(style.text, places)])
    ax = style.axes_or_new(ax)
    selections = [{hue: k} for k in range(array.sizes[hue])] if hue else [{}]
    for at, look in zip(selections, style.line_styles(ax), strict=False):
        name = style.text(array[hue][at].item()) if hue else style.label(array)
        edges = [edge.isel(at).values[order, None] for edge in band]
        _draw(ax, places, edges, name, look, is_log)
    if floor is not None:
        level = xr.zeros_like(array, float) + floor
        highest = level.fillna(0).max([dim for dim in level.dims if dim != x])
        noise.hatch(ax, places, highest.values[order], "0.4", "noise")
    ax.set(xlabel=style.label(array[x]), ylabel=style.label(array))
    if hue or floor is not None:
        ax.legend(title=style.label(array[hue]) if hue else None, frameon=False)
    return ax


def _draw(
    ax: Axes,
    x: np.ndarray,
    band: list[Float[np.ndarray, "x columns"]],
    label: str,
    look: dict[str, Any],
    is_log: bool,
) -> None:
    low, middle, high = band
    if is_log:
        # A corner at log 0 would be drawn as a wedge across the plot.
        low, middle = (np.where(y > 0, y, np.nan) for y in (low, middle))
        ax.set_yscale("log")
    for column in np.flatnonzero((low < high).any(0)):
        edges = low[:, column], high[:, column]
        ax.fill_between(x, *edges, color=look["color"], alpha=0.2, linewidth=0)
    lines = ax.plot(x, middle, **look)
    lines[0].set_label(label)
    # A line does not show a point that has no neighbour.
    known = np.pad(np.isfinite(middle), [(1, 1), (0, 0)])
    is_alone = known[1:-1] & ~known[2:] & ~known[:-2]
    for line, alone in zip(lines, is_alone.T, strict=True):
        if alone.any():
            line.set(marker=".", markevery=alone.tolist())
