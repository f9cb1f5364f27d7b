"""The folder that guards every command's results."""

import pytest

from graphflow.files import Output


def claim(path, **settings):
    return Output.claim(path, "run.json", {"settings": settings}, ["*.csv"])


def test_a_different_run_is_refused_even_if_it_came_meanwhile(tmp_path):
    late = claim(tmp_path, k=2)
    claim(tmp_path, k=1).save({"a.csv": b"first"})
    for attempt in lambda: claim(tmp_path, k=2), lambda: late.save({"a.csv": b"late"}):
        with pytest.raises(FileExistsError, match="k was 1, and is now 2"):
            attempt()
    assert (tmp_path / "a.csv").read_bytes() == b"first"


def test_the_same_run_keeps_what_it_would_change(tmp_path):
    for _ in range(2):
        claim(tmp_path, k=(1, 2)).save({"a.csv": b"first"})
    with pytest.warns(UserWarning, match="earlier-1"):
        claim(tmp_path, k=(1, 2)).save({"a.csv": b"second"})
    assert (tmp_path / "earlier-1/a.csv").read_bytes() == b"first"
    assert (tmp_path / "a.csv").read_bytes() == b"second"
