import dataclasses
import functools

import jax
import numpy as np
import pytest
from examples import adjacency, dense_laplacian, graph_of, normal
from numpy.testing import assert_allclose

import graphflow as gf
from graphflow import ops


@pytest.mark.parametrize("shape", [(11,), (11, 3), (11, 2, 3)])
def test_propagate_sums_over_incoming_arcs(float64, shape):
    a, x = adjacency(directed=True), normal(*shape)
    assert_allclose(ops.propagate(graph_of(a), x), np.tensordot(a.T, x, 1))
    assert_allclose(ops.propagate(graph_of(a), x, reverse=True), np.tensordot(a, x, 1))


def test_precision_follows_the_features(float64):
    graph = graph_of(adjacency())
    assert ops.laplacian(graph, normal(11, 3).astype("float32")).dtype == "float32"
    assert ops.laplacian(graph, np.arange(11)).dtype == "float64"


@pytest.mark.parametrize("normalization", ["random_walk", "symmetric", "combinatorial"])
def test_laplacians(float64, normalization):
    a, x = (
        adjacency(directed=normalization != "symmetric", disconnected=True),
        normal(11, 3),
    )
    a[1, 1] = 2
    expected = dense_laplacian(a, normalization) @ x
    assert_allclose(ops.laplacian(graph_of(a), x, normalization), expected, atol=1e-12)


def test_divergence_of_gradient_is_minus_the_laplacian(float64):
    a, x = adjacency(directed=True), normal(11, 3)
    graph = graph_of(a)
    expected = -dense_laplacian(a, "combinatorial") @ x
    assert_allclose(ops.divergence(graph, ops.gradient(graph, x)), expected, atol=1e-12)


@pytest.mark.parametrize(("over", "axis"), [("incoming", 0), ("outgoing", 1)])
def test_edge_softmax_survives_huge_scores_and_padding(float64, over, axis):
    a, scores = adjacency(directed=True), normal(12, 12)
    graph = gf.pad(graph_of(a), num_edges=60)
    arcs = graph.senders, graph.receivers
    expected = np.pad(a, (0, 1)) * np.exp(scores)
    expected /= np.maximum(expected.sum(axis, keepdims=True), 1e-300)
    assert_allclose(ops.edge_softmax(graph, scores[arcs] + 5000, over), expected[arcs])
    gradient = jax.grad(lambda s: (ops.edge_softmax(graph, s, over) ** 2).sum())
    assert np.isfinite(gradient(scores[arcs])).all()


def test_bad_operands_are_named():
    graph = gf.Graph.from_edges([0, 1], [1, 2], weights=[1, -2])
    with pytest.raises(ValueError, match=r"shape \(4, 2\).* 3 nodes"):
        ops.propagate(graph, np.ones((4, 2)))
    with pytest.raises(ValueError, match="4 arcs"):
        ops.propagate(graph, np.ones(3), weights=np.ones(2))
    with pytest.raises(ValueError, match="Edge 2 -> 1 has weight -2"):
        ops.laplacian(graph, np.ones(3))
    named = dataclasses.replace(graph, node_ids=["a", "b", "c"])
    with pytest.raises(ValueError, match="Edge 'c' -> 'b' has weight -2"):
        ops.laplacian(named, np.ones(3))
    with pytest.raises(ValueError, match="needs an undirected graph"):
        ops.laplacian(gf.Graph.from_edges([0], [1], directed=True), [1, 2], "symmetric")
    with pytest.raises(ValueError, match="not 'sym'"):
        ops.laplacian(graph, np.ones(3), "sym")


@pytest.mark.parametrize("shape", [(), (2, 35)])
def test_gradient_and_divergence_are_incidence_matrices(float64, shape):
    graph, nodes = graph_of(adjacency(directed=True, disconnected=True)), np.eye(11)
    across = nodes[graph.senders] - nodes[graph.receivers]
    into = nodes[graph.receivers].T * graph.weights
    for operator, matrix in (ops.gradient, across), (ops.divergence, into):
        apply = jax.jit(functools.partial(operator, graph))
        x, y = (normal(rows, *shape) for rows in matrix.shape[::-1])
        expected, (pulled,) = np.tensordot(matrix, x, 1), jax.vjp(apply, x)[1](y)
        assert_allclose(apply(x), expected, atol=1e-12)
        assert_allclose(jax.vmap(apply)(np.stack([-x, x]))[1], expected, atol=1e-12)
        assert_allclose(pulled, np.tensordot(matrix.T, y, 1), atol=1e-12)


def test_calculus_without_edges():
    graph = gf.Graph.from_edges([], [], 3)
    total = lambda x: ops.divergence(graph, ops.gradient(graph, x)).sum()
    value, slope = jax.jit(jax.value_and_grad(total))(np.ones((3, 2)))
    assert value == 0
    assert_allclose(slope, np.zeros((3, 2)))


def test_integers_are_dropped_like_floats_and_complex_numbers_refused():
    kept = gf.ops.dropout(np.ones(99, int), 0.5, jax.random.key(0))
    assert set(kept.tolist()) == {0, 2}
    with pytest.raises(ValueError, match="must be real"):
        gf.ops.propagate(gf.Graph.from_edges([0], [1]), [1j, 2])
