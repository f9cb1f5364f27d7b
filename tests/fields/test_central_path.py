import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import adjacency, graph_of, normal, rate
from numpy.testing import assert_allclose

import graphflow as gf
from graphflow.fields import CentralPath

pytestmark = pytest.mark.usefixtures("float64")

LABELS = np.arange(11) % 4 - 1


@pytest.mark.parametrize("depth", [0, 1, 6])
def test_flow_is_the_gradient_of_the_risk_at_its_best_classifier(depth):
    a, h = adjacency(directed=True, disconnected=True), normal(11, 5)
    mean = a.T / np.maximum(a.sum(0), 1e-300)[:, None]
    p, y = (
        np.linalg.matrix_power(mean, depth)[LABELS >= 0],
        np.eye(3)[LABELS[LABELS >= 0]],
    )

    def risk(h):
        g, n = p @ h, len(y)
        w = jnp.linalg.solve(g.T @ g + n * 0.2 * jnp.eye(5), g.T @ y)
        return (
            ((g @ w - y) ** 2).sum() / n + 0.1 * (h**2).sum() + 0.2 * (w**2).sum()
        ) / 2

    field, graph = CentralPath(LABELS, 0.1, 0.2, depth), graph_of(a)
    value, gradient = jax.jit(jax.value_and_grad(risk))(h)
    assert_allclose(rate(field, graph, h), -gradient, atol=1e-12)
    assert_allclose(field.energy(h, graph, field.setup(graph, h)), value)


def test_graphs_of_a_batch_are_independent():
    graphs, h = [graph_of(adjacency(seed=seed)) for seed in range(2)], normal(2, 11, 5)
    batch = gf.pad(gf.batch(graphs))
    field = CentralPath(batch.pad_nodes(np.tile(LABELS, 2)))
    together = rate(field, batch, batch.pad_nodes(np.concatenate(h)))
    apart = [
        rate(CentralPath(LABELS), graph, x) for graph, x in zip(graphs, h, strict=True)
    ]
    assert_allclose(together[:22], np.concatenate(apart), atol=1e-12)


def test_flow_reaches_the_closed_form_optimum_of_a_regular_graph():
    data = gf.data.condition_c(1000, 2, 0.025, 0.0017)
    field, h0 = CentralPath(data.labels, 0.005, 0.005), normal(1000, 8)
    h = gf.solve(field, data.graph, h0, 4000, rtol=1e-7, atol=1e-10).state
    shrink = 0.005 * np.sqrt(2000) / np.array([1, 12 / 14])
    risk = field.energy(h, data.graph, field.setup(data.graph, h))
    assert_allclose(risk, np.mean(shrink - shrink**2 / 2), 1e-8)


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="lambda_h must be zero or more"):
        CentralPath(LABELS, lambda_h=-1)
    with pytest.raises(ValueError, match=r"labels has shape \(10,\)"):
        gf.solve(CentralPath(LABELS[1:]), graph_of(adjacency()), normal(11, 5), 1)
