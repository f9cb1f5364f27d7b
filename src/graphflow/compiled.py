"""What the Numba kernels that walk a graph on the host share."""

from typing import Any

import numba
import numpy as np
import scipy.sparse
from jaxtyping import Float, Int
from numba.cpython.unsafe import numbers
from numba.extending import register_jitable

Vector = Float[np.ndarray, " nodes"]
Indices = Int[np.ndarray, " _"]

_njit: Any = numba.njit  # Its annotation lacks some options.

plain_kernel = _njit(cache=True, nogil=True, no_cfunc_wrapper=True)
# Sums may be reordered, and so vectorised.
kernel = _njit(
    cache=True,
    nogil=True,
    error_model="numpy",
    fastmath={"reassoc", "contract"},
    no_cfunc_wrapper=True,
)
# For kernels that allocate nothing, and so need not count references.
bare_kernel = _njit(
    cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False
)
# For what a kernel calls in its inner loop, where counting references would dominate.
helper = register_jitable(_nrt=False)
trailing_zeros: Any = numbers.trailing_zeros


def unsigned_indices(matrix: scipy.sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and indices for Numba, which then need not test for negative ones."""
    return matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)


@register_jitable
def doubled(values: np.ndarray) -> np.ndarray:
    longer = np.empty(2 * len(values), values.dtype)
    for k in range(len(values)):
        longer[k] = values[k]
    return longer
