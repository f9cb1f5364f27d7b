import numpy as np
import pytest
import scipy.stats

from graphflow.metrics import accuracy, roc_auc

RNG = np.random.default_rng(0)
LABELS, MASK = RNG.integers(-1, 2, 200), RNG.random(200) < 0.7


def test_roc_auc_is_the_mann_whitney_statistic_with_ties():
    scores = np.round(LABELS + np.random.default_rng(1).normal(size=200))
    positive, negative = (scores[MASK & (c == LABELS)] for c in (1, 0))
    u = scipy.stats.mannwhitneyu(positive, negative).statistic
    assert roc_auc(scores, LABELS, MASK) == pytest.approx(
        u / len(positive) / len(negative)
    )


def test_accuracy_counts_labelled_nodes_of_the_mask():
    logits, counted = (
        np.random.default_rng(1).normal(size=(200, 2)),
        MASK & (LABELS >= 0),
    )
    assert accuracy(logits, LABELS, MASK) == pytest.approx(
        (logits.argmax(1) == LABELS)[counted].mean()
    )


def test_undefined_scores_are_nan():
    assert np.isnan(accuracy(np.full((200, 2), np.nan), LABELS))
    assert np.isnan(roc_auc(np.full(200, np.nan), LABELS))
    assert np.isnan(roc_auc(np.arange(200), np.ones(200, int)))


def test_lists_are_read_and_node_indices_are_no_mask():
    assert accuracy([[1, 0], [1, 0]], [0, 1], [True, False]) == 1
    assert roc_auc([0.1, 0.3, 0.2], [0, 1, 1]) == 1
    with pytest.raises(ValueError, match="one boolean per node"):
        accuracy(np.eye(4), [0, 1, 0, 0], np.arange(4))
