import jax
import numpy as np
import pytest
import scipy.integrate

import graphflow as gf
from graphflow.sweeps import CollapseSettings, collapse_sweep


def run(**changes):
    settings = {"lambda_h": (0.005,), "depth": (1,), "seed": (0,)} | changes
    return collapse_sweep(CollapseSettings(**settings), progress=False).squeeze()


@pytest.fixture(scope="module")
def three_seeds():
    return run(seed=(0, 1, 2))


def test_nc1_levels_off_on_an_ssbm(three_seeds):
    nc1 = three_seeds.nc1.sel(graph="ssbm")
    np.testing.assert_allclose(nc1[:, -1], 0.045, rtol=0.15)
    np.testing.assert_allclose(nc1[:, -1], nc1[:, -10], rtol=0.01)


def test_without_a_convolution_an_ssbm_collapses():
    final = run(data=("ssbm",), depth=(0,)).isel(sample=-1)
    t = 0.005 * np.sqrt(2000)  # The plain UFM's least risk is t - t²/2.
    assert final.nc1 < 1e-6
    np.testing.assert_allclose(final.risk, t - t**2 / 2, rtol=1e-5)


def test_condition_c_collapses_to_the_closed_form_optimum(three_seeds):
    final = three_seeds.sel(graph="condition-c").isel(sample=-1)
    assert ((final.nc1 > 0) & (final.nc1 < 1e-6)).all()
    # Degrees 13 within and 1 across give the class matrix eigenvalues 1 and 12/14.
    t = 0.005 * np.sqrt(2000) / np.array([1, 12 / 14])
    np.testing.assert_allclose(final.risk, (t - t**2 / 2).mean(), rtol=1e-5)


def test_a_much_tighter_solve_agrees(three_seeds):
    tight = run(rtol=1e-11)
    for name in "nc1", "nc1_ratio", "nc1_convolved", "trace_within", "risk":
        np.testing.assert_allclose(
            three_seeds[name].sel(seed=0), tight[name], rtol=1e-3
        )


def test_settings_and_graphs_do_not_recompile(three_seeds, caplog):
    with jax.log_compiles():
        results = run(
            lambda_h=(0.01, 0.02), seed=(7,), depth=(2,), horizon=3.0, lambda_w=0.004
        )
        jax.jit(lambda x: -x)(np.ones(()))  # Shows that compilations are being seen.
    compiled = [m for m in caplog.messages if m.startswith("Compiling")]
    assert len(compiled) == 1 and "lambda" in compiled[0]
    np.testing.assert_allclose(results.t.isel(graph=0, sample=-1), [300, 150])


def test_nc1_is_withheld_where_the_optimum_is_zero():
    # ‖PᵀY‖₂ = √500 on condition C, so the optimum is 0 from λ_H = 0.1 upwards.
    results = run(data=("condition-c",), lambda_h=(0.099, 0.1, 50.0))
    assert results.ok.all()
    assert ["H = 0" in text for text in results.status.values] == [False, True, True]
    for name in "nc1", "nc1_ratio", "nc1_convolved":
        assert results[name][0].notnull().all() and results[name][1:].isnull().all()
    np.testing.assert_allclose(results.risk[2, -1], 0.5, rtol=1e-3)


def test_collapse_past_the_solvers_accuracy_is_zero_and_flagged():
    final = run(data=("condition-c",), horizon=60.0).isel(sample=-1)
    assert final.nc1 == 0 and final.trace_between > 0.01 and not final.resolved


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_failed_cell_leaves_the_others():
    # So small a λ_H makes the horizon infinite.
    results = run(data=("ssbm",), lambda_h=(1e-320, 0.005))
    assert results.ok.values.tolist() == [False, True]
    assert results.nc1[0].isnull().all() and results.nc1[1].notnull().all()


@pytest.mark.data
def test_texas_at_depth_two_matches_scipy():
    results = run(data=("texas",), depth=(2,), lambda_h=(0.001,), horizon=2.0)
    texas = gf.data.load("texas")
    a, y = texas.graph.to_scipy().toarray().astype(float), np.eye(5)[texas.labels]
    p, n = np.linalg.matrix_power(a / a.sum(1, keepdims=True), 2), len(a)

    def rate(t, h):
        g = p @ h.reshape(n, 8)
        w = np.linalg.solve(g.T @ g + n * 0.005 * np.eye(8), g.T @ y)
        return (p.T @ (y - g @ w) @ w.T / n).ravel() - 0.001 * h

    def nc1(h):
        means = np.linalg.pinv(y) @ h
        z, m = h - y @ means, means - means.mean(0)
        return np.trace(z.T @ z / n @ np.linalg.pinv(m.T @ m / 5, 1e-10)) / 5

    h0 = np.random.default_rng([0, 1]).normal(size=n * 8)
    h = scipy.integrate.solve_ivp(rate, (0, 2000), h0, rtol=1e-9, atol=1e-11).y[:, -1]
    h = h.reshape(n, 8)
    np.testing.assert_allclose(results.nc1[-1], nc1(h), rtol=1e-4)
    np.testing.assert_allclose(results.nc1_convolved[-1], nc1(p @ h), rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (CollapseSettings, {"depth": (1.5,)}, "depth must be an integer"),
        (CollapseSettings, {"seed": 3}, r"seed must be a list, such as \[3\]"),
        (gf.sweeps.DepthSettings, {"data": "cora"}, "data must be a list"),
    ],
)
def test_bad_settings_are_named(kind, settings, message):
    with pytest.raises(ValueError, match=message):
        kind(**settings)
