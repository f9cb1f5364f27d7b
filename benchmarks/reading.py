"""gf.data.read, which also builds the graph, against pandas.read_csv alone."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harness
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

import graphflow as gf

EDGES, NODES = 10_000_000, 1_000_000
TARGET = 0.5  # At most twice as long.


def write_edges(path: Path, ends: np.ndarray, prefix: str) -> None:
    """An id is `prefix` and a number."""
    text = (pa.array(column).cast(pa.string()) for column in ends)
    columns = [pc.binary_join_element_wise(prefix, column, "") for column in text]
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns, ["source", "target"]), path, options)


def wrong_edges(data: gf.data.Dataset, ends: np.ndarray, prefix: str) -> float:
    """The share of the distinct undirected edges that are lost or made up."""
    ids = np.array([int(str(name).removeprefix(prefix)) for name in data.node_ids])
    keys = lambda a, b: np.sort(np.minimum(a, b) * NODES + np.maximum(a, b))
    listed, found = keys(*ends), keys(*ids[data.graph.edges.T])
    expected = listed[np.diff(listed, prepend=-1) > 0]
    return len(np.setxor1d(expected, found, assume_unique=True)) / len(expected)


def rows() -> Iterator[dict[str, Any]]:
    ends = np.random.default_rng(0).integers(NODES, size=(2, EDGES))
    for ids, prefix in ("integer", ""), ("string", "user"):
        with tempfile.TemporaryDirectory() as folder:
            write_edges(path := Path(folder, "edges.csv"), ends, prefix)
            jobs = {
                "graphflow": functools.partial(gf.data.read, path),
                "pandas.read_csv": functools.partial(pd.read_csv, path),
            }
            yield {
                "job": "read an edge table",
                "input": f"10M edges, {ids} ids",
                "first ms": 1000 * harness.seconds(jobs["graphflow"]),
                "error": wrong_edges(gf.data.read(path), ends, prefix),
                "target": TARGET,
            } | harness.race(jobs, rounds=2)


if __name__ == "__main__":
    harness.describe_machine("pandas", "pyarrow")
    harness.report("Reading", rows())
