"""Node tables: features, labels and splits, joined to the edges by id."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from graphflow.data.readers.contents import Contents, listing
from graphflow.data.readers.edges import as_list, describe
from graphflow.data.readers.limits import ReadError, require_bytes
from graphflow.data.readers.names import (
    classes,
    could_be_classes,
    fold,
    node_ids,
    suspect_ids,
)
from graphflow.data.readers.numbers import (
    has_title_over_numbers,
    is_number,
    is_numeric,
    numbers,
)
from graphflow.data.readers.table import Dialect, Table, key, read_table

_IDS = "id", "nodeid", "node", "vertexid", "vertex", "name", "nodename", "index", ""
_LABELS = (
    *("label", "labels", "nodelabel", "class", "classlabel", "classid", "labelid"),
    *("target", "y", "category", "community", "group"),
)
_PARTS = {"train": 0, "training": 0, "test": 2, "testing": 2, "": -1, "na": -1}
_PARTS |= dict.fromkeys(["val", "valid", "validation", "dev"], 1)
_MASKS = "trainmask", "valmask", "testmask"
_TOTALS = "total", "totals", "grandtotal", "sum", "average", "mean"


def read_nodes(path: Path, dialect: Dialect, ids: Sequence) -> Table:
    """A node table, for edges between `ids`."""
    is_header = lambda row: any(key(name) in (*_IDS[:-1], "label") for name in row)
    marked = isinstance(ids, list) and any(str(x).startswith(("#", "%")) for x in ids)
    table = read_table(path, dialect, is_header, marked)
    if not table.named and _starts_with_header(table, ids):
        table = table.with_header()
    if not len(table):
        raise ReadError(path, "It has a header, but no nodes.")
    return table


def join(
    contents: Contents,
    table: Table,
    label: str | None = None,
    features: Sequence[str] | None = None,
) -> Contents:
    """The table's nodes in its order, then those that only the edges mention."""
    known = pd.Index(contents.ids, tupleize_cols=False)
    column, listed, position = _match(table, known)
    absent = np.flatnonzero(position < 0)
    _refuse_near_misses(table, listed, known, position)
    position[absent] = len(listed) + np.arange(len(absent))
    extra = (
        known[absent].astype(listed.dtype)
        if listed.dtype.kind != "i"
        else known[absent]
    )
    if extra.dtype.kind != "i":
        listed = listed.astype(str)
    joined = dataclasses.replace(
        contents,
        ids=[*as_list(listed), *extra.tolist()],
        senders=position[contents.senders],
        receivers=position[contents.receivers],
        notes=[*contents.notes],
    )
    # What the source itself says of its nodes holds, unless the table says otherwise.
    moved = np.full(len(joined.ids), -1)
    moved[position] = np.arange(len(position))
    if contents.features is not None:
        joined.features = np.where(moved[:, None] < 0, np.nan, contents.features[moved])
    if contents.labels is not None:
        joined.labels = np.where(moved < 0, -1, contents.labels.ravel()[moved])
    joined.masks = {
        name: np.logical_and(np.asarray(masks)[..., moved], moved >= 0)
        for name, masks in contents.masks.items()
    }
    if listed.dtype.kind != known.dtype.kind == "i":
        joined.notes += suspect_ids(table.source, listed)
    if len(absent):
        joined.notes.append(
            "Nodes that the node table lacks have no label and no features: "
            f"{listing(extra.tolist())}."
        )
    return with_attributes(joined, table, [column], label, features)


def with_attributes(
    contents: Contents,
    table: Table,
    used: Sequence[int],
    label: str | None = None,
    features: Sequence[str] | None = None,
) -> Contents:
    """Fill in what the table's columns say of the first `len(table)` nodes."""
    count, used = len(contents.ids), [*used]
    padded = lambda x, fill: np.concatenate(
        [x, np.full((count - len(x), *x.shape[1:]), fill, x.dtype)]
    )
    parts, split_columns = _parts(table)
    if split_columns:
        contents.masks["given"] = [[padded(part, False)] for part in parts]
    used += split_columns

    candidates = _label_columns(table, used, label)
    for column in candidates[:1]:
        labels, contents.class_names, notes = classes(table, column)
        contents.labels = padded(labels, -1)
        contents.notes += [f"Labels are from column {table.names[column]!r}.", *notes]
        used.append(column)

    if features is None:
        # Another spelling of the labels would give the answers away.
        barred = {*used, *candidates, *table.find(_IDS)}
        others = (k for k in range(len(table.names)) if k not in barred)
        chosen = [
            k for k in others if _has_lists(table, k) or is_numeric(table.cells[k])
        ]
    else:
        chosen = [table.column_named(name) for name in features]
    if len(chosen) == 1 and _has_lists(table, chosen[0]):
        contents.features = padded(_unpack_lists(table, chosen[0]), np.nan)
    elif chosen:
        require_bytes(table.source, 4 * count * len(chosen), "Its features take")
        contents.features = padded(numbers(table, chosen, np.float32), np.nan)
        contents.feature_names = [table.names[k] for k in chosen]
        contents.notes.append(f"Features are from {listing(contents.feature_names)}.")
    contents.notes += describe(table, used + chosen)
    return contents


def _starts_with_header(table: Table, ids: Sequence) -> bool:
    first = table.row(0)
    if not first[0] or any(has_title_over_numbers(table, k) for k in range(len(first))):
        return first[0] not in map(str, ids)
    if any(map(is_number, first)):
        return (
            len(first) > 2
            and first[1:] == [*map(str, range(len(first) - 1))]
            and (first[0] not in map(str, ids) and not is_number(first[0]))
        )
    recurs = (
        pc.index(cells[1:], cell).as_py() >= 0
        for cells, cell in zip(table.cells.columns, first, strict=True)
    )
    return first[0] not in map(str, ids) and not any(recurs)


def _match(table: Table, known: pd.Index) -> tuple[int, pd.Index, np.ndarray]:
    """The column of ids, those ids, and the row of each known id or else -1."""
    found, errors = [], []
    for column in dict.fromkeys([*table.find(_IDS), 0]):
        try:
            listed = _distinct_ids(table, column)
        except ReadError as error:
            errors.append(error)
            continue
        both_whole = listed.dtype.kind == known.dtype.kind == "i"
        rows, wanted = (x if both_whole else x.astype(str) for x in (listed, known))
        position = rows.get_indexer(wanted)
        if (position >= 0).any() and not errors:
            return column, listed, position
        found.append((column, listed, position))
    for column, listed, position in found:
        if (position >= 0).all():
            return column, listed, position
    if errors:
        raise errors[0]
    column, listed, _ = found[0]
    raise table.error(
        0,
        f"No id in column {table.names[column]!r} ({listing(listed.tolist(), 3)}) is "
        f"an id of the graph ({listing(known.tolist(), 3)}). Call the column of ids "
        "'id', and spell them as the edges do.",
    )


def _distinct_ids(table: Table, column: int) -> pd.Index:
    (codes,), ids = node_ids(table, [column])
    for row in np.flatnonzero(pd.Series(codes).duplicated())[:1]:
        earlier = table.place(int(np.argmax(codes == codes[row])))
        raise table.cell_error(row, column, f"is already the id at {earlier}.")
    return pd.Index(ids.to_numpy()[codes] if ids.dtype.kind == "i" else ids[codes])


def _refuse_near_misses(
    table: Table, listed: pd.Index, known: pd.Index, position: np.ndarray
) -> None:
    """A node without edges and a node without a row may be one, spelled two ways."""
    rows = np.setdiff1d(np.arange(len(listed)), position, assume_unique=True)
    lonely, absent = listed[rows], known[position < 0]
    if len(rows) and rows[-1] == len(listed) - 1 and key(str(lonely[-1])) in _TOTALS:
        cause = f"{lonely[-1]!r} has no edges, and looks like a row of totals. "
        raise table.error(rows[-1], cause + "Remove it, or move it up if it is a node.")
    loosely = lambda ids: fold(ids.to_series()).str.replace(
        r"^0+|[ ,.]", "", regex=True
    )
    for k in np.flatnonzero(loosely(lonely).isin(loosely(absent)))[:1]:
        twin = absent[loosely(absent) == loosely(lonely).iloc[k]].tolist()[0]
        cause = f"The edges spell {lonely.tolist()[k]!r} as {twin!r}. Spell both alike."
        raise table.error(rows[k], cause)
    if len(absent) == 1 and listed.dtype.kind == known.dtype.kind == "i":
        shift = known.min() - listed.min()
        if abs(shift) == 1 and known.max() - listed.max() == shift:
            raise ReadError(
                table.source,
                f"Its ids count from {listed.min()}, and those of the edges from "
                f"{known.min()}. Number both alike.",
            )


def _label_columns(table: Table, used: Sequence[int], label: str | None) -> list[int]:
    """The column of labels first, then others that may say the same."""
    has_x = bool(table.find(["x"]))  # Then y is a coordinate.
    named = table.find([name for name in _LABELS if name != "y" or not has_x])
    # Gephi's Label is a caption: text that never repeats.
    is_caption = lambda cells: (
        len(cells) > 10 and not is_numeric(cells) and len(cells.unique()) == len(cells)
    )
    named = [k for k in named if k not in used and not is_caption(table.cells[k])]
    if label is not None:
        return [table.column_named(label), *named]
    others = [k for k in range(len(table.names)) if k not in used]
    if named or not others:
        return named
    if not table.named and len(others) == 1:
        has_fractions = pc.match_substring_regex(
            table.cells[others[0]], r"[.,]\d*[1-9]"
        )
        return [] if pc.any(has_fractions).as_py() else others
    text = [
        k
        for k in others
        if not _has_lists(table, k) and could_be_classes(table.cells[k])
    ]
    return text if len(text) == 1 else []


def _parts(table: Table) -> tuple[np.ndarray, list[int]]:
    """Train, validation and test, from one column that names them or from three masks."""
    if len(masks := table.find(_MASKS)) == len(_MASKS):
        return numbers(table, masks).T > 0, masks
    for column in table.find(["split"]):
        part = table.cells.column(column).to_pandas().map(key).map(_PARTS)
        for row in np.flatnonzero(part.isna())[:1]:
            raise table.cell_error(row, column, "is not train, validation or test.")
        return part.to_numpy() == np.arange(3)[:, None], [column]
    return np.empty(0), []


def _has_lists(table: Table, column: int) -> bool:
    """Geom-GCN keeps all features in one cell, with commas between them."""
    if not key(table.names[column]).startswith("feature"):
        return False
    return bool(pc.any(pc.match_substring_regex(table.cells[column], ",.*,")).as_py())


def _unpack_lists(table: Table, column: int) -> np.ndarray:
    """A list holds every value or, under a header with `feature_amount`, the ones."""
    lists = pc.split_pattern(table.cells.column(column), ",")
    rows = np.asarray(pc.list_parent_indices(lists))
    items = dataclasses.replace(
        table,
        cells=table.cells.from_arrays([pc.list_flatten(lists)], [table.names[column]]),
        places=np.asarray(table.places)[rows],
    )
    values, lengths = numbers(items, [0])[:, 0], np.bincount(rows)
    if not (amount := re.search(r"feature_amount:(\d+)", table.names[column])):
        for row in np.flatnonzero(lengths != lengths[0])[:1]:
            cause = f"Expected {lengths[0]} features, but found {lengths[row]}."
            raise table.error(row, cause)
        return values.reshape(len(table), -1).astype(np.float32)
    for k in np.flatnonzero((values < 0) | (values % 1 > 0))[:1]:
        raise items.cell_error(k, 0, "is not the index of a feature.")
    rows, values = rows[~np.isnan(values)], values[~np.isnan(values)]
    width = max(int(amount[1]), int(values.max()) + 1)
    require_bytes(table.source, 4 * len(table) * width, "Its features take")
    features = np.zeros((len(table), width), np.float32)
    features[rows, values.astype(int)] = 1
    return features
