"""Measurements along a flow, with those that are solver noise left out."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from graphflow import metrics
from graphflow.fields.base import Field, Scalar, State
from graphflow.graph import Graph
from graphflow.solvers import solve

LOOSENING = 100.0
AGREEMENT = 0.01
ATOL_PER_RTOL = 1e-3
NEGLIGIBLE_RATIO = 1e-9


def verified_solve(
    field: Field,
    graph: Graph,
    x0: State,
    ts: Float[Array, " times"],
    observe: Mapping[str, Callable[[State], Any]],
    rtol: Float[ArrayLike, ""] = 1e-8,
    max_steps: int = 16384,
) -> dict[str, Array]:
    """Solve to `ts[-1]`, and again 100 times more loosely. Where the two differ by
    over 1%, the value is NaN and `resolved` is false. Use it in float64, under `jit`.

    An observer gives a scalar, or a pair: a ratio, and a size that must agree too.
    Noise has much the same shape at any tolerance, so a scale-free measure of it would
    pass alone. If only the ratio disagrees, and it is under 1e-9, it counts as 0.

    Returns the observations, `t`, `resolved`, `steps`, `ok` and `status`: one cell of
    a sweep.
    """
    flow = functools.partial(solve, field, graph, x0, ts[-1])

    def run(rtol: Scalar) -> Any:
        atol = ATOL_PER_RTOL * rtol
        return flow(ts=ts, observe=observe, rtol=rtol, atol=atol, max_steps=max_steps)

    both = jax.lax.map(run, rtol * jnp.array([1, LOOSENING]))
    values, agreed = {}, []
    for name in observe:
        tight, loose = jnp.stack(jax.tree.leaves(both.observed[name]), 1)
        agrees = jnp.abs(tight - loose) <= AGREEMENT * jnp.abs(tight)
        is_zero = agrees[-1] & (jnp.abs(tight[0]) < NEGLIGIBLE_RATIO)
        values[name] = jnp.select([agrees.all(0), is_zero], [tight[0], 0], jnp.nan)
        agreed.append(agrees)
    return values | {
        "t": ts,
        "resolved": jnp.concatenate(agreed).all(0),
        "steps": both.stats["num_steps"][0],
        "ok": both.ok.all(),
        "status": both.stats["status"].max(),
    }


def with_between(
    metric: Callable[..., Scalar], h: Array, labels: Array, num_classes: int
) -> tuple[Scalar, Scalar]:
    """`nc1` or `nc1_ratio` with tr Σ_B, by which `verified_solve` checks it."""
    traces = metrics.class_variances(h, labels, num_classes=num_classes)
    return metric(h, labels, num_classes=num_classes), traces.between
