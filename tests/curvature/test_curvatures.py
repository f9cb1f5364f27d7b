import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import curvature_oracles as oracles
import jax
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import graphflow as gf
from graphflow import threads
from graphflow.curvature import (
    balanced_forman,
    distances,
    forman,
    lin_lu_yau,
    ollivier,
    per_node,
)

CURVATURES = [
    balanced_forman,
    forman,
    partial(forman, augmented=True),
    ollivier,
    lin_lu_yau,
]
KARATE = gf.Graph.from_networkx(nx.karate_club_graph(), weight=None)
seeds = st.integers(0, 2**16)
graphs = st.builds(nx.gnp_random_graph, st.integers(5, 12), st.floats(0.2, 0.8), seeds)


def decorate(g, name, values):
    """Set an attribute in the order of `graph.edges`, exactly as float32 holds it."""
    values = np.float32(values).tolist()
    nx.set_edge_attributes(g, dict(zip(sorted(g.edges), values, strict=True)), name)
    return values


@pytest.mark.parametrize(
    ("g", "edge", "expected"),
    [
        (nx.cycle_graph(3), (0, 1), (3 / 2, 3 / 2, 1 / 2)),
        (nx.cycle_graph(4), (0, 1), (1, 1, 0)),
        (nx.cycle_graph(5), (0, 1), (0, 1 / 2, 0)),
        (nx.cycle_graph(6), (0, 1), (0, 0, 0)),
        (nx.cycle_graph(9), (0, 1), (0, 0, 0)),
        (nx.complete_graph(4), (0, 1), (4 / 3, 4 / 3, 2 / 3)),
        (nx.complete_graph(70), (0, 69), (70 / 69, 70 / 69, 68 / 69)),
        (nx.grid_2d_graph(6, 6), (14, 15), (0, 0, 0)),
        (nx.balanced_tree(2, 4), (1, 3), (4 / 3 - 2,) * 3),
        (nx.balanced_tree(4, 3), (1, 5), (4 / 5 - 2,) * 3),
        (nx.hypercube_graph(3), (0, 1), (2 / 3, 2 / 3, 0)),
        (nx.complete_bipartite_graph(3, 3), (0, 3), (0, 2 / 3, 0)),
        (nx.barbell_graph(5, 0), (4, 5), (-6 / 5,) * 3),
        (nx.star_graph(4), (0, 1), (0, 1 / 2, 0)),
    ],
)
def test_closed_forms(g, edge, expected):
    graph = gf.Graph.from_networkx(g)
    row = graph.edges.tolist().index(list(edge))
    values = balanced_forman(graph), lin_lu_yau(graph), ollivier(graph, idleness=0)
    assert_allclose([value[row] for value in values], expected, atol=1e-14)


@given(graphs)
def test_balanced_forman_equals_brute_force(g):
    expected = [float(oracles.balanced_forman(g, *edge)) for edge in sorted(g.edges)]
    assert balanced_forman(gf.Graph.from_networkx(g)).tolist() == expected


def test_balanced_forman_at_hubs_whose_neighbours_fill_several_words():
    g, rng = nx.gnm_random_graph(220, 500, seed=0), np.random.default_rng(0)
    for hub, degree in enumerate([64, 65, 128, 150]):
        g.remove_edges_from(list(g.edges(hub)))
        g.add_edges_from((hub, k) for k in rng.permutation(np.arange(4, 220))[:degree])
    g.add_edge(1, 3)
    graph = gf.Graph.from_networkx(g)
    expected = [float(oracles.balanced_forman(g, *edge)) for edge in graph.edges]
    assert balanced_forman(graph).tolist() == expected


@given(graphs, seeds)
def test_forman_equals_its_sums(g, seed):
    edges, graph = sorted(g.edges), gf.Graph.from_networkx(g)
    plain = [4 - len(g[i]) - len(g[j]) for i, j in edges]
    triangles = [len(nx.common_neighbors(g, i, j)) for i, j in edges]
    assert_array_equal(forman(graph), plain)
    assert_array_equal(forman(graph, augmented=True), plain + 3 * np.array(triangles))

    def weighted(i, j, augmented):
        faces, w = nx.common_neighbors(g, i, j) if augmented else [], g[i][j]["weight"]
        beside = [g[u][v]["weight"] for u, v in g.edges(i) if v not in [j, *faces]]
        beside += [g[u][v]["weight"] for u, v in g.edges(j) if v not in [i, *faces]]
        return 2 + len(faces) * w**2 - np.sqrt(w / np.array(beside)).sum()

    decorate(g, "weight", np.random.default_rng(seed).uniform(0.1, 3, len(edges)))
    for augmented in False, True:
        actual = forman(gf.Graph.from_networkx(g), augmented=augmented)
        assert_allclose(actual, [weighted(*e, augmented) for e in edges], atol=1e-12)


@settings(max_examples=8)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", ["hops", "tied", "spread"])
@given(graphs, st.sampled_from([0.5, 0, 0.1, 1 / 3, 0.9, 1]), seeds)
def test_ollivier_equals_a_linear_program(weighted, metric, g, idleness, seed):
    rng, count, lengths = np.random.default_rng(seed), len(g.edges), None
    if weighted:
        decorate(g, "weight", rng.uniform(0.1, 3, count))
    if metric != "hops":
        spread = rng.lognormal(0, 1.5, count)
        tied = rng.integers(1, 4, count) / 10
        lengths = decorate(g, "length", tied if metric == "tied" else spread)
    actual = ollivier(gf.Graph.from_networkx(g), idleness, lengths=lengths)
    assert_allclose(actual, oracles.ollivier(g, idleness), rtol=1e-7, atol=1e-7)


@given(graphs, seeds)
def test_lin_lu_yau_is_the_limit_and_bounds_balanced_forman(g, seed):
    graph = gf.Graph.from_networkx(g)
    assert np.all(lin_lu_yau(graph) >= balanced_forman(graph) - 1e-14)
    weights, lengths = np.random.default_rng(seed).lognormal(size=(2, len(g.edges)))
    decorate(g, "weight", weights)
    graph = gf.Graph.from_networkx(g)
    near_limit = ollivier(graph, 0.999, lengths=lengths) / 0.001
    assert_allclose(lin_lu_yau(graph, lengths=lengths), near_limit, atol=1e-8)


def test_lengths_are_not_conductances():
    ends, values = ([0, 0, 1], [1, 2, 2]), [10, 1, 1]
    # The ends of the long edge are 2 apart, and a quarter of the mass crosses.
    assert ollivier(gf.Graph.from_edges(*ends), lengths=values)[0] == 0.75
    # As a conductance, 10 sends 5/11 across the edge, against the 1/2 that stays.
    conducting = gf.Graph.from_edges(*ends, weights=values)
    assert_allclose(ollivier(conducting)[0], 1 - (1 / 2 - 5 / 11))


@pytest.mark.data
def test_cora_matches_the_mean_of_graph_ricci_curvature():
    assert ollivier(gf.data.load("cora").graph).mean() == pytest.approx(
        -0.1389545, abs=5e-8
    )


@pytest.mark.parametrize("curvature", CURVATURES)
def test_unions_padding_and_self_loops_change_nothing(curvature):
    parts = [KARATE, gf.Graph.from_edges([], [], 2), gf.Graph.from_edges([0], [1])]
    expected = np.concatenate([curvature(part) for part in parts])
    batch = gf.batch(parts)
    assert_array_equal(curvature(gf.Graph.from_scipy(batch.to_scipy())), expected)
    assert_array_equal(curvature(gf.pad(batch)), expected)
    looped = gf.pad(batch.add_self_loops(-3.0), 50, 150)
    values, is_loop = curvature(looped), np.equal(*looped.edges.T)
    assert_array_equal(values[~is_loop], expected)
    assert_array_equal(values[is_loop], np.zeros(38))
    assert curvature(gf.Graph.from_edges([], [], 0)).shape == (0,)
    assert curvature(gf.Graph.from_edges([1], [1])).tolist() == [0]


def test_threads_and_blocks_change_nothing_and_need_no_fork(monkeypatch):
    g = nx.disjoint_union(nx.grid_2d_graph(9, 9), nx.barabasi_albert_graph(90, 4, 0))
    graph = gf.Graph.from_networkx(g)
    lengths = np.random.default_rng(0).lognormal(size=graph.num_edges)
    jobs = [*CURVATURES, partial(ollivier, lengths=lengths)]
    expected = [job(graph) for job in jobs]
    monkeypatch.delattr(os, "fork", raising=False)
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 100)
    monkeypatch.setattr(distances, "_SMALL_ENTRIES", 600)
    monkeypatch.setattr(distances, "_LARGE_BYTES", 5000)
    with ThreadPoolExecutor(3) as callers:
        assert_array_equal(list(callers.map(lambda job: job(graph), jobs)), expected)


def test_per_node_is_the_mean_over_edges_to_other_nodes():
    graph = gf.pad(gf.Graph.from_edges([0, 1, 1, 3], [1, 1, 2, 3], 5))
    assert per_node(graph, [1, 100, 4, 100]).tolist() == [1, 2.5, 4, 0, 0, 0]
    values, a = np.random.default_rng(0).random(78), np.zeros((34, 34))
    a[*KARATE.edges.T] = values
    means = (a + a.T).sum(0) / np.count_nonzero(a + a.T, axis=0)
    assert_allclose(per_node(KARATE, values), means)


@pytest.mark.parametrize("curvature", CURVATURES)
def test_graphs_without_a_curvature_are_refused_by_name(curvature):
    name = getattr(curvature, "func", curvature).__name__
    with pytest.raises(ValueError, match=f"{name} needs an undirected"):
        curvature(gf.Graph.from_edges([0], [1], directed=True))
    for weight in 0, -1:
        with pytest.raises(ValueError, match=rf"{name} needs .* \(1, 2\) .*{weight}"):
            curvature(gf.Graph.from_edges([0, 1], [1, 2], weights=[1, weight]))
    with pytest.raises(ValueError, match=f"{name} runs on the host"):
        jax.jit(curvature)(KARATE)


def test_errors_name_an_edge_by_its_node_ids():
    g = nx.Graph([("Ann", "Bo"), ("Bo", "Cy", {"weight": -2})])
    with pytest.raises(ValueError, match=r"edge \('Bo', 'Cy'\) has -2"):
        forman(gf.Graph.from_networkx(g))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"idleness": 1.1}, "idleness"),
        ({"idleness": np.nan}, "idleness"),
        ({"lengths": np.ones(77)}, "each of the 78 rows"),
        ({"lengths": np.full(78, np.nan)}, "positive lengths"),
        ({"lengths": np.zeros(78)}, "positive lengths"),
        ({"lengths": np.full(78, 1e308)}, "positive lengths"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ollivier(KARATE, **arguments)


def test_an_edge_between_huge_hubs_is_refused():
    leaves = np.arange(1, 30_000)
    with pytest.raises(ValueError, match=r"edge \(0, 1\) has 15,001 × 15,001"):
        ollivier(gf.Graph.from_edges(np.where(leaves > 1, leaves % 2, 0), leaves))
