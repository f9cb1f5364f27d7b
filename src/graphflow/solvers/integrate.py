"""The one front door: `solve`, on `diffrax.diffeqsolve`."""

import dataclasses
import operator
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from diffrax import RESULTS
from jaxtyping import Array, ArrayLike, Float

from graphflow import ops
from graphflow.fields.base import Field, Scalar, State
from graphflow.graph import Graph
from graphflow.ops.fusion import ONE_CORE, suits_one_core
from graphflow.ops.precision import full_precision
from graphflow.solvers import control, guard, inputs, stability
from graphflow.solvers.adjoint import TrustedTimes
from graphflow.solvers.exponential import Exponential
from graphflow.solvers.implicit import Relaxing
from graphflow.solvers.runge_kutta import Unrolled
from graphflow.solvers.solution import Solution, SolveError, Status
from graphflow.solvers.staging import Staged

DEFAULT_INTERVALS = 50
DEFAULT_CHECKPOINTS = 8


def solve(
    field: Field,
    graph: Graph,
    x0: State,
    t1: Float[ArrayLike, ""],
    *,
    ts: Float[ArrayLike, " times"] | Sequence[float] | None = None,
    observe: Mapping[str, Callable[[State], Any]] | None = None,
    solver: diffrax.AbstractSolver | None = None,
    steps: int | None = None,
    rtol: Float[ArrayLike, ""] = 1e-4,
    atol: Float[ArrayLike, ""] = 1e-6,
    max_steps: int = 16384,
    checkpoints: int | None = None,
    adjoint: diffrax.AbstractAdjoint | None = None,
) -> Solution:
    """Integrate `dx/dt = field(t, x, graph, ctx)` from `x0` at time 0 to `t1`.

    Args:
        ts: When to observe. Defaults to every fixed step, or to 51 even times.
        observe: Functions of the state, by name. Only their values are stored. With
            `ts` alone, the states are stored as `observed["state"]`.
        solver: Any diffrax solver. Defaults to Tsitouras' 5(4) method, unrolled.
        steps: Take exactly this many equal steps instead of adapting.
        rtol, atol: The error allowed per adaptive step is `atol + rtol · |x|`.
        max_steps: Adaptive steps after which to give up.
        checkpoints: States kept for the gradient; fewer means more recomputation.
        adjoint: Any diffrax adjoint, such as `ForwardMode()` for `jax.jvp`.

    Raises:
        SolveError: If the state diverges or the steps run out. Under `jit` or `vmap`,
            that solve has `ok == False` and NaN outputs and gradients instead.

    >>> import graphflow as gf
    >>> sol = solve(gf.fields.Heat(), Graph.from_edges([0], [1], 3), [1, 0, 5], t1=1)
    >>> [round(value, 3) for value in sol.state.tolist()]
    [0.568, 0.432, 5.0]
    """
    x0 = inputs.checked_state(field, graph, x0)
    dtype = jax.tree.leaves(x0)[0].dtype
    steps = None if steps is None else operator.index(steps)
    t1, rtol, atol = (
        inputs.as_time(value, dtype, name, ndim=0)
        for name, value in {"t1": t1, "rtol": rtol, "atol": atol}.items()
    )
    ts = None if ts is None else inputs.as_time(ts, dtype, "ts", ndim=1)
    inputs.check_numbers(
        t1,
        ts,
        steps=steps,
        rtol=rtol,
        atol=atol,
        max_steps=max_steps,
        checkpoints=checkpoints,
    )
    solver = Unrolled() if solver is None else solver
    inputs.check_solver(solver, field, steps, x0)
    if adjoint is None:
        checkpoints = checkpoints or min(steps or max_steps, DEFAULT_CHECKPOINTS)
        adjoint = diffrax.RecursiveCheckpointAdjoint(checkpoints)
    elif checkpoints is not None:
        raise ValueError("checkpoints belongs to the default adjoint: pass only one.")
    inputs.check_adjoint(adjoint, solver, steps)
    if ts is not None and not observe:
        observe = {"state": lambda x: x}
    observers = _observers(observe, x0) if observe else None

    field = inputs.cast(field, dtype)
    arguments = field, graph, x0, t1, ts, observers, solver, steps, rtol, atol
    is_small = suits_one_core(graph, x0, (arguments, adjoint))
    compiled = _solve_on_one_core if is_small else _solve_on_all
    sol, speed = compiled(*arguments, max_steps, adjoint)
    if isinstance(sol.ok, jax.core.Tracer):
        return sol
    if not sol.ok:
        inputs.diagnose(field, graph, x0)
        raise SolveError(
            Status(int(sol.stats["status"])), float(sol.stats["t_reached"])
        )
    is_traced = isinstance(jax.tree.leaves(sol.state)[0], jax.core.Tracer)
    if steps and speed is not None and not is_traced:
        step = float(t1) / steps
        stability.warn_if_unstable(field, graph, x0, solver, step, float(speed))
    return sol


def _observers(observe: Mapping[str, Callable[[State], Any]], like: State) -> Staged:
    values = lambda x: {name: observer(x) for name, observer in observe.items()}
    return Staged(lambda x: jax.tree.map(ops.as_float, values(x)), like)


def _solve(
    field: Field,
    graph: Graph,
    x0: State,
    t1: Scalar,
    ts: Float[Array, " times"] | None,
    observers: Staged | None,
    solver: diffrax.AbstractSolver,
    steps: int | None,
    rtol: Scalar,
    atol: Scalar,
    max_steps: int,
    adjoint: diffrax.AbstractAdjoint,
) -> tuple[Solution, Scalar | float | None]:
    """With fixed steps, also the `stability.speed_bound`."""
    # Over no time diffrax takes no step, and so would lose the derivative in t1.
    is_lost = guard.is_differentiated(t1) & (t1 == 0)
    t1 = _or_an_instant(t1, ~is_lost)
    if observers is not None and ts is None:
        ts = t1 * jnp.linspace(0, 1, (steps or DEFAULT_INTERVALS) + 1, dtype=t1.dtype)
    # Bad times fail their own lane here; diffrax would abort every lane of a vmap.
    valid = inputs.times_are_valid(t1, ts, jnp)
    t1 = _or_an_instant(t1, valid)
    safe_ts = None if ts is None else jnp.where(valid & (ts <= t1), ts, t1)

    x0 = jax.tree.map(graph.zero_padding, x0)
    with full_precision():
        ctx, accurate = field.setup(graph, x0), jnp.bool(True)
    count: int | Array | None = steps
    if isinstance(solver, Exponential):
        solver = solver.fitted(field.spectrum(graph, ctx), t1.dtype)
        needed = solver.steps_needed(jax.lax.stop_gradient(t1), rtol)
        count = needed if steps is None else steps
        accurate = needed <= count
    elif isinstance(solver, Relaxing):
        disc = stability.known_spectrum(field, graph, ctx)
        solver = dataclasses.replace(solver, disc=disc)
    real = graph.node_mask.mean(dtype=rtol.dtype)
    controller: diffrax.AbstractStepSizeController = control.Adaptive(rtol, atol, real)
    if count is not None:
        solver = _with_tolerances(solver, controller)
        controller = control.EvenSteps(count)
    elif not isinstance(adjoint, diffrax.BacksolveAdjoint):
        # The backward solve controls its own error, and every other needs a guard.
        active = guard.is_differentiated((field, graph, x0, ctx))
        length, end = stability.stable_interval(solver), jax.lax.stop_gradient(t1)
        controller = guard.Guarded(rtol, atol, real, _rate, length, active, end)
    saveat, read = _saving(safe_ts, observers, adjoint)
    raw = diffrax.diffeqsolve(
        _terms(solver),
        solver,
        jnp.zeros_like(t1),
        t1,
        None,
        x0,
        args=(field, graph, ctx),
        saveat=saveat,
        stepsize_controller=controller,
        adjoint=adjoint if safe_ts is None else TrustedTimes(adjoint, safe_ts),
        max_steps=steps or max_steps,
        throw=False,
    )
    t_reached, state, observed = read(raw)

    diverged = raw.result == RESULTS.nonfinite
    exhausted = raw.result == RESULTS.max_steps_reached
    failures = {
        Status.INVALID_TIMES: ~valid,
        Status.INACCURATE: ~accurate,
        Status.SOLVER_FAILED: (raw.result != RESULTS.successful)
        & ~diverged
        & ~exhausted,
        Status.DIVERGED: diverged | ~control.all_finite(state),
        Status.OUT_OF_STEPS: exhausted,
    }
    status = jnp.select(list(failures.values()), list(failures), Status.OK)
    ok = status == Status.OK
    # A product, because `where` would leave a failed solve a plausible zero gradient.
    spoil = lambda x: x * jnp.where(ok, 1, jnp.nan).astype(x.dtype)
    state, observed = jax.tree.map(spoil, (state, observed))
    counts = ("num_steps", "num_accepted_steps", "num_rejected_steps")
    stats = {name: jnp.asarray(raw.stats[name]) for name in counts}
    stats |= {"status": status, "t_reached": jax.lax.stop_gradient(t_reached)}
    # Last, so that the field's own checks come first.
    speed = stability.speed_bound(field, graph, ctx, solver) if steps else None
    return Solution(state, ts, observed, ok, stats), speed


@jax.custom_jvp
def _or_an_instant(t1: Scalar, keep: Array) -> Scalar:
    """A step, however short, carries every gradient, and a failure's NaN too."""
    return jnp.where(keep, t1, jnp.finfo(t1.dtype).eps ** 2)


_or_an_instant.defjvps(lambda change, *_: change, None)

_solve_on_all = eqx.filter_jit(_solve)
_solve_on_one_core = eqx.filter_jit(_solve, compiler_options=ONE_CORE)  # type: ignore[call-overload]


# Jitted so that the field is traced and differentiated once, not once per stage.
@eqx.filter_jit
def _rate(t: Any, x: State, args: tuple[Field, Graph, Any]) -> State:
    field, graph, ctx = args
    with full_precision():  # Or a GPU's rounding would pass for the step's error.
        rate = field(t, x, graph, ctx)
    given, expected = jax.tree.map(jnp.shape, (rate, x))
    if given != expected:
        raise ValueError(
            f"The field returned shape {given} for a state of shape {expected}."
        )
    return jax.tree.map(lambda r, x: graph.zero_padding(r).astype(x.dtype), rate, x)


def _no_rate(t: Any, x: State, args: Any) -> State:
    return jax.tree.map(jnp.zeros_like, x)


def _terms(solver: diffrax.AbstractSolver) -> Any:
    """The field, in the form that the solver asks for."""
    term = diffrax.ODETerm(_rate)
    if typing.get_origin(solver.term_structure) is diffrax.MultiTerm:
        return diffrax.MultiTerm(diffrax.ODETerm(_no_rate), term)  # IMEX: all implicit
    return term


def _with_tolerances(solver: Any, source: Any) -> diffrax.AbstractSolver:
    """With fixed steps, a root finder has no controller to take tolerances from."""
    is_implicit = isinstance(solver, diffrax.AbstractImplicitSolver)
    if not is_implicit or eqx.is_array_like(solver.root_finder.rtol):
        return solver
    tolerances = operator.attrgetter("rtol", "atol", "norm")
    return eqx.tree_at(lambda s: tolerances(s.root_finder), solver, tolerances(source))


def _saving(
    ts: Array | None, observers: Staged | None, adjoint: diffrax.AbstractAdjoint
) -> tuple[diffrax.SaveAt, Callable[[Any], tuple[Scalar, State, dict[str, Any]]]]:
    """What diffrax saves, and how to read the last time, state and observations."""
    last = lambda ys: jax.tree.map(lambda y: y[-1], ys)
    if observers is None:
        return diffrax.SaveAt(t1=True), lambda raw: (raw.ts[0], last(raw.ys), {})
    if isinstance(adjoint, diffrax.BacksolveAdjoint):
        # It restarts from each saved state, so it must store them.
        def read(raw: Any) -> tuple[Scalar, State, dict[str, Any]]:
            end = jnp.isfinite(raw.ts).sum() - 1
            state = jax.tree.map(lambda y: y[end], raw.ys)
            states = jax.tree.map(lambda y: y[:-1], raw.ys)
            return raw.ts[end], state, jax.lax.map(observers, states)

        return diffrax.SaveAt(ts=ts, t1=True), read
    along = diffrax.SubSaveAt(ts=ts, fn=lambda t, x, args: observers(x))
    saveat = diffrax.SaveAt(subs=(diffrax.SubSaveAt(t1=True), along))
    return saveat, lambda raw: (raw.ts[0][0], last(raw.ys[0]), raw.ys[1])
