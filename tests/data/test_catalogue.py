import functools
import os
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from graphflow import data as gf_data

pytestmark = pytest.mark.data
load = functools.cache(gf_data.load)

# Nodes, edges with self-loops, channels, classes.
COUNTS = {
    "cora": (2708, 5278, 1433, 7),
    "citeseer": (3327, 4552 + 124, 3703, 6),
    "actor": (7600, 26659, 932, 5),
    "chameleon": (2277, 31371, 2325, 5),
    "chameleon-filtered": (890, 8854, 2325, 5),
    "chameleon-filtered-directed": (890, 13584, 2325, 5),
    "cornell": (183, 277, 1703, 5),
    "minesweeper": (10000, 39402, 7, 2),
    "squirrel": (5201, 198353, 2089, 5),
    "squirrel-filtered": (2223, 46998, 2089, 5),
    "texas": (183, 279, 1703, 5),
    "wisconsin": (251, 450, 1703, 5),
    **{f"syn-cora-0.{k}": (1490, 2968, 1433, 5) for k in (0, 2, 4, 6, 8)},
    "syn-cora-1.0": (1490, 2965, 1433, 5),
}


def other_file(name):
    """A file that no loader reads, to compare with."""
    path = Path(os.environ["GRAPHFLOW_DATA"], name)
    if not path.exists():
        pytest.skip(f"needs {name}")
    return np.load(path)


def homophily(data):
    return np.equal(*data.labels[data.graph.edges.T]).mean()


def sizes(splits):
    return np.sum(splits, axis=2).T.tolist()


@pytest.mark.parametrize("name", gf_data.NAMES)
def test_counts_types_and_disjoint_masks(name):
    data = load(name)
    graph, (nodes, channels) = data.graph, data.features.shape
    assert (nodes, graph.num_edges, channels, data.num_classes) == COUNTS[name]
    assert graph.directed == name.endswith("-directed")
    assert (graph.to_scipy().data == 1).all()
    assert (data.features.dtype, data.labels.dtype) == (np.float32, np.int32)
    assert " et al. 20" in data.citation
    for splits in data.splits.values():
        assert np.array(splits).dtype == bool
        assert (sum(splits) <= (data.labels >= 0)).all()


def test_cora_splits():
    splits = load("cora").splits
    assert sizes(splits["public"]) == [[140, 500, 1000]]
    assert sizes(splits["geom-gcn"]) == [[1192, 796, 497]] * 10
    assert (np.bincount(load("cora").labels[splits["public"].train[0]]) == 20).all()


def test_cora_agrees_with_an_independent_copy_up_to_node_order():
    cora, copy = load("cora"), other_file("shchur/cora.npz")
    adjacency, features = (
        scipy.sparse.csr_array(
            (copy[f"{m}_data"], copy[f"{m}_indices"], copy[f"{m}_indptr"])
        )
        for m in ("adj", "attr")
    )

    def signatures(a, x, labels):
        words, class_size = x.sum(1), np.bincount(labels)[labels]
        return sorted(zip(words, class_size, a @ words, a @ class_size, strict=True))

    assert homophily(cora) == pytest.approx(0.81, abs=0.005)
    assert signatures(cora.graph.to_scipy(), cora.features, cora.labels) == signatures(
        adjacency + adjacency.T > 0, features > 0, copy["labels"]
    )


def test_citeseer_keeps_its_unlabelled_nodes_and_self_loops():
    data = load("citeseer")
    assert (data.labels == -1).sum() == 15
    np.testing.assert_array_equal(data.labels == -1, ~data.features.any(1))
    assert homophily(data) == pytest.approx(0.74, abs=0.01)
    assert sizes(data.splits["public"]) == [[120, 500, 1000]]
    assert data.graph.to_scipy().trace() == 124
    assert data.graph.add_self_loops().to_scipy().trace() == 3327


@pytest.mark.parametrize("name, nodes", [("cora", 2485), ("citeseer", 2120)])
def test_largest_components(name, nodes):
    assert load(name).largest_component().graph.num_nodes == nodes


@pytest.mark.parametrize("name, upstream", [("texas", "texas"), ("actor", "film")])
def test_republished_masks_are_those_of_geom_gcn(name, upstream):
    for k, masks in enumerate(zip(*load(name).splits["geom-gcn"], strict=True)):
        split = other_file(f"geom-gcn/splits/{upstream}_split_0.6_0.2_{k}.npz")
        expected = [split[f"{part}_mask"] for part in ("train", "val", "test")]
        np.testing.assert_array_equal(masks, expected)


def test_only_the_original_graphs_offer_geom_gcn_splits():
    assert {name for name in COUNTS if "geom-gcn" in load(name).splits} == {
        *("cora", "citeseer", "texas", "wisconsin", "cornell"),
        *("actor", "chameleon", "squirrel"),
    }


def test_cornell_is_the_corrected_one():
    assert np.bincount(load("cornell").labels).tolist() == [38, 16, 30, 82, 17]


@pytest.mark.parametrize("target", [0.0, 0.2, 0.4, 0.6, 0.8, 1.0])
def test_syn_cora_has_the_homophily_of_its_name(target):
    assert homophily(load(f"syn-cora-{target}")) == pytest.approx(target, abs=0.01)
