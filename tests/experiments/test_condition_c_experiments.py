import condition_c_attention
import condition_c_rewiring
import gufm_figures
import numpy as np
import pytest

import graphflow as gf


def test_only_graphs_with_condition_c_collapse(tmp_path):
    gufm_figures.gufm_figures(quick=True, out=tmp_path)
    ssbm, regular = (
        gf.sweeps.load(tmp_path / f"figure{k}-quick").isel(epoch=-1) for k in (7, 8)
    )
    for end in ssbm, regular:
        assert end.risk.item() == pytest.approx(end.least_risk.item(), 1e-4)
        assert (end.overlap == 1).all()
    np.testing.assert_allclose(ssbm.nc1, ssbm.nc1_at_minimum, 0.01)
    assert regular.nc1.max() < 1e-6 < 1e-2 < ssbm.nc1.sel(features="H").min()
    assert (tmp_path / "figure8-quick/figure8-quick.png").exists()


def test_the_authors_graphs_are_denser_or_share_their_cross_edges():
    ours, theirs = (
        gufm_figures.Study(authors, 0, graphs=2) for authors in (False, True)
    )
    edges = lambda study: sum(graph.num_edges for graph in study.draw_graphs(7))
    assert edges(theirs) / edges(ours) == pytest.approx(2, 0.05)
    first, second = (graph.to_scipy() for graph in theirs.draw_graphs(8))
    assert not (first - second)[:500, 500:].nnz and (first - second)[:500, :500].nnz
    assert (second @ np.eye(2).repeat(500, 0))[:500].tolist() == [[13, 1]] * 500


def test_rewiring_nears_condition_c_and_only_the_oracle_reaches_it(tmp_path):
    condition_c_rewiring.condition_c_rewiring(quick=True, out=tmp_path)
    results = gf.sweeps.load(tmp_path).squeeze()
    original, *_, honest, oracle = results.distance.values
    assert oracle < 1e-4 < 0.01 < honest < original
    assert results.test[-1] > results.test[0] > 60
    table = condition_c_rewiring.summary(gf.sweeps.load(tmp_path)).loc["ssbm"]
    np.testing.assert_allclose(table.gain, results.test - results.test[0])
    assert table.validation[table.chosen].item() == results.validation[1:-1].max()


def test_attention_starts_equal_and_is_followed_through_training(tmp_path):
    condition_c_attention.condition_c_attention(quick=True, out=tmp_path)
    results = gf.sweeps.load(tmp_path).squeeze()
    np.testing.assert_allclose(results.relative_test.sel(epoch=0), 1, atol=0.05)
    assert (results.distance_test.std("epoch") > 1e-4).all()
    assert (results.test.isel(epoch=-1) > 65).all()
