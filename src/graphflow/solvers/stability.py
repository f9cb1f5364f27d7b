"""The largest step at which a solver does not blow up."""

import contextlib
import functools
import warnings
from typing import Any

import diffrax
import jax
import numpy as np
from jaxtyping import Complex, Float

from graphflow.fields import Disc
from graphflow.fields.base import Field, Scalar, State
from graphflow.graph import Graph
from graphflow.solvers import inputs
from graphflow.solvers.adams import Adams
from graphflow.solvers.modes import outer_eigenvalues
from graphflow.solvers.runge_kutta import Unrolled


def stable_step(
    field: Field, graph: Graph, x: State, solver: diffrax.AbstractSolver | None = None
) -> float:
    """The largest step at which `solver` (Euler by default) amplifies no decaying mode.

    It comes from the outermost eigenvalues of the field's Jacobian at `x`, found
    without building it. For a non-linear field it holds near `x` only, and where modes
    oscillate, as on a directed graph, an inner one may need shorter steps.

    >>> import graphflow as gf
    >>> round(stable_step(gf.fields.Heat(), Graph.from_edges([0], [1]), [1.0, 0.0]), 4)
    1.0
    """
    solver = diffrax.Euler() if solver is None else solver
    if not _is_known(solver):
        raise ValueError(
            f"The stability region of {type(solver).__name__} is not known."
        )
    x = inputs.checked_state(field, graph, x)
    try:
        modes = outer_eigenvalues(field, graph, x)
    except np.linalg.LinAlgError as error:
        inputs.diagnose(field, graph, x)
        raise ValueError("The field's Jacobian at x is not finite.") from error
    # Errors move conserved modes off zero, and purely oscillating ones off the axis.
    modes = modes[
        (abs(modes) > 1e-3 * abs(modes).max()) & (modes.real < 0.05 * abs(modes))
    ]
    modes = np.minimum(modes.real, 0) + 1j * modes.imag
    return float(
        min(
            (_stable_length(solver, m / abs(m)) / abs(m) for m in modes), default=np.inf
        )
    )


def speed_bound(
    field: Field, graph: Graph, ctx: Any, solver: diffrax.AbstractSolver
) -> Scalar | float | None:
    """Of a decaying mode, for `warn_if_unstable`; None if no warning can be given.

    Only an affine field's spectrum holds for the whole solve.
    """
    if not (field.is_affine and _is_known(solver)):
        return None
    # A field's `spectrum` need not be differentiable.
    fixed = lambda x: jax.lax.stop_gradient(x) if isinstance(x, jax.Array) else x
    disc = known_spectrum(*jax.tree.map(fixed, (field, graph, ctx)))
    return disc.radius - disc.center if disc else np.inf


def warn_if_unstable(
    field: Field,
    graph: Graph,
    x0: State,
    solver: diffrax.AbstractSolver,
    step: float,
    speed: float,
) -> None:
    if step == 0 or step * speed <= stable_interval(solver):
        return
    if step > 1.0001 * (limit := stable_step(field, graph, x0, solver)):
        warnings.warn(
            f"The step {step:.4g} is above the largest stable one, {limit:.4g}, so "
            "errors grow exponentially. Take more steps, leave steps out to adapt, or "
            "use gf.solvers.ImplicitEuler().",
            RuntimeWarning,
            stacklevel=3,
        )


def stable_interval(solver: diffrax.AbstractSolver) -> float:
    """The largest `h·|λ|` for a decaying real mode; infinite if not known."""
    return _stable_interval(solver) if _is_known(solver) else np.inf


@functools.cache
def _stable_interval(solver: diffrax.AbstractSolver) -> float:
    return float(_stable_length(solver, -1))


def known_spectrum(field: Field, graph: Graph, ctx: Any) -> Disc | None:
    """None unless the field is affine, and says where its eigenvalues are."""
    with contextlib.suppress(NotImplementedError):
        return field.spectrum(graph, ctx) if field.is_affine else None
    return None


def _is_known(solver: diffrax.AbstractSolver) -> bool:
    return isinstance(solver, diffrax.Euler | diffrax.AbstractERK | Unrolled | Adams)


def _stable_length(solver: Any, direction: complex) -> float:
    """How far the solver's stability region extends from 0 in a direction."""
    low, high = 0.0, 8.0
    for _ in range(3):
        lengths = np.linspace(low, high, 129)[1:]
        first = np.argmax(_amplification(solver, lengths * direction) > 1 + 1e-9)
        low, high = lengths[first] - (high - low) / 128, lengths[first]
    return (low + high) / 2


def _amplification(
    solver: Any, z: Complex[np.ndarray, " n"]
) -> Float[np.ndarray, " n"]:
    """The growth per step of `ẋ = λx`, where `z = hλ`."""
    if isinstance(solver, diffrax.Euler):
        return abs(1 + z)
    if isinstance(solver, Adams):
        implicit, *explicit = solver.weights
        companion = np.tile(np.eye(4, k=-1, dtype=complex), (len(z), 1, 1))
        companion[:, 0] = (np.outer(z, explicit) + np.eye(4)[0]) / (1 - z * implicit)[
            :, None
        ]
        return abs(np.linalg.eigvals(companion)).max(1)
    tableau, stages = getattr(solver, "method", solver).tableau, [z]
    for row in tableau.a_lower:
        stages.append(z * (1 + row @ stages))
    return abs(1 + tableau.b_sol @ stages)
