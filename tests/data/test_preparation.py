"""What makes a user's file fit for training."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import graphflow as gf

LABELS = np.int32([0] * 50 + [1] * 5 + [2] * 2 + [-1] * 3)
PATH = gf.Graph.from_edges(range(59), range(1, 60))


def test_stratified_splits_share_out_each_class():
    data = gf.data.Dataset(PATH, None, LABELS)
    splits = gf.data.stratified_splits(data, 3)
    counts = np.array(splits) @ (LABELS[:, None] == [0, 1, 2, -1]).astype(int)
    for split in range(3):
        assert counts[:, split].tolist() == [
            [30, 3, 2, 0],
            [10, 1, 0, 0],
            [10, 1, 0, 0],
        ]
    assert len({mask.tobytes() for mask in splits.test}) == 3
    assert_array_equal(gf.data.stratified_splits(data, 1).test[0], splits.test[0])


def test_only_large_columns_are_scaled():
    x = np.float32(np.c_[np.arange(60) % 2, 1000 * np.arange(60), np.full(60, 99)])
    scaled = gf.data.prepare_features(gf.data.Dataset(PATH, x, LABELS)).features
    assert_array_equal(scaled[:, 0], x[:, 0])
    assert_allclose(
        [scaled.mean(0)[1:], scaled.std(0)[1:]], [[0, 0], [1, 0]], atol=1e-6
    )


def test_without_features_neighbours_get_similar_ones():
    x = gf.data.prepare_features(gf.data.Dataset(PATH, None, LABELS)).features
    assert np.flatnonzero(x[:, 0] < 0).tolist() == [0, 59]
    near, far = (np.linalg.norm(x[k:] - x[:-k], axis=1).mean() for k in (1, 30))
    assert near < far / 2
