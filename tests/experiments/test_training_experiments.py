import json

import accuracy_depth
import accuracy_table
import homophily
import numpy as np
import pandas as pd
import pytest
import search

pytestmark = pytest.mark.data


def test_search_keeps_the_trial_with_the_best_validation_score(tmp_path):
    search.search(model=["mlp"], task=["texas"], trials=3, out=tmp_path)
    winner = json.loads((tmp_path / "presets.json").read_text())["mlp"]["texas"]
    trials = pd.read_csv(tmp_path / "mlp_texas.csv")
    best = trials.loc[trials.value.idxmax()]
    assert trials.value.nunique() > 1
    assert winner["learning_rate"] == pytest.approx(best.params_learning_rate, rel=0.01)


def test_table_summarises_the_per_split_scores_and_refuses_other_settings(tmp_path):
    options = {"model": ["mlp"], "task": ["texas"], "out": tmp_path}
    accuracy_table.accuracy_table(num_splits=3, **options)
    runs = json.loads((tmp_path / "mlp_texas.json").read_text())["runs"]
    scores = [run["test"] for run in runs]
    row = f"| mlp | {np.mean(scores):.1f} ± {np.std(scores):.1f} |"
    assert row in (tmp_path / "table.md").read_text()
    with pytest.raises(FileExistsError, match="other settings"):
        accuracy_table.accuracy_table(num_splits=2, **options)


def test_a_shallow_gcn_learns_cora(tmp_path):
    accuracy_depth.accuracy_depth(model=["gcn"], depth=[2], num_splits=1, out=tmp_path)
    assert pd.read_csv(tmp_path / "results.csv").test.item() > 75


def test_gcn_needs_homophily(tmp_path):
    homophily.homophily(model=["gcn"], homophily=[0.0, 1.0], num_splits=1, out=tmp_path)
    mixed, pure = pd.read_csv(tmp_path / "results.csv").test
    assert mixed < 60 < 95 < pure
