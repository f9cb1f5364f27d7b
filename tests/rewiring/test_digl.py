"""DIGL against its dense formula, solved exactly and by pushing."""

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from examples import adjacency, graph_of
from numpy.testing import assert_allclose

import graphflow as gf
from graphflow.rewiring import diffusion, digl, push

KERNELS = [{"teleport": 0.15}, {"time": 3.0}]
# Two parts, an isolated node and one self-loop, over more than one block of columns.
A = adjacency(70, disconnected=True) + np.diag(3.0 * (np.arange(70) == 4))
dense = lambda change: change.graph.to_scipy().toarray()


def looped(a):
    return a + np.diag(a.diagonal() == 0)


def formula(a, teleport=None, time=None):
    a, identity = looped(a), np.eye(len(a))
    a = a / np.sqrt(np.outer(a.sum(0), a.sum(0)))
    if teleport:
        return teleport * np.linalg.inv(identity - (1 - teleport) * a)
    return scipy.linalg.expm(time * (a - identity))


@pytest.fixture(params=["exact", "push"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(diffusion, "_is_exact", lambda *_: request.param == "exact")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("k", "threshold"), [(6, 0), (None, 0.02), (6, 0.03)])
def test_matches_the_dense_formula(either_way, kernel, k, threshold):
    s = formula(A, **kernel)
    s *= (s >= threshold) & ((-s).argsort(0).argsort(0) < (k or 70))
    s /= s.sum(0)
    options = kernel | {"k": k, "threshold": threshold, "tolerance": 1e-9}
    assert_allclose(dense(digl(graph_of(A), directed=True, **options)), s, atol=5e-6)
    assert_allclose(dense(digl(graph_of(A), **options)), (s + s.T) / 2, atol=5e-6)


@pytest.mark.parametrize("kernel", [{"teleport": 1}, {"time": 0}])
def test_no_diffusion_leaves_only_self_loops(either_way, kernel):
    assert_allclose(dense(digl(graph_of(A), **kernel)), np.eye(70))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    "g", [nx.barabasi_albert_graph(150, 2, 0), nx.grid_2d_graph(12, 12)]
)
def test_pushing_falls_short_by_less_than_the_stated_bound(g, kernel):
    a, tolerance, parts = nx.to_numpy_array(g), 1e-3, {}
    walk = push.Walk.of(kernel.get("teleport"), kernel.get("time"), tolerance)
    matrix = scipy.sparse.csr_array(looped(a))
    push.push_columns(matrix, walk, len(a), 0, parts.__setitem__, 0)
    (sizes, nodes, values), found = parts[0], np.zeros_like(a)
    found[nodes, np.arange(len(a)).repeat(sizes)] = values
    degree = looped(a).sum(0)
    missing = (formula(a, **kernel) - found) / np.sqrt(np.outer(degree, degree))
    assert missing.min() > -1e-12
    assert tolerance / 50 < missing.max() <= tolerance


def test_a_result_that_outgrows_the_limit_is_refused(either_way):
    with pytest.raises(ValueError, match="max_arcs is 100"):
        digl(graph_of(A), k=None, threshold=1e-3, max_arcs=100)


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (graph_of(adjacency(directed=True)), {}, "DIGL needs an undirected graph"),
        (gf.Graph.from_edges([0], [1], weights=[-2]), {}, "1 -> 0 has weight -2"),
        (graph_of(A), {"teleport": 0.1, "time": 1}, "not both"),
        (graph_of(A), {"teleport": 0}, "teleport must be from 0.0001 to 1"),
        (graph_of(A), {"time": np.nan}, "time must be from 0 to"),
        (graph_of(A), {"k": 0}, "k must be an integer"),
    ],
)
def test_bad_input_is_named(graph, options, message):
    with pytest.raises(ValueError, match=message):
        digl(graph, **options)
