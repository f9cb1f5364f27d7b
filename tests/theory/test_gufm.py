"""The risk, the descent, the flow and the minimum, against dense NumPy and SciPy."""

import equinox as eqx
import jax
import numpy as np
import pytest
import scipy.optimize
from examples import adjacency, graph_of, normal
from numpy.testing import assert_allclose

import graphflow as gf
from graphflow import theory

# Directed, weighted, of two sizes, with isolated and unlabelled nodes.
MATRICES = [
    adjacency(n, directed=True, disconnected=True, seed=n) + np.diag(np.arange(n) == 1)
    for n in (11, 8)
]
LABELS = [np.array([0, 0, 0, 1, -1, 0, 2, 1, 0, -1, 2]), np.arange(8) % 3]
LAMBDAS = {"lambda_h": 0.02, "lambda_w": 0.05}
H, WS = normal(19, 6), normal(2, 6, 3, seed=1)


def batch():
    graph = gf.pad(gf.batch(map(graph_of, MATRICES)))
    return graph, np.concatenate([*LABELS, [0]])


def dense_risk(a, labels, h, ws, lambda_h, lambda_w, depth=1):
    """One graph's risk, and its gradients in h and in the weights."""
    p = np.linalg.matrix_power(a.T / np.maximum(a.sum(0), 1e-300)[:, None], depth)
    maps = [m[labels >= 0] for m in (p, np.eye(len(a)))][: len(ws)]
    y = np.eye(ws.shape[2])[labels[labels >= 0]]
    error = sum(m @ h @ w for m, w in zip(maps, ws, strict=True)) - y
    pulled = np.array([m.T @ error / len(y) for m in maps])
    squares = (error**2).sum() / len(y) + lambda_h * (h**2).sum()
    return (
        (squares + lambda_w * (ws**2).sum()) / 2,
        (pulled @ ws.mT).sum(0) + lambda_h * h,
        h.T @ pulled + lambda_w * ws,
    )


def batch_risk(h, ws, depth=1):
    parts = zip(MATRICES, LABELS, np.split(h[:19], [11]), strict=True)
    risks, to_h, to_ws = zip(
        *(dense_risk(*part, ws, **LAMBDAS, depth=depth) for part in parts), strict=True
    )
    return np.mean(risks), np.concatenate(to_h) / 2, np.mean(to_ws, 0)


def bfgs(risk, h, ws):
    def flat(v):
        value, *slopes = risk(
            v[: h.size].reshape(h.shape), v[h.size :].reshape(ws.shape)
        )
        return value, np.append(*slopes)

    options = {"ftol": 0, "gtol": 1e-11, "maxiter": 20_000}
    return scipy.optimize.minimize(
        flat, np.append(h, ws), jac=True, method="L-BFGS-B", options=options
    ).fun


def weights(fit):
    return np.array([w for w in (fit.w, fit.w_self) if w is not None])


@pytest.mark.parametrize(("terms", "in_turn"), [(1, False), (2, True)])
def test_descent_takes_the_steps_of_a_dense_loop(terms, in_turn, float64):
    hs, ws = np.split(H.copy(), [11]), WS[:terms]
    for _ in range(20):
        slopes = []
        for k in range(2):
            _, to_h, to_ws = dense_risk(MATRICES[k], LABELS[k], hs[k], ws, **LAMBDAS)
            hs[k] -= 0.02 * to_h
            slopes.append(to_ws)
            ws = ws - 0.02 * to_ws * in_turn
        ws = ws - 0.02 * np.mean(slopes, 0) * (not in_turn)
    graph, labels = batch()
    start = graph.pad_nodes(H, np.nan), *WS[:terms]
    fit = theory.gufm_descent(
        graph, labels, *start, epochs=20, learning_rate=0.02, in_turn=in_turn, **LAMBDAS
    )
    assert_allclose(fit.h[:19], np.concatenate(hs), atol=1e-12)
    assert_allclose(weights(fit), ws, atol=1e-12)
    assert_allclose(fit.risk, batch_risk(np.concatenate(hs), ws)[0], 1e-12)
    assert theory.gufm_risk(graph, labels, *fit[1:], **LAMBDAS) == fit.risk


def test_flow_descent_and_minimum_agree_on_a_batch(float64):
    graph, labels = batch()
    best, h = theory.gufm_minimum(graph, labels, **LAMBDAS), graph.pad_nodes(H)
    fit = theory.gufm_descent(graph, labels, h, WS[0], epochs=30_000, **LAMBDAS)
    field = gf.fields.CentralPath(labels, **LAMBDAS, shared=True)
    end = gf.solve(field, graph, h, 6000, rtol=1e-8, atol=1e-10).state
    w = eqx.filter_jit(field.classifier)(end, graph)
    energy = jax.jit(lambda h, graph: field.energy(h, graph, field.setup(graph, h)))
    assert_allclose([fit.risk, energy(end, graph)], best.risk, 1e-9)
    for product in fit.h @ fit.w, end @ w:
        assert_allclose(product, best.h @ best.w, atol=1e-5)


def test_a_traced_descent_stays_in_float32_and_marks_divergence():
    graph, h, w = graph_of(MATRICES[1]), H[:8, :1].repeat(17, 1), normal(17, 3)

    @jax.jit
    def descend(graph, rate):
        return theory.gufm_descent(graph, LABELS[1], h, w, epochs=1, learning_rate=rate)

    _, to_h, _ = dense_risk(MATRICES[1], LABELS[1], h, w[None], 0.005, 0.005)
    assert descend(graph, 0.01).h.dtype == np.float32
    assert_allclose(descend(graph, 0.01).h, h - 0.01 * to_h, atol=1e-5)
    assert np.isnan(descend(graph, 50.0).h).all()


@pytest.mark.parametrize(
    ("family", "depth"), [("F'", 0), ("F'", 1), ("F'", 2), ("F", 1)]
)
def test_minimum_is_attained_and_bfgs_finds_nothing_lower(family, depth, float64):
    best = theory.gufm_minimum(*batch(), **LAMBDAS, family=family, depth=depth)
    risk = lambda h, ws: batch_risk(h, ws, depth)
    assert_allclose(risk(best.h, weights(best))[0], best.risk, 1e-12)
    assert_allclose(bfgs(risk, H, WS[: len(weights(best))]), best.risk, 1e-9)


def test_minimum_loses_rank_down_to_zero_as_the_penalty_grows():
    a, labels = adjacency(weighted=False), LABELS[0]
    pull = (a / a.sum(0)) @ (labels[:, None] == np.arange(3)) / 9
    edge, ranks = np.linalg.norm(pull, 2), []
    for share in 0.01, 0.3, 0.8, 0.999, 1.0, 3.0:
        lambdas = {"lambda_h": share * edge * 2, "lambda_w": share * edge / 2}
        best = theory.gufm_minimum(graph_of(a), labels, **lambdas)
        risk = lambda h, ws, lambdas=lambdas: dense_risk(a, labels, h, ws, **lambdas)
        assert_allclose(bfgs(risk, H[:11], WS[:1]), best.risk, 1e-8)
        assert_allclose(risk(best.h, best.w[None])[0], best.risk, 1e-12)
        ranks.append(np.linalg.matrix_rank(best.h @ best.w, 1e-9))
    assert ranks[0] == 3 and ranks[-3:] == [1, 0, 0]
    assert best.risk == pytest.approx(0.5)


def test_collapsed_minimum_is_the_best_with_one_row_per_class_and_graph(float64):
    cell = np.concatenate([LABELS[0], 3 + LABELS[1]])
    cell[cell < 0] = 6, 7
    spread = np.eye(8)[cell]

    def risk(rows, ws):
        value, to_h, to_ws = batch_risk(spread @ rows, ws)
        return value, spread.T @ to_h, to_ws

    best = theory.gufm_minimum(*batch(), **LAMBDAS, collapsed=True)
    assert_allclose(bfgs(risk, H[:8], WS[:1]), best.risk, 1e-9)
    assert_allclose(batch_risk(best.h, best.w[None])[0], best.risk, 1e-12)


def test_minimum_of_100000_nodes_is_stationary_and_global():
    data, penalty = gf.data.ssbm(100_000, 2, 1.5e-4, 2e-5), 5e-4
    best = theory.gufm_minimum(
        data.graph, data.labels, lambda_h=penalty, lambda_w=penalty
    )
    a = data.graph.to_scipy().astype(float)
    p = a / np.maximum(a.sum(1), 1)[:, None]
    error = p @ best.h @ best.w - np.eye(2)[data.labels]
    slope = p.T @ error / 100_000
    assert_allclose(slope @ best.w.T, -penalty * best.h, atol=1e-7 * penalty)
    assert_allclose(best.h.T @ slope, -penalty * best.w, atol=1e-6 * penalty)
    assert np.linalg.norm(slope, 2) <= penalty * (1 + 1e-6)
    squares = (best.h**2).sum() + (best.w**2).sum()
    assert_allclose(best.risk, (error**2).mean() + penalty * squares / 2, 1e-10)


def test_a_graph_without_edges_predicts_nothing():
    best = theory.gufm_minimum(gf.Graph.from_edges([], [], 4), [0, 1, 1, 3])
    assert best.risk == 0.5
    assert not best.h.any() and best.w.shape == (4, 4)


def test_bad_input_is_named(float64):
    graph, labels = batch()
    h, signed = graph.pad_nodes(H), gf.Graph.from_edges([0], [1], weights=[-1])
    for message, call in {
        "lambda_h must be positive": lambda: theory.gufm_minimum(
            graph, labels, lambda_h=0
        ),
        "No node is labelled": lambda: theory.gufm_minimum(graph, labels * 0 - 1),
        "labels has shape": lambda: theory.gufm_minimum(graph, labels[1:]),
        "family must be": lambda: theory.gufm_minimum(graph, labels, family="G"),
        "weight -1": lambda: theory.gufm_minimum(signed, [0, 1]),
        "lie between": lambda: theory.gufm_minimum(graph, labels, max_steps=2),
        r"weights are \(3, 6\)": lambda: theory.gufm_risk(graph, labels, h, WS[0].T),
        "class from 0 to 1": lambda: theory.gufm_risk(graph, labels, h, WS[0, :, :2]),
        "diverged": lambda: theory.gufm_descent(
            graph, labels, h, WS[0], epochs=2, learning_rate=9.0
        ),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
