"""NC1 where float32 is hard, and the inputs it accepts."""

import jax
import numpy as np
import pytest

import graphflow as gf
from graphflow import metrics

LABELS = np.arange(200) % 4
PAIRS, PAIR_LABELS = np.array([0, 2, 4, 6], np.float32), np.array([0, 0, 1, 1])


def nc1_in_float64(h, rank=3):
    h = h.astype(np.float64)
    means = np.stack([h[c == LABELS].mean(0) for c in range(4)])
    _, s, vt = np.linalg.svd(means - means.mean(0))
    return np.square((h - means[LABELS]) @ vt[:rank].T / s[:rank]).sum() / len(h)


def draw(seed, shrink=1.0):
    """Four classes in 16 channels, with one direction of the means shrunk."""
    rng = np.random.default_rng(seed)
    means, noise = rng.normal(size=(4, 16)), rng.normal(size=(50, 4, 16))
    u, s, vt = np.linalg.svd(means - means.mean(0), full_matrices=False)
    means = u * s * [1, 1, shrink, 0] @ vt
    return (means + 0.3 * (noise - noise.mean(0))).reshape(200, 16)


@pytest.mark.parametrize(
    ("offset", "shrink", "scale", "rtol"),
    [
        (0, 1, 1, 2e-6),
        (100, 1, 1, 2e-6),
        (1e4, 1, 1, 2e-6),
        (0, 1e-3, 1, 3e-4),
        (0, 1, 1e-25, 2e-6),
        (0, 1, 1e25, 2e-6),
    ],
)
def test_float32_agrees_with_float64(offset, shrink, scale, rtol):
    for seed in range(40):
        h = (scale * draw(seed, shrink) + offset).astype(np.float32)
        assert metrics.nc1(h, LABELS) == pytest.approx(nc1_in_float64(h), rel=rtol)


def test_rounding_error_is_not_taken_for_a_direction_of_the_means():
    for seed in range(40):
        h = draw(seed, shrink=0).astype(np.float32)
        assert metrics.nc1(h, LABELS) == pytest.approx(nc1_in_float64(h, 2), rel=1e-5)


def test_an_exact_simplex_gives_exactly_zero():
    h = (0.1 * np.eye(4, 16) + 0.7).astype(np.float32)[LABELS]
    assert metrics.nc1(h, LABELS) == 0


def test_equal_class_means_give_infinity():
    h = np.array([0, 2, 0, 2], np.float32)
    assert metrics.nc1(h, PAIR_LABELS) == metrics.nc1_ratio(h, PAIR_LABELS) == np.inf


@pytest.mark.parametrize(
    "h",
    [
        [0, 2, 4, 6],
        1e-25 * PAIRS,
        PAIRS.astype(np.float16),
        np.pad(PAIRS[:, None], [(0, 0), (0, 63)]),
    ],
    ids=["integer list", "tiny", "half precision", "64 channels"],
)
def test_two_pairs_on_a_line(h):
    assert metrics.nc1(h, PAIR_LABELS) == pytest.approx(0.125, rel=1e-6)
    assert metrics.nc1_ratio(h, PAIR_LABELS) == pytest.approx(0.25, rel=1e-6)


def test_tensors_that_must_be_detached():
    class Tensor:
        def detach(self):
            return PAIRS

    assert metrics.nc1(Tensor(), PAIR_LABELS) == pytest.approx(0.125)


def test_padding_of_a_single_graph_is_left_out():
    graph = gf.pad(gf.Graph.from_edges([0, 1, 2], [1, 2, 3]), num_nodes=6)
    h, labels = graph.pad_nodes(PAIRS, np.nan), graph.pad_nodes(PAIR_LABELS)
    assert metrics.nc1_ratio(h, labels, graph=graph).tolist() == 0.25


def test_traced_labels_have_room_for_64_classes():
    nc1 = jax.jit(metrics.nc1)
    assert nc1(PAIRS, 63 * PAIR_LABELS) == pytest.approx(0.125)
    assert np.isnan(nc1(PAIRS, 64 * PAIR_LABELS))
    assert np.isnan(nc1(PAIRS, np.array([0, 0, 1, -2])))


def test_labels_closed_over_by_jit_are_read():
    labels = jax.numpy.asarray(100 * PAIR_LABELS)
    assert jax.jit(lambda h: metrics.nc1_ratio(h, labels))(PAIRS) == pytest.approx(0.25)


def test_a_second_call_does_not_compile(caplog):
    metrics.nc1(PAIRS, PAIR_LABELS)
    with jax.log_compiles():
        metrics.nc1(PAIRS + 1, 1 - PAIR_LABELS)
    assert not caplog.records


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": [0, 1, 1]}, "h has 4 rows, but labels has 3"),
        ({"labels": [0, 0.5, 1, 1]}, "labels must be integers"),
        ({"labels": np.eye(4, dtype=int)}, "labels must be one class per node"),
        ({"labels": [0, 0, -2, 1]}, r"labels\[2\] is -2"),
        ({"labels": [0, 0, 1, 2], "num_classes": 2}, r"labels\[3\] is 2"),
        ({"num_classes": 0}, "num_classes must be positive"),
        ({"mask": [True]}, "mask has 1 rows"),
        ({"mask": [0, 1, 2, 3]}, "mask must be one boolean"),
        ({"h": np.ones((4, 2, 2))}, "h must be a non-empty vector or matrix"),
        ({"graph": gf.Graph.from_edges([0], [1])}, "labels has shape"),
    ],
)
def test_errors_name_the_offender(arguments, message):
    with pytest.raises(ValueError, match=message):
        metrics.nc1(**{"h": PAIRS, "labels": PAIR_LABELS} | arguments)


def test_errors_for_a_classifier_that_does_not_fit():
    with pytest.raises(ValueError, match="w has shape"):
        metrics.snr(PAIRS, PAIR_LABELS, np.eye(2))
    with pytest.raises(ValueError, match="w has 2 columns"):
        metrics.nc3(PAIRS, PAIR_LABELS, [[0, 1]], num_classes=3)
    with pytest.raises(ValueError, match="bias has 3 rows"):
        metrics.nc4(PAIRS, PAIR_LABELS, [[0, 1]], [0, 0, 0])
    with pytest.raises(ValueError, match="frame must be one of"):
        metrics.nc2_weights([[0, 1]], frame="simplex")
