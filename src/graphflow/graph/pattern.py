"""Where a sparse matrix has entries, indexed for the matrix and its transpose."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Int

from graphflow.graph import sorting
from graphflow.graph.arcs import require_size
from graphflow.graph.transfer import to_device


class Pattern(NamedTuple):
    """Entries in row order (CSR), and the same entries in column order (CSC).

    Values are kept apart, in row order, so that they can be differentiated.
    Kernels trust these indices to be in range, and check none.
    """

    row_offsets: Int[Array, " rows+1"]
    rows: Int[Array, " entries"]
    columns: Int[Array, " entries"]
    column_offsets: Int[Array, " columns+1"]
    rows_by_column: Int[Array, " entries"]
    entries_by_column: Int[Array, " entries"]

    @classmethod
    def from_sorted(
        cls,
        rows: Int[np.ndarray, " entries"],
        columns: Int[np.ndarray, " entries"],
        shape: tuple[int, int],
    ) -> "Pattern":
        """Index entries that are sorted by row."""
        rows, columns = np.asarray(rows), np.asarray(columns)
        if rows.ndim != 1 or rows.shape != columns.shape:
            raise ValueError("rows and columns must be flat and equally long.")
        require_size(len(rows), "arcs")
        for name, x, size in ("row", rows, shape[0]), ("column", columns, shape[1]):
            require_size(size, "nodes")
            if len(x) and not 0 <= x.min() <= x.max() < size:
                raise ValueError(f"A {name} is out of range for the shape {shape}.")
        if (rows[1:] < rows[:-1]).any():
            raise ValueError("The entries must be sorted by row.")
        return index_entries(rows.astype(np.int32), columns.astype(np.int32), shape)

    @property
    def matrix_shape(self) -> tuple[int, int]:
        return self.row_offsets.shape[-1] - 1, self.column_offsets.shape[-1] - 1


def index_entries(
    rows: Int[np.ndarray, " entries"],
    columns: Int[np.ndarray, " entries"],
    shape: tuple[int, int],
    symmetric: bool = False,
    reversal: sorting.Reversal | None = None,
) -> Pattern:
    """`Pattern.from_sorted` without its checks. The arrays may be kept."""
    rows, columns = (np.ascontiguousarray(x, np.int32) for x in (rows, columns))
    if symmetric:
        offsets, reverse = reversal or sorting.reverse_arcs(columns, shape[1])
        starts, major, minor, entries = to_device(offsets, rows, columns, reverse)
        return Pattern(starts, major, minor, starts, minor, entries)
    offsets = sorting.offsets_of(rows, shape[0])
    by_column = sorting.transpose(rows, columns, shape[1])
    return Pattern(*to_device(offsets, rows, columns, *by_column))
