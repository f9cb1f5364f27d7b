"""The low end of a normalised Laplacian's spectrum, by filtered subspace iteration.

Lanczos iteration, as in ARPACK, follows one vector and so can miss the copies of a
repeated eigenvalue, which graphs are full of. A block of vectors finds them all.
"""

import math

import numpy as np
import scipy.sparse
from jaxtyping import Float

from graphflow.compiled import Indices, kernel, unsigned_indices
from graphflow.ops.cpu.memory import at
from graphflow.ops.cpu.vectors import add, load, multiply, splat, store, subtract
from graphflow.threads import in_chunks

Block = Float[np.ndarray, "nodes vectors"]

_RTOL, _ATOL = 1e-6, 1e-13
_MOST_ROUNDS, _MOST_DEGREE = 2000, 2000
# Clear of the highest possible eigenvalue, 2, since a filter is weakest at its ends.
_CEILING = 2.1
# Amplifying one direction by more would drown the others in rounding.
_MOST_GAIN = 1e8
# Vectors are filtered this many at a time, which keeps their sums in registers.
_TILE = 20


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
    identity, (nodes, size) = scipy.sparse.eye_array(len(block)), block.shape
    doubled = (-2 / radius * (laplacian - center * identity)).tocsr()
    matrix = *unsigned_indices(doubled), doubled.data
    degree = min(degree, _MOST_DEGREE)
    tiles = np.pad(block, ((0, 0), (0, -size % _TILE))).reshape(nodes, -1, _TILE)
    tiles = tiles.swapaxes(0, 1).copy()
    in_chunks(
        lambda first, stop: _chebyshev(
            *matrix, degree, tiles[first:stop], np.empty((nodes, _TILE))
        ),
        np.full(len(tiles), 3 * degree * doubled.nnz),
    )
    return np.hstack(list(tiles))[:, :size]


@kernel
def _chebyshev(
    offsets: Indices,
    columns: Indices,
    doubled: Float[np.ndarray, " entries"],
    degree: int,
    tiles: Float[np.ndarray, "tiles nodes tile"],
    spare: Float[np.ndarray, "nodes tile"],
) -> None:
    """Multiply each tile by `T(M)`, given 2M. An odd degree is rounded up."""
    for tile in tiles:
        last, before = np.intp(tile.ctypes.data), np.intp(spare.ctypes.data)
        for step in range(degree + degree % 2):
            x, out = at(last, np.float64), at(before, np.float64)
            for row in range(len(spare)):
                total = splat(0.0, _TILE)
                for k in range(offsets[row], offsets[row + 1]):
                    there = load(x, np.intp(columns[k]) * _TILE, _TILE)
                    total = add(multiply(splat(doubled[k], _TILE), there), total)
                if step:
                    total = subtract(total, load(out, row * _TILE, _TILE))
                else:
                    total = multiply(total, splat(0.5, _TILE))
                store(out, row * _TILE, total)
            last, before = before, last
