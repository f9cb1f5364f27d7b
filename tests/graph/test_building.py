import gc
import weakref

import jax
import numpy as np
import pytest
import scipy.sparse.csgraph
from numpy.testing import assert_array_equal

from graphflow import Graph, data, pad, threads
from graphflow.graph import arcs, loops, sorting
from graphflow.graph.transfer import blank, to_device


@pytest.fixture(params=["in Python", "compiled"])
def in_small_pieces(request, monkeypatch):
    """Small graphs take the threads and blocks of large ones."""
    steps = 10**9 if request.param == "in Python" else -1
    monkeypatch.setattr(loops, "_steps_left_in_python", steps)
    monkeypatch.setattr(sorting, "_BLOCK_BITS", 5)
    monkeypatch.setattr(threads, "_ITEMS_PER_THREAD", 50)
    monkeypatch.setattr(threads, "cores", lambda: 3)


def check_against_scipy(n, count, directed, weighted):
    rng = np.random.default_rng(0)
    senders, receivers = rng.integers(n, size=(2, count))
    weights = rng.integers(1, 9, count).astype(float)
    a = scipy.sparse.csr_array((weights, (senders, receivers)), (n, n))
    a = a if directed else a + a.T - scipy.sparse.diags_array(a.diagonal())
    if weighted:
        graph = Graph.from_edges(
            senders, receivers, n, weights, directed, duplicates="sum"
        )
    else:
        graph, a = Graph.from_edges(senders, receivers, n, None, directed), a.sign()
    incoming = a.T.tocsr()
    numbered = scipy.sparse.csr_array(
        (np.arange(a.nnz), incoming.indices, incoming.indptr), a.shape
    ).tocsc()
    by_row = incoming.indptr, incoming.tocoo().row, incoming.indices
    expected = *by_row, numbered.indptr, numbered.indices, numbered.data, incoming.data
    for each in graph, Graph.from_scipy(a), Graph.from_scipy(a.tocsc()):
        for ours, theirs in zip((*each.pattern, each.weights), expected, strict=True):
            assert_array_equal(ours, theirs)
        assert (each.to_scipy() != a).nnz == 0


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(
    ("n", "count"), [(1, 3), (3, 0), (4, 400), (64, 700), (99, 700), (200_000, 150)]
)
def test_both_indices_match_scipy(in_small_pieces, n, count, directed, weighted):
    check_against_scipy(n, count, directed, weighted)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_graph_large_enough_for_threads_matches_scipy(weighted):
    check_against_scipy(70_000, 300_000, directed=weighted, weighted=weighted)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("count", [0, 25, 300])
def test_self_loops_and_components_match_scipy(in_small_pieces, count, directed):
    rng = np.random.default_rng(count)
    ends, weights = rng.integers(30, size=(2, count)), rng.integers(1, 9, count)
    graph = Graph.from_edges(*ends, 30, weights, directed, duplicates="sum")
    a = graph.to_scipy().toarray()
    looped = pad(graph, 32, 310).add_self_loops(0.5).to_scipy().toarray()
    assert_array_equal(looped, np.pad(a + np.diag(a.diagonal() == 0) / 2, (0, 2)))

    component = scipy.sparse.csgraph.connected_components(a)[1]
    nodes = np.flatnonzero(component == np.bincount(component).argmax())
    part = data.Dataset(graph, None, np.zeros(30, np.int32)).largest_component()
    assert part.node_ids == nodes.tolist()
    assert_array_equal(part.graph.to_scipy().toarray(), a[np.ix_(nodes, nodes)])


def test_arcs_too_wide_for_one_key_are_sorted():
    n = 2**31 - 1
    senders, receivers = np.random.default_rng(0).integers(n, size=(2, 20), dtype="i4")
    order = np.lexsort((senders, receivers))
    found = sorting.sort_arcs(senders, receivers, n, mirror=False, repeats=True)
    assert_array_equal(found, [senders[order], receivers[order], order])


@pytest.mark.parametrize(
    "a", [[[0, 1, 0], [0, 0, 1], [1, 0, 0]], [[0, 1], [2, 0]], [[1, 1], [0, 1]]]
)
def test_equal_degrees_or_a_symmetric_pattern_are_not_symmetry(in_small_pieces, a):
    graph = Graph.from_scipy(scipy.sparse.csr_array(a))
    assert graph.directed and graph.to_scipy().toarray().tolist() == a


def test_a_graph_shares_no_memory_with_a_matrix():
    a = scipy.sparse.csr_array(np.float32([[0, 2], [2, 0]]))
    data, indices = blank(2, np.float32), blank(2)
    data[:], indices[:] = a.data, a.indices
    a.data, a.indices = data, indices
    graph = Graph.from_scipy(a)
    for matrix in a, graph.to_scipy():
        matrix.data[:], matrix.indices[:] = 7, 0
    assert graph.to_scipy().toarray().tolist() == [[0, 2], [2, 0]]


def test_new_weights_are_read_before_the_caller_can_change_them():
    path = Graph.from_edges(np.arange(5000), np.arange(5000) + 1)
    weights, large = blank(5000, np.float32), jax.numpy.ones((1000, 1000))
    for _ in range(3):
        weights[:], busy = 2, large @ large @ large
        graph = path.with_weights(weights)
        weights[:] = 7
        assert_array_equal(graph.weights, 2)
        busy.block_until_ready()


def test_a_large_graph_is_not_built_beside_dropped_arrays(monkeypatch):
    monkeypatch.setattr(arcs, "_MANY_EDGES", 0)
    gc.collect(0)  # No collection is then due by chance.
    values = blank(10_000)
    memory = weakref.ref(values.base)
    with jax.default_device("cpu"):  # Where JAX shares the memory.
        to_device(values)
    del values
    arcs.from_edges([0], [1], 2, None, False, "merge")
    assert memory() is None


def test_unaligned_ends_are_read(in_small_pieces):
    ends = np.frombuffer(b"x" + np.int32([0, 1, 1, 2]).tobytes(), np.int32, offset=1)
    assert Graph.from_edges(ends[:2], ends[2:]).edges.tolist() == [[0, 1], [1, 2]]


def test_repeats_may_not_add_up_to_infinity():
    with pytest.raises(ValueError, match=r"\(0 -> 1\) has weight 6e\+38"):
        Graph.from_edges([0, 0], [1, 1], 2, [3e38, 3e38], True, duplicates="sum")


@pytest.mark.parametrize("x64", [False, True])
def test_arrays_arrive_as_device_put_leaves_them(x64):
    for x in np.arange(6)[::2], np.ones(3), np.ones(0, np.float32):
        with jax.enable_x64(x64), jax.transfer_guard_host_to_device("disallow"):
            (ours,), theirs = to_device(x), jax.device_put(x)
            assert jax.typeof(ours) == jax.typeof(theirs)
        assert (ours.sharding, ours.committed) == (theirs.sharding, theirs.committed)
        assert_array_equal(ours, theirs)
