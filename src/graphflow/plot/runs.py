"""What one or many solves observed, as arrays to draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from graphflow.solvers import Solution

Run = Solution | Mapping[str, Any]
Series = dict[tuple[str, str], Float[np.ndarray, "solves times columns"]]
"""Observed values by the observer's name and the path to a leaf of what it returns."""


def listed(sol: Run | Sequence[Run]) -> list[Run]:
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


def read(
    sol: Run | Sequence[Run], names: str | Sequence[str] | None
) -> tuple[Float[np.ndarray, " times"], Series]:
    """The times, and the values under `names`, of runs that can share a plot."""
    solves = list(map(_as_solution, listed(sol)))
    if not solves or not all(each.observed for each in solves):
        raise ValueError("This solve observed nothing: pass observe= or ts= to solve.")
    ok = np.concatenate([np.ravel(each.ok) for each in solves])
    if not ok.all():
        raise ValueError(f"{(~ok).sum()} of {ok.size} solves failed: none is drawn.")
    rows = [row for s in solves for row in np.asarray(s.ts).reshape(s.ok.size, -1)]
    ts = rows[0]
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


def noise_levels(
    floor: Solution | Sequence[Solution] | Mapping[str, ArrayLike],
    ts: Float[np.ndarray, " times"],
    series: Series,
) -> dict[tuple[str, str], Any]:
    """The noise in each series: as given, or its difference from a second solve."""
    names = list(dict.fromkeys(name for name, _ in series))
    if isinstance(floor, Mapping):
        for name in (name for name in floor if name not in names):
            raise ValueError(f"floor names {name!r}, but only {names} are drawn.")
        return {key: floor[key[0]] for key in series if key[0] in floor}
    if not isinstance(floor, Solution | Sequence):
        raise TypeError("floor must be a second solve, or a dict of levels by name.")
    other_ts, others = read(floor, names)
    shapes = [{key: y.shape for key, y in each.items()} for each in (series, others)]
    if shapes[0] != shapes[1] or not _same_times(ts, other_ts):
        raise ValueError(
            "floor must repeat these solves, with the same ts and observers."
        )
    if all(np.array_equal(series[key], others[key], equal_nan=True) for key in series):
        raise ValueError(
            "The floor's solve gave exactly the same values, so it shows no noise. "
            "Change its steps or its precision: fixed steps ignore the tolerance."
        )
    return {key: np.abs(series[key] - others[key]).max((0, 2)) for key in series}


def _same_times(a: ArrayLike, b: ArrayLike) -> bool:
    """Up to float32's rounding, since a solve may be repeated in float64."""
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-6, atol=0)
