"""Long sums of like terms, whose rounding errors do not cancel."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphflow as gf


def star(leaves, weight=1.0):
    ends = np.zeros(leaves, int), np.arange(1, leaves + 1)
    return gf.Graph.from_edges(*ends, weights=np.full(leaves, weight))


@pytest.mark.parametrize("width", [1, 17, 200])
def test_a_hub_keeps_five_digits(width):
    graph, x = star(100_003), np.full((100_004, width), 1.1, np.float32)
    assert_allclose(gf.ops.propagate(graph, x)[0], 1.1 * 100_003, 1e-5)


@pytest.mark.parametrize("add", [gf.ops.sum_incoming, gf.ops.sum_outgoing])
def test_a_hubs_degree_keeps_five_digits(add):
    graph = star(400_003, 0.1)
    assert_allclose(add(graph, graph.weights)[0], 40_000.3, 1e-5)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_half_precision_is_rounded_once(dtype):
    graph = star(4096)
    total = gf.ops.propagate(graph, jnp.ones((4097, 3), dtype))
    shares = gf.ops.edge_softmax(graph, jnp.zeros(2 * 4096, dtype))
    assert total.dtype == shares.dtype == dtype
    assert total[0].tolist() == [4096] * 3 and float(shares[0]) == 1 / 4096
    assert gf.batch([star(4095)]).sum_per_graph(jnp.ones(4096, dtype)) == 4096


def test_the_graphs_of_a_batch_keep_four_digits():
    sizes = [3, 10**6, 1021, 1, 2000]
    graphs = [gf.Graph.from_edges([0], [0], size) for size in sizes]
    graph = gf.pad(gf.batch(graphs), sum(sizes) + 3000)
    x = graph.pad_nodes(np.full(sum(sizes), 0.09), np.nan)
    assert_allclose(graph.sum_per_graph(x), 0.09 * np.array(sizes), 1e-4)
