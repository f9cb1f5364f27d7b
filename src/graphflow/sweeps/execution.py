"""Ways to run the cells of a grid: one call each, or many in one compiled program."""

import concurrent.futures
import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import jax
import numpy as np

from graphflow.checks import require_choice
from graphflow.solvers import SolveError
from graphflow.sweeps.grid import Axes, Cell, cells, describe
from graphflow.sweeps.outcomes import Outcome

CellFunction = Callable[..., Mapping[str, Any]]
Lanes = Literal["auto", "map", "vmap"]
Finished = list[tuple[Cell, Outcome]]
Task = Callable[[], Finished]

# On an accelerator small solves fill it only together; a CPU runs them in turn anyway.
DEFAULT_CHUNK = {"map": 8, "vmap": 256}


def plain_tasks(fn: CellFunction, axes: Axes) -> list[Task]:
    def run(cell: Cell) -> Finished:
        try:
            return [(cell, Outcome.of(fn(**cell)))]
        except SolveError as error:
            return [(cell, Outcome(False, str(error)))]
        except Exception as error:
            error.add_note(f"In the cell {describe(cell)}.")
            raise

    return [functools.partial(run, cell) for cell in cells(axes)]


def traced_tasks(
    fn: CellFunction, axes: Axes, traced: Sequence[str], lanes: Lanes, chunk: int | None
) -> list[Task]:
    """One program for each combination of the other axes, and one task per chunk."""
    require_choice("lanes", lanes, Lanes)
    for name in traced:
        if name not in axes:
            raise ValueError(f"traced names {name!r}, but the axes are {list(axes)}.")
        if not all(isinstance(value, int | float) for value in axes[name]):
            raise ValueError(f"Axis {name!r} cannot be traced: it is not all numbers.")
    if lanes == "auto":
        lanes = "map" if jax.default_backend() == "cpu" else "vmap"
    inner = cells({name: axes[name] for name in traced})
    outer = cells({name: axes[name] for name in axes if name not in traced})
    # Equal chunks, so that little of the last one is filler.
    count = math.ceil(len(inner) / (chunk or DEFAULT_CHUNK[lanes]))
    size = math.ceil(len(inner) / count)
    # Filler repeats the last cell: a shorter chunk would compile again.
    columns = {
        name: np.pad([cell[name] for cell in inner], (0, size), "edge")
        for name in traced
    }

    def program(fixed: Cell) -> Callable[[Cell], Any]:
        lane = lambda values: fn(**fixed, **values)
        mapped = functools.partial(jax.lax.map, lane)
        return jax.jit(mapped if lanes == "map" else jax.vmap(lane))

    def run(compiled: Callable[[Cell], Any], fixed: Cell, start: int) -> Finished:
        part = slice(start, start + size)
        stacked = jax.device_get(compiled({n: v[part] for n, v in columns.items()}))
        return [
            (fixed | cell, _lane_outcome(stacked, lane))
            for lane, cell in enumerate(inner[part])
        ]

    return [
        functools.partial(run, compiled, fixed, start)
        for compiled, fixed in zip(map(program, outer), outer, strict=True)
        for start in range(0, len(inner), size)
    ]


@contextlib.contextmanager
def running(tasks: Sequence[Task], workers: int) -> Iterator[Iterator[Finished]]:
    """The results of the tasks, in order. Leaving cancels those not yet started."""
    if workers == 1:
        yield (task() for task in tasks)
        return
    pool = concurrent.futures.ThreadPoolExecutor(workers)
    try:
        yield pool.map(_with_current_jax_settings(), tasks)
    finally:
        pool.shutdown(cancel_futures=True)


def _with_current_jax_settings() -> Callable[[Task], Finished]:
    """JAX's context managers are thread-local: a new thread would lose float64."""
    scopes = jax.enable_x64, jax.default_device, jax.default_matmul_precision
    settings = [(scope, scope.value) for scope in scopes]

    def run(task: Task) -> Finished:
        with contextlib.ExitStack() as stack:
            for scope, value in settings:
                stack.enter_context(scope(value))
            return task()

    return run


def _lane_outcome(stacked: Any, lane: int) -> Outcome:
    outcome = Outcome.of(jax.tree.map(lambda column: column[lane], stacked))
    floats = [value for value in outcome.values.values() if value.dtype.kind == "f"]
    # A traced solve cannot raise. Without `ok`, its NaN is the only sign of failure.
    if "ok" not in stacked and floats and all(np.isnan(x).all() for x in floats):
        return Outcome(False, "every output is NaN", outcome.values)
    return outcome
