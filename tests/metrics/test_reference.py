"""Agreement with the values that the code of gnn_collapse gives."""

from pathlib import Path

import jax
import numpy as np
import pytest

from graphflow import metrics

FOLDER = Path(__file__).parent / "reference"
NAMES = ["case0_C2_d4", "case1_C2_d8", "case3_C3_d16", "case4_C4_d8"]
CASES = [dict(np.load(FOLDER / f"{name}.npz")) for name in NAMES]
NODES, CHANNELS, CLASSES = 60, 16, 4

in_both_precisions = pytest.mark.parametrize(
    ("dtype", "rtol"), [(np.float64, 1e-9), (np.float32, 1e-4)]
)


def grown(x, *shape, fill=0):
    """Unlabelled nodes, zero channels and empty classes let cases share a program."""
    widths = [(0, new - old) for new, old in zip(shape, x.shape, strict=True)]
    return np.pad(x, widths, constant_values=fill)


@jax.jit
def measure(h, aggregated, w, scores, labels):
    known = {"num_classes": CLASSES}
    values = {
        "overlap": metrics.overlap(scores, labels, **known),
        "snr": metrics.snr(h, labels, w, **known),
        "nc3_align": metrics.nc3_alignment(h, labels, w),
    }
    for frame in ("etf", "of"):
        values[f"nc2_{frame}"] = metrics.nc2(h, labels, frame=frame, **known)
        values[f"nc3_{frame}"] = metrics.nc3(h, labels, w, frame=frame)
    for end, x in [("", h), ("_agg", aggregated)]:
        covariances = metrics.class_covariances(x, labels, **known)
        traces = metrics.class_variances(x, labels, **known)
        values["S_W" + end], values["S_B" + end] = covariances
        values["tr_S_W" + end], values["tr_S_B" + end] = traces
        values["nc1" + end] = metrics.nc1(x, labels, **known)
        values["nc1_tilde" + end] = metrics.nc1_ratio(x, labels, **known)
    return values


@in_both_precisions
def test_feature_metrics_match_and_keep_their_precision(float64, dtype, rtol):
    for case in CASES:
        aggregated = case["A"] @ case["H"] / case["A"].sum(1, keepdims=True)
        values = measure(
            grown(case["H"], NODES, CHANNELS).astype(dtype),
            grown(aggregated, NODES, CHANNELS).astype(dtype),
            grown(case["W"], CHANNELS, CLASSES).astype(dtype),
            grown(case["scores"], NODES, CLASSES, fill=-np.inf).astype(dtype),
            grown(case["labels"], NODES, fill=-1),
        )
        for key, value in values.items():
            expected = grown(case[key], *value.shape) if value.ndim else case[key]
            assert value.dtype == dtype, key
            np.testing.assert_allclose(value, expected, rtol, rtol / 100, err_msg=key)


@in_both_precisions
def test_weight_metrics_match(float64, dtype, rtol):
    frames = ["etf", "of"]
    nc2 = jax.jit(
        lambda ws: [[metrics.nc2_weights(w, frame=f) for f in frames] for w in ws]
    )
    values = np.array(nc2([case["W"].astype(dtype) for case in CASES]))
    expected = [[case[f"nc2_{f}_W"] for f in frames] for case in CASES]
    assert values.dtype == dtype
    np.testing.assert_allclose(values, expected, rtol)
