"""Curvatures straight from their definitions, on NetworkX graphs."""

import itertools
from fractions import Fraction

import networkx as nx
import numpy as np
import scipy.optimize


def balanced_forman(g, i, j):
    """An exact fraction, from a list of every 4-cycle on the edge."""
    low, high = sorted([len(g[i]), len(g[j])])
    if low == 1:
        return Fraction(0)
    triangles = sum(k in g[j] for k in g[i])
    squares = [
        (k, w)
        for k, w in itertools.product(g[i], g[j])
        if k != j and w != i and w in g[k] and k not in g[j] and w not in g[i]
    ]
    value = Fraction(2 + 2 * triangles, high) + Fraction(2 + triangles, low) - 2
    if squares:
        _, visits = np.unique(squares, return_counts=True)
        value += Fraction(len(visits), int(visits.max()) * high)
    return value


def ollivier(g, idleness):
    """Every edge's curvature by a linear program. Reads "weight" and "length"."""
    distance = nx.floyd_warshall_numpy(g, sorted(g), weight="length")
    a = nx.to_numpy_array(g, sorted(g))
    walk = a / np.maximum(a.sum(1, keepdims=True), 1e-300)
    walk = idleness * np.eye(len(a)) + (1 - idleness) * walk
    values = []
    for i, j in sorted(map(sorted, g.edges)):
        (u,), (v,) = walk[i].nonzero(), walk[j].nonzero()
        sums = np.kron(np.eye(len(u)), np.ones(len(v))), np.tile(np.eye(len(v)), len(u))
        plan = scipy.optimize.linprog(
            distance[np.ix_(u, v)].ravel(),
            A_eq=np.vstack(sums),
            b_eq=np.r_[walk[i, u], walk[j, v]],
        )
        values.append(1 - plan.fun / distance[i, j])
    return np.array(values)


def supports(g, i, j):
    """Each edge that SDRF may add for ij, with the curvature that ij then has."""
    scores = {}
    for k, w in itertools.product([i, *g[i]], [j, *g[j]]):
        if k != w and not g.has_edge(k, w):
            g.add_edge(k, w)
            scores[frozenset((k, w))] = balanced_forman(g, i, j)
            g.remove_edge(k, w)
    return scores
