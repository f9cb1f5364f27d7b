"""The front door: `sweep`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import xarray as xr
from tqdm.auto import tqdm

from graphflow.checks import require_whole
from graphflow.sweeps import execution
from graphflow.sweeps.execution import CellFunction, Lanes
from graphflow.sweeps.folder import Folder
from graphflow.sweeps.grid import Cell, cells, checked_axes, describe
from graphflow.sweeps.identity import identity
from graphflow.sweeps.outcomes import Layout, Names, Outcome, Shapes


class ShapeError(ValueError):
    """Two cells returned different outputs. `finished` holds the cells before that."""

    finished: xr.Dataset


def sweep(
    fn: CellFunction,
    grid: Mapping[str, Iterable[Any]],
    out: str | os.PathLike[str] | None = None,
    *,
    dims: Names | Mapping[str, Names] = (),
    coords: Mapping[str, Any] | None = None,
    traced: Names = (),
    lanes: Lanes = "auto",
    chunk: int | None = None,
    workers: int = 1,
    settings: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Call `fn` with every combination of the grid's values, and label the results.

    `fn` takes one keyword per axis and returns a dict of arrays. A cell fails if it
    raises `SolveError` or returns a false `ok`: it then holds NaN, and the rest go on.
    A returned `status`, text or `sol.stats["status"]`, says why.

    Args:
        out: A folder for results.csv and sweep.json. Another sweep's is refused.
        dims: Names for the trailing dimensions of all outputs, or of each by name.
        coords: Values along those dimensions, such as the times.
        traced: Axes to run inside one `jit`; `fn` gets their values as tracers.
        lanes: Traced cells run in turn ("map", for a CPU) or at once ("vmap").
        chunk: The most traced cells in one call.
        workers: Threads to run cells in.
        settings: What else decides the result. It is saved, and identifies the sweep
            in `out` in place of the code of `fn`.

    >>> power = lambda base, k: {"power": base**k}
    >>> results = sweep(power, {"base": [2, 3], "k": [1, 2, 3]}, progress=False)
    >>> results.power.sel(base=3).values.tolist()
    [3, 9, 27]
    """
    require_whole(1, workers=workers, chunk=1 if chunk is None else chunk)
    axes = checked_axes(grid)
    layout = Layout(axes, dims, coords or {})
    traced = [traced] if isinstance(traced, str) else list(traced)
    if traced:
        tasks = execution.traced_tasks(fn, axes, traced, lanes, chunk)
    else:
        tasks = execution.plain_tasks(fn, axes)
    folder = None if out is None else Folder.claim(out, identity(fn, axes, settings))

    collector = _Collector(layout)
    try:
        with (
            tqdm(
                total=len(collector.outcomes), unit="cell", disable=not progress
            ) as bar,
            execution.running(tasks, workers) as batches,
        ):
            for batch in batches:
                for cell, outcome in batch:
                    collector.add(cell, outcome)
                bar.update(len(batch))
    except ShapeError as error:
        error.finished = collector.dataset()
        if folder:
            error.add_note(f"They are also in {folder.save_partial(error.finished)}.")
        raise
    results = collector.dataset()
    if folder:
        folder.save(results)
    return results


class _Collector:
    """Checks each outcome as it arrives, so that a mistake stops the sweep early."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.outcomes = dict.fromkeys(
            map(self._key, cells(layout.axes)), Outcome(False, "not run")
        )
        self.first: tuple[Cell, Shapes] | None = None

    def add(self, cell: Cell, outcome: Outcome) -> None:
        if outcome.ok:
            if self.first is None:
                self.layout.dims_of(outcome.shapes)
                self.first = cell, outcome.shapes
            first, shapes = self.first
            if outcome.shapes != shapes:
                raise ShapeError(
                    f"The cell {describe(cell)} returned the shapes {outcome.shapes}, "
                    f"but {describe(first)} returned {shapes}. Pad or summarise the "
                    "outputs. The cells before it are in this error's `finished`."
                )
        self.outcomes[self._key(cell)] = outcome

    def dataset(self) -> xr.Dataset:
        return self.layout.dataset(list(self.outcomes.values()))

    def _key(self, cell: Cell) -> tuple[Any, ...]:
        return tuple(cell[name] for name in self.layout.axes)
