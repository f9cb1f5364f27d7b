"""Where a sparse matrix has entries, indexed for the matrix and its transpose."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int

from graphflow.graph.sorting import stable_order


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
        rows, columns = np.array(rows, np.int32), np.array(columns, np.int32)
        by_row = [_offsets(rows, shape[0]), rows, columns]
        order, sorted_columns = stable_order(columns)
        # Concrete even inside jit, so that the structure stays readable there.
        with jax.ensure_compile_time_eval():
            by_row = jax.device_put(by_row)
            by_column = by_row[::2]
            if not symmetric:
                by_column = [_offsets(sorted_columns, shape[1]), rows[order]]
            return cls(*by_row, *jax.device_put([*by_column, order.copy()]))

    @property
    def matrix_shape(self) -> tuple[int, int]:
        return self.row_offsets.shape[-1] - 1, self.column_offsets.shape[-1] - 1


def _offsets(
    indices: Int[np.ndarray, " entries"], count: int
) -> Int[np.ndarray, " count+1"]:
    return indices.searchsorted(np.arange(count + 1, dtype=np.int32)).astype(np.int32)
