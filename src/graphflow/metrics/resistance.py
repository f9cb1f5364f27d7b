"""Resistances of many pairs: by iteration, or an exact factor if that is cheaper."""

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from graphflow.compiled import Indices, Vector, kernel, unsigned_indices
from graphflow.metrics.laplace import Circuit

Pairs = Int[np.ndarray, "pairs 2"]

_FEW_PAIRS = 4
_MOST_ENVELOPE = 10**8
# Iterating for one pair takes as long, per arc, as this much of the envelope's work.
_WORK_PER_ARC = 2000
# Exact pivots come from subtraction, in which a far weaker edge would be lost.
_MOST_WEIGHT_RATIO = 1e6


def resistances(
    adjacency: scipy.sparse.csr_array, component: Indices, pairs: Pairs
) -> Float[np.ndarray, " pairs"]:
    """Each pair is two different nodes of one component."""
    if len(pairs) > _FEW_PAIRS and _is_worth_factoring(adjacency, len(pairs)):
        return _by_factoring(adjacency, component, pairs)
    circuit = Circuit(adjacency)
    return np.array([circuit.resistance(*pair) for pair in pairs])


def _is_worth_factoring(adjacency: scipy.sparse.csr_array, pairs: int) -> bool:
    """Judged by the envelope of a banded order, which a sparse factor undercuts."""
    if adjacency.data.max() > _MOST_WEIGHT_RATIO * adjacency.data.min():
        return False
    order = scipy.sparse.csgraph.reverse_cuthill_mckee(adjacency, symmetric_mode=True)
    rank, filled = np.argsort(order), np.diff(adjacency.indptr) > 0
    first = np.minimum.reduceat(rank[adjacency.indices], adjacency.indptr[:-1][filled])
    widths = np.maximum(rank[filled] - first, 0.0)
    budget = _WORK_PER_ARC * pairs * adjacency.nnz
    return widths.sum() <= _MOST_ENVELOPE and (widths**2).sum() <= budget


def _by_factoring(
    adjacency: scipy.sparse.csr_array, component: Indices, pairs: Pairs
) -> Float[np.ndarray, " pairs"]:
    laplacian = scipy.sparse.csgraph.laplacian(adjacency)
    # One wire to the ground per component carries no current, and makes L regular.
    ground = np.zeros(len(component))
    ground[np.unique(component, return_index=True)[1]] = adjacency.data.max()
    factors = scipy.sparse.linalg.splu(
        (laplacian + scipy.sparse.diags_array(ground)).tocsc(),
        "MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    lower, pivots = factors.L, factors.U.diagonal()
    return _energies(
        *unsigned_indices(lower), lower.data, pivots, factors.perm_c[pairs]
    )


@kernel
def _energies(
    offsets: Indices, rows: Indices, values: np.ndarray, pivots: Vector, pairs: Pairs
) -> Float[np.ndarray, " pairs"]:
    """`bᵀ (F diag(pivots) Fᵀ)⁻¹ b` needs only `F⁻¹ b`, which is mostly zero."""
    totals, currents = np.zeros(len(pairs)), np.zeros(len(pivots))
    for pair in range(len(pairs)):
        source, sink = pairs[pair, 0], pairs[pair, 1]
        currents[source], currents[sink] = 1, -1
        for node in range(min(source, sink), len(pivots)):
            current = currents[node]
            if current != 0:
                totals[pair] += current * current / pivots[node]
                # The unit diagonal is among the entries, and clears this node.
                for entry in range(offsets[node], offsets[node + 1]):
                    currents[rows[entry]] -= values[entry] * current
    return totals
