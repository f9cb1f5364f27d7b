"""Every format but plain tables, and the published files of each."""

import collections
import gzip
import os
import pickle
import types
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import graphflow as gf
from graphflow.data import ReadError, read

BANNER = "%%MatrixMarket matrix coordinate real "


def saved(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode()
    )
    return path


def dense(data):
    return data.graph.to_scipy().toarray().tolist()


def published(name):
    path = Path(os.environ["GRAPHFLOW_DATA"], name)
    if not path.exists():
        pytest.skip(f"needs {name}")
    return path


def test_matrix_market(tmp_path):
    entries = "\n% note\n3 3 3\n1 1 2\n2 1 -0.5\n3 2 0\n"
    data = read(saved(tmp_path / "a.mtx.gz", BANNER + "symmetric" + entries))
    assert dense(data) == [[2, -0.5, 0], [-0.5, 0, 0], [0, 0, 0]]
    assert (list(data.node_ids), data.graph.directed) == ([1, 2, 3], False)
    path = saved(tmp_path / "a.txt", "\ufeff" + BANNER + "general" + entries)
    assert dense(read(path)) == [[2, 0, 0], [-0.5, 0, 0], [0, 0, 0]]
    for end in "", " ", " \n", "\n\n":
        untidy = f"\n {BANNER}general{entries.rstrip()}{end}"
        assert dense(read(saved(tmp_path / "b.mtx", untidy))) == dense(read(path))
    joined = read(
        path, saved(tmp_path / "n.csv", "id,label\n2,a\n3,b\n1,a\n"), weight=False
    )
    assert dense(joined) == [[0, 0, 1], [0, 0, 0], [0, 0, 1]]
    laplacian = scipy.sparse.csr_array([[1, -1], [-1, 1]])
    assert "Laplacian" in str(read(laplacian).report)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.mtx", BANNER + "general\n2 2 1\n3 1 1\n", "line 3: .*out of bounds"),
        ("a.mtx", BANNER + "general\n2 2 2\n2 1 1\n", "Truncated"),
        ("a.mtx", BANNER + "general\n2 2 1\n2 1 0,5\n", "line 3: .*no commas"),
        ("a.mtx", BANNER + "general\n2 2 1\n2 1 nan\n", "finite"),
        ("a.mtx", BANNER + "general\n2 3 1\n2 1 1\n", "square"),
        ("a.mtx", BANNER + f"general\n{10**9} {10**9} 1\n2 1 1\n", "the limit"),
        ("a.mtx", BANNER + f"general\n9 9 {10**12}\n2 1 1\n", "the limit"),
        ("a.mtx", "<html>", "line 1: .*banner"),
        ("a.graphml", "<graphml>\n<graph>\n</graphml>", "line 3"),
        ("a.gml", "graph [\nnode [ id 0 ]\nnode [ id ; ]", "line 3"),
        ("a.npz", "<html>", "not a whole .npz"),
        ("a.xlsx", "PK", "Save it as CSV"),
    ],
)
def test_broken_files(tmp_path, name, text, message):
    with pytest.raises(ReadError, match=f"{name}.*{message}"):
        read(saved(tmp_path / name, text))


@pytest.mark.parametrize("form", ["graphml", "gml", "object"])
def test_networkx_and_its_files(tmp_path, form):
    g = nx.MultiDiGraph()
    g.add_nodes_from([("NA", {"club": "b", "age": 3}), ("007", {"club": "a"})])
    g.add_nodes_from([("c", {"age": 5}), ("alone", {"club": "a", "age": 1})])
    g.add_edges_from([("NA", "007", {"weight": 2}), ("NA", "007"), ("c", "NA")])
    if form != "object":
        getattr(nx, f"write_{form}")(g, tmp_path / f"g.{form}")
        g = tmp_path / f"g.{form}"
    data = read(g)
    assert data.node_ids == ["NA", "007", "c", "alone"]
    assert dense(data) == [[0, 3, 0, 0], [0] * 4, [1, 0, 0, 0], [0] * 4]
    assert data.name_classes(data.labels).tolist() == ["b", "a", None, "a"]
    assert_array_equal(data.features[:, 0], [3, np.nan, 5, 1])
    assert dense(read(g, weight=False, duplicates="merge"))[0] == [0, 1, 0, 0]


def test_gml_without_labels_and_with_undeclared_parallel_edges(tmp_path):
    text = (
        "graph [ node [ id 5 ] node [ id 9 ]" + " edge [ source 5 target 9 ]" * 2 + "]"
    )
    data = read(saved(tmp_path / "a.gml", text))
    assert (data.node_ids, dense(data)) == ([5, 9], [[0, 2], [2, 0]])


def test_objects_bring_their_features_and_join_by_id():
    x, mask = np.float32([[1], [2], [3]]), np.eye(3, dtype=bool)
    pyg = types.SimpleNamespace(edge_index=np.array([[0], [1]]), num_nodes=3, x=x)
    pyg.y, (pyg.train_mask, pyg.val_mask, pyg.test_mask) = np.array([1, 0, 1]), mask
    data = read(pyg)
    assert (data.labels.tolist(), data.graph.directed) == ([1, 0, 1], True)
    assert_array_equal(np.array(data.splits["given"])[:, 0], mask)
    assert_array_equal(read(data.graph.to_jraph(x)).features, x)
    relabelled = read(pyg, pd.DataFrame({"label": ["a", "b", "b"]}, index=[2, 0, 1]))
    assert relabelled.features.tolist() == [[3], [1], [2]]
    assert relabelled.graph.edges.tolist() == [[1, 2]]
    assert relabelled.splits["given"].test.tolist() == [[True, False, False]]
    g = nx.Graph([(4, 2), (2, 6)])
    nx.set_node_attributes(g, {2: [2, 0], 4: [4, 0], 6: [6, 1]}, "x")
    assert read(g).features.tolist() == [[4, 0], [2, 0], [6, 1]]


@pytest.mark.parametrize("name", ["ogbn_arxiv", "ogbn_products"])
def test_ogb(tmp_path, name):
    for file, text in {
        "raw/edge": "0,1\n2,1\n",
        "raw/num-node-list": "4\n",
        "raw/node-feat": "0.5,1\n2,3\n4,5\n6,7\n",
        "raw/node-label": "1\n0\n1\nnan\n",
        "split/time/train": "2\n",
        "split/time/valid": "0\n",
        "split/time/test": "1\n3\n",
    }.items():
        saved(tmp_path / name / f"{file}.csv.gz", text)
    for data in read(tmp_path / name), read(tmp_path / name / "raw"):
        assert data.graph.num_arcs == (2 if "arxiv" in name else 4)
        assert (data.features[0].tolist(), data.labels.tolist()) == (
            [0.5, 1],
            [1, 0, 1, -1],
        )
        assert np.argwhere(data.splits["time"])[:, 2].tolist() == [2, 0, 1]
    saved(tmp_path / name / "raw/edge.csv.gz", "0,1\n2,4\n")
    with pytest.raises(ReadError, match=r"edge\.csv\.gz, line 2: '4'.* from 0 to 3"):
        read(tmp_path / name)


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_planetoid_is_read_and_its_pickles_run_nothing(tmp_path):
    x, y = scipy.sparse.csr_matrix(np.diag([1.0, 2, 3, 4])), np.eye(2, dtype=int)
    graph = collections.defaultdict(list, {0: [1], 1: [0], 2: [3], 3: [2]})
    parts = {"y": y[:1], "allx": x[:2], "ally": y, "tx": x[2:], "ty": y, "graph": graph}
    for part, value in parts.items():
        (tmp_path / f"ind.toy.{part}").write_bytes(pickle.dumps(value, protocol=2))
    saved(tmp_path / "ind.toy.test.index", "3\n2\n")
    data = read(tmp_path)
    assert (data.features.sum(1).tolist(), data.labels.tolist()) == (
        [1, 2, 4, 3],
        [0, 1, 1, 0],
    )
    for value in MakesAFolder(tmp_path / "trace"), np.array([None]):
        (tmp_path / "ind.toy.y").write_bytes(pickle.dumps(value, protocol=2))
        with pytest.raises(ReadError, match=r"ind\.toy\.y: It is not a Planetoid file"):
            read(tmp_path / "ind.toy")
    assert not (tmp_path / "trace").exists()


def test_npz_skips_pickled_arrays_and_checks_indices(tmp_path):
    parts = {"data": [1], "indices": [1], "indptr": [0, 1, 1], "shape": [2, 2]}
    arrays = {f"adj_matrix.{part}": value for part, value in parts.items()}
    hidden = np.array([MakesAFolder(tmp_path / "trace")])
    np.savez(tmp_path / "a.npz", **arrays, labels=[1, 0], metadata=hidden)
    assert dense(read(tmp_path / "a.npz")) == [[0, 1], [0, 0]]
    assert not (tmp_path / "trace").exists()
    np.savez(tmp_path / "a.npz", **arrays | {"adj_matrix.indices": [99]})
    with pytest.raises(ReadError, match="no CSR matrix"):
        read(tmp_path / "a.npz")


# Nodes, edges with self-loops, whether directed, channels, classes.
COUNTS = {
    "planetoid/ind.cora.x": (2708, 5278, False, 1433, 7),
    "planetoid/ind.citeseer.graph": (3327, 4676, False, 3703, 6),
    "geom-gcn/new_data/texas": (183, 325, True, 1703, 5),
    "geom-gcn/new_data/film/out1_graph_edges.txt": (7600, 33391 - 3372, True, 932, 5),
    "platonov/minesweeper.npz": (10000, 39402, False, 7, 2),
    "platonov/chameleon_filtered_directed.npz": (890, 13584, True, 2325, 5),
    "shchur/cora.npz": (2708, 5429, True, 1433, 7),
    "syn-cora/h1.00-r1.npz": (1490, 2965, False, 1433, 5),
    "edge-lists/wiki-Vote.txt": (7115, 103689, True, 0, 0),
    "matrix-market/GD01_b.mtx": (18, 37, True, 0, 0),
    "matrix-market/LFAT5.mtx": (14, 30, False, 0, 0),
    "matrix-market/chesapeake.mtx": (39, 170, False, 0, 0),
}


@pytest.mark.data
@pytest.mark.parametrize("name", COUNTS)
def test_published_files_have_their_known_counts(name):
    data = read(published(name))
    graph, channels = data.graph, 0 if data.features is None else data.features.shape[1]
    found = graph.num_nodes, graph.num_edges, graph.directed, channels, data.num_classes
    assert found == COUNTS[name]


@pytest.mark.data
@pytest.mark.parametrize(("name", "nodes"), [("brazil", 131), ("europe", 399)])
def test_airports_agree_with_networkx(name, nodes):
    edges = published(f"edge-lists/{name}-airports.edgelist")
    labels = published(f"edge-lists/labels-{name}-airports.txt")
    data, expected = read(edges, labels), nx.read_edgelist(edges, nodetype=int)
    assert (data.graph.num_nodes, data.num_classes) == (nodes, 4)
    assert nx.utils.edges_equal(data.graph.to_networkx().edges, expected.edges)
    assert_array_equal(
        np.c_[data.node_ids, data.labels], np.loadtxt(labels, skiprows=1)
    )


@pytest.mark.data
@pytest.mark.parametrize(("name", "upstream"), [("texas", "texas"), ("actor", "film")])
def test_geom_gcn_text_agrees_with_its_republished_arrays(name, upstream):
    folder, copy = published(f"geom-gcn/new_data/{upstream}"), gf.data.load(name)
    files = folder / "out1_graph_edges.txt", folder / "out1_node_feature_label.txt"
    data = read(*files, directed=False)
    edges = data.graph.edges
    assert_array_equal(edges[edges[:, 0] != edges[:, 1]], copy.graph.edges)
    assert_array_equal(data.features, copy.features)
    assert_array_equal(data.labels, copy.labels)
    assert_array_equal(data.splits["geom-gcn"], copy.splits["geom-gcn"])
