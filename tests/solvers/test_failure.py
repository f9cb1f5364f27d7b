import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import adjacency, graph_of, normal
from numpy.testing import assert_allclose

import graphflow as gf
from graphflow.fields import DoubleWell, GraphCON, Heat, from_function
from graphflow.solvers import Status

POINT = gf.Graph.from_edges([], [], 1)
SQUARE = from_function(lambda t, x, graph: x**2)
X = normal(11, 3)


@pytest.mark.parametrize("x64", [False, True])
def test_divergence_is_reported_with_its_time(x64):
    with (
        jax.enable_x64(x64),
        pytest.raises(gf.SolveError, match="diverged at t = ") as error,
    ):
        gf.solve(SQUARE, POINT, [1.0], 2)
    assert_allclose(error.value.time, 1, atol=1e-3)


def test_fixed_steps_that_blow_up_are_not_a_success():
    with pytest.raises(gf.SolveError, match="diverged") as error:
        gf.solve(DoubleWell(), POINT, [10.0], 100, solver=diffrax.Euler(), steps=100)
    assert error.value.time < 10


def test_running_out_of_steps_is_not_divergence():
    with pytest.raises(gf.SolveError, match="ran out of steps"):
        gf.solve(Heat(), graph_of(adjacency()), X, 1000, max_steps=10)


def test_a_failed_lane_is_nan_and_spares_the_others():
    def run(x0, t1):
        sol = gf.solve(SQUARE, POINT, x0[None], t1, ts=[0.1, 2], observe={"x": jnp.sum})
        return sol.state[0], sol

    starts, horizons = jnp.array([0.25, 1, jnp.nan, 0.25]), jnp.array([2.0, 2, 2, 1])
    slope, sol = jax.vmap(jax.grad(run, has_aux=True))(starts, horizons)
    assert sol.ok.tolist() == [True, False, False, False]
    failures = [Status.DIVERGED, Status.DIVERGED, Status.INVALID_TIMES]
    assert sol.stats["status"][1:].tolist() == failures
    assert sol.stats["num_steps"].max() < 300
    assert_allclose([sol.state[0, 0], slope[0]], [0.5, 4], 1e-3)
    for output in sol.state, sol.observed["x"], slope:
        assert np.isnan(output[1:]).all()


def test_invalid_times_spoil_the_gradient_in_a_coefficient_and_in_t1():
    def final(rate, t1):
        return gf.solve(rate * SQUARE, POINT, np.full(1, 0.25), t1).state[0]

    slopes = jax.vmap(jax.grad(final, (0, 1)), (None, 0))(1.0, jnp.array([2.0, -1]))
    assert_allclose(slopes, [[0.5, np.nan], [0.25, np.nan]], 1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x0": X[1:]}, r"x0 has shape \(10, 3\).* 11 nodes"),
        ({"x0": np.where(np.arange(11)[:, None] == 4, np.nan, X)}, "node 4 holds nan"),
        ({"field": GraphCON()}, r"the tuple \(features, velocities\)"),
        ({"x0": (X, X)}, "must be one array"),
        ({"field": from_function(lambda t, x, graph: x[0])}, r"returned shape \(3,\)"),
        ({"graph": graph_of(-adjacency())}, "Edge 1 -> 0 has weight -"),
        ({"t1": -1}, "t1 must be finite and at least 0"),
        ({"t1": [1, 2]}, "t1 must be one number"),
        ({"ts": [0.5, 2]}, "between 0 and t1"),
        ({"ts": [0.5, 0.2]}, "ts must increase"),
        ({"steps": 0}, "steps must be positive"),
        ({"atol": 0}, "atol must be positive"),
        ({"solver": diffrax.Euler()}, "pass steps="),
        (
            {"solver": diffrax.Kvaerno3(), "x0": np.ones((11, 1000))},
            "dense 11,000 × 11,000",
        ),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"field": Heat(), "graph": graph_of(adjacency()), "x0": X, "t1": 1}
    with pytest.raises(ValueError, match=message):
        gf.solve(**arguments | change)


def test_divergence_raises_under_an_eager_gradient():
    with pytest.raises(gf.SolveError, match="diverged"):
        jax.grad(lambda x: gf.solve(SQUARE, POINT, x, 2).state[0])(jnp.ones(1))


def test_fixed_steps_neither_differentiate_a_spectrum_nor_ask_for_it_first():
    class Mixing(gf.fields.ChannelMixing):
        def spectrum(self, graph, ctx):
            return gf.fields.Disc(0.0, abs(jnp.linalg.eig(self.weight)[0]).max())

    graph, x = gf.Graph.from_edges([0], [1]), np.ones((2, 3))
    options = {"solver": gf.solvers.Euler(), "steps": 1}
    final = lambda w: gf.solve(Mixing(w), graph, x, 0.5, **options).state.sum()
    assert_allclose(jax.grad(final)(-jnp.eye(3)), np.ones((3, 3)))
    with pytest.raises(ValueError, match="does not fit"):
        final(np.ones((3, 4)))


@pytest.mark.parametrize(
    "solver", [gf.solvers.Exponential(), gf.solvers.ImplicitEuler()]
)
def test_a_fitted_solver_is_not_run_backwards(solver):
    options = {"solver": solver, "steps": 5, "adjoint": diffrax.BacksolveAdjoint()}
    with pytest.raises(ValueError, match="cannot run it backwards"):
        gf.solve(Heat(), POINT, [1.0], 1, **options)
