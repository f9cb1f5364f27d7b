"""Which columns of a node table are its splits, its labels and its features."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow.compute as pc

from graphflow.data.readers.contents import Contents, listing
from graphflow.data.readers.limits import require_bytes
from graphflow.data.readers.names import classes, could_be_classes
from graphflow.data.readers.numbers import is_numeric, numbers, plain_columns
from graphflow.data.readers.table import Table, key

IDS = "id", "nodeid", "node", "vertexid", "vertex", "name", "nodename"
ROW_NUMBERS = "index", "unnamed0", ""
LABELS = (
    *("label", "labels", "nodelabel", "class", "classlabel", "classid", "labelid"),
    *("target", "y", "category", "community", "modularityclass", "group"),
)
_PARTS = {"train": 0, "training": 0, "test": 2, "testing": 2, "": -1, "na": -1}
_PARTS |= dict.fromkeys(["val", "valid", "validation", "dev"], 1)
_MASKS = "trainmask", "valmask", "testmask"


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

    if features is None:  # All are then parsed, and threads share them best together.
        plain_columns(table, [k for k in range(len(table.names)) if k not in used])

    @functools.cache
    def numeric(k: int) -> bool:
        return table.floats.get(k) is not None or is_numeric(table.cells[k])

    candidates = _label_columns(table, used, label, numeric)
    for column in candidates[:1]:
        labels, contents.class_names, notes = classes(table, column)
        contents.labels = padded(labels, -1)
        contents.notes += [f"Labels are from column {table.names[column]!r}.", *notes]
        used.append(column)

    if features is None:
        # Another spelling of the labels would give the answers away.
        barred = {*used, *candidates, *table.find([*IDS, *ROW_NUMBERS, *_MASKS])}
        others = (k for k in range(len(table.names)) if k not in barred)
        chosen = [k for k in others if _has_lists(table, k) or numeric(k)]
    else:
        chosen = [table.column_named(name) for name in features]
    if len(chosen) == 1 and _has_lists(table, chosen[0]):
        contents.features = padded(_unpack_lists(table, chosen[0]), np.nan)
    elif chosen:
        require_bytes(table.source, 4 * count * len(chosen), "Its features take")
        contents.features = padded(numbers(table, chosen, np.float32), np.nan)
        contents.feature_names = [table.names[k] for k in chosen]
        contents.notes.append(f"Features are from {listing(contents.feature_names)}.")
    contents.notes += table.passed_over(used + chosen)
    return contents


def _label_columns(
    table: Table, used: Sequence[int], label: str | None, numeric: Callable[[int], bool]
) -> list[int]:
    """The column of labels first, then others that may say the same."""
    has_x = bool(table.find(["x"]))  # Then y is a coordinate.
    named = table.find([name for name in LABELS if name != "y" or not has_x])
    # Gephi's Label is a caption: the id again, or text that never repeats.
    is_caption = lambda cells: (
        not is_numeric(cells)
        and (cells.equals(table.cells[0]) or 10 < len(cells) == len(cells.unique()))
    )
    named = [k for k in named if k not in used and not is_caption(table.cells[k])]
    named.sort(key=lambda k: not 1 < len(table.cells[k].unique()) < len(table))
    if label is not None:
        return [table.column_named(label), *named]
    others = [k for k in range(len(table.names)) if k not in used]
    if named or not others:
        return named
    if not table.named and len(others) == 1:
        cells = table.cells[others[0]]
        has_fractions = pc.any(pc.match_substring_regex(cells, r"[.,]\d*[1-9]")).as_py()
        return [] if has_fractions and is_numeric(cells) else others
    text = [
        k
        for k in others
        if not (_has_lists(table, k) or numeric(k)) and could_be_classes(table.cells[k])
    ]
    return text if len(text) == 1 else []


def _parts(table: Table) -> tuple[np.ndarray, list[int]]:
    """Train, validation and test, from three masks or a column that names them."""
    if len(masks := table.find(_MASKS)) == len(_MASKS):
        return numbers(table, masks).T > 0, masks
    for column in table.find(["split", "set", "subset", "partition"]):
        part = table.cells.column(column).to_pandas().map(key).map(_PARTS)
        if key(table.names[column]) != "split" and not (part == 0).any():
            continue
        for row in np.flatnonzero(part.isna())[:1]:
            raise table.cell_error(row, column, "is not train, validation or test.")
        return part.to_numpy() == np.arange(3)[:, None], [column]
    return np.empty(0), []


def _has_lists(table: Table, column: int) -> bool:
    """Geom-GCN keeps all features in one cell, with commas between them."""
    if not key(table.names[column]).startswith("feature"):
        return False
    return bool(
        pc.any(pc.match_substring_regex(table.cells[column], r",.*,|^\[")).as_py()
    )


def _unpack_lists(table: Table, column: int) -> np.ndarray:
    """A list holds every value or, under a header with `feature_amount`, the ones."""
    lists = pc.split_pattern(pc.ascii_trim(table.cells[column], "[]"), ",")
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
