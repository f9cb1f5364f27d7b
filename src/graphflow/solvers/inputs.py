"""The arguments of `solve`, checked and brought to the precision of the state."""

from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from graphflow import ops
from graphflow.fields.base import Field, State
from graphflow.graph import Graph, require_graph
from graphflow.solvers.adjoint import StoredSteps
from graphflow.solvers.exponential import Exponential
from graphflow.solvers.implicit import Relaxing
from graphflow.solvers.runge_kutta import RK4

# A dense Jacobian of this many state entries takes 64 MB in float32.
MAX_DENSE_STATE = 4096


def checked_state(field: Field, graph: Graph, x0: Any) -> State:
    if not isinstance(field, Field):
        raise TypeError(
            f"Expected a field, not a {type(field).__name__}. "
            "gf.fields.from_function turns a function into one."
        )
    if not require_graph(graph).num_nodes:
        raise ValueError("The graph has no nodes.")
    x0 = jax.tree.map(ops.as_float, x0, is_leaf=lambda x: isinstance(x, list))
    if parts := field.state_parts:
        expected: Any = jax.tree.structure(parts if len(parts) > 1 else parts[0])
        if expected != jax.tree.structure(x0):
            form = f"the tuple ({', '.join(parts)})" if len(parts) > 1 else "one array"
            shapes = jax.tree.map(jnp.shape, x0)
            raise ValueError(
                f"For this field x0 must be {form}, but has shape {shapes}."
            )
    for leaf in jax.tree.leaves(x0):
        graph.check_nodes(leaf, "x0")
    return cast(x0, jnp.result_type(jnp.float32, *jax.tree.leaves(x0)))


def cast(tree: Any, dtype: Any) -> Any:
    """Floats of every kind become arrays of one dtype: none recompiles or promotes."""

    def convert(leaf: Any) -> Any:
        if not (isinstance(leaf, float) or eqx.is_inexact_array(leaf)):
            return leaf
        return (
            leaf.astype(dtype)
            if isinstance(leaf, jax.Array)
            else np.asarray(leaf, dtype)
        )

    return jax.tree.map(convert, tree)


def as_time(value: Any, dtype: Any, name: str, ndim: int) -> Any:
    is_jax = any(isinstance(x, jax.Array) for x in jax.tree.leaves(value))
    value = jnp.asarray(value).astype(dtype) if is_jax else np.asarray(value, dtype)
    if value.ndim != ndim or value.size == 0:
        form = "a non-empty list of times" if ndim else "one number"
        raise ValueError(f"{name} must be {form}, but has shape {value.shape}.")
    return value


def times_are_valid(t1: Any, ts: Any, xp: Any) -> Bool[Array, ""]:
    valid = (t1 >= 0) & xp.isfinite(t1)
    if ts is None:
        return valid
    rounding = 1 + 8 * xp.finfo(ts.dtype).eps
    return valid & (ts[0] >= 0) & (xp.diff(ts) >= 0).all() & (ts[-1] <= t1 * rounding)


def check_numbers(t1: Any, ts: Any, **positive: Any) -> None:
    """Refuse what is not traced and is wrong."""
    is_concrete = lambda x: not isinstance(x, jax.core.Tracer)
    for name, value in positive.items():
        if value is not None and is_concrete(value) and not float(value) > 0:
            raise ValueError(f"{name} must be positive, not {value}.")
    if is_concrete(t1) and is_concrete(ts):
        t1, ts = jax.device_get((t1, ts))
        if not times_are_valid(t1, None, np):
            raise ValueError(f"t1 must be finite and at least 0, not {t1}.")
        if not times_are_valid(t1, ts, np):
            raise ValueError(f"ts must increase and lie between 0 and t1 = {t1}: {ts}.")


def check_solver(solver: Any, field: Field, steps: int | None, x0: State) -> None:
    if not isinstance(solver, diffrax.AbstractSolver):
        raise TypeError(
            f"solver must be an object such as diffrax.Dopri5(), not {solver!r}."
        )
    name, size = type(solver).__name__, sum(x.size for x in jax.tree.leaves(x0))
    if isinstance(solver, Exponential):
        if not field.is_affine:
            raise ValueError(
                "Exponential needs an affine field. Freeze the attention and drop "
                "non-linear terms, or use the default solver."
            )
    elif steps is None and (
        isinstance(solver, RK4)
        or not isinstance(solver, diffrax.AbstractAdaptiveSolver)
    ):
        raise ValueError(f"{name} has no error estimate to adapt by: pass steps=.")
    if isinstance(solver, diffrax.AbstractImplicitSolver) and size > MAX_DENSE_STATE:
        raise ValueError(
            f"diffrax's {name} would build a dense {size:,} × {size:,} Jacobian; the "
            f"limit is {MAX_DENSE_STATE:,} state entries. Use the matrix-free "
            "gf.solvers.ImplicitEuler(), with steps=."
        )


def check_adjoint(adjoint: Any, solver: Any, steps: int | None) -> None:
    if isinstance(adjoint, StoredSteps) and steps is None:
        raise ValueError("StoredSteps needs a fixed number of steps: pass steps=.")
    is_fitted = isinstance(solver, Exponential | Relaxing)
    if is_fitted and isinstance(adjoint, diffrax.BacksolveAdjoint):
        raise ValueError(
            f"{type(solver).__name__} is fitted to the forward flow, and "
            "BacksolveAdjoint cannot run it backwards. Change either one."
        )


def diagnose(field: Field, graph: Graph, x0: State) -> None:
    """After a failure, raise for bad input that could not be named under jit."""
    x0 = jax.tree.map(graph.zero_padding, x0)
    for leaf in jax.tree.leaves(jax.lax.stop_gradient(x0)):
        for index in np.argwhere(~np.isfinite(leaf))[:1]:
            node, value = graph.names[index[0]], leaf[tuple(index)]
            raise ValueError(f"x0 is non-finite: node {node!r} holds {value}.")
    field(jnp.zeros(()), x0, graph, field.setup(graph, x0))
