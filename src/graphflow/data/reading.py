"""The front door for your own graphs."""

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from graphflow.checks import require_choice
from graphflow.data.dataset import Dataset
from graphflow.data.readers import edges, folders, libraries, published
from graphflow.data.readers.contents import Contents
from graphflow.data.readers.limits import ReadError
from graphflow.data.readers.nodes import join, read_nodes
from graphflow.data.readers.table import Decimal, Dialect, Table, read_table
from graphflow.graph.arcs import Duplicates

Fill = Literal["mean", "zero"]

_PLANETOID = r"(ind\..+?)(\.(x|y|tx|ty|allx|ally|graph|test\.index))?"
_UNREAD = {
    "Save it as CSV.": (".xlsx", ".xls", ".ods", ".parquet", ".json", ".npy", ".pt"),
    "Unpack it first.": (".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z"),
}


def read(
    path: str | os.PathLike[str] | Any,
    nodes: str | os.PathLike[str] | pd.DataFrame | None = None,
    *,
    directed: bool | None = None,
    duplicates: Duplicates | None = None,
    weight: str | bool | None = None,
    label: str | None = None,
    features: Sequence[str] | None = None,
    fill: Fill | None = None,
    columns: Sequence[str] | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: Decimal | None = None,
    encoding: str | None = None,
) -> Dataset:
    """A graph from your files or objects. Its `report` says what reading did.

    Args:
        path: An edge table, a Matrix Market, GraphML or GML file (any of them
            gzipped), the files of Planetoid, Geom-GCN, Platonov, Shchur or OGB, or a
            pandas, SciPy, NetworkX, jraph or PyG object.
        nodes: A table of features, labels and splits, which is joined by id.
        directed: By default what the source says, and undirected if it says nothing.
        duplicates: "merge" counts an edge that is listed again once, and "sum" adds
            up its weights. Self-loops are always kept.
        weight: The column or attribute with the weights, or False to ignore them.
        label, features: The columns of the labels and of the features.
        fill: What a missing feature becomes. By default it stays NaN.
        columns: The two columns with the ends of an edge.
        header: Whether the edge table's first row holds names.
        separator, decimal: By default found from each table.
        encoding: By default UTF-8.

    Raises:
        ReadError: With the file, the line and the cause.

    >>> data = read(pd.DataFrame({"from": ["007", "NA"], "to": ["NA", "007"]}))
    >>> data.node_ids, data.graph.edges.tolist(), data.report.repeated
    (['007', 'NA'], [[0, 1]], 1)
    """
    for name, value, choices in [
        ("duplicates", duplicates, Duplicates),
        ("fill", fill, Fill),
        ("decimal", decimal, Decimal),
    ]:
        if value is not None:
            require_choice(name, value, choices)
    separator = "\t" if separator == r"\t" else separator
    if separator is not None and len(separator.encode()) != 1:
        raise ValueError(f"separator must be one ASCII character, not {separator!r}.")
    if columns is not None and (isinstance(columns, str) or len(columns) != 2):
        raise ValueError(f"columns must name the two ends of an edge, not {columns}.")
    features = [features] if isinstance(features, str) else features
    dialect = Dialect(separator, decimal, encoding)
    own = (label, features) if nodes is None else (None, None)

    source = _path(path) if isinstance(path, str | os.PathLike) else path
    if isinstance(source, Path):
        peek = None
        if isinstance(nodes, str | os.PathLike):
            peek = functools.partial(read_table, _path(nodes), dialect, marked_ids=True)
        contents = _read_format(source, encoding, weight, own) or edges.read_edges(
            source, dialect, header, columns, weight, peek
        )
    elif isinstance(source, pd.DataFrame):
        contents = edges.from_table(Table.from_frame("edges", source), columns, weight)
    elif hasattr(source, "is_multigraph"):
        contents = libraries.from_networkx("graph", "NetworkX", source, weight, *own)
    else:
        contents = libraries.from_object(source)

    if isinstance(nodes, pd.DataFrame):
        frame = nodes if isinstance(nodes.index, pd.RangeIndex) else nodes.reset_index()
        table = Table.from_frame("nodes", frame)
        contents = join(contents, table, label, features)
    elif nodes is not None and not _has_read(contents, _path(nodes)):
        table = read_nodes(_path(nodes), dialect, contents.ids)
        contents = join(contents, table, label, features)
    if weight is False:
        contents.weights = None
    _treat_missing(contents, fill)
    name = getattr(contents.source, "name", str(contents.source))
    return contents.to_dataset(name, directed, duplicates)


def _path(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if not (path.exists() or Path(f"{path}.graph").exists()):
        raise FileNotFoundError(f"There is no file {path}.")
    for fix, suffixes in _UNREAD.items():
        if (suffix := _suffix(path)) in suffixes:
            raise ReadError(path, f"{suffix} files are not read. {fix}")
    return path


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_format(
    path: Path,
    encoding: str | None,
    weight: edges.Weight,
    attributes: tuple[str | None, Sequence[str] | None],
) -> Contents | None:
    """None for an edge table."""
    path = _main_file(path) if path.is_dir() else path
    suffix, beside = _suffix(path), lambda name: path.with_name(name).exists()
    planetoid = re.fullmatch(_PLANETOID, path.name)
    if planetoid and beside(f"{planetoid[1]}.graph"):
        return published.read_planetoid(path.with_name(planetoid[1]))
    if path.name == folders.GEOM_GCN_EDGES and beside(folders.GEOM_GCN_NODES):
        return folders.read_geom_gcn(path.parent)
    if path.name == folders.OGB_EDGES and beside("num-node-list.csv.gz"):
        return folders.read_ogb(path.parent)
    if suffix == ".npz":
        return published.read_npz(path)
    if suffix in (".mtx", ".mm") or _has_banner(path):
        return libraries.read_matrix_market(path, encoding)
    if suffix in (".graphml", ".xml"):
        g = libraries.read_graphml(path)
        return libraries.from_networkx(path, "GraphML", g, weight, *attributes)
    if suffix == ".gml":
        g = libraries.read_gml(path, encoding)
        return libraries.from_networkx(path, "GML", g, weight, *attributes)
    return None


def _has_banner(path: Path) -> bool:
    if not path.is_file():  # A pipe can be read only once.
        return False
    with path.open("rb") as file:
        return b"%%MatrixMarket" in file.read(20)


def _main_file(folder: Path) -> Path:
    names = folders.GEOM_GCN_EDGES, folders.OGB_EDGES, f"raw/{folders.OGB_EDGES}"
    found = [path for name in (*names, "ind.*.graph") for path in folder.glob(name)]
    if len(found) != 1:
        raise ReadError(
            folder,
            f"This folder holds {len(found)} Planetoid, Geom-GCN or OGB datasets. Name "
            "the file with the edges.",
        )
    return found[0]


def _has_read(contents: Contents, nodes: Path) -> bool:
    """Geom-GCN's node table comes with its edges, whether or not it is named."""
    return contents.format == "Geom-GCN" and nodes.name == folders.GEOM_GCN_NODES


def _treat_missing(contents: Contents, fill: Fill | None) -> None:
    if contents.features is None:
        return
    x = np.asarray(contents.features, np.float32)
    if not (missing := np.isnan(x)).any():
        return
    if fill:
        mean = np.nansum(x, 0, float) / np.maximum((~missing).sum(0), 1)
        contents.features = np.where(missing, mean * (fill == "mean"), x)
    outcome = {None: "NaN", "mean": "their column's mean", "zero": "0"}[fill]
    contents.notes.append(
        f"Missing features, which are now {outcome}: {missing.sum():,}."
    )
