import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import graphflow as gf

TS = np.array([0.0, 1.0, 2.0])


@pytest.fixture
def ax():
    return Figure().subplots()


def solution(ok=True, **observed):
    return gf.Solution(None, TS, observed, np.asarray(ok), {})


def seeds(values):
    coords = {"lambda_h": [0.1, 0.2], "t": TS, "seed": [0, 1, 2]}
    return xr.DataArray(values * np.ones((2, 3, 3)), coords, list(coords), "nc1")


def test_trajectory_draws_each_observer_on_new_axes():
    ax = gf.plot.trajectory(solution(energy=10 ** (-3 * TS), other=1 + TS))
    plt.close(ax.figure)
    drawn = {line.get_label(): line.get_xydata().tolist() for line in ax.lines}
    assert drawn["other"] == [[0, 1], [1, 2], [2, 3]] and len(drawn) == 2
    assert ax.get_yscale() == "log" and ax.get_xlabel() and ax.get_ylabel()


def test_signed_states_stay_linear_and_a_second_solve_looks_different(ax):
    state = np.outer(10**TS, [-1, 100])
    assert gf.plot.trajectory(solution(state=state), ax=ax) is ax
    gf.plot.trajectory(solution(state=state), ax=ax)
    assert ax.get_yscale() == "linear" and len(ax.lines) == 4
    assert ax.lines[0].get_color() == ax.lines[1].get_color() != ax.lines[2].get_color()


@pytest.mark.parametrize(
    ("sol", "names", "message"),
    [
        (solution(), None, "observed nothing"),
        (solution(False, a=TS), None, "failed"),
        (solution([True, True], a=TS), None, "many solves"),
        (solution(a=TS), "b", "'b' was not observed"),
    ],
)
def test_trajectory_refuses_what_it_cannot_draw(sol, names, message):
    with pytest.raises(ValueError, match=message):
        gf.plot.trajectory(sol, names)


def test_curves_show_the_median_and_the_range(ax):
    array = seeds(np.array([1, 2, 9]))
    array[1, 2, 0] = np.nan
    gf.plot.curves(array, "t", "lambda_h", ax=ax)
    np.testing.assert_equal(
        [k.get_ydata() for k in ax.lines], [[2] * 3, [2, 2, np.nan]]
    )
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {1, 9}
    assert [text.get_text() for text in ax.get_legend().texts] == ["0.1", "0.2"]


def test_a_logarithmic_band_stops_before_zero(ax):
    array = seeds(np.array([[1, 2, 3], [1, 2, 3], [0, 1e-9, 1e-8]]))
    gf.plot.curves(array, "t", "lambda_h", ax=ax)
    assert ax.get_yscale() == "log"
    assert set(ax.collections[0].get_paths()[0].vertices[:, 0]) == {0, 1}


def test_a_spare_dimension_is_not_averaged_silently(ax):
    with pytest.raises(ValueError, match="one value of 'lambda_h'"):
        gf.plot.curves(seeds(1), "t", ax=ax)


def test_heatmap_places_values_and_tells_zero_from_missing(ax):
    values = np.array([[0, 1e-6, 1e-3], [1, np.nan, 5]])
    gf.plot.heatmap(seeds(values[..., None]), x="lambda_h", y="t", ax=ax)
    texts = {text.get_position(): text.get_text() for text in ax.texts}
    assert (texts[0, 0], texts[1, 1], texts[1, 2]) == ("0", "n/a", "5")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0.1", "0.2"]
    shades = ax.images[0].norm(ax.images[0].get_array())
    assert np.argwhere(shades.mask).tolist() == [[1, 1]] and shades[0, 0] == 0
