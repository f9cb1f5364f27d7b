"""Finished cells as bytes, for the disk and for other hosts: an npz without pickles.

`header` holds JSON: the format's version, and for each cell its position in the grid,
`ok`, `status` and the names of its outputs. Output k of cell c is the array "c.k".
"""

import io
import json
from typing import Any

import numpy as np

from graphflow.sweeps.outcomes import Finished, Outcome

FORMAT = 1


def encode(finished: Finished) -> bytes:
    cells = [
        {"cell": cell, "ok": o.ok, "status": o.status, "outputs": list(o.values)}
        for cell, o in finished.items()
    ]
    arrays: dict[str, Any] = {
        f"{cell}.{k}": value
        for cell, outcome in finished.items()
        for k, value in enumerate(outcome.values.values())
    }
    header = json.dumps({"format": FORMAT, "cells": cells}).encode()
    np.savez(file := io.BytesIO(), header=np.frombuffer(header, np.uint8), **arrays)
    return file.getvalue()


def decode(content: bytes) -> Finished:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        header = json.loads(arrays["header"].tobytes())
        require_readable(header["format"])

        def outcome(cell: int, ok: bool, status: str, outputs: list[str]) -> Outcome:
            values = {name: arrays[f"{cell}.{k}"] for k, name in enumerate(outputs)}
            return Outcome(ok, status, values)

        return {entry["cell"]: outcome(**entry) for entry in header["cells"]}


def require_readable(version: Any) -> None:
    if version != FORMAT:
        raise ValueError(
            f"it has format {version!r}, and this graphflow reads format {FORMAT}"
        )
