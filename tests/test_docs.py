"""Every Python block of the manual runs, each page's blocks in one namespace."""

import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.S | re.M)


def pages():
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        if code := "".join(BLOCK.findall(path.read_text("utf-8"))):
            marks = [pytest.mark.data] if "data.load(" in code else []
            yield pytest.param(code, id=path.name, marks=marks)


@pytest.mark.parametrize("code", list(pages()))
def test_page_runs(code, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "page"})


def test_relative_links_lead_somewhere():
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([\w./-]+)", path.read_text("utf-8")):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"
