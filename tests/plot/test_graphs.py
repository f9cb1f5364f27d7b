import itertools
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

import graphflow as gf


@pytest.mark.parametrize("g", [nx.grid_2d_graph(12, 20), nx.cycle_graph(30)])
def test_distances_in_the_layout_follow_hops(g):
    points = gf.plot.layout(gf.Graph.from_networkx(g))
    hops = squareform(nx.floyd_warshall_numpy(g))
    assert np.corrcoef(pdist(points), hops)[0, 1] > 0.95


def test_components_do_not_overlap_and_no_two_nodes_coincide():
    parts = [nx.star_graph(200), nx.complete_graph(6), nx.path_graph(9)]
    parts += [nx.path_graph(2), nx.empty_graph(1)] * 5
    g = nx.disjoint_union_all(parts)
    points = gf.plot.layout(gf.Graph.from_networkx(g))
    boxes = [points[[*nodes]] for nodes in nx.connected_components(g)]
    for a, b in itertools.combinations(boxes, 2):
        assert (a.max(0) < b.min(0)).any() or (b.max(0) < a.min(0)).any()
    assert pdist(points).min() > 0.02


def test_the_layout_holds_no_array_of_all_pairs():
    n = 6000
    graph = gf.Graph.from_edges(np.arange(n), np.arange(n) // 3)
    tracemalloc.start()
    gf.plot.layout(graph)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * n


def test_each_edge_gets_its_own_colour_and_bottlenecks_lie_on_top(ax):
    graph = gf.Graph.from_edges([0, 1, 2, 3], [1, 2, 3, 3], 5)
    positions = np.arange(10).reshape(5, 2)
    gf.plot.curvature(graph, [0.5, -2, np.nan, 1], ax, positions=positions)
    lines, nodes, rings = ax.collections
    starts = [segment[0, 0] / 2 for segment in lines.get_segments()]
    assert starts == [2, 3, 0, 1]
    missing, loop, positive, negative = lines.to_rgba(lines.get_array())
    assert negative[0] > negative[2] and positive[2] > positive[0]
    assert missing.tolist() == [0, 0, 0, 1] and lines.norm(0) == 0.5
    assert rings.get_offsets().tolist() == [[6, 7]]
    assert rings.get_edgecolor().tolist() == [loop.tolist()]
    assert len(nodes.get_offsets()) == 5
    assert lines.colorbar.ax.get_ylabel() == "curvature"


def test_padding_is_not_drawn(ax):
    graph = gf.Graph.from_edges([0, 1], [1, 2])
    gf.plot.curvature(gf.pad(graph, 6, 5), [1, -1], ax)
    np.testing.assert_equal(ax.collections[1].get_offsets().data, gf.plot.layout(graph))


@pytest.mark.parametrize("n", [0, 1, 3])
def test_a_graph_without_edges_shows_its_nodes(n, ax):
    gf.plot.curvature(gf.Graph.from_edges([], [], n), [], ax)
    assert len(np.unique(ax.collections[1].get_offsets().data, axis=0)) == n


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ({"num_nodes": 50_001}, {}, "50,001 nodes and 1 edges is too large"),
        ({"directed": True}, {}, "needs an undirected graph"),
        ({}, {"values": [1, 1]}, "each of the 1 rows of graph.edges"),
        ({}, {"positions": np.zeros((3, 2))}, "each of the 2 nodes"),
        ({}, {"limit": -1}, "limit must be positive"),
    ],
)
def test_what_cannot_be_drawn_is_refused(graph, options, message, ax):
    graph = gf.Graph.from_edges([0], [1], **graph)
    with pytest.raises(ValueError, match=message):
        gf.plot.curvature(graph, **{"values": [1]} | options, ax=ax)
    assert not ax.collections
