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
    ) -> "Pattern":
        """Index in-range entries that are already sorted by row."""
        offsets = np.append(0, np.cumsum(np.bincount(rows, minlength=shape[0])))
        entries = np.arange(len(rows), dtype=np.int32)
        csc = scipy.sparse.csr_array((entries, columns, offsets), shape).tocsc()
        parts = offsets, rows, columns, csc.indptr, csc.indices, csc.data
        # Concrete even inside jit, so that the structure stays readable there.
        with jax.ensure_compile_time_eval():
            return cls(*(jax.device_put(part.astype(np.int32)) for part in parts))

    @property
    def matrix_shape(self) -> tuple[int, int]:
        return self.row_offsets.shape[-1] - 1, self.column_offsets.shape[-1] - 1
