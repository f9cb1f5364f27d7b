"""The commands, on two CSV files."""

import json
import os

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from toy import toy

import graphflow as gf
from graphflow.cli import main
from graphflow.sweeps.depth import FIELDS

# Two triangles and a bridge, and a node without edges.
EDGES = "source,target\n007,NA\nNA,a\na,007\na,=1+1\n=1+1,c\nc,d\nd,=1+1\nNA,007\n"
NODES = "id,size,label\n007,1,u\nNA,2,u\na,3,u\n=1+1,4,v\nc,5,v\nd,6,\nalone,7,v\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "edges.csv").write_text(EDGES)
    (tmp_path / "nodes.csv").write_text(NODES)


@pytest.fixture
def command(capsys):
    def command(line):
        main(line.split())
        out = capsys.readouterr().out
        return json.loads(out, parse_constant=pytest.fail) if "--json" in line else out

    return command


@pytest.fixture
def refusal(capsys):
    def refusal(line):
        with pytest.raises(SystemExit) as stopped:
            main(line.split())
        captured = capsys.readouterr()
        assert stopped.value.code != 0 and not captured.out
        (message,) = captured.err.splitlines()
        return message

    return refusal


def table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_inspect(command):
    found = command("inspect edges.csv --nodes nodes.csv --out look --json")
    counts = "nodes", "edges", "components", "isolated_nodes", "labelled_nodes"
    assert [found[name] for name in counts] == [7, 7, 2, 1, 6]
    assert (found["class_sizes"], found["homophily"]) == ({"u": 3, "v": 3}, 4 / 5)
    barbell = nx.normalized_laplacian_spectrum(nx.barbell_graph(3, 0))
    assert found["spectral_gap"] == 0
    assert found["largest_component_gap"] == pytest.approx(barbell[1])
    assert found["condition_c_distance"] > 0.1
    bridge = {"source": "a", "target": "=1+1", "curvature": pytest.approx(-2 / 3)}
    assert (found["bottlenecks"][0], found["reading"]["repeated"]) == (bridge, 1)
    assert len(table("look/curvature.csv")) == 7
    assert os.path.getsize("look/curvature.png") > 1000
    assert "-0.667  '=1+1' to 'a'" in command("inspect edges.csv")


@pytest.mark.parametrize(
    ("text", "options", "gap"),
    [
        ("0 1\n1 2\n", "--directed", 1),
        ("0 1 1\n1 2 1\n2 0 2\n", "", 4 / 3),
        ("0 1 1\n1 2 -1\n", "", None),
        ("0 0\n", "", 0),
    ],
)
def test_inspect_answers_on_any_graph(command, tmp_path, text, options, gap):
    (tmp_path / "graph.txt").write_text(text)
    found = command(f"inspect graph.txt {options} --json")
    assert found["spectral_gap"] == pytest.approx(gap)
    assert (found["components"], found["homophily"]) == (1, None)


def test_flow_is_heat_flow_under_the_users_ids(command, refusal):
    line = "flow edges.csv --nodes nodes.csv --time 2 --out flowed"
    final = command(line + " --json")["final"]
    a = nx.to_numpy_array(nx.barbell_graph(3, 0))
    x = scipy.linalg.expm(2 * (a / a.sum(1, keepdims=True) - np.eye(6))) @ np.arange(
        1, 7
    )
    features = table("flowed/features.csv")
    assert features.id.tolist() == ["007", "NA", "a", "'=1+1", "c", "d", "alone"]
    assert_allclose(features["size"].astype(float), [*x, 7], rtol=1e-5)
    assert final["energy"] == pytest.approx(x @ (np.diag(a.sum(1)) - a) @ x, rel=1e-4)
    assert len(table("flowed/metrics.csv")) == 41
    assert "time was 2.0, and is now 3.0" in refusal(line.replace("2", "3"))
    assert table("flowed/features.csv").equals(features)


def test_rewire_lists_its_changes_and_its_graph_reads_back(command):
    found = command("rewire edges.csv --steps 2 --out new --json")
    assert (found["added"], found["after"]["edges"]) == (2, 9)
    assert found["after"]["least_curvature"] > found["before"]["least_curvature"]
    edges = lambda path: {*map(frozenset, gf.data.read(path).graph.to_networkx().edges)}
    assert edges("new/edges.csv") == edges("edges.csv") | edges("new/changes.csv")
    command("rewire edges.csv --steps 2 --out new")
    assert sorted(os.listdir("new")) == ["changes.csv", "edges.csv", "rewire.json"]
    hops = command("rewire edges.csv --method multi-hop --set hops=3 --out all --json")
    assert hops["after"]["edges"] == 15


def test_a_graph_with_other_ids_is_a_different_run(command, refusal, tmp_path):
    command(line := "rewire edges.csv --method complete")
    (tmp_path / "edges.csv").write_text(EDGES.replace("007", "008"))
    assert "holds a different run" in refusal(line)


def test_train_makes_splits_and_predicts_every_node(command):
    data, names = toy(), np.array(["cat", "dog", "=fox"])
    ids = np.array([f"{k:03}" for k in range(90)])
    labels = np.where(np.arange(90) % 6, names[data.labels], "")
    pd.DataFrame(ids[data.graph.edges]).to_csv("e.csv", header=False, index=False)
    nodes = pd.DataFrame(data.features, pd.Index(ids, name="id")).add_prefix("word")
    nodes.assign(label=labels)[::-1].to_csv("n.csv")
    found = command(
        "train --model graff --data e.csv --nodes n.csv --num-splits 2 --out trained "
        "--set width=8 epochs=60 --json"
    )
    assert (found["splits"], len(found["runs"])) == ("stratified", 2)
    rows = table("trained/predictions.csv").set_index("id").loc[ids]
    assert rows.split.value_counts().to_dict() == {
        "train": 45, "validation": 15, "test": 15, "": 15
    }  # fmt: skip
    right = rows.predicted.str.lstrip("'") == names[data.labels]
    assert 100 * right[rows.split == "test"].mean() == pytest.approx(
        found["runs"][0]["test"]
    )
    assert right[rows.label == ""].mean() > 0.8


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect absent.csv", "no file absent.csv"),
        ("inspect kora", "one of the datasets cora"),
        ("inspect cora --directed", "named dataset"),
        ("inspect edges.csv --nodes edges.csv", "edges.csv, line 5"),
        ("flow edges.csv --field warmth", "No field is named 'warmth'"),
        ("flow edges.csv --time -1", "time must be positive"),
        ("flow edges.csv --out nodes.csv", "is a file"),
        ("rewire edges.csv --out .", "edges.csv is in the way"),
        ("rewire edges.csv --directed", "undirected"),
        ("rewire edges.csv --method digl --set k=None max_arcs=1", "room for 72 arcs"),
        ("rewire edges.csv --set k=1", "no setting 'k'"),
        ("rewire edges.csv --method sample-neighbours", "needs --set k="),
        ("train --model gcn --data edges.csv", "table of --nodes"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(refusal, tmp_path, line, message):
    assert message in refusal(line)
    written = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {"edges.csv", "nodes.csv"}
    assert (tmp_path / "edges.csv").read_text() == EDGES


def test_the_help_lists_every_model_and_field(command):
    for name, choices in ("train", gf.models.NAMES), ("flow", FIELDS):
        words = command(f"{name} --help").replace(",", " ").replace(".", " ").split()
        assert set(choices) <= set(words)


def test_a_failed_solve_is_one_line(refusal):
    message = refusal("flow edges.csv --nodes nodes.csv --time 1e12")
    assert message.startswith("error: The solve ran out of steps")
    assert not os.listdir("results/flow")


def test_a_sweep_of_files_reaches_the_minimum_and_knows_its_data(command):
    line = "sweep --data edges.csv --nodes nodes.csv --lambda-h 0.05 --depth 1 --seed 0"
    assert command(f"{line} --out swept --json")["failed"] == 0
    data = gf.data.read("edges.csv", "nodes.csv")
    least = gf.theory.gufm_minimum(data.graph, data.labels, lambda_h=0.05).risk
    assert_allclose(pd.read_csv("swept/results.csv").risk.iloc[-1], least, rtol=1e-4)
    with open("edges.csv", "a") as file:
        file.write("a,d\n")
    with pytest.raises(SystemExit):
        main(f"{line} --out swept".split())
