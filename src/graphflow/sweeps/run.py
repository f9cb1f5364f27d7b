"""The front doors: `sweep`, and `load` for what it stored."""

import contextlib
import functools
import os
from collections.abc import Generator, Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import xarray as xr
from tqdm.auto import tqdm

from graphflow.sweeps.execution import Plan, Task
from graphflow.sweeps.folder import Folder, read_cells, read_layout
from graphflow.sweeps.grid import checked_axes
from graphflow.sweeps.hosts import Hosts
from graphflow.sweeps.identity import Identity
from graphflow.sweeps.lanes import Lanes
from graphflow.sweeps.outcomes import CellFunction, Collector, Finished, Layout, Names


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
    workers: int | None = None,
    settings: Mapping[str, Any] | None = None,
    ignore: Names = (),
    progress: bool = True,
) -> xr.Dataset:
    """Call `fn` with every combination of the grid's values, and label the results.

    `fn` takes one keyword per axis and returns a dict of arrays. A cell fails if it
    raises `SolveError` or returns a false `ok`: it then holds NaN, and the rest go on.
    A returned `status`, text or `sol.stats["status"]`, says why.

    The cells are shared among the local devices and, after
    `jax.distributed.initialize`, among the processes that make the same call.

    Args:
        out: A folder for results.csv and each finished chunk. The same call resumes
            from it, and any other is refused.
        dims: Names for the trailing dimensions of all outputs, or of each by name.
        coords: Values along those dimensions, such as the times.
        traced: Axes to run inside one `jit`; `fn` gets their values as tracers.
        lanes: Traced cells run in turn ("map", for a CPU) or at once ("vmap").
        chunk: The most traced cells in one call. Fewer run if memory is short.
        workers: Threads to run cells in: one per device, or per core if traced.
        settings: What decides the result. It identifies the sweep in `out`, in place
            of the code of `fn` and the values that it captures.
        ignore: Captured values, by name, that do not decide the result.

    >>> power = lambda base, k: {"power": base**k}
    >>> results = sweep(power, {"base": [2, 3], "k": [1, 2, 3]}, progress=False)
    >>> results.power.sel(base=3).values.tolist()
    [3, 9, 27]
    """
    layout = Layout(checked_axes(grid), dims, coords or {})
    traced, ignore = ([x] if isinstance(x, str) else list(x) for x in (traced, ignore))
    plan = Plan(fn, layout.axes, traced, lanes, chunk, workers)
    identity = Identity(fn, layout, settings, ignore, traced)
    folder = None if out is None else Folder(out, identity)
    hosts = None
    if jax.distributed.is_initialized():
        hosts = Hosts((identity.record, plan.chunk))

    collector = Collector(layout)
    quiet = not progress or jax.process_index() > 0
    with (
        tqdm(total=len(collector.cells), unit="cell", disable=quiet) as bar,
        contextlib.closing(_finished(plan, identity, folder, hosts)) as batches,
    ):
        for finished in batches:
            collector.add(finished)
            bar.update(len(finished))
    results = collector.dataset()
    if folder:
        folder.save(results)
    return results


def load(out: str | os.PathLike[str]) -> xr.Dataset:
    """What a sweep has stored so far. Missing cells have the status "not run"."""
    folder = Path(out).expanduser()
    collector = Collector(read_layout(folder))
    collector.add(read_cells(folder))
    return collector.dataset()


def _finished(
    plan: Plan, identity: Identity, folder: Folder | None, hosts: Hosts | None
) -> Generator[Finished, None, None]:
    """What is stored, then this process's chunks, then those of the others."""
    require_own_draws = identity.watch_generators() if folder or hosts else lambda: None

    def stored(finished: Finished) -> Finished:
        require_own_draws()
        if folder:
            folder.store(finished)
        return finished

    def run(task: Task) -> tuple[int, Finished | None]:
        key, work = task.positions[0], lambda: stored(task())
        return key, hosts.attempt(key, work) if hosts else work()

    read = functools.partial(read_cells, folder.path) if folder else dict
    yield (earlier := hosts.once("stored", read) if hosts else read())
    elsewhere = []
    try:
        with plan.running(run, plan.tasks(earlier)) as results:
            for key, finished in results:
                if finished is None:
                    elsewhere.append(key)
                else:
                    yield finished
        if hosts:
            yield from (stored(hosts.await_result(key)) for key in elsewhere)
    finally:
        if folder:
            folder.close()
