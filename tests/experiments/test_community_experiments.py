import community_figures
import numpy as np
import pandas as pd
import pytest
import trained_flows
from numpy.testing import assert_allclose


def test_quick_figures_show_partial_collapse(tmp_path):
    community_figures.community_figures(quick=True, out=tmp_path)
    assert len(list(tmp_path.glob("figure*-quick.png"))) == 4
    read = lambda number: pd.read_csv(tmp_path / f"figure{number}-quick.csv")
    for number in 5, 6:
        steps = read(number).query("features == 'H'").groupby("step")
        start, end = (steps[["overlap", "nc1"]].median().iloc[k] for k in (0, -1))
        assert end.overlap > max(0.8, start.overlap) and 0.01 < end.nc1 < start.nc1

    keys = ["detector", "features", "graph", "layer"]
    traces = read(9).set_index(keys).sort_index().trace_within.loc["F"].unstack()
    ratios = read(10).set_index(keys).sort_index().within_ratio.loc["F"].unstack()
    expected = traces.loc["convolution"][2] / traces.loc["H"][1]
    assert_allclose(ratios.loc["convolution"][2], expected, 1e-5)


@pytest.mark.parametrize(("authors", "p", "q"), [(False, 0.3, 0.1), (True, 0.51, 0.19)])
def test_the_authors_draw_each_pair_twice(authors, p, q):
    sizes = {"nodes": 200, "train_graphs": 1, "test_graphs": 0}
    study = community_figures.Study(authors, 0, p=0.3, q=0.1, **sizes)
    a = study.split[0][0].graph.add_self_loops().to_scipy().toarray()
    assert_allclose([a[:100, :100].sum() / 9900, a[:100, 100:].mean()], [p, q], 0.1)


def test_trained_heat_over_smooths_at_the_rate_of_the_spectral_gap(tmp_path, capsys):
    trained_flows.trained_flows(quick=True, out=tmp_path)
    assert "over-smoothing" in capsys.readouterr().out
    late = pd.read_csv(tmp_path / "results.csv").query("40 < layer < 60")
    a = trained_flows.ssbm(200, 1)[0].graph.add_self_loops().to_scipy().toarray()
    gap = 1 - np.sort(np.linalg.eigvals(a / a.sum(0)).real)[-2]
    # Four steps to t = 3.
    assert_allclose(
        np.diff(np.log(late.trace_between)), 2 * np.log(1 - 0.75 * gap), 0.01
    )
