import gc
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphflow as gf

PAIR = gf.Graph.from_edges([0], [1])
SQUARE = gf.fields.from_function(lambda t, x, graph: x * x)


def blow_up(x0):
    """x′ = x² gives x0 / (1 - x0 t), which diverges before t = 2 if x0 > 1/2."""
    sol = gf.solve(SQUARE, PAIR, jnp.full(2, x0), t1=2.0)
    return {"x": sol.state[0], "ok": sol.ok, "status": sol.stats["status"]}


def test_each_cell_gets_plain_values_and_its_own_label():
    calls = []

    def fn(name, k, scale):
        calls.append((type(name), type(k), type(scale)))
        return {"value": len(name) * 100 + k * 10 + scale, "text": name * k}

    grid = {"name": np.array(["bb", "a"]), "k": jnp.arange(3), "scale": (0.5, 0.25)}
    results = gf.sweep(fn, grid)
    assert calls == [(str, int, float)] * 12
    assert results.value.dims == ("name", "k", "scale")
    assert results.value.sel(name="a", k=2, scale=0.5) == 120.5
    assert results.text.sel(name="bb", k=2, scale=0.25) == "bbbb"
    assert results.ok.all() and (results.status == "ok").all()


@pytest.mark.parametrize("values", [[1, "a"], [None, 2], [(1, 2), (3, 4)]])
def test_labels_keep_their_type(values):
    assert gf.sweep(lambda a: {"y": 0}, {"a": values}).a.values.tolist() == values


def test_a_reused_buffer_does_not_change_earlier_cells():
    buffer = np.zeros(1)
    results = gf.sweep(lambda a: {"y": np.add(a, 0, out=buffer)}, {"a": [1, 2]})
    assert results.y.values.tolist() == [[1], [2]]


def test_trailing_dimensions_take_names_and_values():
    fn = lambda a: {"y": a * np.arange(3), "z": np.zeros((3, 2)), "total": a}
    results = gf.sweep(fn, {"a": [1, 2]}, dims="t", coords={"t": [0, 0.5, 1]})
    assert results.y.sel(a=2, t=1) == 4
    assert results.z.dims == ("a", "t", "dim1_2") and results.total.dims == ("a",)
    results = gf.sweep(fn, {"a": [1, 2]}, dims={"z": ("node", "channel")})
    assert results.z.dims == ("a", "node", "channel")


@pytest.mark.parametrize("options", [{}, {"traced": "x0", "lanes": "vmap"}])
def test_only_the_diverging_cell_fails(options):
    results = gf.sweep(blow_up, {"x0": [1.0, 0.25, -1.0]}, **options)
    assert results.ok.values.tolist() == [False, True, True]
    np.testing.assert_allclose(results.x, [np.nan, 0.5, -1 / 3], rtol=1e-3)
    assert "diverged" in results.status.sel(x0=1).item()


def test_a_false_ok_blanks_plausible_numbers():
    fn = lambda a: {"y": [a, a], "ok": a != 2} if a else {"ok": False, "status": "no"}
    results = gf.sweep(fn, {"a": [0, 1, 2]})
    np.testing.assert_equal(results.y.values[:, 0], [np.nan, 1, np.nan])
    assert results.status.values.tolist() == ["no", "ok", "failed"]


def test_a_traced_nan_fails_without_ok():
    results = gf.sweep(lambda a: {"y": jnp.sqrt(a)}, {"a": [-1.0, 4.0]}, traced="a")
    assert results.ok.values.tolist() == [False, True]


@pytest.mark.parametrize("workers", [1, 2])
def test_programming_errors_propagate_and_name_the_cell(workers):
    with pytest.raises(ZeroDivisionError, match="a=0"):
        gf.sweep(lambda a: {"y": 1 / a}, {"a": [1, 0, 2]}, workers=workers)


@pytest.mark.parametrize("lanes", ["map", "vmap"])
def test_traced_axes_trace_once_for_each_other_value(lanes):
    traces = []

    def fn(a, name, k):
        traces.append(name)
        return {"y": a * k + len(name)}

    a, k = np.linspace(0, 1, 7), np.array([5, 3])
    grid = {"a": a, "name": ["x", "yy"], "k": k}
    results = gf.sweep(fn, grid, traced=("k", "a"), lanes=lanes, chunk=3)
    assert traces == ["x", "yy"]
    expected = a[:, None, None] * k + np.array([[1], [2]])
    np.testing.assert_allclose(results.y, expected, rtol=1e-6)


def test_lanes_shrink_to_fit_the_memory(monkeypatch):
    """A lane's output takes 4 kB."""
    lanes = []

    @jax.custom_batching.custom_vmap
    def spread(a):
        return jnp.full(1000, a)

    @spread.def_vmap
    def count_lanes(size, batched, a):
        lanes.append(size)
        return jnp.tile(a[:, None], 1000), True

    monkeypatch.setattr("graphflow.sweeps.lanes.free_memory", lambda devices: 13_000)
    options = {"traced": "a", "lanes": "vmap", "workers": 1}
    results = gf.sweep(lambda a: {"y": spread(a)}, {"a": np.arange(10.0)}, **options)
    assert lanes == [10, 3] and (results.y == results.a).all()


def test_threads_take_turns_if_memory_holds_one_call(monkeypatch):
    events = []

    def linger():
        events.append("in")
        time.sleep(0.05)
        events.append("out")

    def fn(a, name):
        jax.debug.callback(linger)
        return {"y": jnp.full(1000, a)}

    monkeypatch.setattr("graphflow.sweeps.lanes.free_memory", lambda devices: 6000)
    grid = {"a": [1.0, 2.0], "name": ["x", "y"]}
    gf.sweep(fn, grid, traced="a", chunk=1, workers=4)
    assert events == ["in", "out"] * 4


def test_the_arrays_of_finished_programs_are_released():
    held = []

    def fn(a, seed):
        gc.collect(1)
        held.append(sum(x.shape == (1234,) for x in jax.live_arrays()))
        return {"y": (a * np.random.default_rng(seed).random(1234)).sum()}

    gf.sweep(fn, {"a": [1.0], "seed": range(5)}, traced="a", workers=1)
    assert max(held) <= held[1]


def test_threads_run_together_and_inherit_float64():
    together = threading.Barrier(2, timeout=30)

    def fn(a):
        together.wait()
        return {"y": jnp.asarray(a) + 2.0**-40}

    with jax.enable_x64():
        results = gf.sweep(fn, {"a": [1.0, 2.0]}, workers=2)
    assert (results.y - results.a == 2.0**-40).all()


def test_differing_shapes_stop_the_sweep_and_keep_finished_cells(tmp_path):
    fn = lambda n: {"y": np.full(1 + n // 3, n)}
    with pytest.raises(gf.sweeps.ShapeError, match=r"n=3.*\(2,\).*n=1") as caught:
        gf.sweep(fn, {"n": [1, 2, 3, 0]}, tmp_path)
    np.testing.assert_equal(caught.value.finished.y.values.T, [[1, 2, np.nan, np.nan]])
    assert not (tmp_path / "results.csv").exists()


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({}, {}, "must map names"),
        ({"a": []}, {}, "'a' is empty"),
        ({"a": [1, 2, 1.0]}, {}, "'a' repeats the value 1"),
        ({"a": "abc"}, {}, "must be a list"),
        ({"a": 3}, {}, "must be a list"),
        ({"a": [np.nan]}, {}, "cannot label"),
        ({"a": [len]}, {}, "cannot label"),
        ({"ok": [1]}, {}, "other than ok"),
        ({"y": [1]}, {}, "'y' is used twice"),
        ({"a": [1]}, {"dims": "a"}, "'a' is used twice"),
        ({"a": [1]}, {"dims": "t", "coords": {"t": [0]}}, "'t' has length 2"),
        ({"a": [1]}, {"traced": "b"}, "traced names 'b'"),
        ({"a": ["x"]}, {"traced": "a"}, "not all numbers"),
        ({"a": [1]}, {"traced": "a", "lanes": "pmap"}, "pmap"),
        ({"a": [2**40]}, {"traced": "a"}, "overflows"),
        ({"a": [1]}, {"workers": 0}, "workers"),
    ],
)
def test_bad_arguments_are_named(grid, options, message):
    with pytest.raises(ValueError, match=message):
        gf.sweep(lambda **cell: {"y": [0, 1]}, grid, **options)


@pytest.mark.parametrize("returned", [1.0, {"y": {"nested": 1}}])
def test_outputs_must_be_a_dict_of_arrays(returned):
    with pytest.raises(TypeError, match="not a"):
        gf.sweep(lambda a: returned, {"a": [1]})


def test_traced_cells_run_their_python_in_turn_and_are_named():
    shared = {}

    def cell(k, a):
        shared["k"] = k
        time.sleep(0.02)
        return {"y": a * (1 / (3 - shared["k"]))}

    results = gf.sweep(cell, {"k": [1, 2], "a": [1.0]}, traced="a", workers=2)
    assert results.y.values.tolist() == [[0.5], [1]]
    with pytest.raises(ZeroDivisionError, match="cells with k=3"):
        gf.sweep(cell, {"k": [3], "a": [1.0]}, traced="a")


def test_a_cell_of_several_solves_reports_its_first_failure():
    cell = lambda k: {"ok": [True, False, False], "status": [0, 2, 1]}
    assert gf.sweep(cell, {"k": [0]}).status.item() == "out of steps"
