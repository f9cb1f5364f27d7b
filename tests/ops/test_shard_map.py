import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import adjacency, graph_of, normal
from numpy.testing import assert_allclose

import graphflow as gf

A = adjacency(6)
GRAPH, X = graph_of(A), jnp.asarray(normal(1, 6, 2))
OPERATORS = {
    "propagate": (lambda x: gf.ops.propagate(GRAPH, x), lambda x: A @ x),
    "gradient": (
        lambda x: gf.ops.gradient(GRAPH, x),
        lambda x: np.subtract(*(x[ends] for ends in np.nonzero(A))),
    ),
}


def mapped(function):
    mesh = jax.sharding.Mesh(jax.devices()[:1], "data")
    specs = {"in_specs": (jax.P(), jax.P("data")), "out_specs": jax.P()}
    return jax.shard_map(function, mesh=mesh, **specs)


@pytest.mark.parametrize(("ours", "dense"), OPERATORS.values(), ids=OPERATORS)
def test_results_vary_with_their_operands(ours, dense):
    loss = lambda w, x: jnp.square(ours(w * x[0])).sum() / 2
    with pytest.raises(ValueError, match="replicat"):
        mapped(loss)(1.0, X)
    total = mapped(lambda w, x: jax.lax.psum(loss(w, x), "data"))
    expected = np.square(dense(np.asarray(X[0]))).sum()
    assert_allclose(jax.jit(jax.grad(total))(1.0, X), expected, 1e-5)
