import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from examples import adjacency, graph_of, normal, rate
from numpy.testing import assert_allclose

import graphflow as gf
from graphflow import fields as f
from graphflow.solvers import Exponential

pytestmark = pytest.mark.usefixtures("float64")

X, PROBE = normal(2, 11, 2)
W = normal(2, 2, seed=1)
CYCLE = np.roll(np.eye(11), 1, axis=1)  # Eigenvalues all round the disc.
CASES = {
    "heat": (lambda: f.Heat(), adjacency(disconnected=True)),
    "stiff heat": (lambda: f.Heat("combinatorial"), adjacency()),
    "directed cycle": (lambda: f.Heat(), CYCLE),
    "attention and source": (
        lambda: 0.5 * f.AttentionDiffusion(over="outgoing") + 0.1 * f.Source(),
        adjacency(),
    ),
    "graff": (lambda: 0.2 * f.GRAFF(W, W[0], 0.5), adjacency()),
    "repulsion": (lambda: np.array([0.1, 0.2]) * f.SignedDiffusion(0.3), adjacency()),
    "source alone": (lambda: f.Source(), adjacency()),
}


def exact(field, graph, x, t):
    """Through the dense exponential of the system with its source as one more row."""
    flat = lambda y: rate(field, graph, y.reshape(x.shape), x).ravel()
    zero = jnp.zeros(x.size)
    system = jnp.column_stack([jax.jacfwd(flat)(zero), flat(zero)])
    flow = jax.scipy.linalg.expm(t * jnp.pad(system, ((0, 1), (0, 0))))
    return (flow @ jnp.append(x.ravel(), 1))[:-1].reshape(x.shape)


@pytest.mark.parametrize("name", CASES)
def test_error_is_within_the_tolerance_at_every_time(name):
    field, graph = CASES[name][0](), graph_of(CASES[name][1])
    reference = jax.jit(jax.vmap(lambda t: exact(field, graph, X, t)))
    for t1 in 0.01, 1.0, 9.0, 60.0:
        ts = t1 * np.array([0, 0.37, 1])
        expected = reference(ts)
        size = max(np.linalg.norm(x) for x in expected)
        for rtol in 1e-2, 1e-5, 1e-10:
            sol = gf.solve(field, graph, X, t1, ts=ts, solver=Exponential(), rtol=rtol)
            assert np.linalg.norm(sol.state - expected[-1]) <= rtol * size
            assert np.linalg.norm(sol.observed["state"][1] - expected[1]) <= rtol * size


@pytest.mark.parametrize("name", ["heat", "attention and source"])
def test_gradient_in_state_weights_and_time(name):
    build, graph = CASES[name][0], graph_of(CASES[name][1])
    ours = lambda *args: gf.solve(*args, solver=Exponential(), rtol=1e-10).state

    def gradient(final):
        loss = lambda x, w, t: jnp.vdot(
            PROBE, final(build(), graph.with_weights(w), x, t)
        )
        return jax.jit(jax.grad(loss, (0, 1, 2)))(X, graph.edge_weights, 12.0)

    for actual, expected in zip(gradient(ours), gradient(exact), strict=True):
        assert_allclose(actual, expected, atol=1e-7)


def test_order_is_the_degree():
    graph, solver = graph_of(CYCLE), Exponential(3)
    expected = scipy.linalg.expm(CYCLE.T - np.eye(11)) @ X
    states = (
        gf.solve(f.Heat(), graph, X, 1, solver=solver, steps=k, rtol=1).state
        for k in (16, 32)
    )
    coarse, fine = (np.linalg.norm(state - expected) for state in states)
    assert np.log2(coarse / fine) == pytest.approx(3, abs=0.2)


def test_oscillators_in_float32():
    graph, x0 = gf.Graph.from_edges([], [], 1), tuple(np.float32([[1], [0]]))
    sol = gf.solve(f.GraphCON(alpha=0), graph, x0, 30, solver=Exponential())
    assert_allclose(np.ravel(sol.state), [np.cos(30), -np.sin(30)], atol=1e-4)


def test_one_step_reaches_as_far_as_promised_and_no_further():
    options = {"solver": Exponential.reaching(9), "steps": 1}
    graph, x = graph_of(CYCLE), X.astype("float32")
    state = gf.solve(f.Heat(), graph, x, 9, **options).state
    assert_allclose(state, scipy.linalg.expm(9 * (CYCLE.T - np.eye(11))) @ X, atol=1e-4)
    with pytest.raises(gf.SolveError, match="cannot meet rtol"):
        gf.solve(f.Heat(), graph, x, 12, **options)


def test_non_linear_fields_are_refused():
    with pytest.raises(ValueError, match="needs an affine field"):
        gf.solve(f.Heat() + f.DoubleWell(), graph_of(CYCLE), X, 1, solver=Exponential())


def test_sums_without_a_common_norm_are_refused():
    for field in (
        f.Heat() + f.Heat("symmetric"),
        f.Heat() + f.AttentionDiffusion(over="outgoing"),
    ):
        with pytest.raises(ValueError, match="normalised in different ways"):
            gf.solve(field, graph_of(adjacency()), X, 1, solver=Exponential())
