import dataclasses

import numpy as np
import pytest
import scipy.stats

from graphflow import Graph
from graphflow.data import Dataset, Splits, random_splits


def toy(senders=(1, 3, 0), weights=(2, 3, 4), directed=True):
    graph = Graph.from_edges(senders, [4, 4, 2], 6, weights, directed)
    features = np.arange(12, dtype=np.float32).reshape(6, 2)
    splits = {"thirds": Splits(*(np.arange(6)[None] // 2 == k for k in range(3)))}
    return Dataset(graph, features, np.int32([0, 1, 2, -1, 0, 1]), splits)


def edgeless(labels):
    return Dataset(Graph.from_edges([], [], len(labels)), None, np.int32(labels))


def test_largest_component_restricts_everything():
    data = toy()
    named = dataclasses.replace(data.graph, node_ids="abcdef")
    part = dataclasses.replace(data, graph=named).largest_component()
    assert part.node_ids == ["b", "d", "e"]
    assert part.graph.directed
    assert part.graph.edges.tolist() == [[0, 2], [1, 2]]
    assert part.graph.edge_weights.tolist() == [2, 3]
    assert part.features.tolist() == [[2, 3], [6, 7], [8, 9]]
    assert part.labels.tolist() == [1, -1, 0]
    np.testing.assert_array_equal(np.vstack(part.splits["thirds"]), np.eye(3))


def test_fingerprint_follows_content_alone():
    data = toy()
    same = dataclasses.replace(
        data, features=np.asfortranarray(data.features), splits={}, name="other"
    )
    changed = [
        toy(senders=(1, 5, 0)),
        toy(weights=(2, 3, 5)),
        toy(directed=False),
        dataclasses.replace(data, features=None),
        dataclasses.replace(data, features=data.features + 1),
        dataclasses.replace(data, labels=data.labels[::-1]),
        dataclasses.replace(data, class_names=("u", "v")),
    ]
    assert same.fingerprint == data.fingerprint
    assert len({each.fingerprint for each in [data, *changed]}) == 8


@pytest.mark.parametrize("field", ["features", "labels"])
def test_arrays_need_a_row_per_node(field):
    with pytest.raises(ValueError, match=f"{field} has shape"):
        dataclasses.replace(toy(), **{field: np.zeros(5)})


def test_random_splits_partition_the_labelled_nodes_evenly():
    labels = np.arange(200) % 4 - 1
    splits = random_splits(edgeless(labels), 300, per_class=5, development=60)
    assert (sum(splits) == (labels >= 0)).all()
    assert (splits.train @ (labels[:, None] == range(3)).astype(int) == 5).all()
    assert (splits.validation.sum(1) == 45).all()
    for mask in splits:
        assert scipy.stats.chisquare(mask.sum(0)[labels >= 0]).pvalue > 1e-3


def test_random_splits_depend_on_the_seed_and_not_the_count():
    data = edgeless(np.arange(2000) % 3)
    three, two = np.array(random_splits(data, 3)), np.array(random_splits(data, 2))
    np.testing.assert_array_equal(three[:, :2], two)
    assert (np.array(random_splits(data, 2, seed=1)) != two).any()


@pytest.mark.parametrize(
    "options, cause",
    [
        (dict(count=0), "count must"),
        (dict(count=1), "less than the 100 labelled nodes"),
        (dict(count=1, development=40), "more than the 2 classes × 20"),
        (dict(count=1, development=90), "of the 3 nodes of class 1"),
    ],
)
def test_random_splits_say_what_cannot_be_met(options, cause):
    with pytest.raises(ValueError, match=cause):
        random_splits(edgeless([0] * 97 + [1] * 3 + [-1] * 9), **options)
