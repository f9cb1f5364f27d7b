"""Datasets that are folders of tables: Geom-GCN's and OGB's."""

from pathlib import Path

import numpy as np

from graphflow.data.readers.contents import Contents
from graphflow.data.readers.edges import read_edges
from graphflow.data.readers.limits import ReadError, require_nodes
from graphflow.data.readers.names import node_ids
from graphflow.data.readers.nodes import join, read_nodes
from graphflow.data.readers.numbers import numbers
from graphflow.data.readers.published import geom_gcn_masks
from graphflow.data.readers.table import Dialect, read_table

GEOM_GCN_EDGES, GEOM_GCN_NODES = "out1_graph_edges.txt", "out1_node_feature_label.txt"
OGB_EDGES = "edge.csv.gz"

# The folder does not say so. The other datasets list an undirected edge once.
_DIRECTED_IN_OGB = "arxiv", "papers"


def read_geom_gcn(folder: Path) -> Contents:
    """From new_data/NAME, with the masks in splits/ if that lies beside new_data."""
    contents = read_edges(folder / GEOM_GCN_EDGES, Dialect("\t"), True, None, False)
    table = read_nodes(folder / GEOM_GCN_NODES, Dialect("\t"), contents.ids)
    (codes,), _ = node_ids(table, [0])
    contents = join(contents, table.take(np.argsort(codes)))  # Masks go by id.
    contents.source, contents.format, contents.directed = folder, "Geom-GCN", True
    contents.citation = "Pei et al. 2020"
    folder = folder.resolve()
    splits = (folder.parent.parent / "splits").glob(
        f"{folder.name}_split_0.6_0.2_?.npz"
    )
    if paths := sorted(splits):
        contents.masks = {"geom-gcn": geom_gcn_masks(paths)}
    return contents


def read_ogb(raw: Path) -> Contents:
    """From NAME/raw, with every split in NAME/split."""
    sizes = _whole_numbers(raw / "num-node-list.csv.gz", 1, np.inf)
    if len(sizes) != 1:
        raise ReadError(raw, f"It holds {len(sizes):,} graphs, and only one is read.")
    require_nodes(raw, count := int(sizes[0, 0]))
    root = raw.resolve().parent
    contents = Contents(
        raw,
        "OGB",
        range(count),
        _whole_numbers(raw / OGB_EDGES, 2, count).T,
        directed=any(name in root.name.lower() for name in _DIRECTED_IN_OGB),
        citation="Hu et al. 2020",
    )
    if (path := raw / "node-feat.csv.gz").exists():
        contents.features = _numbers(path)
    if (path := raw / "node-label.csv.gz").exists():
        labels = _numbers(path)
        contents.labels = labels if labels.shape[1] == 1 else None
        if contents.labels is None:
            contents.notes.append(f"{labels.shape[1]} labels per node are ignored.")
    for train in sorted(root.glob("split/*/train.csv.gz")):
        paths = (
            train.with_name(f"{part}.csv.gz") for part in ("train", "valid", "test")
        )
        members = (_whole_numbers(path, 1, count) for path in paths)
        masks = [[np.isin(np.arange(count), nodes)] for nodes in members]
        contents.masks[train.parent.name] = masks
    return contents


def _numbers(path: Path) -> np.ndarray:
    table = read_table(path, Dialect(",", "."))
    return numbers(table, range(len(table.names)), np.float32)


def _whole_numbers(path: Path, width: int, below: float) -> np.ndarray:
    table = read_table(path, Dialect(",", "."))
    if len(table.names) != width:
        raise table.error(0, f"Expected {width} cells, but found {len(table.names)}.")
    values = numbers(table, range(width))
    valid = (values >= 0) & (values < below) & (values == np.floor(values))
    for row, column in np.argwhere(~valid)[:1]:
        cause = f"is not a whole number from 0 to {below - 1:,}."
        raise table.cell_error(row, column, cause)
    return values.astype(np.int64)
