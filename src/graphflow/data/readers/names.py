"""Cells as the names of nodes and classes."""

import re
import warnings
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from graphflow.data.readers.contents import listing
from graphflow.data.readers.numbers import MISSING, numbers
from graphflow.data.readers.strings import natural_numbers, sort_order
from graphflow.data.readers.table import Table
from graphflow.files import GUARDED_FORMULA
from graphflow.graph import loops
from graphflow.graph.arcs import MAX_SIZE
from graphflow.graph.sorting import gather
from graphflow.threads import for_each

Codes = Int[np.ndarray, " rows"]

ID_SUFFIX = r"[ _](id|name)$|I[Dd]$"

# 12, 12.0 and NumPy's 1.2e+01, but not 012.
_WHOLE = r"(0|-?[1-9]\d{0,17})(\.0+)?|-?\d(\.\d+)?[eE]\+0\d"
_ROUNDED = r"\d[.,]\d{1,5}E\+[1-9]\d"
_LOOKUP_PER_ROW = 4
_MANY_CELLS = 4_000_000  # Fewer do not repay loading a compiled kernel.


def node_ids(table: Table, columns: Sequence[int]) -> tuple[list[Codes], pd.Index]:
    """Each column as positions in the sorted ids: integers if all are, or else text."""
    cells = [table.cells.column(k) for k in columns]
    whole = [x for x in map(natural_numbers, cells) if x is not None]
    if len(whole) == len(cells):
        return numbered(whole)
    text = pa.chunked_array([chunk for c in cells for chunk in c.chunks], pa.string())
    codes, spellings = _encoded(text)
    ids = clean(spellings)
    for wrong, cause in [
        (ids == "", "is not an id: the cell is empty."),
        (ids.str.fullmatch(_ROUNDED), "was rounded by a spreadsheet. Save it as text."),
        (
            ids.str.contains("\n", regex=False),
            "spans lines. Is a quotation mark missing?",
        ),
    ]:
        if wrong.any():
            column, row = divmod(wrong.to_numpy(bool)[codes].argmax(), len(table))
            raise table.cell_error(row, columns[column], cause)
    ranks, ids = _ranked(_as_integers(ids))
    return np.split(gather(ranks, codes), len(columns)), pd.Index(ids)


def suspect_ids(source: object, ids: pd.Index) -> list[str]:
    """Warn of what may be a slip. It may also be meant, so no id is changed."""
    if ids.dtype.kind == "i":
        return []
    names, notes = pd.Series(ids), []
    words = names[~names.str.isdecimal()]
    if 0 < len(words) < len(names) / 4:
        notes.append(f"Most ids are numbers, but not {listing(words.tolist())}.")
    folded = fold(names)
    twins = folded if (folded != names).any() else folded[:0]
    for spelling in twins[twins.duplicated()][:1]:
        alike = listing(names[folded == spelling].tolist())
        notes.append(f"Ids such as {alike} look alike, but are different nodes.")
    for note in notes:
        warnings.warn(f"{source}: {note}", stacklevel=2)
    return notes


def classes(table: Table, column: int) -> tuple[Codes, list[Hashable], list[str]]:
    """Labels from 0, with -1 where there is none; the classes' names; and notes."""
    codes, spellings = _encoded(table.cells.column(column))
    names = clean(spellings)
    missing = names.str.lower().isin(set(MISSING) - {"none", "-"})
    if names[names != ""].str.fullmatch("[A-Z]{2}").sum() == (names != "").sum() > 1:
        missing &= names != "NA"  # Among such codes, it is a place.
    present = names[~missing]
    if present.str.fullmatch(r"[-+]?[\d.,]+([eE][-+]\d+)?|None|-").all() and not (
        present.str.match(r"0\d|.*\..*\.").any()
    ):
        present = _class_numbers(table, column, codes, len(names))
        notes: list[str] = []
    else:
        if not (present == "+").any():
            present = present[~present.isin(["-", "-1"])]
        present, notes = _one_spelling_each(present, np.bincount(codes))
    order, found = pd.factorize(present.reindex(names.index), sort=True)
    found = found.astype(np.int64) if found.dtype.kind == "f" else found
    return order[codes], found.tolist(), notes


def could_be_classes(column: pa.ChunkedArray) -> bool:
    """Whether a column of text repeats, unlike names and remarks."""
    return 1 < pc.count_distinct(column).as_py() < len(column)


def clean(cells: pd.Series) -> pd.Series:
    """Without surrounding spaces and the apostrophe that guards a formula, in NFC."""
    cells = cells.str.strip()
    if not pc.all(pc.string_is_ascii(pa.array(cells))).as_py():
        cells = cells.str.normalize("NFC")
    if cells.str.startswith("'").any():
        cells = cells.str.replace(GUARDED_FORMULA, r"\1", regex=True)
    return cells


def fold(names: pd.Series) -> pd.Series:
    """What is left if letter case, letter width and a final period do not count."""
    names = names.astype("string[pyarrow]")
    if not pc.all(pc.string_is_ascii(pa.array(names))).as_py():
        names = names.str.normalize("NFKC")
    return names.str.lower().str.rstrip(".")


def shape(name: str) -> str:
    """What numbered or lettered names have in common.

    >>> shape("n12"), shape("q"), shape("ann")
    ('n0', 'a', 'ann')
    """
    return re.sub(r"\d+", "0", re.sub(r"^\w$", "a", name.strip()))


def _encoded(text: pa.ChunkedArray) -> tuple[Codes, pd.Series]:
    """Each cell's position among the distinct cells, and those."""
    encoded = None
    if len(text) > _MANY_CELLS:
        from graphflow.data.readers.hashing import encode

        encoded = encode(text)
    codes, values = encoded or pd.factorize(pd.array(text, "string[pyarrow]"))
    return codes, pd.Series(values, dtype="string[pyarrow]")


def _ranked(ids: pd.Series) -> tuple[Codes, pd.Series]:
    """Each one's position among the sorted and distinct ids, and those."""
    if ids.dtype.kind == "i":
        order = ids.to_numpy().argsort()
    else:
        order = sort_order(pa.chunked_array(pa.array(ids)).combine_chunks())
    in_order = ids.array.take(order)
    is_first = np.append(True, np.asarray(in_order[1:] != in_order[:-1], bool))
    ranks = np.empty(len(ids), np.int32)
    ranks[order] = is_first.cumsum() - 1
    return ranks, in_order[is_first]


def numbered(columns: list[np.ndarray]) -> tuple[list[Codes], pd.Index]:
    """As `node_ids`, for columns of natural numbers."""
    size = max(int(values.max(initial=-1)) for values in columns) + 1
    if size > min(_LOOKUP_PER_ROW * len(columns[0]), MAX_SIZE):
        codes, ids = pd.factorize(np.concatenate(columns), sort=True)
        return np.split(codes, len(columns)), pd.Index(ids, np.int64)
    columns = [values.astype(np.int32, copy=False) for values in columns]
    counts = np.zeros((len(columns), size), np.uint32)
    for_each(columns, lambda k: loops.count(columns[k].view(np.uint32), 0, counts[k]))
    if (used := counts.any(0)).all():
        return columns, pd.RangeIndex(size)
    position = np.cumsum(used, dtype=np.int32) - 1
    return [gather(position, x) for x in columns], pd.Index(np.flatnonzero(used))


def _as_integers(ids: pd.Series) -> pd.Series:
    if not all(part.str.fullmatch(_WHOLE).all() for part in (ids[:100], ids)):
        return ids
    if ids.str.contains("+", regex=False).any():
        values = ids.astype(float)
        is_exact = not (values % 1).any() and values.abs().max() < 2**53
        return values.astype(np.int64) if is_exact else ids
    return ids.str.replace(r"\.0+", "", regex=True).astype(np.int64)


def _class_numbers(table: Table, column: int, codes: Codes, count: int) -> pd.Series:
    values = numbers(table, [column])[:, 0]
    for row in np.flatnonzero(values % 1 > 0)[:1]:
        raise table.cell_error(
            row, column, "is not a class. Set `label` to the column with the classes."
        )
    by_code = pd.Series(np.nan, range(count))
    by_code.iloc[codes] = values
    is_sign = set(by_code.dropna()) == {-1, 1}
    return by_code if is_sign else by_code.mask(by_code == -1)


def _one_spelling_each(
    names: pd.Series, counts: np.ndarray
) -> tuple[pd.Series, list[str]]:
    """The commonest spelling stands for all. Codes as short as Aa and aa stay apart."""
    keys = fold(names).where(names.str.len() > 2, names)
    common_first = names.index[np.argsort(-counts[names.index], kind="stable")]
    chosen = names[common_first].groupby(keys[common_first]).transform("first")
    changed = chosen.index[chosen != names[common_first]]
    return chosen, [f"The label {names[k]!r} counts as {chosen[k]!r}." for k in changed]
