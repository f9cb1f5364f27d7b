"""Iterations on `L = D - A`, in float64: its lowest eigenvalue, and resistances.

Both start with the degrees as their preconditioner, which is best on a graph that mixes
quickly, and change to an approximate Cholesky factor if the graph turns out not to.
"""

import functools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.linalg
import scipy.sparse
from jaxtyping import Float

from graphflow.compiled import (
    Indices,
    Vector,
    kernel,
    plain_kernel,
    unsigned_indices,
)
from graphflow.metrics.elimination import Factor
from graphflow.threads import cores

Basis = Float[np.ndarray, "3 nodes"]

# Of a residual's energy, which is the size of the error in both results.
_RTOL = 1e-11
# The energy that rounding alone gives a vector, relative to Σ degree · x².
_ROUNDING = 1e-28
_SLOW_QUOTIENT, _SLOW_ITERATIONS, _MOST_ITERATIONS = 0.1, 60, 20_000
_ARCS_PER_THREAD = 500_000


class Circuit:
    """A graph whose weights are conductances."""

    def __init__(self, adjacency: scipy.sparse.csr_array) -> None:
        self.adjacency, self.degree = adjacency, adjacency.sum(1)
        self.is_slow = False
        self._inverse_degree = 1 / np.where(self.degree == 0, 1, self.degree)
        # Large graphs wait on memory, so weights go back to float32 if they fit.
        narrow = adjacency.data.astype(np.float32)
        weights = narrow if (narrow == adjacency.data).all() else adjacency.data
        self._arrays = *unsigned_indices(adjacency), weights
        threads = min(cores(), 1 + adjacency.nnz // _ARCS_PER_THREAD)
        shares = np.arange(threads) * adjacency.nnz // threads
        self._cuts = [
            *np.searchsorted(adjacency.indptr, shares).tolist(),
            len(self.degree),
        ]

    @functools.cached_property
    def _factor(self) -> Factor:
        return Factor.of(self.adjacency)

    def currents(self, potentials: Vector, out: Vector) -> float:
        """Set `out` to `L x`, and return the energy `xᵀ L x`."""
        task = functools.partial(_currents, *self._arrays, potentials, out)
        if len(self._cuts) == 2:
            task(*self._cuts)
        else:
            with ThreadPoolExecutor(len(self._cuts) - 2) as pool:
                others = pool.map(task, self._cuts[1:], self._cuts[2:])
                task(*self._cuts[:2])
                list(others)
        return _dot(potentials, out)

    def precondition(self, currents: Vector) -> Vector:
        if self.is_slow:
            return self._factor.solve(currents)
        return currents * self._inverse_degree

    def resistance(self, source: int, sink: int) -> float:
        """By conjugate gradients, between two nodes of one component."""
        residual, direction, flow = np.zeros((3, len(self.degree)))
        residual[source], residual[sink] = 1, -1
        total, previous = 0.0, math.inf
        for iteration in range(_MOST_ITERATIONS):
            correction = self.precondition(residual)
            error = _dot(residual, correction)
            if error <= _RTOL * total:
                return total
            on_course = error <= _RTOL ** min(iteration / _SLOW_ITERATIONS, 1) * total
            if iteration > 5 and not (on_course or self.is_slow):
                self.is_slow = True
                return self.resistance(source, sink)
            _combine(direction, error / previous, correction, 1.0)
            step = error / self.currents(direction, flow)
            _combine(residual, 1.0, flow, -step)
            total, previous = total + step * error, error
        raise RuntimeError("The effective resistance did not converge.")

    def lowest_eigenvalue(self, mass: Vector) -> float:
        """The least λ > 0 with `L x = λ · mass · x` on a connected graph, by LOBPCG."""
        # Rows: the estimate x, its correction, and the last step; then L times each.
        basis, image = np.zeros((2, 3, len(mass)))
        x = np.random.default_rng(0).uniform(-1, 1, len(mass)) / np.sqrt(mass)
        volume, residual, restart_below = mass.sum(), np.empty_like(x), math.inf
        basis[0], value = x, 0.0
        for _ in range(_MOST_ITERATIONS):
            # Updates leave rounding in L x, which counts for more as the value falls.
            if value < restart_below:
                basis[0] -= _dot(mass, basis[0]) / volume
                basis[0] /= math.sqrt(_dot(mass * basis[0], basis[0]))
                value = self.currents(basis[0], image[0])
                restart_below, size = 1e-4 * value, 2
            scale = _residual(basis[0], image[0], value, mass, self.degree, residual)
            self.is_slow |= value < _SLOW_QUOTIENT * scale
            correction = self.precondition(residual)
            if _dot(residual, correction) <= _RTOL * value + _ROUNDING * scale:
                return self.currents(basis[0], image[0])
            np.subtract(correction, _dot(mass, correction) / volume, out=basis[1])
            self.currents(basis[1], image[1])
            energies, overlaps = _products(basis, image, mass)
            mix = _lowest_mix(energies, overlaps, size)
            value, size = _advance(basis, image, mix), 3
        raise RuntimeError("The spectral gap did not converge.")


def _lowest_mix(
    energies: Float[np.ndarray, "3 3"], overlaps: Float[np.ndarray, "3 3"], size: int
) -> Float[np.ndarray, " 3"]:
    """The unit combination of the first `size` rows that has the least energy."""
    parts = energies[:size, :size], overlaps[:size, :size]
    _, vectors, failed = scipy.linalg.lapack.dsygv(*parts)
    # Rows that are nearly dependent cancel in a combination of unit length.
    if size == 3 and (failed or vectors[:, 0] ** 2 @ overlaps.diagonal() > 1e4):
        return _lowest_mix(energies, overlaps, 2)
    mix = np.zeros(3)
    mix[:size] = vectors[:, 0]
    return mix


@plain_kernel  # Rows are too short to gain from being vectorised.
def _currents(
    offsets: Indices,
    columns: Indices,
    weights: Float[np.ndarray, " arcs"],
    x: Vector,
    out: Vector,
    first: int,
    stop: int,
) -> None:
    """From differences, which keep their precision where x is smooth."""
    for node in range(np.uint32(first), np.uint32(stop)):
        total, here = 0.0, x[node]
        for arc in range(offsets[node], offsets[node + 1]):
            total += weights[arc] * (here - x[columns[arc]])
        out[node] = total


@kernel
def _dot(x: Vector, y: Vector) -> float:
    """BLAS would wake its threads for each product."""
    total = 0.0
    for k in range(len(x)):
        total += x[k] * y[k]
    return total


@kernel
def _combine(x: Vector, a: float, y: Vector, b: float) -> None:
    for k in range(len(x)):
        x[k] = a * x[k] + b * y[k]


@kernel
def _residual(
    x: Vector, image: Vector, value: float, mass: Vector, degree: Vector, out: Vector
) -> float:
    """Set `out` to `L x - value · mass · x`, and return `Σ degree · x²`."""
    scale = 0.0
    for k in range(len(x)):
        out[k] = image[k] - value * mass[k] * x[k]
        scale += degree[k] * x[k] * x[k]
    return scale


@kernel
def _products(basis: Basis, image: Basis, mass: Vector) -> tuple:
    """`B L Bᵀ` and `B diag(mass) Bᵀ`."""
    energies, overlaps = np.zeros((3, 3)), np.zeros((3, 3))
    for i in range(3):
        for j in range(i, 3):
            energy, overlap = 0.0, 0.0
            for k in range(len(mass)):
                energy += basis[i, k] * image[j, k]
                overlap += basis[i, k] * basis[j, k] * mass[k]
            energies[i, j] = energies[j, i] = energy
            overlaps[i, j] = overlaps[j, i] = overlap
    return energies, overlaps


@kernel
def _advance(basis: Basis, image: Basis, mix: Float[np.ndarray, " 3"]) -> float:
    """Move to the combination `mix`, and return its energy."""
    for rows in basis, image:
        _combine(rows[2], mix[2], rows[1], mix[1])
        _combine(rows[0], mix[0], rows[2], 1.0)
    return _dot(basis[0], image[0])
