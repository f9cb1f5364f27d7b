import curvature_oracles as oracles
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphflow as gf
from graphflow.curvature import communities, ricci_flow

KARATE = gf.Graph.from_networkx(nx.karate_club_graph())


def groups(labels):
    return {frozenset(np.flatnonzero(labels == k).tolist()) for k in set(labels)}


@pytest.mark.parametrize(("exponent", "idleness", "h"), [(2, 0.5, 1), (0, 0.2, 0.5)])
def test_the_flow_takes_euler_steps(exponent, idleness, h):
    g, rng = nx.barabasi_albert_graph(9, 2, seed=0), np.random.default_rng(0)
    edges = sorted(g.edges)
    weights, start = rng.integers(1, 4, (2, len(edges)))
    graph = gf.Graph.from_edges(*np.transpose(edges), weights=weights)
    lengths = start / start.mean()
    for _ in range(3):
        for edge, weight, length in zip(edges, weights, lengths, strict=True):
            g.add_edge(*edge, length=length, weight=weight / np.exp(length**exponent))
        lengths = lengths * (1 - h * oracles.ollivier(g, idleness))
        lengths /= lengths.mean()
    settings = {"step_size": h, "idleness": idleness, "exponent": exponent}
    assert_allclose(ricci_flow(graph, 3, lengths=start, **settings), lengths, 1e-6)


@pytest.mark.parametrize(
    "g", [nx.path_graph(2), nx.complete_graph(5), nx.cycle_graph(7)]
)
def test_constant_curvature_is_a_fixed_point(g):
    assert_allclose(ricci_flow(gf.Graph.from_networkx(g)), 1)


@pytest.mark.parametrize("exponent", [0, 2, 10])
def test_a_long_flow_stays_finite_and_stretches_the_bridge(exponent):
    barbell = gf.Graph.from_networkx(nx.barbell_graph(6, 0))
    lengths = ricci_flow(barbell, 300, exponent=exponent)
    assert np.all(lengths > 0)
    assert_allclose(lengths.mean(), 1)
    assert barbell.edges[lengths.argmax()].tolist() == [5, 6]


def test_planted_communities_are_found():
    graph = gf.Graph.from_networkx(nx.planted_partition_graph(4, 20, 0.5, 0.03, seed=0))
    assert_array_equal(communities(graph), np.repeat(range(4), 20))


@pytest.mark.parametrize("seed", range(5))
def test_communities_are_the_best_partition_into_nested_clusters(seed):
    g, rng = nx.gnm_random_graph(14, 22, seed), np.random.default_rng(seed)
    edges, lengths = sorted(g.edges), rng.uniform(1, 2, 22)
    nx.set_edge_attributes(g, {edge: rng.integers(1, 5) for edge in edges}, "weight")
    shortest_first = [edges[k] for k in lengths.argsort()]

    def partitions(nodes, edges):
        """Every way to divide `nodes` by cutting longest edges within clusters."""
        part = nx.empty_graph(nodes)
        part.add_edges_from(edge for edge in edges if set(edge) <= nodes)
        if nx.is_connected(part):
            cut = partitions(nodes, edges[:-1]) if len(nodes) > 1 else set()
            return cut | {frozenset([frozenset(nodes)])}
        first = next(nx.connected_components(part))
        halves = partitions(first, edges), partitions(nodes - first, edges)
        return {a | b for a in halves[0] for b in halves[1]}

    options = partitions(set(g), shortest_first)
    found = groups(communities(gf.Graph.from_networkx(g), lengths))
    assert found in options
    best = max(nx.community.modularity(g, option) for option in options)
    assert nx.community.modularity(g, found) == pytest.approx(best)


def test_batches_padding_and_self_loops_change_nothing():
    edgeless, pair = gf.Graph.from_edges([], [], 2), gf.Graph.from_edges([0], [1])
    parts = [KARATE, edgeless, pair, gf.Graph.from_networkx(nx.barbell_graph(4, 1))]
    joined = gf.pad(gf.batch(parts).add_self_loops())
    lengths, is_loop = ricci_flow(joined), np.equal(*joined.edges.T)
    assert_allclose(lengths[~is_loop], np.concatenate([*map(ricci_flow, parts)]))
    assert_array_equal(lengths[is_loop], 0)
    expected = np.concatenate([*map(communities, parts), [-1]])
    assert_array_equal(communities(joined), expected)
    assert communities(edgeless).tolist() == [0, 1]
    assert communities(gf.Graph.from_edges([], [], 0)).shape == (0,)


@pytest.mark.parametrize(
    "arguments",
    [{"steps": -1}, {"step_size": 1.5}, {"exponent": -1}, {"lengths": -np.ones(78)}],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        ricci_flow(KARATE, **arguments)


@pytest.mark.parametrize("method", [ricci_flow, communities])
def test_a_directed_graph_is_refused_by_name(method):
    with pytest.raises(ValueError, match=f"{method.__name__} needs an undirected"):
        method(gf.Graph.from_edges([0], [1], directed=True))
