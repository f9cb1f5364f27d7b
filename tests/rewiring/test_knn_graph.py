import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.spatial
from examples import normal

import graphflow as gf
from graphflow.rewiring import knn_graph


def neighbours(graph):
    return np.asarray(graph.senders).reshape(graph.num_nodes, -1)


def tree_neighbours(points, k):
    return np.sort(scipy.spatial.KDTree(points).query(points, range(1, k + 1))[1])


def assert_well_formed(graph, k):
    """It holds self-loops, and is what the checked constructor makes of its arcs."""
    n = graph.num_nodes
    checked = gf.Graph.from_edges(graph.senders, graph.receivers, n, directed=True)
    assert jax.tree.structure(graph) == jax.tree.structure(checked)
    for got, expected in zip(*map(jax.tree.leaves, (graph, checked)), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
    np.testing.assert_array_equal(gf.ops.degree(graph), k)
    np.testing.assert_array_equal(graph.to_scipy().diagonal(), 1)


@pytest.mark.parametrize("nodes, k", [(1, 1), (30, 1), (30, 30), (1700, 5)])
def test_matches_a_kd_tree(float64, nodes, k):
    points = normal(nodes, 3)
    graph = knn_graph(points, k)
    np.testing.assert_array_equal(neighbours(graph), tree_neighbours(points, k))
    assert_well_formed(graph, k)


@pytest.mark.parametrize("mapped", [False, True], ids=["kernel", "portable"])
def test_offsets_outliers_and_scales_cost_no_precision_in_float32(mapped):
    x, node = normal(30, 3), np.arange(30)[:, None]
    cases = np.float32(
        [x + 1e4, x + 1e4 * (node % 2), x + 1e5 * (node == 0), x * 1e30, x * 1e-30]
    )
    search = lambda points: knn_graph(points, 4).senders.reshape(30, 4)
    found = jax.vmap(search)(cases) if mapped else [*map(search, cases)]
    np.testing.assert_array_equal(found, [tree_neighbours(p, 4) for p in cases])


@pytest.mark.parametrize("value", [0.0, np.nan, np.inf, 1e38])
def test_well_formed_when_no_distance_decides(value):
    assert_well_formed(knn_graph(np.full((30, 3), value), 4), 4)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_bad_point_leaves_the_others_alone(value):
    points = normal(30, 3)
    points[0, 1] = value
    graph = knn_graph(points, 4)
    expected = 1 + tree_neighbours(points[1:], 4)
    np.testing.assert_array_equal(neighbours(graph)[1:], expected)
    assert_well_formed(graph, 4)


def test_gradient_under_jit_treats_the_graph_as_fixed():
    points, probe = normal(30, 3), normal(30, 3, seed=1)
    loss = lambda x: jnp.vdot(probe, gf.ops.propagate(knn_graph(x, 4), x))
    adjacency = np.eye(30)[tree_neighbours(points, 4)].sum(1)
    gradient = jax.jit(jax.grad(loss))(points)
    np.testing.assert_allclose(gradient, adjacency.T @ probe, atol=1e-5)


def test_never_holds_all_distances():
    points = jax.ShapeDtypeStruct((20_000, 8), jnp.float32)
    compiled = jax.jit(knn_graph, static_argnums=1).lower(points, 4).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 20_000**2 / 4


@pytest.mark.parametrize("k", [0, -1, 6, 2.0, None])
def test_refuses_a_bad_k(k):
    with pytest.raises(ValueError, match=r"k must be (an integer|at most 5)"):
        knn_graph(normal(5, 2), k)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (normal(5), "points must be real and of shape"),
        (1j * normal(5, 2), "Values must be real, not complex"),
    ],
)
def test_refuses_bad_points(points, message):
    with pytest.raises(ValueError, match=message):
        knn_graph(points, 2)


def test_arcs_stay_within_each_graph_and_out_of_the_padding():
    parts = [gf.Graph.from_edges([0], [1], nodes) for nodes in (20, 2, 5)]
    like, points = gf.pad(gf.batch(parts), 30), normal(30, 3)
    expected = np.zeros((30, 30))
    for first, stop in (0, 20), (20, 22), (22, 27):
        chosen = tree_neighbours(points[first:stop], min(4, stop - first))
        expected[first + chosen, np.arange(first, stop)[:, None]] = 1
    graph = knn_graph(points, 4, like)
    np.testing.assert_array_equal(graph.to_scipy().toarray(), expected)
    assert graph.sizes == [20, 2, 5]


@pytest.mark.parametrize("mapped", [False, True], ids=["kernel", "portable"])
def test_ties_go_to_the_first_node_of_the_same_graph(mapped):
    sizes = 70, 3, 150, 33  # Across the kernel's parts and panels.
    like = gf.batch(gf.Graph.from_edges([0], [1], nodes) for nodes in sizes)
    points = np.random.default_rng(0).integers(-3, 4, (256, 2)).astype(np.float32)
    group = np.repeat(range(4), sizes)
    distances = scipy.spatial.distance.cdist(points, points) - np.eye(256)
    distances[group[:, None] != group] = np.inf
    chosen, nodes = distances.argsort(stable=True)[:, :7], np.arange(256)[:, None]
    expected = np.sort(np.where(group[chosen] == group[nodes], chosen, nodes))
    search = lambda points: knn_graph(points, 7, like).pattern
    pattern = jax.vmap(search)(points[None]) if mapped else search(points)
    np.testing.assert_array_equal(pattern.columns.ravel(), expected.ravel())
    order = expected.ravel().argsort(stable=True)
    np.testing.assert_array_equal(pattern.entries_by_column.ravel(), order)
    starts = np.sort(expected, None).searchsorted(range(257))
    np.testing.assert_array_equal(pattern.column_offsets.ravel(), starts)
