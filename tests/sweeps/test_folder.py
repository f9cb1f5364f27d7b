import functools
import json
import os

import jax
import numpy as np
import pytest

import graphflow as gf

GRID = {"a": [1, 2]}


def scaled(factor, calls):
    def fn(a):
        calls.append(a)
        return {"y": factor * a}

    return fn


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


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


def test_text_is_never_a_formula(tmp_path):
    gf.sweep(lambda a: {"@y": "-x", "z": -1}, {"a": ["=1+1"]}, tmp_path)
    assert lines(tmp_path) == ["a,'@y,z,ok,status", "'=1+1,'-x,-1,True,ok"]


def test_the_same_sweep_may_be_repeated(tmp_path):
    gf.sweep(scaled(2, []), GRID, tmp_path)
    before = contents(tmp_path)
    gf.sweep(scaled(2, []), {"a": np.arange(1, 3)}, tmp_path)
    assert contents(tmp_path) == before


def test_a_counter_is_not_a_setting(tmp_path):
    count = 0

    def fn(a):
        nonlocal count
        count += 1
        return {"y": a}

    gf.sweep(fn, GRID, tmp_path)
    gf.sweep(fn, GRID, tmp_path)
    assert count == 4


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


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda a: {"y": a + 1}, lambda a: {"y": a + 2}),
        [functools.partial(lambda a, b: {"y": b}, b=b) for b in (1, 2)],
    ],
)
def test_another_function_is_refused(tmp_path, first, second):
    gf.sweep(first, GRID, tmp_path)
    with pytest.raises(FileExistsError):
        gf.sweep(second, GRID, tmp_path)


def test_a_foreign_table_is_refused(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(FileExistsError, match="no readable"):
        gf.sweep(scaled(2, []), GRID, tmp_path)


def test_a_change_that_could_not_be_foreseen_keeps_the_earlier_table(tmp_path):
    gf.sweep(scaled(np.array(2), []), GRID, tmp_path)
    before = contents(tmp_path)
    with pytest.warns(UserWarning, match="earlier-1"):
        gf.sweep(scaled(np.array(3), []), GRID, tmp_path)
    assert contents(tmp_path / "earlier-1") == before
    assert lines(tmp_path)[1] == "1,3,True,ok"


def test_a_failed_write_leaves_no_part_of_a_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        gf.sweep(scaled(2, []), GRID, tmp_path)
    assert contents(tmp_path) == {}
