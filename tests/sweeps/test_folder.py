import argparse
import collections
import functools
import importlib
import json
import operator
import os
import random
import re
import sys

import jax
import jax.numpy as jnp
import networkx
import numba
import numpy as np
import optax
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import xarray as xr
from flax import nnx

import graphflow as gf
from graphflow.functions import describe_function

GRID = {"a": [1, 2]}


def scaled(factor, calls):
    def fn(a):
        calls.append(a)
        return {"y": factor * a}

    return fn


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*")}


def lines(folder):
    return (folder / "results.csv").read_text().splitlines()


def test_the_table_has_a_row_per_cell_and_time(tmp_path):
    fn = lambda a: {"y": [a, a / 4], "n": -a, "ok": a == 1}
    gf.sweep(fn, GRID, tmp_path / "new", dims="t", coords={"t": [0, 5]})
    assert lines(tmp_path / "new") == [
        "a,t,y,n,ok,status",
        "1,0,1.0,-1.0,True,ok",
        "1,5,0.25,-1.0,True,ok",
        "2,0,,,False,failed",
        "2,5,,,False,failed",
    ]
    record = json.loads((tmp_path / "new/sweep.json").read_text())
    assert record["grid"] == GRID and record["versions"]["jax"] == jax.__version__


def test_unrelated_dimensions_are_not_multiplied_out(tmp_path):
    gf.sweep(lambda a: {"u": np.ones(3), "v": np.ones(5)}, GRID, tmp_path)
    assert len(lines(tmp_path)) == 1 + 2 * (3 + 5)


def test_dimensions_in_another_order_share_their_rows(tmp_path):
    y, dims = np.arange(6).reshape(2, 3), {"y": ("i", "j"), "z": ("j", "i")}
    gf.sweep(lambda a: {"y": y, "z": y.T}, GRID, tmp_path, dims=dims)
    table = pd.read_csv(tmp_path / "results.csv")
    assert len(table) == 2 * 6 and (table.z == 3 * table.i + table.j).all()


def test_text_is_never_a_formula(tmp_path):
    gf.sweep(lambda a: {"@y": "-x", "z": -1}, {"a": ["=1+1"]}, tmp_path)
    assert lines(tmp_path) == ["a,'@y,z,ok,status", "'=1+1,'-x,-1,True,ok"]


def test_a_repeated_sweep_computes_nothing(tmp_path):
    calls = []
    first = gf.sweep(scaled(2, calls), GRID, tmp_path)
    before = contents(tmp_path)
    again = gf.sweep(scaled(2, calls), {"a": np.arange(1, 3)}, tmp_path)
    assert calls == [1, 2] and contents(tmp_path) == before
    assert again.identical(first) and again.y.values.tolist() == [2, 4]


@pytest.mark.parametrize("workers", [1, 2])
def test_an_interrupted_sweep_resumes_and_opens(tmp_path, workers):
    state = {"calls": [], "scale": 0.5}

    def fn(a, pair):
        state["calls"].append(a)
        if a == 3 and state["calls"].count(3) == 1:
            raise KeyboardInterrupt
        y = jnp.full(2, state["scale"] * a, jnp.bfloat16)
        return {"y": y, "text": "=1", "ok": a != 2}

    call = functools.partial(
        gf.sweep, fn, {"a": [1, 2, 3], "pair": [(0, "x")]}, tmp_path, workers=workers
    )
    with pytest.raises(KeyboardInterrupt):
        call(dims="t", coords={"t": [0, 5]})
    so_far = gf.sweeps.load(tmp_path)
    assert so_far.status.values.ravel().tolist() == ["ok", "failed", "not run"]
    results = call(dims="t", coords={"t": [0, 5]})
    assert sorted(state["calls"]) == [1, 2, 3, 3]
    np.testing.assert_equal(results.y.sel(t=5).values.ravel(), [0.5, np.nan, 1.5])
    assert gf.sweeps.load(tmp_path).identical(results)
    state["scale"] = 1.0
    with pytest.raises(FileExistsError, match=r"state.scale was 0.5"):
        call(dims="t", coords={"t": [0, 5]})


def test_traced_cells_resume_under_another_chunk_size(tmp_path):
    calls = []

    def fn(a):
        jax.debug.callback(lambda a: calls.append(int(a)), a)
        return {"y": a * a}

    gf.sweep(fn, {"a": range(6)}, tmp_path, traced="a", chunk=2)
    sorted(tmp_path.glob("cells/*"))[1].unlink()
    calls.clear()
    results = gf.sweep(fn, {"a": range(6)}, tmp_path, traced="a", chunk=1)
    assert sorted(calls) == [2, 3] and (results.y == results.a**2).all()


def test_format_1_opens(tmp_path):
    record = {"format": 1, "axes": ["a"], "grid": GRID, "dims": "t", "coords": {}}
    (tmp_path / "sweep.json").write_text(json.dumps(record))
    cell = {"cell": 1, "ok": True, "status": "ok", "outputs": ["y"]}
    header = json.dumps({"format": 1, "cells": [cell]}).encode()
    (tmp_path / "cells").mkdir()
    arrays = {"header": np.frombuffer(header, np.uint8), "1.0": [3.0, 4.0]}
    np.savez(tmp_path / "cells/000001-0.npz", **arrays)
    np.testing.assert_equal(gf.sweeps.load(tmp_path).y.values, [[np.nan] * 2, [3, 4]])

    np.savez(tmp_path / "cells/000001-0.npz", **arrays | {"1.0": np.array([{}])})
    with pytest.raises(ValueError, match=r"000001-0\.npz cannot be read"):
        gf.sweeps.load(tmp_path)
    (tmp_path / "sweep.json").write_text(json.dumps(record | {"format": 2}))
    with pytest.raises(FileExistsError, match="format 2"):
        gf.sweeps.load(tmp_path)


def test_a_mistake_in_the_first_cell_leaves_the_folder_free(tmp_path):
    with pytest.raises(ValueError, match="used twice"):
        gf.sweep(lambda a: {"a": a}, GRID, tmp_path)
    assert gf.sweep(lambda a: {"y": a}, GRID, tmp_path).ok.all()


@pytest.mark.parametrize(
    ("factor", "grid", "message"),
    [(2, {"a": [1, 3]}, r"a was \[1, 2\]"), (3, GRID, "factor was 2, and is now 3")],
)
def test_another_sweep_is_refused_before_any_work(tmp_path, factor, grid, message):
    gf.sweep(scaled(2, []), GRID, tmp_path)
    before, calls = contents(tmp_path), []
    with pytest.raises(FileExistsError, match=message):
        gf.sweep(scaled(factor, calls), grid, tmp_path)
    assert not calls and contents(tmp_path) == before


def using(value):
    return lambda a: {"y": a, "z": value is None}


def holding(value):
    class Holder:
        @functools.cached_property
        def held(self):
            return value

    return Holder()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda a: {"y": a + 1}, lambda a: {"y": a + 2}),
        [functools.partial(lambda a, b=0: {"y": b}, b=b) for b in (1, 2)],
        [using(np.array([0, k])) for k in (1, 2)],
        [using([{"k": (k,)}]) for k in (1, 2)],
        [using(jax.random.key(k)) for k in (1, 2)],
        [using(gf.Graph.from_edges([0], [k], 3)) for k in (1, 2)],
        [using(scipy.sparse.eye_array(3, k=k)) for k in (1, 2)],
        [using(optax.sgd(k)) for k in (0.1, 0.5)],
        [using(np.random.default_rng(k)) for k in (1, 2)],
        [using(f) for f in (np.tanh, np.exp)],
        [using(scipy.stats.norm(0, k)) for k in (1, 2)],
        [using(argparse.Namespace(adjacency=k)) for k in "ab"],
        [using(slice(k)) for k in (1, 2)],
        [using(np.datetime64(day)) for day in ("2020-01-01", "2020-01-02")],
        [using(re.compile("x" * 300 + k)) for k in "ab"],
        [using(collections.deque([k])) for k in (1, 2)],
        [using(pd.Series([0.1, 0.2], list(names))) for names in ("ab", "ba")],
        [using(holding(k)) for k in (1, 2)],
        [using(jax.jit(f)) for f in (lambda x: x + 1, lambda x: x + 2)],
        [using(gf.models.GRAFF(width=k)) for k in (1, 2)],
        [using(nnx.Dict(w=nnx.Param(np.full(1, k)))) for k in (1, 2)],
        [using(gf.fields.Heat(k)) for k in ("symmetric", "random_walk")],
        (lambda a, b=1: {"y": a / b}, lambda b=1, a=1: {"y": b / a}),
        [using(optax.adam(optax.cosine_decay_schedule(k, 9))) for k in (0.1, 0.5)],
        [using(nnx.Dropout(k)) for k in (0.1, 0.5)],
        [using(nnx.Sequential(f)) for f in (nnx.relu, nnx.gelu)],
        [using(f) for f in (jnp.sin, jax.grad(jnp.sin))],
        [using(jax.vmap(jnp.sum, k)) for k in (0, 1)],
        [using(f) for f in (jnp.add, jnp.multiply)],
        [using(kind(1)) for kind in (np.float32, np.float64)],
        [using(pd.DataFrame({"x": [k(1)], "y": [1.0]})) for k in (np.float32, float)],
        [using(np.random.RandomState(k)) for k in (1, 2)],
        [using(random.Random(k)) for k in (1, 2)],
        [using(np.ma.array([1, 2], mask=[k, 0])) for k in (0, 1)],
        [using(xr.DataArray([1, 2], {"x": [0, k]})) for k in (1, 2)],
        [using(scipy.sparse.csr_array((k, k))) for k in (1, 2)],
        [using(networkx.Graph(scale=k)) for k in (1, 2)],
        [using(networkx.path_graph(k).edges) for k in (2, 3)],
        [using({"k": k}.get) for k in (1, 2)],
        [using({"k": k}.values()) for k in (1, 2)],
        [using(collections.defaultdict(kind)) for kind in (int, list)],
        [using(operator.itemgetter(k)) for k in (1, 2)],
        [using([{k: 1}] * 65) for k in "ab"],
    ],
)
def test_another_function_is_refused(tmp_path, first, second):
    gf.sweep(first, GRID, tmp_path)
    with pytest.raises(FileExistsError):
        gf.sweep(second, GRID, tmp_path)


@pytest.mark.parametrize(
    ("rng", "draw"),
    [
        (np.random.default_rng(0), "random"),
        (np.random.RandomState(0), "random"),
        (random.Random(0), "random"),
        (nnx.Rngs(0), "uniform"),
    ],
)
def test_cells_that_share_a_generator_are_refused_at_once(tmp_path, rng, draw):
    calls = []
    fn = lambda a: {"y": calls.append(a) or (a and getattr(rng, draw)())}
    grid = {"a": [0, 1, 2]}
    with pytest.raises(ValueError, match="draw from one generator, rng"):
        gf.sweep(fn, grid, tmp_path, workers=1)
    assert calls == [0, 1] and gf.sweeps.load(tmp_path).ok.sum() == 1
    assert gf.sweep(fn, grid, tmp_path, ignore="rng").ok.all()


def test_calling_a_wrapped_function_or_seeding_changes_no_description():
    mesh, seed = jax.sharding.Mesh(jax.devices()[:1], "data"), random.seed
    whole = {"in_specs": jax.P(), "out_specs": jax.P()}
    mapped = jax.shard_map(jnp.sin, mesh=mesh, **whole)
    compiled, sparse = numba.njit(lambda x: x), networkx.density

    def fn():
        return seed(1), mapped(1.0), compiled(1), sparse(networkx.Graph()), mesh.size

    before = describe_function(fn)
    fn()
    assert describe_function(fn) == before


def test_an_edit_deep_in_the_users_package_is_refused(tmp_path, monkeypatch):
    def fn(a):
        import mine.models

        return {"y": mine.models.Model.scale() * a}

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "mine").mkdir()
    source = "class Model:\n @classmethod\n def scale(cls): return {}"
    (tmp_path / "mine/models.py").write_text(source.format(2))
    gf.sweep(fn, GRID, tmp_path / "out")
    (tmp_path / "mine/models.py").write_text(source.format(3))
    importlib.reload(sys.modules["mine.models"])
    with pytest.raises(FileExistsError, match=r"Model\.scale"):
        gf.sweep(fn, GRID, tmp_path / "out")


def test_ignored_values_may_differ_and_text_is_not_disclosed(tmp_path):
    value = lambda start, scale: [{"start": start, "scale": scale, "key": "hunter2"}]
    gf.sweep(using(value(1, 1)), GRID, tmp_path)
    gf.sweep(using(value(2, 1)), GRID, tmp_path, ignore="value.0.start")
    with pytest.raises(FileExistsError, match="scale was 1"):
        gf.sweep(using(value(2, 2)), GRID, tmp_path, ignore="value.0.start")
    assert "hunter2" not in (tmp_path / "sweep.json").read_text()


def test_a_foreign_table_is_refused(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(FileExistsError, match=r"results\.csv is in the way"):
        gf.sweep(scaled(2, []), GRID, tmp_path)


def test_settings_stand_in_for_the_function_but_not_for_the_precision(tmp_path):
    gf.sweep(scaled(2, []), GRID, tmp_path, settings={"k": 1})
    assert gf.sweep(scaled(3, []), GRID, tmp_path, settings={"k": 1}).y[0] == 2
    with pytest.raises(FileExistsError, match="k was 1"):
        gf.sweep(scaled(2, []), GRID, tmp_path, settings={"k": 2})
    with jax.enable_x64(), pytest.raises(FileExistsError, match="float64 was False"):
        gf.sweep(scaled(2, []), GRID, tmp_path, settings={"k": 1})
    with pytest.raises(FileExistsError, match="traced was"):
        gf.sweep(scaled(2, []), GRID, tmp_path, settings={"k": 1}, traced="a")
    rough = jax.default_matmul_precision("bfloat16")
    with rough, pytest.raises(FileExistsError, match="precision was None"):
        gf.sweep(scaled(2, []), GRID, tmp_path, settings={"k": 1})


def test_a_failed_write_leaves_no_part_of_a_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        gf.sweep(scaled(2, []), GRID, tmp_path)
    assert contents(tmp_path) == {}
