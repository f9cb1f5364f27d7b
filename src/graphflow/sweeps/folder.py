"""A sweep's folder: whole files or none, and no earlier result is lost."""

import dataclasses
import itertools
import json
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

import xarray as xr

from graphflow.files import environment, write_atomically
from graphflow.sweeps.table import as_csv

RESULTS, RECORD, PARTIAL = "results.csv", "sweep.json", "partial.csv"


@dataclasses.dataclass(frozen=True)
class Folder:
    path: Path
    identity: dict[str, Any]

    @classmethod
    def claim(cls, out: str | os.PathLike[str], identity: dict[str, Any]) -> "Folder":
        """Raise now if the results could not be saved later."""
        folder = cls(Path(out).expanduser(), identity)
        if folder.path.exists() and not folder.path.is_dir():
            raise NotADirectoryError(f"{folder.path} is a file, not a folder.")
        if (folder.path / RESULTS).exists() and (change := folder._difference()):
            raise FileExistsError(
                f"{folder.path} holds the results of a different sweep ({change}). "
                f"Choose another folder, or move its {RESULTS} away."
            )
        folder.path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder.path).close()
        return folder

    def save(self, results: xr.Dataset) -> None:
        table, path = as_csv(results), self.path / RESULTS
        if path.exists() and path.read_bytes() != table:
            self._keep_earlier()
        record = self.identity | environment()
        write_atomically(self.path / RECORD, json.dumps(record, indent=2).encode())
        write_atomically(path, table)

    def save_partial(self, results: xr.Dataset) -> Path:
        write_atomically(self.path / PARTIAL, as_csv(results))
        return self.path / PARTIAL

    def _difference(self) -> str | None:
        flat = lambda record: (
            {"axes": [*record["grid"]]}
            | {
                (part, name): value
                for part in self.identity
                for name, value in record[part].items()
            }
        )
        try:
            then = flat(json.loads((self.path / RECORD).read_bytes()))
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return f"it has no readable {RECORD}"
        now = flat(self.identity)
        for key in then | now:
            if (old := repr(then.get(key))) != (new := repr(now.get(key))):
                return f"{key if key == 'axes' else key[1]} was {old}, and is now {new}"
        return None

    def _keep_earlier(self) -> None:
        """The identity cannot see everything: data, libraries and devices change."""
        candidates = (self.path / f"earlier-{k}" for k in itertools.count(1))
        kept = next(path for path in candidates if not path.exists())
        kept.mkdir()
        for name in (name for name in (RESULTS, RECORD) if (self.path / name).exists()):
            write_atomically(kept / name, (self.path / name).read_bytes())
        warnings.warn(
            f"The same sweep gave different results before; they are kept in {kept}.",
            stacklevel=4,
        )
