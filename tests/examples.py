"""Small seeded graphs, and dense matrices to check against."""

import numpy as np
import scipy.sparse

import graphflow as gf


def adjacency(nodes=11, directed=False, weighted=True, disconnected=False, seed=0):
    """`a[i, j]` weighs i -> j. If disconnected: two parts and an isolated last node."""
    rng = np.random.default_rng(seed)
    a = (rng.random((nodes, nodes)) < 0.3) | np.eye(nodes, k=1, dtype=bool)
    a = a * (rng.uniform(0.5, 2, a.shape) if weighted else 1.0)
    np.fill_diagonal(a, 0)
    if disconnected:
        half = nodes // 2
        a[:half, half:] = a[half:, :half] = a[-1] = a[:, -1] = 0
    return a if directed else np.triu(a) + np.triu(a).T


def graph_of(a):
    return gf.Graph.from_scipy(scipy.sparse.csr_array(a))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def dense_laplacian(a, normalization):
    incoming = a.T
    degree = incoming.sum(1)
    inverse = np.divide(1, degree, out=np.zeros(len(a)), where=degree > 0)
    combinatorial = np.diag(degree) - incoming
    return {
        "combinatorial": combinatorial,
        "random_walk": inverse[:, None] * combinatorial,
        "symmetric": np.sqrt(inverse)[:, None] * combinatorial * np.sqrt(inverse),
    }[normalization]


def rate(field, graph, x, x0=None):
    return field(0.0, x, graph, field.setup(graph, x if x0 is None else x0))
