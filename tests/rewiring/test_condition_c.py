import networkx
import numpy as np
import pytest
from examples import adjacency, graph_of
from numpy.testing import assert_allclose, assert_array_equal

import graphflow as gf
from graphflow.rewiring import toward_condition_c

N = 30
LABELS = np.random.default_rng(0).choice(3, N, p=[0.6, 0.3, 0.1])
TRAIN, NONE = np.arange(N) % 3 == 0, np.zeros(N, bool)


def incoming(graph):
    return graph.to_scipy().toarray().T.astype(float)


def wanted(a, classes):
    """Each node's degree, split as its whole class's weight is."""
    y = np.eye(3)[classes]
    totals = y.T @ a @ y
    return a.sum(1, keepdims=True) * (totals / totals.sum(1, keepdims=True))[classes]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("strength", [0, 0.3, 1])
def test_nodes_move_to_their_class_mixture(directed, strength):
    a = adjacency(N, directed, disconnected=True) + np.diag(np.arange(N) == 4)
    graph, predicted = graph_of(a), np.roll(LABELS, 1)
    change = toward_condition_c(graph, predicted, LABELS, TRAIN, strength=strength)
    classes = np.where(TRAIN, LABELS, predicted)
    y = np.eye(3)[classes]
    expected = (1 - strength) * a.T @ y + strength * wanted(a.T, classes)
    assert_allclose(incoming(change.graph) @ y, expected, atol=1e-4)
    assert change.graph.directed == directed and change.graph.weights.min() > 0
    assert not len(change.removed)
    assert len(change.added) <= (6 if directed else 4) * N * (strength > 0)


def test_labels_outside_the_training_mask_are_never_read():
    graph, scores = graph_of(adjacency(N)), np.eye(3)[np.roll(LABELS, 1)]
    rewire = lambda labels: incoming(
        toward_condition_c(graph, scores, labels, TRAIN).graph
    )
    assert_array_equal(rewire(LABELS), rewire(np.where(TRAIN, LABELS, -99)))
    assert not np.allclose(rewire(LABELS), rewire(np.where(TRAIN, 0, LABELS)))


def test_a_graph_with_condition_c_is_left_alone():
    graph, labels = gf.theory.irregular_counterexample()
    change = toward_condition_c(graph, labels, labels, NONE[:12])
    assert_allclose(incoming(change.graph), incoming(graph), 1e-6)


def test_graphs_of_a_padded_batch_stay_apart():
    matrices = [adjacency(N, seed=seed) for seed in range(2)]
    graph, labels = (
        gf.pad(gf.batch(map(graph_of, matrices))),
        np.append([LABELS] * 2, -1),
    )
    after = toward_condition_c(graph, labels, labels, labels > 0).graph
    assert after.padded and after.sizes == [N, N]
    assert not incoming(after)[:N, N:].any()
    for a, rows in zip(matrices, (slice(N), slice(N, 2 * N)), strict=True):
        found = incoming(after)[rows, rows] @ np.eye(3)[LABELS]
        assert_allclose(found, wanted(a, LABELS), atol=1e-4)


def test_new_edges_carry_the_ids():
    graph, classes = gf.Graph.from_networkx(networkx.path_graph("abcd")), [0, 0, 1, 1]
    added = toward_condition_c(graph, classes, classes, NONE[:4]).added
    assert len(added) and set(added.ravel()) <= set("abcd")


def test_bad_input_is_named():
    graph = graph_of(adjacency(N))
    for message, arguments in {
        "Node 1 has neither": (np.full((N, 3), np.nan), LABELS, TRAIN),
        "one boolean per node": (LABELS, LABELS, None),
        "predictions has shape": (LABELS[1:], LABELS, TRAIN),
        "predictions must be integers": (LABELS / 2, LABELS, TRAIN),
        "labels must be integers": (LABELS, LABELS / 2, TRAIN),
    }.items():
        with pytest.raises(ValueError, match=message):
            toward_condition_c(graph, *arguments)
    with pytest.raises(ValueError, match="strength must be from 0 to 1"):
        toward_condition_c(graph, LABELS, LABELS, TRAIN, strength=2)
    with pytest.raises(ValueError, match="max_arcs"):
        toward_condition_c(graph, LABELS, LABELS, TRAIN, max_arcs=100)
