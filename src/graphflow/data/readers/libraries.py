"""What SciPy and NetworkX parse, and the graph objects of other libraries."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lazy_loader
import numpy as np
import pandas as pd
import scipy.io

from graphflow.data.readers.attributes import with_attributes
from graphflow.data.readers.contents import Contents
from graphflow.data.readers.edges import Weight
from graphflow.data.readers.limits import (
    ReadError,
    line_at,
    read_bytes,
    read_text,
    require_bytes,
    require_nodes,
)
from graphflow.data.readers.numbers import numbers
from graphflow.data.readers.table import Table
from graphflow.graph import Graph

networkx = lazy_loader.load("networkx")


def read_matrix_market(path: Path, encoding: str | None) -> Contents:
    text = read_text(path, encoding).lstrip()
    if not re.fullmatch(rb"\S\n", text[-2:]):  # A long text is slow to copy.
        text = text.rstrip() + b"\n"
    # SciPy would read 0,5 as 0.
    if comma := b"," in text and re.search(rb"(?m)^[^%\n]*,", text):
        cause = "Matrix Market has no commas. Write numbers like 1234.5."
        raise ReadError(path, cause, line_at(text, comma.start()))
    try:
        *shape, entries, _, _, _ = scipy.io.mminfo(io.BytesIO(text))
        require_nodes(path, max(shape))
        require_bytes(path, 8 * entries, "The entries that it declares take")
        matrix = scipy.io.mmread(io.BytesIO(text), spmatrix=False)
    except ReadError:
        raise
    except (ValueError, OverflowError) as error:
        line, cause = re.fullmatch(r"(?s)(?:(Line \d+): )?(.*)", str(error)).groups("")  # type: ignore[union-attr]
        raise ReadError(path, cause, line.lower()) from error
    contents = Contents.from_matrix(path, "Matrix Market", matrix)
    contents.ids = range(1, shape[0] + 1)
    return contents


def read_graphml(path: Path) -> Any:
    content = io.BytesIO(read_bytes(path))
    try:
        return networkx.read_graphml(content)
    except (SyntaxError, networkx.NetworkXError, ValueError, KeyError) as error:
        raise ReadError(path, f"It is not sound GraphML: {error}.") from error


def read_gml(path: Path, encoding: str | None) -> Any:
    """Nodes are named by their labels if those are all there and all differ."""
    text = read_text(path, encoding).decode()
    # Files list parallel edges without declaring them, and NetworkX would refuse those.
    text = re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
    try:
        g = networkx.parse_gml(text, label=None)
    except (networkx.NetworkXError, ValueError, TypeError, AttributeError) as error:
        cause = re.sub(r"at \((\d+), \d+\)", r"at line \1", str(error))
        raise ReadError(path, f"It is not sound GML: {cause}.") from error
    labels = networkx.get_node_attributes(g, "label")
    if len(set(map(str, labels.values()))) == len(g):
        for _, attributes in g.nodes(data=True):
            del attributes["label"]
        g = networkx.relabel_nodes(g, labels)
    return g


def from_networkx(
    source: object,
    format: str,
    g: Any,
    weight: Weight,
    label: str | None,
    features: Sequence[str] | None,
) -> Contents:
    """Attributes of nodes are read as the columns of a node table."""
    position = {node: k for k, node in enumerate(g)}
    edges = list(g.edges(data=True))
    ends = np.array([(position[i], position[j]) for i, j, _ in edges], int)
    contents = Contents(
        source,
        format,
        list(g),
        ends.reshape(-1, 2).T,
        directed=g.is_directed(),
        duplicates="sum",
    )
    by_ends = [f"{i!r} to {j!r}" for i, j, _ in edges]
    table = _table(source, [row for *_, row in edges], by_ends, "edge", g)
    named = [table.column_named(weight)] if isinstance(weight, str) else []
    for column in [] if weight is False else named or table.find(["weight"])[:1]:
        weights = numbers(table, [column])[:, 0]
        contents.weights = np.where(np.isnan(weights), 1, weights)
        contents.notes.append(
            f"Weights are from the attribute {table.names[column]!r}; edges without "
            f"it, which weigh 1: {np.isnan(weights).sum():,}."
        )
    rows = [_with_vectors_spread(row) for _, row in g.nodes(data=True)]
    table = _table(source, rows, list(map(repr, g)), "node", g)
    return with_attributes(contents, table, [], label, features)


def from_object(source: Any) -> Contents:
    """A SciPy matrix, a `Graph`, or jraph's or PyG's graph with what its nodes hold."""
    name = type(source).__name__
    if scipy.sparse.issparse(source):
        return Contents.from_matrix(name, "SciPy", source)
    if isinstance(source, Graph):
        graph, arrays = source, {}
    elif hasattr(source, "n_node"):
        graph, arrays = Graph.from_jraph(source), {"x": source.nodes}
    elif hasattr(source, "edge_index"):
        names = "x", "y", "train_mask", "val_mask", "test_mask"
        graph = Graph.from_pyg(source)
        arrays = {name: getattr(source, name, None) for name in names}
    else:
        raise TypeError(f"Expected a path, a table or a graph, not a {name}.")
    if graph.padded or graph.num_graphs > 1:
        raise ReadError(name, "Expected one graph, without padding.")
    arrays = {
        key: np.asarray(x.detach().cpu() if hasattr(x, "detach") else x)
        for key, x in arrays.items()
        if hasattr(x, "shape")
    }
    count = graph.num_nodes
    masks = [x.reshape(count, -1).T for key, x in arrays.items() if "mask" in key]
    return Contents(
        name,
        name,
        graph.node_ids or range(count),
        graph.edges.T,
        np.asarray(graph.edge_weights),
        graph.directed,
        features=arrays["x"].reshape(count, -1) if "x" in arrays else None,
        labels=arrays.get("y"),
        masks={"given": np.broadcast_arrays(*masks)} if len(masks) == 3 else {},
    )


def _table(source: object, rows: list, places: list[str], unit: str, g: Any) -> Table:
    defaults = g.graph.get(f"{unit}_default", {})
    frame = pd.DataFrame([defaults | row for row in rows], places, dtype=object)
    return Table.from_frame(source, frame, unit)


def _with_vectors_spread(row: dict[str, Any]) -> dict[str, Any]:
    spread: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, list | tuple | np.ndarray):
            spread |= {f"{name}_{k}": item for k, item in enumerate(value)}
        else:
            spread[name] = value
    return spread
