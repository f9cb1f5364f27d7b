"""Projected power iteration, against dense matrices and their eigenvectors."""

import networkx
import numpy as np
import pytest
from examples import adjacency, graph_of, normal
from numpy.testing import assert_allclose

import graphflow as gf
from graphflow.spectral import power_iteration

NODES, EDGES, STEPS = 61, 700, 32


def padded(a):
    """One size, for one compiled program."""
    return gf.pad(graph_of(a), NODES, EDGES)


def dense_matrix(a, matrix, sign=1):
    if matrix == "laplacian":
        degree = np.where(a.any(0), a.sum(0), 1)
        return np.eye(len(a)) - sign * a / np.sqrt(np.outer(degree, degree))
    a = a / a[a > 0].mean()
    r = sign * np.sqrt(a.sum(0).mean())
    return np.diag(r**2 - 1 + a.sum(0)) - r * a


def dense_iterates(b, c, project=True):
    """Each w and the x that follows it."""
    v, x = np.linalg.eigh(b)[1][:, 0], normal(len(b), 2)[:, 0]
    for _ in range(STEPS):
        w = x - project * (x @ v) * v
        w /= np.linalg.norm(w)
        x = c * w - b @ w
        yield w, x


def traces(x, labels):
    parts = [x[labels == c] for c in (0, 1)]
    within = sum(len(part) * part.var() for part in parts) / len(x)
    return np.array([within, (parts[0].mean() - parts[1].mean()) ** 2 / 4])


@pytest.mark.parametrize(
    ("matrix", "shift", "order"),
    [("laplacian", "frobenius", "fro"), ("bethe_hessian", "spectral", 2)],
)
def test_every_step_on_a_weighted_graph_with_loops_and_an_isolated_node(
    matrix, shift, order
):
    a = adjacency(50) + np.diag(np.arange(50) % 2)
    a[-1] = a[:, -1] = 0
    labels = (np.arange(50) < 20).astype(int)
    junk = np.pad(labels, (0, NODES - 50), constant_values=7)
    found = power_iteration(padded(a), matrix, labels=junk, shift=shift)

    b = dense_matrix(a, matrix)
    assert_allclose(found.shift, np.linalg.norm(b, order), 1e-3)
    ws, xs = zip(*dense_iterates(b, float(found.shift)), strict=True)
    before, after = (np.array([traces(x, labels) for x in y]).T for y in (ws, xs))
    expected = {
        "overlap": [abs(2 * np.mean((x > 0) == labels) - 1) for x in xs],
        "nc1": after[0] / after[1] / 2,
        "trace_within": after[0],
        "trace_between": after[1],
        "within_ratio": after[0] / before[0],
        "between_ratio": after[1] / before[1],
    }
    for name, values in expected.items():
        assert_allclose(found.observed[name], values, 1e-2, err_msg=name)
    assert_allclose(found.vector[:50], xs[-1] / np.linalg.norm(xs[-1]), atol=1e-4)
    assert found.predicted.tolist() == [*(xs[-1] > 0), *[-1] * (NODES - 50)]


@pytest.mark.parametrize("heterophilic", [False, True])
@pytest.mark.parametrize("matrix", ["laplacian", "bethe_hessian"])
def test_the_limit_is_the_eigenvector_that_splits_the_classes(matrix, heterophilic):
    data = gf.data.ssbm(60, 2, *(0.5, 0.05)[:: -1 if heterophilic else 1])
    a = data.graph.to_scipy().toarray()
    found = power_iteration(padded(a), matrix, heterophilic=heterophilic)
    b = dense_matrix(a, matrix, -1 if heterophilic else 1)
    wanted = np.linalg.eigh(b)[1][:, 0 if heterophilic else 1]
    assert abs(np.asarray(found.vector)[:60] @ wanted) > 0.9999
    assert np.mean(np.asarray(found.predicted)[:60] == data.labels) in (0, 1)


@pytest.mark.parametrize("matrix", ["laplacian", "bethe_hessian"])
def test_graphs_with_few_distinct_eigenvalues(matrix):
    twins = networkx.disjoint_union(*[networkx.complete_graph(5)] * 2)
    makers = networkx.complete_graph, networkx.cycle_graph, networkx.star_graph
    for g in [*(make(n) for make in makers for n in (3, 4, 30)), twins]:
        a = networkx.to_numpy_array(g)
        found = power_iteration(padded(a), matrix)
        assert_allclose(found.shift, np.linalg.norm(dense_matrix(a, matrix), 2), 1e-2)
    sides = np.asarray(found.predicted)[:10]
    assert (sides == sides[0]).tolist() == [True] * 5 + [False] * 5


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (graph_of(adjacency(directed=True)), {}, "undirected"),
        (gf.batch([graph_of(adjacency())] * 2), {}, "batch"),
        (graph_of(-adjacency()), {}, "negative"),
        (graph_of(np.zeros((3, 3))), {}, "needs an edge"),
        (graph_of(adjacency()), {"labels": np.arange(11) % 3}, "from 0 to 1"),
        (graph_of(adjacency()), {"matrix": "adjacency"}, "matrix"),
    ],
)
def test_bad_input_is_refused(graph, options, message):
    with pytest.raises(ValueError, match=message):
        power_iteration(graph, **options)
