"""Measurements over time or depth, as curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr
from jaxtyping import ArrayLike, Float
from matplotlib.axes import Axes

from graphflow.plot import noise, style
from graphflow.solvers import Solution

Run = Solution | Mapping[str, Any]
Series = dict[tuple[str, str], Float[np.ndarray, "solves times columns"]]
"""Observed values by the observer's name and the path to a leaf of what it returns."""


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
    runs = _listed(sol)
    ts, series = _series(runs, names)
    levels = {} if floor is None else _noise_levels(floor, ts, series)
    is_log = style.wants_log(np.concatenate([*series.values()], axis=None), log)
    ax = style.axes_or_new(ax)
    for ((name, part), values), look in zip(
        series.items(), style.line_styles(ax), strict=False
    ):
        label = style.LABELS.get(name, style.text(name)) + style.text(part)
        array = xr.DataArray(values, dims=["solve", "t", "column"])
        band = style.summarise(array, "solve", ["t", "column"], spread, is_log)
        _draw(ax, ts, *(edge.values for edge in band), label, look, is_log)
        if (name, part) in levels:
            noise.hatch(ax, ts, levels[name, part], look["color"], f"noise in {label}")
    if isinstance(runs[0], Solution):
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
        edges = (edge.isel(at).values[order, None] for edge in band)
        _draw(ax, places, *edges, name, look, is_log)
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
    low: Float[np.ndarray, "x columns"],
    middle: Float[np.ndarray, "x columns"],
    high: Float[np.ndarray, "x columns"],
    label: str,
    look: dict[str, Any],
    is_log: bool,
) -> None:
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
    for line, alone in zip(
        lines, (known[1:-1] & ~known[2:] & ~known[:-2]).T, strict=True
    ):
        if alone.any():
            line.set(marker=".", markevery=alone.tolist())


def _listed(sol: Run | Sequence[Run]) -> list[Run]:
    return list(sol) if isinstance(sol, Sequence) else [sol]


def _as_solution(run: Run) -> Solution:
    if isinstance(run, Solution):
        return run
    if not isinstance(run, Mapping):
        raise TypeError(f"Expected a solve or a dict, not a {type(run).__name__}.")
    observed = {name: np.atleast_1d(values) for name, values in run.items()}
    depths = {name: len(values) for name, values in observed.items()}
    if len(set(depths.values())) != 1:
        raise ValueError(f"Expected one value per layer for each name, not {depths}.")
    layers: Any = np.arange(max(depths.values()))
    return Solution(None, layers, observed, jax.device_put(True), {})


def _series(
    runs: list[Run], names: str | Sequence[str] | None
) -> tuple[Float[np.ndarray, " times"], Series]:
    solves = list(map(_as_solution, runs))
    if not solves or not all(each.observed for each in solves):
        raise ValueError("This solve observed nothing: pass observe= or ts= to solve.")
    ok = np.concatenate([np.ravel(each.ok) for each in solves])
    if not ok.all():
        raise ValueError(f"{(~ok).sum()} of {ok.size} solves failed: none is drawn.")
    rows = [row for each in solves for row in np.reshape(each.ts, (each.ok.size, -1))]
    ts = np.asarray(rows[0])
    if not all(_same_times(row, ts) for row in rows):
        raise ValueError("These solves were observed at different times.")
    names = [names] if isinstance(names, str) else names or list(solves[0].observed)
    parts: dict[tuple[str, str], list[np.ndarray]] = {}
    for each, name in ((each, name) for each in solves for name in names):
        if name not in each.observed:
            raise ValueError(f"{name!r} was not observed, only {list(each.observed)}.")
        for path, leaf in jax.tree.leaves_with_path(each.observed[name]):
            values = np.asarray(leaf, float).reshape(each.ok.size, len(ts), -1)
            parts.setdefault((name, jax.tree_util.keystr(path)), []).append(values)
    return ts, {key: np.concatenate(values) for key, values in parts.items()}


def _noise_levels(
    floor: Solution | Sequence[Solution] | Mapping[str, ArrayLike],
    ts: Float[np.ndarray, " times"],
    series: Series,
) -> dict[tuple[str, str], Any]:
    names = list(dict.fromkeys(name for name, _ in series))
    if isinstance(floor, Mapping):
        for name in (name for name in floor if name not in names):
            raise ValueError(f"floor names {name!r}, but only {names} are drawn.")
        return {key: floor[key[0]] for key in series if key[0] in floor}
    if not isinstance(floor, Solution | Sequence):
        raise TypeError("floor must be a second solve, or a dict of levels by name.")
    other_ts, others = _series(_listed(floor), names)
    shapes = [{key: y.shape for key, y in each.items()} for each in (series, others)]
    if shapes[0] != shapes[1] or not _same_times(ts, other_ts):
        raise ValueError(
            "floor must repeat these solves, with the same ts and observers."
        )
    return {key: np.abs(series[key] - others[key]).max((0, 2)) for key in series}


def _same_times(a: ArrayLike, b: ArrayLike) -> bool:
    """Up to float32's rounding, since a solve may be repeated in float64."""
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-6, atol=0)
