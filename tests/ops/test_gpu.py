"""The GPU's kernel against SciPy. Without a GPU it is interpreted."""

import jax
import numpy as np
import pytest
import scipy.sparse
from examples import normal

from graphflow.ops import gpu, lowerings


@pytest.mark.parametrize("width", [1, 7, 100])
def test_empty_short_and_long_rows_in_lanes(float64, width):
    rng = np.random.default_rng(0)
    lengths = np.concatenate([[0, 700, 0, 90, 90], rng.integers(9, size=145), [300]])
    offsets = np.append(0, lengths.cumsum()).astype(np.int32)
    columns = rng.integers(1, 40, size=offsets[-1], dtype=np.int32)
    values, x = normal(len(columns)), normal(2, 40, width, seed=1)
    x[:, 0] = np.nan  # No entry reads it, though idle threads point there.
    x[1, columns[-1], 0] = np.inf

    result = jax.ShapeDtypeStruct((2, len(lengths), width), x.dtype)
    shared = offsets[None], columns[None], values[None]
    found = gpu.product(result, *shared, x, interpret=not lowerings.has_gpu_kernels())
    matrix = scipy.sparse.csr_array((values, columns, offsets), (len(lengths), 40))
    np.testing.assert_allclose(found, [matrix @ lane for lane in x], atol=1e-11)
