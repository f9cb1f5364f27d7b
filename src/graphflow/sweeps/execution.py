"""The missing cells of a grid as tasks, and the threads that run them."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
import math
import threading
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from graphflow.checks import require_choice, require_whole
from graphflow.solvers import SolveError
from graphflow.sweeps.grid import Axes, Cell, cells, describe
from graphflow.sweeps.lanes import Lanes, Program, Room
from graphflow.sweeps.outcomes import CellFunction, Finished, Outcome
from graphflow.threads import cores, with_jax_settings

# Per device. Small solves fill an accelerator only together; a CPU runs them in turn.
DEFAULT_CHUNK = {"map": 8, "vmap": 256}
_MOST_CPU_WORKERS = 8


def study_workers(workers: int | None) -> int:
    """The studies' cells are thread-safe, and one of them leaves a CPU half idle."""
    return max(2, jax.local_device_count()) if workers is None else workers


class Task(NamedTuple):
    positions: list[int]
    compute: Callable[[], list[Outcome]]

    def __call__(self) -> Finished:
        return dict(zip(self.positions, self.compute(), strict=True))


@dataclasses.dataclass
class Plan:
    """How the cells are grouped into tasks, and where those run."""

    fn: CellFunction
    axes: Axes
    traced: Sequence[str]
    lanes: Lanes
    chunk: int | None
    workers: int | None

    def __post_init__(self) -> None:
        require_choice("lanes", self.lanes, Lanes)
        given = {"workers": self.workers, "chunk": self.chunk}
        require_whole(1, **{k: v for k, v in given.items() if v is not None})
        for name in self.traced:
            if name not in self.axes:
                raise ValueError(
                    f"traced names {name!r}, but the axes are {list(self.axes)}."
                )
            if not all(isinstance(value, int | float) for value in self.axes[name]):
                raise ValueError(
                    f"Axis {name!r} cannot be traced: it is not all numbers."
                )
            values = np.array(self.axes[name])
            if values.dtype.kind != "f" and (
                jax.device_put(values).tolist() != values.tolist()
            ):
                raise ValueError(f"Axis {name!r} cannot be traced: it overflows int32.")
        chosen = jax.default_device.value
        is_one = isinstance(chosen, jax.Device)
        self.devices = [chosen] if is_one else jax.local_devices(backend=chosen)
        on_cpu = self.devices[0].platform == "cpu"
        if self.lanes == "auto":
            self.lanes = "map" if on_cpu else "vmap"
        # Processes share a sweep only if their chunks agree, whatever their devices.
        everywhere = self.devices if is_one else jax.devices(chosen)
        counts = collections.Counter(device.process_index for device in everywhere)
        self.chunk = self.chunk or DEFAULT_CHUNK[self.lanes] * max(counts.values())
        # Only a compiled function is known to be safe in several threads on one device.
        spare = min(cores(), _MOST_CPU_WORKERS) // len(self.devices) if on_cpu else 1
        self.threads = self.workers or (
            max(spare, 1) if self.traced else len(self.devices)
        )

    def tasks(self, done: Container[int]) -> Iterator[Task]:
        """Not a list, which would keep every program's arrays until the end."""
        missing = {k: cell for k, cell in enumerate(cells(self.axes)) if k not in done}
        if self.traced:
            return self._traced_tasks(missing)
        return (Task([k], functools.partial(self._call, c)) for k, c in missing.items())

    @contextlib.contextmanager
    def running(
        self, run: Callable[[Task], Any], tasks: Iterable[Task]
    ) -> Iterator[Any]:
        """`run` of each task, in order. Leaving cancels those not yet started."""
        if self.threads == 1:
            yield map(run, tasks)
            return
        turns, mine = itertools.cycle(self.devices), threading.local()

        def on_own_device(task: Task) -> Any:
            with jax.default_device(mine.device):
                return run(task)

        pool = concurrent.futures.ThreadPoolExecutor(
            self.threads, initializer=lambda: setattr(mine, "device", next(turns))
        )
        spread = len(self.devices) > 1 and not self.traced
        try:
            yield pool.map(with_jax_settings(on_own_device if spread else run), tasks)
        finally:
            pool.shutdown(cancel_futures=True)

    def _call(self, cell: Cell) -> list[Outcome]:
        try:
            return [Outcome.of(self.fn(**cell))]
        except SolveError as error:
            return [Outcome(False, str(error))]
        except Exception as error:
            error.add_note(f"In the cell {describe(cell)}.")
            raise

    def _trace(self, static: Cell, /, **traced: Any) -> Any:
        try:
            return self.fn(**static, **traced)
        except Exception as error:
            if static:
                error.add_note(f"In the cells with {describe(static)}.")
            raise

    def _traced_tasks(self, missing: dict[int, Cell]) -> Iterator[Task]:
        """One program for each combination of the other axes, one task per chunk."""
        static = [name for name in self.axes if name not in self.traced]
        groups: dict[tuple, list[int]] = {}
        for k, cell in missing.items():
            groups.setdefault(tuple(cell[name] for name in static), []).append(k)
        example = {name: np.array(self.axes[name])[0] for name in self.traced}
        # Equal chunks, so that little of the last one is filler. Their size does not
        # depend on what is missing: a resumed sweep runs the very same program.
        total = math.prod(len(self.axes[name]) for name in self.traced)
        size = math.ceil(total / math.ceil(total / (self.chunk or total)))
        room, tracing = Room(self.devices), threading.Lock()
        for values, group in groups.items():
            fn = functools.partial(self._trace, dict(zip(static, values, strict=True)))
            program = Program(
                fn, example, self.lanes, size, self.devices, room, tracing
            )
            for start in range(0, len(group), size):
                part = group[start : start + size]
                yield Task(part, functools.partial(program, [missing[k] for k in part]))
