"""What users of JAX are used to tripping over."""

import jax
import numpy as np
import pytest
import scipy.linalg
from examples import adjacency, dense_laplacian, graph_of, normal
from flax import nnx
from numpy.testing import assert_allclose

import graphflow as gf

A, X = adjacency(), normal(11, 4).astype("float32")


class Mixer(nnx.Module):
    """A module of the user's, which solves with one of its layers as the field."""

    def __init__(self, rngs):
        self.layer = nnx.Linear(4, 4, use_bias=False, rngs=rngs)

    def __call__(self, graph, x):
        field = gf.fields.Heat() + gf.fields.from_layer(self.layer)
        return gf.solve(field, graph, x, 1.0).state.sum()


def test_a_module_that_solves_is_built_mapped_and_differentiated_under_jit():
    @nnx.jit
    def run(keys, graph):
        modules = nnx.vmap(lambda key: Mixer(nnx.Rngs(key)))(keys)
        slope = nnx.vmap(nnx.grad(lambda module: module(graph, X)))(modules)
        return modules.layer.kernel[...], slope["layer"]["kernel"][...]

    keys = jax.random.split(jax.random.key(0))
    kernels, slopes = map(np.asarray, run(keys, graph_of(A)))
    # The state at time 1 is exp(-L) X exp(W).
    smoothed = scipy.linalg.expm(-dense_laplacian(A, "random_walk")) @ X
    outer = np.outer(smoothed.sum(0), np.ones(4))
    assert (kernels[0] != kernels[1]).all()
    for w, slope in zip(kernels, slopes, strict=True):
        assert_allclose(slope, scipy.linalg.expm_frechet(w.T, outer)[1], 1e-3, 1e-3)


def test_twenty_weight_decays_trace_once():
    traces, graph = [], graph_of(A)
    counter = gf.fields.from_function(lambda t, x, graph: traces.append(1) or 0 * x)
    for k in range(1, 21):
        # So large a λ_W keeps the classifier near 0, and H just decays at rate λ_H.
        field = gf.fields.CentralPath(np.arange(11) % 2, lambda_h=k / 20, lambda_w=1e6)
        state = gf.solve(field + counter, graph, X, 1.0).state
        assert_allclose(state, np.exp(-k / 20) * X, atol=1e-3)
        first = len(traces) if k == 1 else first
    assert len(traces) == first


def test_no_scatter_returns_to_diffusion_under_vmap_and_grad():
    def total(x, graph):
        return gf.ops.laplacian(graph, x).sum()

    lanes = jax.jit(jax.vmap(jax.grad(total, (0, 1), allow_int=True), (0, None)))
    program = lanes.lower(np.stack([X, X]), graph_of(A)).as_text()
    assert "custom_call" in program and "scatter" not in program


@pytest.mark.data
def test_propagation_through_hubs_agrees_with_scipy():
    graph = gf.data.load("squirrel").graph
    a, x = graph.to_scipy(), normal(graph.num_nodes, 4).astype("float32")
    assert a.sum(0).max() > 1900
    assert_allclose(gf.ops.propagate(graph, x), a.T.astype(float) @ x, atol=1e-3)
