"""Overlap against a search of all permutations."""

import itertools

import jax
import numpy as np
import pytest

import graphflow as gf
from graphflow import metrics


def by_search(predicted, labels):
    names = itertools.permutations(range(max(*predicted, *labels) + 1))
    accuracy = max(np.mean(np.array(name)[labels] == predicted) for name in names)
    chance = 1 / len(set(labels))
    return (accuracy - chance) / (1 - chance)


@pytest.mark.parametrize(("classes", "clusters"), [(5, 5), (3, 5), (4, 2)])
def test_the_best_permutation_is_found(classes, clusters):
    rng = np.random.default_rng(classes)
    for _ in range(10):
        labels, predicted = rng.integers([[classes], [clusters]], size=(2, 60))
        expected = by_search(predicted, labels)
        assert metrics.overlap(predicted, labels) == pytest.approx(expected, abs=1e-6)


def test_forty_renamed_classes_are_matched_under_jit():
    names = np.random.default_rng(0).permutation(40)
    labels = np.arange(120) % 40
    both = jax.jit(lambda *a: (metrics.overlap(*a), metrics.match_classes(*a)))
    value, match = both(names[labels], labels)
    assert value == 1
    np.testing.assert_array_equal(match[:40], names)
    assert np.isnan(both(names[labels] + 25, labels)[0])
    assert np.isnan(both(names[labels], labels + 25)[0])


def test_each_graph_of_a_batch_has_its_own_permutation_and_classes():
    rng = np.random.default_rng(1)
    part = gf.Graph.from_edges([0], [1], num_nodes=30)
    graph = gf.pad(gf.batch([part] * 3), num_nodes=95)
    labels = np.r_[rng.integers(-1, 4, 30), rng.choice([1, 3], 60), [0] * 5]
    scores, mask = rng.normal(size=(95, 4)), rng.random(95) < 0.8
    counted = mask & (labels >= 0) & np.asarray(graph.node_mask)
    members = [counted & (np.arange(95) // 30 == k) for k in range(3)]
    expected = [by_search(scores[m].argmax(1), labels[m]) for m in members[:2]]
    scores[~counted] = scores[members[2].argmax(), 1] = np.nan
    value = metrics.overlap(scores, labels, mask=mask, graph=graph)
    np.testing.assert_allclose(value, [*expected, np.nan], atol=1e-6)


def test_one_class_or_a_missing_prediction_gives_nan():
    assert metrics.overlap([0, 1, -1], [0, 1, -1]) == 1
    assert np.isnan(metrics.overlap([0, 1, -1], [0, 1, 1]))
    assert np.isnan(metrics.overlap([0, 1, 1], [1, 1, 1]))


@pytest.mark.parametrize("predicted", [[0, 1], [0.2, 0.7, 0.1], [[0], [1], [1]], 0])
def test_predictions_that_are_neither_classes_nor_scores_raise(predicted):
    with pytest.raises(ValueError, match="predicted"):
        metrics.overlap(predicted, [0, 1, 1])
