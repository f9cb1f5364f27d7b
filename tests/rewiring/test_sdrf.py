from collections import Counter

import curvature_oracles as oracles
import networkx as nx
import numpy as np
import pytest
import scipy.stats

import graphflow as gf
from graphflow.curvature.skeleton import Skeleton
from graphflow.curvature.tracking import Tracker
from graphflow.rewiring.support import draw_support

GRAPHS = {
    "sparse": nx.gnm_random_graph(24, 34, seed=0),
    "dense": nx.gnm_random_graph(13, 42, seed=1),
    "hubs": nx.barabasi_albert_graph(26, 3, seed=2),
    "bipartite": nx.bipartite.random_graph(8, 9, 0.5, seed=3),
    "tree": nx.balanced_tree(2, 3),
}


def tracker_of(g, spare=0):
    skeleton = Skeleton.of(gf.Graph.from_networkx(g), "test")
    return Tracker(skeleton, g.number_of_edges() + spare)


def edge_set(edges):
    return set(map(frozenset, edges))


def extremes(g, pick):
    values = {edge: oracles.balanced_forman(g, *edge) for edge in edge_set(g.edges)}
    best = pick(values.values())
    return best, {edge for edge, value in values.items() if value == best}


def outcomes(g, remove_above):
    """Every graph that a greedy step of the definition gives, whatever the ties."""
    for edge in extremes(g, min)[1]:
        scores = oracles.supports(g, *edge)
        best = [new for new in scores if scores[new] == max(scores.values())]
        for new in best or [None]:
            grown = nx.Graph([*g.edges, *([tuple(new)] if new else [])])
            value, highest = extremes(grown, max)
            if remove_above is None or float(value) <= remove_above:
                yield edge_set(grown.edges)
            else:
                yield from (edge_set(grown.edges) - {old} for old in highest)


@pytest.mark.parametrize("remove_above", [None, 0.2])
@pytest.mark.parametrize("name", GRAPHS)
def test_each_greedy_step_follows_the_definition(name, remove_above):
    g = GRAPHS[name]
    graph = gf.Graph.from_networkx(g)
    for steps in range(1, 11):
        result = gf.rewiring.sdrf(graph, steps, tau=np.inf, remove_above=remove_above)
        assert edge_set(result.graph.edges.tolist()) in outcomes(g, remove_above)
        g = result.graph.to_networkx()


@pytest.mark.parametrize("name", GRAPHS)
def test_extremes_stay_exact_under_random_edits(name):
    g, rng = GRAPHS[name].copy(), np.random.default_rng(0)
    tracker = tracker_of(g, spare=60)
    for _ in range(60):
        if rng.random() < 0.5 or len(g.edges) < 5:
            new = rng.choice(list(nx.non_edges(g))).tolist()
            g.add_edge(*new)
            tracker.add(*new)
        else:
            edge = tracker.lowest() if rng.random() < 0.5 else tracker.highest(-2)
            g.remove_edge(*tracker.ends[:, edge])
            tracker.remove(edge)
        assert edge_set(tracker.edges.T.tolist()) == edge_set(g.edges)
        for edge, pick in (tracker.lowest(), min), (tracker.highest(-2), max):
            assert frozenset(tracker.ends[:, edge]) in extremes(g, pick)[1]


@pytest.mark.parametrize("name", GRAPHS)
def test_the_greedy_support_of_any_edge_is_among_the_best(name):
    g, rng = GRAPHS[name], np.random.default_rng(0)
    adjacency = tracker_of(g).adjacency
    for i, j in list(g.edges):
        scores = oracles.supports(g, i, j)
        new = draw_support(adjacency.around(i, j), i, j, np.inf, rng)
        assert scores[frozenset(new)] == max(scores.values())


@pytest.mark.parametrize(("name", "tau"), [("dense", 0), ("dense", 4), ("hubs", 10)])
def test_supports_are_drawn_from_the_softmax(name, tau):
    g, rng, draws = GRAPHS[name], np.random.default_rng(0), 1500
    i, j = max(g.edges, key=lambda edge: len(g[edge[0]].keys() & g[edge[1]].keys()))
    around, scores = tracker_of(g).adjacency.around(i, j), oracles.supports(g, i, j)
    seen = Counter(
        frozenset(draw_support(around, i, j, tau, rng)) for _ in range(draws)
    )
    odds = np.exp(tau * np.array(list(scores.values()), float))
    fit = scipy.stats.chisquare(
        [seen[new] for new in scores], draws * odds / odds.sum()
    )
    assert seen.keys() <= scores.keys()
    assert fit.pvalue > 1e-3


def test_a_bottleneck_widens_and_changes_carry_the_nodes_names():
    g = nx.relabel_nodes(nx.barbell_graph(5, 0), dict(enumerate("abcdeVWXYZ")))
    graph = gf.Graph.from_networkx(g)
    result = gf.rewiring.sdrf(graph, steps=3, seed=1)
    assert [u.islower() != v.islower() for u, v in result.added] == [True] * 3
    assert len(result.removed) == 0
    assert gf.curvature.balanced_forman(result.graph).min() > -6 / 5


def test_the_seed_fixes_the_result():
    graph = gf.Graph.from_networkx(GRAPHS["hubs"])
    a, b, c = (gf.rewiring.sdrf(graph, 8, seed, tau=1).added for seed in (0, 0, 1))
    assert a.tolist() == b.tolist() != c.tolist()


def test_components_neither_split_nor_merge():
    g = nx.disjoint_union_all([GRAPHS["sparse"], GRAPHS["dense"], nx.cycle_graph(3)])
    result = gf.rewiring.sdrf(gf.Graph.from_networkx(g), 150, remove_above=0)
    after = nx.connected_components(result.graph.to_networkx())
    assert len(result.removed) > 0
    assert edge_set(after) == edge_set(nx.connected_components(g))


def test_self_loops_batches_and_padding_change_nothing():
    parts = [gf.Graph.from_networkx(GRAPHS[name]) for name in ("hubs", "dense")]
    alone = [gf.rewiring.sdrf(part, 6, 3, remove_above=0.3).graph for part in parts]
    joined = gf.pad(gf.batch(parts).add_self_loops(2.0), 50, 200)
    after = gf.rewiring.sdrf(joined, 6, 3, remove_above=0.3).graph
    expected = gf.batch(alone).add_self_loops(2.0)
    assert (after.num_nodes, after.sizes, after.padded) == (50, joined.sizes, True)
    assert after.edges.tolist() == expected.edges.tolist()
    assert (after.to_scipy()[:39, :39] != expected.to_scipy()).nnz == 0


@pytest.mark.parametrize(
    ("g", "edges"),
    [(nx.empty_graph(0), 0), (nx.empty_graph(3), 0), (nx.path_graph(5), 10)],
)
def test_it_stops_once_nothing_can_be_added(g, edges):
    result = gf.rewiring.sdrf(gf.Graph.from_networkx(g), steps=10**12)
    assert result.graph.num_edges == edges


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"graph": gf.Graph.from_edges([0], [1], directed=True)}, "sdrf.*directed"),
        ({"graph": gf.Graph.from_edges([0], [1], weights=[2])}, "sdrf.*weight 2"),
        ({"graph": gf.Graph.from_edges([0], [10**6]), "steps": 10**9}, "sdrf.*steps"),
        ({"steps": -1}, "steps"),
        ({"seed": 0.5}, "seed"),
        ({"tau": np.nan}, "tau"),
        ({"remove_above": -0.1}, "remove_above"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        gf.rewiring.sdrf(
            **{"graph": gf.Graph.from_edges([0], [1]), "steps": 1} | arguments
        )
