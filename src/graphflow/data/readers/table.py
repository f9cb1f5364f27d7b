"""A table of text cells that knows where each of its rows came from."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from graphflow.data.readers import layout
from graphflow.data.readers.contents import listing
from graphflow.data.readers.layout import SEPARATORS, IsHeader, Layout
from graphflow.data.readers.limits import ReadError, read_text
from graphflow.data.readers.strings import may_be_blank
from graphflow.files import GUARDED_FORMULA

Decimal = Literal[".", ","]


class Dialect(NamedTuple):
    """What the user says about a text table. The rest is found from the file."""

    separator: str | None = None
    decimal: Decimal | None = None
    encoding: str | None = None


@dataclasses.dataclass(frozen=True)
class Table:
    source: object
    cells: pa.Table
    places: Sequence[Any] | np.ndarray
    """The line of each row, or whatever else `unit` says."""
    unit: str = "line"
    named: bool = True
    """If not, the columns are called 1, 2, 3 and so on."""
    dialect: Dialect = dataclasses.field(default_factory=Dialect)
    comments: Sequence[str] = ()
    titles: int = 0

    @classmethod
    def from_frame(
        cls, source: object, frame: pd.DataFrame, unit: str = "row"
    ) -> "Table":
        text = frame.astype("string").fillna("")
        columns = [pa.array(column, pa.string()) for _, column in text.items()]
        cells = pa.table(columns, list(map(str, frame.columns)))
        return cls(source, cells, frame.index, unit, dialect=Dialect(decimal="."))

    @functools.cached_property
    def names(self) -> list[str]:
        return self.cells.column_names

    @functools.cached_property
    def floats(self) -> dict[int, np.ndarray | None]:
        """What `numbers.plain_columns` has found so far."""
        return {}

    def __len__(self) -> int:
        return self.cells.num_rows

    def row(self, k: int) -> list[str]:
        return [column[k].as_py().strip() for column in self.cells.columns]

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"

    def error(self, row: int, cause: str) -> ReadError:
        return ReadError(self.source, cause, self.place(row))

    def cell_error(self, row: int, column: int, cause: str) -> ReadError:
        cell = self.cells[int(column)][row].as_py()
        return self.error(row, f"{cell!r} in column {self.names[column]!r} {cause}")

    def find(self, names: Sequence[str]) -> list[int]:
        """The columns that have one of these `key`s, in the order of `names`."""
        keys = list(map(key, self.names))
        return [k for name in names for k, each in enumerate(keys) if each == name]

    def column_named(self, name: str) -> int:
        if name in self.names:
            return self.names.index(name)
        for column in self.find([key(name)]):
            return column
        shown = listing(self.names, most=20)
        raise ReadError(self.source, f"It has no column {name!r}, only {shown}.")

    def passed_over(self, used: Sequence[int]) -> list[str]:
        """Notes on the other columns, and on the title."""
        name = getattr(self.source, "name", self.source)
        ignored = [self.names[k] for k in sorted({*range(len(self.names))} - {*used})]
        notes = [f"Ignored columns of {name}: {listing(ignored)}."] * bool(ignored)
        if self.titles:
            notes.append(f"Title rows skipped in {name}: {self.titles}.")
        return notes

    def without_title(self) -> Self:
        """Drop a first row that is one word, which a spreadsheet pads with cells."""
        if self.named or min(self.cells.shape) < 2:
            return self
        first, *others = self.row(0)
        if any(others) or re.fullmatch(layout.NUMBER, first):
            return self
        return dataclasses.replace(
            self, cells=self.cells[1:], places=self.places[1:], titles=self.titles + 1
        )

    def with_header(self) -> Self:
        """The first row becomes the names."""
        cells = self.cells.slice(1).rename_columns([*map(_name, self.row(0))])
        return dataclasses.replace(
            self, cells=cells, places=self.places[1:], named=True
        )

    def take(self, rows: np.ndarray) -> Self:
        places = np.asarray(self.places)[rows]
        return dataclasses.replace(self, cells=self.cells.take(rows), places=places)


def _name(cell: str) -> str:
    return re.sub(GUARDED_FORMULA, r"\1", cell.strip())


def key(name: str) -> str:
    """A column's name without what people vary: case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def read_table(
    path: Path,
    dialect: Dialect,
    is_header: IsHeader = lambda row: False,
    marked_ids: bool = False,
    text: bytes | None = None,
) -> Table:
    """The rows of a file, or of the `text` that was read from it.

    A header is taken off only if `is_header` knows it.
    """
    text = read_text(path, dialect.encoding) if text is None else text
    text = _without_attribute_dicts(text)
    separator = dialect.separator or layout.find_separator(text, is_header)
    text, comments = layout.split_comments(path, text, separator, is_header, marked_ids)
    shape = layout.find_layout(path, text, separator, is_header, comments)
    try:
        columns, lines = _parse_regular(text, separator, shape)
    except pa.ArrowInvalid:
        columns, lines = _parse_any(path, text, separator, shape)
    for end in () if shape.names else (-1, 0):
        while len(columns) > 1 and _is_empty(columns[end]):
            columns.pop(end)
    names = shape.names or [str(k + 1) for k in range(len(columns))]
    return Table(
        path,
        pa.table(columns, [*map(_name, names)]),
        lines,
        named=shape.names is not None,
        dialect=dialect._replace(separator=separator),
        comments=comments,
        titles=shape.titles,
    )


def _parse_regular(text: bytes, separator: str, shape: Layout) -> tuple[list, Any]:
    """The quick way, for one row a line and just one separator between cells."""
    start = 0
    for _ in range(shape.above):
        start = text.find(b"\n", start) + 1 or len(text)
    if separator == " " and b"\t" in text:
        text = text.replace(b"\t", b" ")
    names = list(map(str, range(shape.width)))
    cells = pyarrow.csv.read_csv(
        pa.py_buffer(text).slice(start),
        pyarrow.csv.ReadOptions(column_names=names),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )
    if text.find(b'"', start) >= 0:
        count = text.count(b"\n", start) + (not text.endswith(b"\n"))
        if count != len(cells) or f'{separator} "'.encode() in text:
            raise pa.ArrowInvalid("Quoted cells span lines, or follow a space.")
    lines: Any = range(shape.above + 1, shape.above + 1 + len(cells))
    if may_be_blank(cells[0]):
        joined = pc.binary_join_element_wise(*cells.columns, "")
        filled = pc.not_equal(pc.ascii_trim_whitespace(joined), "")
        cells, lines = cells.filter(filled), np.flatnonzero(filled) + lines.start
    return cells.columns, lines


def _parse_any(
    path: Path, text: bytes, separator: str, shape: Layout
) -> tuple[list, Any]:
    cells, width = [], shape.width
    lines: list[int] = []
    for line, row in layout.rows(path, text, separator, shape.above):
        if len(row) != width and (len(row) < width or "".join(row[width:]).strip()):
            between = SEPARATORS.get(separator, repr(separator))
            hint = "" if lines else " If this is a title, start it with '# '."
            raise ReadError(
                path,
                f"Expected {width} cells with {between} between them, but found "
                f"{len(row)}: {separator.join(row)[:60]!r}.{hint}",
                f"line {line}",
            )
        cells += row[:width]
        lines.append(line)
    columns = (pa.chunked_array([cells[k::width]], pa.string()) for k in range(width))
    return list(columns), lines


def _without_attribute_dicts(text: bytes) -> bytes:
    """NetworkX writes "a b {}" and "a b {'weight': 2}"."""
    if not re.match(rb"\S+ \S+ \{.*\}$", text[:1000].partition(b"\n")[0]):
        return text
    text = re.sub(rb"(?m) \{.*'weight': (?:np\.\w+\()?([^,})]*).*\}$", rb" \1", text)
    return re.sub(rb"(?m) \{.*\}$", b" 1", text)


def _is_empty(column: pa.ChunkedArray) -> bool:
    return column[0].as_py() == "" and pc.max(column).as_py() == ""
