"""Where a sparse matrix has entries, indexed for the matrix and its transpose."""

from typing import NamedTuple

import jax
import numpy as np
import scipy.sparse
from jaxtyping import Array, Int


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
        symmetric: bool = False,
    ) -> "Pattern":
        """Index in-range entries that are already sorted by row."""
        rows, columns = (np.array(ends, np.int32) for ends in (rows, columns))
        offsets = np.searchsorted(rows, np.arange(shape[0] + 1, dtype=np.int32))
        offsets, entries = (
            offsets.astype(np.int32),
            np.arange(len(rows), dtype=np.int32),
        )
        csc = scipy.sparse.csr_array((entries, columns, offsets), shape).tocsc()
        put = lambda *parts: jax.device_put([np.asarray(p, np.int32) for p in parts])
        # Concrete even inside jit, so that the structure stays readable there.
        with jax.ensure_compile_time_eval():
            by_row = put(offsets, rows, columns)
            by_column = by_row[::2] if symmetric else put(csc.indptr, csc.indices)
            return cls(*by_row, *by_column, *put(csc.data))

    @property
    def matrix_shape(self) -> tuple[int, int]:
        return self.row_offsets.shape[-1] - 1, self.column_offsets.shape[-1] - 1


def counting_order(
    values: Int[np.ndarray, " entries"], bound: int
) -> Int[np.ndarray, " entries"]:
    """The stable order of values below `bound`, in linear time.

    >>> counting_order(np.array([2, 0, 2, 1]), 3).tolist()
    [1, 3, 0, 2]
    """
    positions = np.arange(len(values), dtype=np.int32)
    row = positions, np.ascontiguousarray(values), np.array([0, len(values)], np.int32)
    return scipy.sparse.csr_array(row, (1, bound)).tocsc().data
