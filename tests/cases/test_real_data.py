"""Quirks of data that change results without an error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphflow as gf


def test_an_edge_read_from_a_file_carries_messages_one_way(tmp_path):
    (path := tmp_path / "edges.csv").write_text("source,target\n0,1\n")
    graph = gf.data.read(path, directed=True).graph
    assert gf.ops.propagate(graph, np.float32([1, 10])).tolist() == [0, 1]


@pytest.mark.data
def test_edges_that_are_stored_once_get_both_arcs():
    graph = gf.data.load("minesweeper").graph
    assert (graph.num_edges, graph.num_arcs) == (39_402, 78_804)


@pytest.mark.data
def test_unlabelled_nodes_of_citeseer_enter_neither_loss_nor_nc1():
    data = gf.data.load("citeseer")
    labelled, third = data.labels >= 0, np.arange(3327) % 3
    assert (~labelled & (third == 0)).any()

    def logits(allowed):
        splits = gf.data.Splits(*((allowed & (third == k))[None] for k in range(3)))
        model = gf.models.MLP(width=8, epochs=3)
        return np.asarray(gf.train(model, data, splits, progress=False).runs[0].logits)

    h = logits(labelled)
    assert_array_equal(logits(True), h)

    spoilt = np.where(labelled[:, None], h, np.nan)
    expected = gf.metrics.nc1(h[labelled], data.labels[labelled])
    assert_allclose(gf.metrics.nc1(spoilt, data.labels), expected, 1e-4)
