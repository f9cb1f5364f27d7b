"""Order, gradient and stability of each solver that graphflow adds."""

import itertools
import warnings

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
from examples import adjacency, dense_laplacian, graph_of, normal
from numpy.testing import assert_allclose

import graphflow as gf
from graphflow import fields as f
from graphflow import solvers
from graphflow.solvers.stepper import Stepper

pytestmark = pytest.mark.usefixtures("float64")

A = adjacency()
X, V = 0.5 * normal(2, 11, 3)
L = dense_laplacian(A, "random_walk")
STAR = lambda: gf.Graph.from_edges(np.zeros(1000, int), np.arange(1, 1001))


@pytest.mark.parametrize(
    ("solver", "order"),
    [
        (solvers.Euler(), 1),
        (solvers.VelocityFirst(), 1),
        (solvers.ImplicitEuler(), 1),
        (solvers.RK4(), 4),
        (solvers.AdamsBashforth(), 4),
        (solvers.AdamsMoulton(), 4),
    ],
    ids=lambda value: value if isinstance(value, int) else type(value).__name__,
)
def test_order_and_gradient(solver, order):
    def flow(t, y):
        x, v = y.reshape(2, 11, 3)
        return np.ravel([v, np.tanh(-L @ x) - x - 0.3 * v])

    def final(rate, steps=160):
        field = f.GraphCON(rate * f.Heat(), 1.0, 0.3, jnp.tanh)
        sol = gf.solve(field, graph_of(A), (X, V), 2, solver=solver, steps=steps)
        return jnp.stack(sol.state).ravel()

    options = {"method": "DOP853", "rtol": 1e-13, "atol": 1e-13}
    exact = scipy.integrate.solve_ivp(flow, (0, 2), np.ravel([X, V]), **options).y[
        :, -1
    ]
    coarse, fine = (np.linalg.norm(final(1.0, steps) - exact) for steps in (80, 160))
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.2)
    difference = (final(1 + 1e-5) - final(1 - 1e-5)).sum() / 2e-5
    assert_allclose(jax.grad(lambda rate: final(rate).sum())(1.0), difference, 1e-6)


def test_velocity_first_conserves_its_modified_energy():
    k, h = 2 * np.eye(11) - (np.eye(11) - dense_laplacian(A, "symmetric")), 0.5
    observe = {
        "H": lambda s: (jnp.vdot(s[1], s[1]) + jnp.vdot(s[0] - h * s[1], k @ s[0])) / 2
    }
    field, solver = (
        f.GraphCON(f.Convolution(), gamma=2, alpha=0),
        solvers.VelocityFirst(),
    )
    sol = gf.solve(
        field, graph_of(A), (X, V), 100, solver=solver, steps=200, observe=observe
    )
    assert_allclose(sol.observed["H"], sol.observed["H"][0], 1e-12)


def test_one_unit_euler_step_is_the_simplified_gcn():
    looped = A + np.eye(11)
    scale = looped.sum(1) ** -0.5
    graph = graph_of(A).add_self_loops()
    sol = gf.solve(f.Heat("symmetric"), graph, X, 1, solver=solvers.Euler(), steps=1)
    assert_allclose(sol.state, scale[:, None] * looped * scale @ X, atol=1e-14)


def test_stored_steps_give_the_gradient_of_the_layers():
    options = {"solver": solvers.Euler(), "steps": 3, "adjoint": solvers.StoredSteps()}

    def loss(x):
        sol = gf.solve(f.Heat(), graph_of(A), x, 1.5, ts=[0.5], **options)
        return jnp.vdot(V, sol.state + sol.observed["state"][0])

    layer = np.eye(11) - L / 2
    assert_allclose(jax.grad(loss)(X), (layer @ layer @ layer + layer).T @ V)


@pytest.mark.parametrize(
    "options",
    [{}, {"solver": solvers.Euler(), "steps": 13, "adjoint": solvers.StoredSteps()}],
)
def test_the_derivative_in_the_end_time_at_zero_is_the_rate(options):
    def loss(t1):
        return jnp.vdot(V, gf.solve(f.Heat(), graph_of(A), X, t1, **options).state)

    value, slope = jax.value_and_grad(loss)(0.0)
    assert_allclose([value, slope], [np.vdot(V, X), -np.vdot(V, L @ X)])


def test_stored_steps_report_when_they_diverged():
    options = {
        "solver": solvers.Euler(),
        "steps": 100,
        "adjoint": solvers.StoredSteps(),
    }
    with pytest.raises(gf.SolveError, match="diverged") as error:
        gf.solve(f.DoubleWell(), graph_of(A), 10 + X, 100, **options)
    assert 0 < error.value.time < 10


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_implicit_euler_takes_one_long_step_on_a_star(dtype):
    x, probe = normal(2, 1001).astype(dtype)
    options = {"solver": solvers.ImplicitEuler(), "steps": 1}
    final = lambda x: gf.solve(f.Heat("combinatorial"), STAR(), x, 1, **options).state
    state, pull_back = jax.vjp(final, x)
    matrix = np.eye(1001) + dense_laplacian(
        STAR().to_scipy().toarray(), "combinatorial"
    )
    tolerance = 1e-3 if dtype == "float32" else 1e-8
    assert_allclose(state, np.linalg.solve(matrix, x), atol=tolerance)
    assert_allclose(pull_back(probe)[0], np.linalg.solve(matrix, probe), atol=tolerance)


def test_implicit_euler_without_a_root_fails():
    square = f.from_function(lambda t, x, graph: x**2)
    with pytest.raises(gf.SolveError):
        gf.solve(
            square, graph_of(A), np.ones(11), 1, solver=solvers.ImplicitEuler(), steps=1
        )


def test_implicit_gradient_stays_sparse_at_the_size_of_cora():
    graph, x = gf.data.ssbm(2708, 2, 0.002, 0.001).graph, np.ones((2708, 64), "float32")
    options = {"solver": solvers.ImplicitEuler(), "steps": 10}
    loss = lambda x, rate: gf.solve(
        rate * f.Heat(), graph, x, 20, **options
    ).state.sum()
    memory = jax.jit(jax.grad(loss, (0, 1))).lower(x, 1.0).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 200e6


@pytest.mark.parametrize(
    ("solver", "interval"),
    [
        (None, 2),
        (solvers.RK4(), 2.785293563),
        (diffrax.Heun(), 2),
        (solvers.AdamsBashforth(), 0.3),
        (solvers.AdamsMoulton(), 3),
    ],
)
def test_stable_step_on_a_star(solver, interval):
    step = solvers.stable_step(f.Heat("combinatorial"), STAR(), normal(1001), solver)
    assert_allclose(step, interval / 1001, 1e-4)


def test_euler_warns_only_above_its_stable_step():
    run = lambda step: gf.solve(
        f.Heat("combinatorial"),
        STAR(),
        normal(1001),
        5 * step,
        solver=solvers.Euler(),
        steps=5,
    )
    with pytest.warns(RuntimeWarning, match="largest stable one, 0.001998"):
        run(2.02 / 1001)
    with warnings.catch_warnings(action="error"):
        run(1.98 / 1001)


def test_stable_step_of_crowded_oscillators():
    path, x = gf.Graph.from_edges(range(59), range(1, 60)), normal(60, 2)
    step = solvers.stable_step(
        f.GraphCON(f.Heat(), alpha=0), path, (x, x), solvers.RK4()
    )
    assert_allclose(step, np.sqrt(8 / 3), 0.05)


def test_implicit_steps_see_small_changes_beside_large_values():
    pair, x0 = gf.Graph.from_edges([0], [1]), np.float32([[1, 1e5], [0, 1e5]])
    solver = gf.solvers.ImplicitEuler()
    sol = gf.solve(gf.fields.Heat(), pair, x0, 0.2, solver=solver, steps=100)
    np.testing.assert_allclose(sol.state[0, 0], (1 + 1.004**-100) / 2, rtol=1e-4)


@pytest.mark.parametrize("directed", [False, True])
def test_implicit_steps_of_any_length_match_a_dense_solve(directed):
    """Short steps are relaxed, and long ones go to Newton. Weights span 8 decades."""
    weights = np.geomspace(1, 1e8, 11)
    graph = gf.Graph.from_edges(range(11), np.arange(1, 12) % 11, 11, weights, directed)
    incoming = graph.to_scipy().toarray().T.astype(float)
    degree = incoming.sum(1, keepdims=True)
    jacobian = (incoming - np.diagflat(degree)) / degree
    x0 = np.random.default_rng(0).normal(size=(11, 2)).astype(np.float32)
    for h, decay in itertools.product([0.01, 1, 5, 20, 300], [0.0, 50.0, -0.04]):
        field = f.Heat() - f.ChannelMixing(decay)
        sol = gf.solve(field, graph, x0, h, solver=solvers.ImplicitEuler(), steps=1)
        expected = np.linalg.solve((1 + h * decay) * np.eye(11) - h * jacobian, x0)
        assert_allclose(sol.state, expected, atol=5e-5 * abs(expected).max())


def test_implicit_steps_reach_lightly_tied_nodes():
    """A ring with a tail whose weights fall a hundredfold at each edge."""
    senders = np.r_[np.arange(100), 0, 100 + np.arange(7)]
    receivers = np.r_[np.arange(1, 101) % 100, 100 + np.arange(8)]
    weights = np.r_[np.ones(100), 0.01 ** np.arange(1, 9)]
    graph = gf.Graph.from_edges(senders, receivers, weights=weights)
    a = graph.to_scipy().toarray().astype(float)
    x0 = np.float32(np.c_[normal(108), np.full(108, 1e6)])
    for h in 3.0, 20.0:
        sol = gf.solve(f.Heat(), graph, x0, h, solver=solvers.ImplicitEuler(), steps=1)
        system = (1 + h) * np.eye(108) - h * a / a.sum(1, keepdims=True)
        assert_allclose(sol.state[:, 0], np.linalg.solve(system, x0[:, 0]), atol=1e-3)


def test_a_stepper_may_have_its_own_constructor():
    class Scaled(Stepper):
        factor: float

        def __init__(self, half):
            self.factor = 2 * half

        def order(self, terms):
            return 1

        def advance(self, terms, t0, t1, y0, args, memory):
            change = self.factor * (t1 - t0) * terms.vf(t0, y0, args)
            return y0 + change, None, diffrax.RESULTS.successful

    pair = gf.Graph.from_edges([0], [1])
    sol = gf.solve(f.Heat(), pair, [1, 0], 0.25, solver=Scaled(0.5), steps=1)
    assert_allclose(sol.state, [0.75, 0.25])


def test_stable_step_of_unequal_channels_and_extreme_rates():
    class Uneven(f.Heat):
        def __call__(self, t, x, graph, ctx):
            return super().__call__(t, x, graph, ctx) * np.float32([1, 4])

    x = np.float32(normal(1001, 2))
    assert_allclose(solvers.stable_step(Uneven(), STAR(), x), 1 / 4, 1e-3)
    for rate in 1e-20, 1e20:
        assert_allclose(solvers.stable_step(rate * f.Heat(), STAR(), x), 1 / rate, 1e-3)
    x[7] = np.nan
    with pytest.raises(ValueError, match="node 7 holds nan"):
        solvers.stable_step(f.DoubleWell(), STAR(), x)
