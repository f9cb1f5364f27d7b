import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from examples import adjacency, dense_laplacian, graph_of, normal
from numpy.testing import assert_allclose, assert_array_equal

import graphflow as gf
from graphflow.fields import DoubleWell, Heat, from_function
from graphflow.solvers import Unrolled

pytestmark = pytest.mark.usefixtures("float64")

A, X = adjacency(), normal(11, 3)
TIGHT = {"rtol": 1e-9, "atol": 1e-11}


def exact_heat(a, x, t, normalization="random_walk"):
    return scipy.linalg.expm(-t * dense_laplacian(a, normalization)) @ x


@pytest.mark.parametrize(
    ("normalization", "directed"),
    [
        ("random_walk", False),
        ("random_walk", True),
        ("symmetric", False),
        ("combinatorial", True),
    ],
)
def test_heat_and_its_gradients_match_the_matrix_exponential(normalization, directed):
    a, probe = adjacency(directed=directed, disconnected=True), normal(11, 3, seed=1)
    graph, edges = graph_of(a), graph_of(a).edges.T

    def loss(x, weights, t):
        sol = gf.solve(Heat(normalization), graph.with_weights(weights), x, t, **TIGHT)
        return jnp.vdot(probe, sol.state), sol.state

    def exact_loss(weights):
        b = np.zeros_like(a)
        b[*edges] = weights
        return np.vdot(
            probe, exact_heat(b if directed else b + b.T, X, 2, normalization)
        )

    weights, laplacian = a[*edges], dense_laplacian(a, normalization)
    (dx, dw, dt), state = jax.jit(jax.grad(loss, (0, 1, 2), has_aux=True))(
        X, weights, 2.0
    )
    flow = scipy.linalg.expm(-2 * laplacian)
    assert_allclose(state, flow @ X, atol=1e-8)
    assert_allclose(dx, flow.T @ probe, atol=1e-7)
    assert_allclose(dt, -np.vdot(probe, laplacian @ flow @ X), atol=1e-6)
    steps = 1e-6 * np.eye(len(weights))
    differences = [exact_loss(weights + h) - exact_loss(weights - h) for h in steps]
    assert_allclose(dw, np.array(differences) / 2e-6, atol=1e-6)


def test_defaults_in_float32_are_accurate_over_a_long_horizon():
    x, probe = X.astype("float32"), normal(11, 3, seed=1).astype("float32")
    final = lambda x: gf.solve(Heat(), graph_of(A), x, 20.0).state
    state, pull_back = jax.vjp(final, x)
    flow = exact_heat(A, np.eye(11), 20)
    assert state.dtype == "float32"
    assert_allclose(state, flow @ X, atol=2e-4)
    assert_allclose(pull_back(probe)[0], flow.T @ probe, atol=2e-3)


def test_an_isolated_node_keeps_its_value():
    state = gf.solve(Heat(), gf.Graph.from_edges([0], [1], 3), [1, 0, 5], 1).state
    assert_allclose(state, [0.56767, 0.43233, 5], atol=2e-5)


def test_allen_cahn_from_far_away():
    state = gf.solve(DoubleWell(), gf.Graph.from_edges([], [], 1), [10.0], 1).state
    assert_allclose(state, 1.07457, 1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"solver": diffrax.Dopri5()},
        {"solver": diffrax.Kvaerno3()},
        {"solver": diffrax.KenCarp3()},
        {"solver": diffrax.ImplicitEuler(), "steps": 4000},
        {"solver": diffrax.ReversibleHeun(), "steps": 200},
    ],
    ids=lambda options: type(options["solver"]).__name__,
)
def test_diffrax_solvers(options):
    state = gf.solve(Heat(), graph_of(A), X, 1, rtol=1e-6, **options).state
    assert_allclose(state, exact_heat(A, X, 1), atol=2e-4)


@pytest.mark.parametrize("method", [diffrax.Tsit5(), diffrax.Heun()])
def test_unrolled_stages_equal_the_stock_solver(method):
    field = Heat() + from_function(lambda t, x, graph: jnp.sin(3 * t) * x)
    ours, stock = (
        gf.solve(field, graph_of(A), X, 2, ts=[0.3, 1.7], solver=solver)
        for solver in (Unrolled(method), method)
    )
    assert ours.stats["num_steps"] == stock.stats["num_steps"]
    assert_allclose(ours.observed["state"], stock.observed["state"], atol=1e-10)


@pytest.mark.parametrize(
    ("differentiate", "options"),
    [
        (jax.grad, {"checkpoints": 2}),
        (jax.grad, {"adjoint": diffrax.BacksolveAdjoint()}),
        (jax.jacfwd, {"adjoint": diffrax.ForwardMode()}),
    ],
    ids=["two checkpoints", "backsolve", "forward"],
)
def test_adjoints_differentiate_state_and_observations(differentiate, options):
    def loss(rate):
        observe = {"first": lambda x: x[0, 0]}
        sol = gf.solve(
            rate * Heat(),
            graph_of(A),
            X,
            2,
            ts=[0.5],
            observe=observe,
            **TIGHT,
            **options,
        )
        return sol.observed["first"][0] + sol.state[1, 1]

    slope = lambda t: -t * dense_laplacian(A, "random_walk") @ exact_heat(A, X, t)
    assert_allclose(differentiate(loss)(1.0), slope(0.5)[0, 0] + slope(2)[1, 1], 1e-6)


def test_few_checkpoints_store_few_states():
    x, graph = np.zeros((11, 2000)), graph_of(A)
    options = {"solver": diffrax.Euler(), "steps": 1000, "checkpoints": 8}
    loss = lambda x: gf.solve(DoubleWell(), graph, x, 1, **options).state.sum()
    memory = jax.jit(jax.grad(loss)).lower(x).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 50 * x.nbytes


def test_euler_steps_are_layers():
    layer = np.eye(11) - dense_laplacian(A, "random_walk") / 3
    sol = gf.solve(
        Heat(),
        graph_of(A),
        X,
        1,
        solver=diffrax.Euler(),
        steps=3,
        observe={"x": lambda x: x},
    )
    assert sol.stats["num_steps"] == 3
    assert_allclose(sol.ts, np.arange(4) / 3)
    layers = [np.linalg.matrix_power(layer, k) @ X for k in range(4)]
    assert_allclose(sol.observed["x"], layers, atol=1e-12)


@pytest.mark.parametrize("steps", [None, 3])
def test_no_time_no_change(steps):
    sol = gf.solve(Heat(), graph_of(A), X, 0, ts=[0], steps=steps)
    assert_array_equal(sol.state, X)
    assert_array_equal(sol.observed["state"], [X])


def test_observing_stores_no_states():
    x, ts = np.zeros((11, 2000)), np.linspace(0, 1, 500)
    run = lambda x: gf.solve(Heat(), graph_of(A), x, 1, ts=ts, observe={"sum": jnp.sum})
    memory = jax.jit(run).lower(x).compile().memory_analysis()
    assert memory.temp_size_in_bytes + memory.output_size_in_bytes < 50 * x.nbytes


def test_each_observer_keeps_its_own_custom_derivative():
    def slope(factor):
        same = jax.custom_jvp(lambda x: x)
        same.defjvps(lambda change, *_: factor * change)
        observe, pair = {"sum": lambda x: same(x).sum()}, gf.Graph.from_edges([0], [1])
        options = {"solver": gf.solvers.Euler(), "steps": 2, "observe": observe}
        solve = lambda x: gf.solve(gf.fields.Heat(), pair, x, 1.0, **options)
        return jax.grad(lambda x: solve(x).observed["sum"][-1])(np.ones(2))

    assert_allclose([slope(1.0), slope(-3.0)], [[1, 1], [-3, -3]], 1e-6)


def test_settings_graphs_and_fresh_observers_compile_once():
    traces = []

    def decay(t, x, graph, rate):
        traces.append(1)
        return -rate * x

    def captured(x):
        return jnp.vdot(probe, jax.nn.relu(x))

    for k in range(1, 21):
        probe, rate, t1 = normal(11, 3, seed=k), 0.05 * k, k if k % 2 else k / 7
        graph = gf.pad(graph_of(adjacency(10, seed=k)), 11, 40)
        observe = {
            "reused": captured,
            "fresh": lambda x, probe=probe: jnp.vdot(probe, x),
        }
        field = from_function(decay, rate=rate)
        sol = gf.solve(
            field, graph, X, t1, ts=[t1], observe=observe, rtol=1e-7 / k, atol=1e-14
        )
        expected = np.exp(-rate * t1) * X[:10]
        assert_allclose(sol.observed["fresh"], np.vdot(probe[:10], expected), 1e-4)
        assert_allclose(
            sol.observed["reused"], np.vdot(probe[:10], expected.clip(0)), 1e-4
        )
        first = len(traces) if k == 1 else first
    assert len(traces) == first


def test_observers_that_differ_in_a_number_are_not_confused():
    for scale in 2.0, 3.0:
        observe = {"scaled": lambda x, scale=scale: scale * x[0, 0]}
        sol = gf.solve(Heat(), graph_of(A), X, 1, ts=[0], observe=observe)
        assert_allclose(sol.observed["scaled"], scale * X[0, 0])


def test_padding_changes_no_trajectory_step_count_or_gradient():
    def run(x, graph):
        sol = gf.solve(Heat() + DoubleWell(), graph, x, 5)
        return (sol.state**2).sum(), sol

    graph = graph_of(A)
    padded = gf.pad(graph, 4000, 500)
    gradient, sol = jax.grad(run, has_aux=True)(X, graph)
    padded_gradient, padded_sol = jax.grad(run, has_aux=True)(
        padded.pad_nodes(X, np.nan), padded
    )
    assert padded_sol.stats["num_steps"] == sol.stats["num_steps"]
    assert_allclose(padded_sol.state, padded.pad_nodes(sol.state), atol=1e-10)
    assert_allclose(padded_gradient, padded.pad_nodes(gradient), atol=1e-10)


def test_vmap_over_graphs_and_horizons():
    matrices, horizons = (
        [adjacency(10, seed=seed) for seed in range(3)],
        np.array([0.1, 1, 8]),
    )
    graphs = jax.tree.map(
        lambda *xs: jnp.stack(xs), *(gf.pad(graph_of(a), 11, 40) for a in matrices)
    )
    states = jax.vmap(lambda g, t: gf.solve(Heat(), g, X, t, **TIGHT).state)(
        graphs, horizons
    )
    for a, t, state in zip(matrices, horizons, states, strict=True):
        assert_allclose(state[:10], exact_heat(a, X[:10], t), atol=1e-7)


def test_gradients_are_right_at_and_near_an_equilibrium():
    gradient = jax.jit(
        jax.grad(lambda x, t: gf.solve(Heat(), graph_of(A), x, t).state[0, 0])
    )
    for t1 in 1.0, 5.0, 20.0, 300.0:
        expected = exact_heat(A, np.eye(11), t1)[0]
        for x in 0 * X, 1 + 0 * X, 1 + 1e-3 * X:
            assert_allclose(gradient(x, t1)[:, 0], expected, atol=2e-3)


def test_gradients_are_right_at_an_equilibrium_whose_squares_overflow():
    final = lambda x: gf.solve(Heat(), graph_of(A), x, 300.0).state[0]
    gradient = jax.grad(final)(np.full(11, 1e25, np.float32))
    assert_allclose(gradient, exact_heat(A, np.eye(11), 300.0)[0], atol=2e-3)


def test_gradients_are_right_for_an_oscillator_at_rest():
    rest, field = np.zeros(11), gf.fields.GraphCON(gamma=4, alpha=0)
    final = lambda x: gf.solve(field, graph_of(A), (x, rest), 20).state[0][0]
    assert_allclose(jax.grad(final)(rest)[0], np.cos(40), atol=2e-3)


def test_many_nodes_at_rest_do_not_hide_one_that_goes_wrong():
    graph, x0 = gf.Graph.from_edges([0], [1], 100_000), np.ones(100_000)
    for x0[0] in 0.01, 3, 30:
        exact = (1 + (x0[0] ** -2 - 1) * np.exp(-10)) ** -0.5
        sol = gf.solve(DoubleWell(), graph, x0, 5, rtol=1e-2)
        assert abs(sol.state[0] - exact) < 0.03


def test_padding_changes_no_step_at_any_horizon():
    graph, field = graph_of(A), Heat() + 0.5 * DoubleWell()
    padded = gf.pad(graph, 1024, 100)
    for t1 in 0.1, 1, 3, 10:
        plain, grown = (gf.solve(field, g, g.pad_nodes(X), t1) for g in (graph, padded))
        assert plain.stats["num_steps"] == grown.stats["num_steps"]
        assert_allclose(grown.state[:11], plain.state, atol=1e-10)
