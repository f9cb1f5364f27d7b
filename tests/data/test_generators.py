import itertools
import math

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from graphflow.data import condition_c, ssbm

both = pytest.mark.parametrize("generate", [ssbm, condition_c])


def adjacency(data):
    return data.graph.to_scipy().toarray().astype(float)


def neighbours_by_class(data):
    return data.graph.to_scipy() @ np.eye(data.num_classes)[data.labels]


def assert_regular_blocks(data, within, between):
    counts = np.where(np.eye(data.num_classes), within, between)
    np.testing.assert_array_equal(neighbours_by_class(data), counts[data.labels])
    assert not data.graph.to_scipy().diagonal().any()


@pytest.mark.parametrize(
    "n, classes", list(itertools.product([1, 2, 5, 6], [1, 2, 3, 4]))
)
def test_ssbm_reaches_every_pair_and_no_loop(n, classes):
    assert_regular_blocks(ssbm(n * classes, classes, 1, 0), n - 1, 0)
    assert_regular_blocks(ssbm(n * classes, classes, 0, 1), 0, n)


def test_ssbm_draws_each_pair_once_and_independently():
    draws, p, q = 400, 0.6, 0.2
    i, j = np.triu_indices(12, 1)
    chance = np.where(i // 4 == j // 4, p, q)
    present = np.array([adjacency(ssbm(12, 3, p, q, s))[i, j] for s in range(draws)])
    scores = (present - chance) / np.sqrt(chance * (1 - chance))
    per_pair = (scores.sum(0) ** 2 / draws).sum()
    per_graph = (scores.sum(1) ** 2 / len(i)).sum()
    assert 1e-3 < scipy.stats.chi2.cdf(per_pair, len(i)) < 1 - 1e-3
    assert 1e-3 < scipy.stats.chi2.cdf(per_graph, draws) < 1 - 1e-3


def test_ssbm_on_a_million_nodes_has_binomial_edge_counts():
    n, p, q = 250_000, 1e-6, 1e-7
    data = ssbm(4 * n, 4, p, q)
    ends = data.labels[data.graph.edges]
    for a, b in itertools.combinations_with_replacement(range(4), 2):
        pairs, chance = (math.comb(n, 2), p) if a == b else (n * n, q)
        low, high = scipy.stats.binom.interval(1 - 1e-4, pairs, chance)
        assert low < (ends == [a, b]).all(1).sum() < high


@pytest.mark.parametrize(
    "nodes, classes, p, q, within, between",
    [
        (1000, 2, 0.025, 0.0017, 13, 1),
        (300, 3, 0.07, 0.14, 7, 14),  # both products round to above an integer
        (300, 3, np.float32(0.07), jnp.float32(0.14), 7, 14),
        (300, 3, 0.07001, 1e-9, 8, 1),
        (44, 4, 0.25, 1, 2, 11),  # no 3-regular graph has 11 nodes
        (20, 2, 0, 0, 0, 0),
        (200_000, 2, 3e-5, 1e-5, 3, 1),
    ],
)
def test_condition_c_holds_exactly(nodes, classes, p, q, within, between):
    assert_regular_blocks(condition_c(nodes, classes, p, q), within, between)


def test_condition_c_reaches_every_degree_of_small_classes():
    for n in range(1, 11):
        for degree in range(0, n, 1 + n % 2):
            assert_regular_blocks(condition_c(30 * n, 30, degree / n, 0), degree, 0)


@pytest.mark.parametrize("degree", [4, 13, 100, 199, 200, 360])
def test_classes_have_the_spectrum_of_random_regular_graphs(degree):
    n = 400
    a = adjacency(condition_c(n, 1, degree / n, 0))
    spectrum = np.linalg.eigvalsh(a)[:-1]
    bulk_edge = 2 * math.sqrt((degree - 1) * (1 - degree / n))
    assert np.abs(spectrum).max() == pytest.approx(bulk_edge, rel=0.08)
    # Every node of a relabelled circulant would be in equally many triangles.
    assert np.ptp(np.diag(a @ a @ a)) > 0


def test_triangles_are_poisson_as_in_uniform_regular_graphs():
    n, degree, classes = 400, 4, 300
    a = condition_c(n * classes, classes, degree / n, 0).graph.to_scipy()
    triangles = ((a @ a) * a).sum() / 6
    low, high = scipy.stats.poisson.interval(1 - 1e-3, classes * (degree - 1) ** 3 / 6)
    assert low < triangles < high


def test_condition_c_draws_every_block_afresh():
    a = adjacency(condition_c(90, 3, 0.2, 0.1)).reshape(3, 30, 3, 30)
    assert len({a[i, :, j].tobytes() for i in range(3) for j in range(3)}) == 9


@both
def test_the_seed_decides_the_graph(generate):
    first, again, other = (
        generate(60, 3, 0.3, 0.1, seed) for seed in (1, jnp.int32(1), 2)
    )
    np.testing.assert_array_equal(first.graph.edges, again.graph.edges)
    assert (adjacency(first) != adjacency(other)).any()
    assert first.features is None and first.labels.dtype == np.int32


@both
@pytest.mark.parametrize(
    "arguments, cause",
    [
        ((10, 3, 0.5, 0.1), "3 equal classes"),
        ((0, 1, 0.5, 0.1), "num_nodes must"),
        ((10.0, 2, 0.5, 0.1), "num_nodes must"),
        ((10, 0, 0.5, 0.1), "num_classes must"),
        ((10, 2, 1.5, 0.1), "p must"),
        ((10, 2, 0.5, math.nan), "q must"),
        ((10, 2, 0.5, 0.1, None), "seed must"),
        ((10**6, 2, 0.5, 0.1), "arcs"),
    ],
)
def test_bad_arguments_are_named(generate, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        generate(*arguments)


def test_condition_c_refuses_more_neighbours_than_a_class_has():
    with pytest.raises(ValueError, match="10 neighbours within a class of 10"):
        condition_c(20, 2, 1, 0)
