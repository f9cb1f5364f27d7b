"""The low end of a normalised Laplacian's spectrum, by filtered subspace iteration.

Lanczos iteration, as in ARPACK, follows one vector and so can miss the copies of a
repeated eigenvalue, which graphs are full of. A block of vectors finds them all.
"""

import math

import numpy as np
import scipy.sparse
from jaxtyping import Float

Block = Float[np.ndarray, "nodes vectors"]

_RTOL, _ATOL = 1e-6, 1e-13
_MOST_ROUNDS, _MOST_DEGREE = 2000, 2000
# Clear of the highest possible eigenvalue, 2, since a filter is weakest at its ends.
_CEILING = 2.1
# Amplifying one direction by more would drown the others in rounding.
_MOST_GAIN = 1e8


def lowest_eigenvectors(
    laplacian: scipy.sparse.csr_array,
    null_space: scipy.sparse.csr_array,
    count: int,
    seed: int,
) -> Block:
    """The first `count` that are orthogonal to the columns of `null_space`."""
    nodes, nullity = null_space.shape
    # Spare vectors widen the gap between what is wanted and what is damped.
    size = min(2 * count + 8, nodes - nullity)
    block = np.random.default_rng(seed).normal(size=(nodes, size))
    for _ in range(_MOST_ROUNDS):
        basis = np.linalg.qr(block - null_space @ (null_space.T @ block)).Q
        values, rotation = np.linalg.eigh(basis.T @ (laplacian @ basis))
        block = basis @ rotation
        vectors, wanted = block[:, :count], values[:count]
        residuals = np.linalg.norm(laplacian @ vectors - wanted * vectors, axis=0)
        if (residuals <= _RTOL * wanted + _ATOL).all():
            return vectors
        block = _low_pass(laplacian, block, (1 + _RTOL) * values[-1] + _ATOL)
    raise RuntimeError(
        "The Laplacian's lowest eigenvalues are too crowded to separate. Ask for more "
        "of them, or use pagerank_encoding."
    )


def _low_pass(laplacian: scipy.sparse.csr_array, block: Block, cutoff: float) -> Block:
    """A Chebyshev polynomial of L: within ±1 above the `cutoff`, and steep below it."""
    center, radius = (_CEILING + cutoff) / 2, (_CEILING - cutoff) / 2
    degree = math.ceil(math.acosh(_MOST_GAIN) / math.acosh(center / radius))
    doubled = 2 / radius * (center * scipy.sparse.eye_array(len(block)) - laplacian)
    previous, block = block, doubled @ block / 2
    for _ in range(1, min(degree, _MOST_DEGREE)):
        previous, block = block, doubled @ block - previous
    return block
