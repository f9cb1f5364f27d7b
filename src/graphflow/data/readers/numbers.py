"""Cells as numbers, with either decimal mark."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

from graphflow.data.readers.table import Table
from graphflow.threads import for_each

MISSING = "", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-"

_ROWS_AT_ONCE = 2**17
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_GROUPED = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # One thousand or so, or one or so?
_WITH_MARK = {
    mark: rf"[-+]?((\d+|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"(e[-+]?\d+)?"
    for mark, other in (".,", ",.")
}
# Also what is surely meant as a number, and so is refused instead of ignored.
_NUMERIC = r"[-+(]?[$€£]? ?[.,]?\d[\d.,' ]*(e[-+]?\d+)? ?[-)%€]?|[-+]?inf(inity)?"
_DOTTED = r"[\d.]+\.(\d\d?\.\d+|\d+\.\d\d?)"  # Dates, versions and addresses.


def numbers(
    table: Table, columns: Sequence[int], dtype: type = np.float64
) -> Float[np.ndarray, "rows columns"]:
    """NaN where a value is missing. Anything else that is not a number raises."""
    chunks = [chunk for k in columns for chunk in table.cells.column(k).chunks]
    text = pa.chunked_array(chunks, pa.string())
    plain = [] if _may_group_by_points(text, table) else plain_columns(table, columns)
    values: Any = [x for x in plain if x is not None]
    if len(values) < len(columns):
        codes, distinct = pd.factorize(text.to_pandas())
        values = _spelled(_tidy(pd.Series(distinct)), codes, table, columns)[codes]
        values = values.reshape(len(columns), len(table))
    for column, x in zip(columns, values, strict=True):
        for row in np.flatnonzero(np.abs(x) > np.finfo(np.float32).max)[:1]:
            raise table.cell_error(row, column, "is too large to compute with.")
    return np.ascontiguousarray(np.array(values, dtype).T)


def plain_columns(table: Table, columns: Sequence[int]) -> list[np.ndarray | None]:
    """Each one's values, or None unless all are plain. The table remembers them."""
    found = {k: np.empty(len(table)) for k in columns if k not in table.floats}
    starts, failed = range(0, len(table), _ROWS_AT_ONCE), set()
    spans = [(k, slice(at, at + _ROWS_AT_ONCE)) for k in found for at in starts]
    parts = [table.cells.column(k)[rows] for k, rows in spans]

    def parse(part: int) -> None:
        k, rows = spans[part]
        try:
            found[k][rows] = parts[part].cast(pa.float64())
        except pa.ArrowInvalid:
            failed.add(k)

    for_each(parts, parse)
    table.floats.update(found | dict.fromkeys(failed))
    return [table.floats[k] for k in columns]


def is_numeric(column: pa.ChunkedArray) -> bool:
    """Whether at least half of the cells that hold something are meant as numbers."""
    try:
        return column.cast(pa.float64()) is not None
    except pa.ArrowInvalid:
        counts = column.to_pandas().value_counts()
    cells = _tidy(counts.index.to_series())
    numeric = cells.str.fullmatch(_NUMERIC) & ~cells.str.fullmatch(_DOTTED)
    present = counts[~cells.isin(MISSING)].sum()
    return bool(0 < present <= 2 * counts[numeric].sum())


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(_NUMERIC, unicodedata.normalize("NFKC", cell).lower()))


def has_title_over_numbers(table: Table, column: int) -> bool:
    """Whether the first cell is a word, and those below are numbers."""
    cells = table.cells.column(column)
    first = cells[0].as_py().strip().lower()
    is_word = not (is_number(first) or first in MISSING or first in _TRUTHS)
    return is_word and len(cells) > 1 and is_numeric(cells[1:1000])


def has_count_over_words(table: Table, column: int) -> bool:
    """Whether the first row is 0, 1, …, as pandas names columns, and words follow."""
    below = table.cells.column(column)[1:100].to_pylist()
    is_count = table.row(0) == [*map(str, range(len(table.names)))]
    return is_count and any(below) and not any(map(is_number, below))


def _may_group_by_points(text: pa.ChunkedArray, table: Table) -> bool:
    """Semicolons suggest a country where 1.200 is over a thousand."""
    separator, decimal, _ = table.dialect
    doubtful = decimal == "," or (separator == ";" and not decimal)
    return doubtful and pc.any(pc.match_substring(text, ".")).as_py()


def _tidy(cells: pd.Series) -> pd.Series:
    cells = cells.str.normalize("NFKC").str.strip().str.lower().str.replace("−", "-")
    grouped = cells.str.fullmatch(r"[-+]?\d{1,3}([ '’]\d{3})+([.,]\d*)?")
    cells = cells.mask(grouped, cells.str.replace(r"[ '’]", "", regex=True))
    return cells.replace(_TRUTHS)


def _spelled(
    cells: pd.Series, codes: np.ndarray, table: Table, columns: Sequence[int]
) -> np.ndarray:
    """The values of the distinct `cells`, which all share one decimal mark."""

    def refuse(wrong: pd.Series, cause: str) -> None:
        found = wrong.to_numpy(bool)[codes].reshape(len(columns), -1).T
        for row, column in np.argwhere(found)[:1]:
            raise table.cell_error(row, columns[column], cause)

    separator, mark, _ = table.dialect
    valid = {each: cells.str.fullmatch(form) for each, form in _WITH_MARK.items()}
    if mark is None:
        points, commas = valid["."] & ~valid[","], valid[","] & ~valid["."]
        mark = "," if commas.sum() > points.sum() else "."
        if not (points | commas).any():
            doubtful = cells.str.contains(",") | (separator == ";")
            refuse(
                cells.str.fullmatch(_GROUPED) & doubtful,
                "may have a decimal mark or a mark between thousands. Set `decimal` "
                "to '.' or ','.",
            )
    missing = cells.isin(MISSING)
    like = f"-1234{mark}5"
    refuse(~(valid[mark] | missing), f"is not a finite number written like {like}.")
    cells = cells.str.replace("," if mark == "." else ".", "", regex=False)
    cells = cells.str.replace(",", ".").mask(missing, "nan")
    return np.asarray(pa.array(cells).cast(pa.float64()))
