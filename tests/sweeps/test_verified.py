import jax
import numpy as np
import pytest
from examples import adjacency, dense_laplacian, graph_of, normal, rate

import graphflow as gf
from graphflow.sweeps.depth import FIELDS, initial_state


def test_what_is_reported_is_signal(float64):
    a = adjacency(weighted=False)
    graph, x0, ts = graph_of(a), normal(11, 2), np.array([0, 1, 10, 150, 200.0])
    x0 -= x0.mean(0)  # So that x itself decays, and its shape ends up as noise too.
    energy = lambda x: gf.metrics.dirichlet_energy(graph, x)
    observe = {
        "energy": energy,
        "quotient": lambda x: (gf.metrics.rayleigh_quotient(graph, x), energy(x)),
    }
    found = gf.sweeps.verified_solve(
        gf.fields.Heat("combinatorial"), graph, x0, ts, observe
    )
    values, vectors = np.linalg.eigh(dense_laplacian(a, "combinatorial"))
    modes = ((vectors.T @ x0) ** 2).sum(1) * np.exp(-2 * np.outer(ts[:2], values))
    np.testing.assert_allclose(found["energy"][:2], modes @ values, rtol=1e-6)
    np.testing.assert_allclose(
        found["quotient"][:2], modes @ values / modes.sum(1), rtol=1e-6
    )
    assert np.isnan(found["energy"][3:]).all() and np.isnan(found["quotient"][3:]).all()
    assert found["resolved"][:2].all() and not found["resolved"][3:].any()


@pytest.mark.parametrize("name", FIELDS)
def test_every_listed_field_accepts_its_initial_state(name):
    graph, labels = graph_of(adjacency()), np.arange(11) % 2
    field = FIELDS[name](labels)
    x0 = initial_state(field, gf.data.Dataset(graph, normal(11, 20), labels), 3, 0)
    change = jax.eval_shape(rate, field, graph, x0)
    assert jax.tree.map(np.shape, change) == jax.tree.map(np.shape, x0)
