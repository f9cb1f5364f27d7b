"""A model does what its name says, and what is published can be traced to its runs."""

import json
import re
from importlib.resources import files
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from examples import adjacency, dense_laplacian, graph_of, normal
from flax import nnx
from numpy.testing import assert_allclose

import graphflow as gf
from graphflow import fields as f

DOCS = Path(__file__).parents[2] / "docs"
A = adjacency(disconnected=True)
X, OTHER = normal(2, 11, 4).astype("float32")


@pytest.mark.parametrize(("name", "evaluations"), [("grand-l", 1), ("grand-nl", 3)])
def test_grand_attends_once_if_linear_and_uniform_attention_is_heat(
    name, evaluations, monkeypatch
):
    calls = []

    def uniform(x, graph):
        calls.append(1)
        return 0 * graph.weights

    monkeypatch.setattr(gf.models.GRAND, "score", lambda self, layers: uniform)
    field = gf.models.preset(name).field(nnx.Dict(rate=nnx.Param(np.float32(np.inf))))

    @jax.jit
    def three_calls(graph):
        ctx = field.setup(graph, OTHER)
        return [field(0.0, X, graph, ctx) for _ in range(3)]

    heat = -dense_laplacian(A, "random_walk") @ X
    assert_allclose(three_calls(graph_of(A)), [heat] * 3, atol=1e-6)
    assert len(calls) == evaluations


@pytest.mark.parametrize(
    "field", [f.Heat(), f.GRAFF(-1.0), f.ACMP(), f.AttentionDiffusion(frozen=False)]
)
def test_a_field_has_no_source_term_unless_one_is_added(field):
    @jax.jit
    def at_zero(graph):
        fields = field, field + f.Source()
        return [each(0.0, 0 * X, graph, each.setup(graph, OTHER)) for each in fields]

    assert_allclose(at_zero(graph_of(A)), [0 * X, OTHER], atol=1e-6)


def test_presets_list_no_setting_that_their_model_ignores():
    attends = lambda model: getattr(model, "coupling", "") != "gcn"
    acts = {
        "steps": lambda model: model.solver in ("euler", "rk4"),
        "heads": attends,
        "attention_width": attends,
        "neighbours": lambda model: model.rewire,
        "patience": lambda model: model.patience < model.epochs,
    }
    presets = json.loads((files("graphflow.models") / "presets.json").read_bytes())
    for name, by_dataset in presets.items():
        for dataset, settings in by_dataset.items():
            model = gf.models.preset(name).replace(**settings)
            idle = [key for key in settings if key in acts and not acts[key](model)]
            assert not idle, f"{name} on {dataset}"


def test_each_published_accuracy_is_the_mean_of_ten_published_splits():
    page = (DOCS / "accuracy.md").read_text("utf-8")
    table = re.search(r"^\| Model \| Cora .*?\n\n", page, re.M | re.S)[0]
    header, _, *rows = (line.split("|")[1:-1] for line in table.strip().splitlines())
    scores = pd.read_csv(DOCS / "figures" / "accuracy.csv")
    scores["task"] = scores.task.str.removesuffix("-filtered")
    scores = scores.groupby(["model", "task"]).test
    assert rows
    for name, *cells in rows:
        for task, cell in zip(header[1:], cells, strict=True):
            if not cell.strip():
                continue
            splits = scores.get_group((name.strip(" `"), task.strip().lower()))
            shown = [float(number) for number in cell.split("±")]
            assert len(splits) == 10
            assert_allclose(shown, [splits.mean(), splits.std(ddof=0)], atol=0.06)
