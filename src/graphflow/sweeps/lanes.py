"""Many cells in one compiled program, sharded over the local devices."""

import contextlib
import functools
import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import jax
import numpy as np
import psutil
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from graphflow.solvers.staging import Staged
from graphflow.sweeps.grid import Cell
from graphflow.sweeps.outcomes import CellFunction, Outcome

Lanes = Literal["auto", "map", "vmap"]

# The rest is for the allocator's waste and for whatever else the user holds.
_USABLE_MEMORY = 0.7


class Room:
    """The memory of each device, which the calls of a sweep's threads share."""

    def __init__(self, devices: Sequence[Any]) -> None:
        self.size, self._taken = free_memory(devices), 0
        self._freed = threading.Condition()

    @contextlib.contextmanager
    def taking(self, needed: int) -> Iterator[None]:
        """Waits until that much is free, or until no other call runs."""
        with self._freed:
            self._freed.wait_for(
                lambda: not self._taken or self._taken + needed <= self.size
            )
            self._taken += needed
        try:
            yield
        finally:
            with self._freed:
                self._taken -= needed
                self._freed.notify_all()


class Program:
    """`fn` for one combination of the static axes. It compiles on first use.

    `example` has a value of each traced axis' dtype. `size` is the most cells in one
    call, and shrinks until a call fits in the `room`. A sweep's programs share the
    `tracing` lock, since only the compiled `fn` is known to be safe in several threads.
    """

    def __init__(
        self,
        fn: CellFunction,
        example: dict[str, np.ndarray],
        lanes: Lanes,
        size: int,
        devices: Sequence[Any],
        room: Room,
        tracing: threading.Lock,
    ) -> None:
        self.fn, self.example, self.lanes, self.room = fn, example, lanes, room
        self.mesh = Mesh(np.array(devices[:size]), ("cells",))
        self.per_device = math.ceil(size / self.mesh.size)
        self._lock, self._tracing = threading.Lock(), tracing
        self._compiled: Any = None

    def __call__(self, cells: Sequence[Cell]) -> list[Outcome]:
        with self._lock:
            if self._compiled is None:
                self._compile()
        outcomes, size = [], self.per_device * self.mesh.size
        for start in range(0, len(cells), size):
            part = cells[start : start + size]
            with self.room.taking(self._needed):
                columns = self._columns(part)
                stacked = jax.device_get(self._compiled(self._staged, columns))
            outcomes += [_lane_outcome(stacked, lane) for lane in range(len(part))]
        return outcomes

    def _compile(self) -> None:
        # Traced outside shard_map, within which diffrax's gradient fails.
        with self._tracing:
            staged = Staged(lambda cell: self.fn(**cell), self.example)
        self._staged = jax.device_put(staged, self._sharding())
        while True:
            arguments = self._staged, self._columns([self.example])
            compiled = _run.lower(*arguments, self.lanes, self.mesh).compile()
            needs: Any = compiled.memory_analysis()
            needed = needs.temp_size_in_bytes + needs.output_size_in_bytes
            if needed <= self.room.size or self.per_device == 1:
                break
            self.per_device = max(int(self.per_device * self.room.size / needed), 1)
        self._compiled, self._needed = compiled, needed

    def _columns(self, cells: Sequence[Cell]) -> dict[str, jax.Array]:
        """Filler repeats the last cell: a shorter call would compile again."""
        filler = 0, self.per_device * self.mesh.size - len(cells)
        columns = {
            name: np.pad(np.array([c[name] for c in cells], like.dtype), filler, "edge")
            for name, like in self.example.items()
        }
        return jax.device_put(columns, self._sharding("cells"))

    def _sharding(self, *axes: str) -> Any:
        if self.mesh.size == 1:
            return self.mesh.devices.item()
        return NamedSharding(self.mesh, PartitionSpec(*axes))


@functools.partial(jax.jit, static_argnames=("lanes", "mesh"))
def _run(cell: Staged, columns: dict[str, jax.Array], lanes: Lanes, mesh: Mesh) -> Any:
    def on_device(cell: Staged, columns: dict[str, jax.Array]) -> Any:
        lane = lambda values: cell(values)
        return jax.lax.map(lane, columns) if lanes == "map" else jax.vmap(lane)(columns)

    if mesh.size == 1:
        return on_device(cell, columns)
    whole, split = PartitionSpec(), PartitionSpec("cells")
    return jax.shard_map(
        on_device, mesh=mesh, in_specs=(whole, split), out_specs=split, check_vma=False
    )(cell, columns)


def free_memory(devices: Sequence[Any]) -> float:
    """The bytes that a sweep may take on each device. CPU devices share the host's."""
    if stats := devices[0].memory_stats():
        return _USABLE_MEMORY * (stats["bytes_limit"] - stats["bytes_in_use"])
    return _USABLE_MEMORY * psutil.virtual_memory().available / len(devices)


def _lane_outcome(stacked: Any, lane: int) -> Outcome:
    outcome = Outcome.of(jax.tree.map(lambda column: column[lane], stacked))
    floats = [value for value in outcome.values.values() if value.dtype.kind == "f"]
    # A traced solve cannot raise. Without `ok`, its NaN is the only sign of failure.
    if "ok" not in stacked and floats and all(np.isnan(x).all() for x in floats):
        return Outcome(False, "every output is NaN", outcome.values)
    return outcome
