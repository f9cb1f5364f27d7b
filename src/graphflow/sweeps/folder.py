"""A sweep's folder: sweep.json, a file per finished chunk, and results.csv."""

import hashlib
import json
import os
import threading
import zipfile
from pathlib import Path
from typing import Any

import xarray as xr

from graphflow.files import Output, environment, json_bytes, write_atomically
from graphflow.sweeps import chunks
from graphflow.sweeps.identity import Identity
from graphflow.sweeps.outcomes import Finished, Layout
from graphflow.sweeps.table import as_csv

RESULTS, RECORD, CELLS = "results.csv", "sweep.json", "cells"


class Folder:
    """It belongs to a sweep from that sweep's first finished chunk on."""

    def __init__(self, out: str | os.PathLike[str], identity: Identity) -> None:
        """Raises now if the folder is another sweep's, or cannot be written."""
        self.path, self.identity = Path(out).expanduser(), identity
        self._claim(set())
        self._lock, self._recorded = threading.Lock(), False

    def store(self, finished: Finished) -> None:
        with self._lock:
            if not self._recorded:
                for outcome in finished.values():  # A mistake leaves the folder free.
                    self.identity.layout.dims_of(outcome.shapes if outcome.ok else {})
                self.record()
                (self.path / CELLS).mkdir(exist_ok=True)
                self._recorded = True
        cells = hashlib.sha256(repr(sorted(finished)).encode()).hexdigest()[:8]
        path = self.path / CELLS / f"{min(finished):06}-{cells}.npz"
        if not path.exists():
            write_atomically(path, chunks.encode(finished))

    def record(self) -> None:
        record = self._claim(self.identity.changing())
        record |= {"dims": self.identity.layout.dims, **environment()}
        write_atomically(self.path / RECORD, json_bytes(record))

    def close(self) -> None:
        if self._recorded:
            self.record()

    def save(self, results: xr.Dataset) -> None:
        if not self._recorded:  # Otherwise `close` has just done it.
            self.record()
        write_atomically(self.path / RESULTS, as_csv(results))

    def _claim(self, changing: set[str]) -> dict[str, Any]:
        """The record, in which changing and ignored settings keep their old values."""
        record: dict[str, Any] = {"format": chunks.FORMAT, **self.identity.record}
        if (self.path / RECORD).is_file():
            earlier = read_record(self.path)
            changing |= set(earlier["changing"])
            free = changing | set(filter(self.identity.ignores, earlier["settings"]))
            fixed = {k: v for k, v in record["settings"].items() if k not in free}
            kept = {k: v for k, v in earlier["settings"].items() if k in free}
            record["settings"] = fixed | kept
        try:
            Output.claim(self.path, RECORD, record, [RESULTS, f"{CELLS}/*.npz"])
        except FileExistsError as error:
            error.add_note("A captured value that decides nothing can go in ignore=.")
            raise
        return record | {"changing": sorted(changing)}


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        chunks.require_readable(record["format"])
    except (ValueError, LookupError, TypeError) as error:
        raise FileExistsError(
            f"{folder / RECORD} cannot be read as a sweep's record: {error}."
        ) from error
    return record


def read_layout(folder: Path) -> Layout:
    def label(value: Any) -> Any:
        return tuple(map(label, value)) if isinstance(value, list) else value

    record = read_record(folder)
    axes = {name: list(map(label, record["grid"][name])) for name in record["axes"]}
    return Layout(axes, record["dims"], record["coords"])


def read_cells(folder: Path) -> Finished:
    finished: Finished = {}
    for path in sorted(folder.glob(f"{CELLS}/[0-9]*.npz")):
        try:
            finished |= chunks.decode(path.read_bytes())
        except (ValueError, LookupError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(
                f"{path} cannot be read: {error}. If it is damaged, remove it, and the "
                "sweep will compute its cells again."
            ) from error
    return finished
