"""Curvature where other libraries run out of memory, or need fork."""

import os

import networkx as nx
import numpy as np
import pytest

import graphflow as gf


def test_balanced_forman_of_a_graph_whose_dense_matrix_would_take_a_terabyte():
    nodes = np.arange(500_000)
    squares = gf.Graph.from_edges(nodes, nodes - nodes % 4 + (nodes + 1) % 4)
    assert (gf.curvature.balanced_forman(squares) == np.ones(500_000)).all()


def test_the_karate_club_needs_no_fork(monkeypatch):
    monkeypatch.delattr(os, "fork", raising=False)
    graph = gf.Graph.from_networkx(nx.karate_club_graph(), weight=None)
    values = gf.curvature.ollivier(graph)
    # An edge to a leaf has curvature 1 / degree, and member 11 knows only member 0.
    assert values[graph.edges.tolist().index([0, 11])] == pytest.approx(1 / 16)
