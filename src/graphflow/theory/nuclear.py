"""Least squares with a nuclear-norm penalty, for matrices with few columns."""

import collections
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

Matrix = Float[np.ndarray, "rows columns"]

# A step may raise the objective, as long as it stays below this many earlier values.
_PATIENCE = 20


class LeastSquares(NamedTuple):
    """‖forward(B) − targets‖² / 2, where `backward` is the transpose of `forward`."""

    forward: Callable[[Matrix], Matrix]
    backward: Callable[[Matrix], Matrix]
    targets: Matrix


def minimise(
    problem: LeastSquares, penalty: float, rtol: float, max_steps: int
) -> tuple[float, Matrix]:
    """The least value of the squares plus `penalty` ‖B‖_*, and its B.

    Proximal gradient steps give exact zeros for the singular values that vanish. Their
    lengths alternate between the two of Barzilai and Borwein, which copes with the
    large singular values that hubs cause.
    """
    errors = -problem.targets
    gradient = problem.backward(errors)
    b, value = np.zeros_like(gradient), _squared(errors) / 2
    values = collections.deque([value, value], _PATIENCE)
    length = _squared(gradient) / (_squared(problem.forward(gradient)) or 1)
    for step in range(max_steps):
        # While the value still moves by more than the tolerance, skip the proof.
        if abs(values[-2] - value) <= rtol * value and (
            _lower_bound(errors, gradient, problem, penalty) >= (1 - rtol) * value
        ):
            return value, b
        new_b, norm = _shrink(b - length * gradient, length * penalty)
        new_errors = problem.forward(new_b) - problem.targets
        new_value = _squared(new_errors) / 2 + penalty * norm
        if new_value > max(values) * (1 + 1e-13):
            length /= 2
            continue
        new_gradient = problem.backward(new_errors)
        curvature = _squared(new_errors - errors)
        if step % 2 and curvature:
            length = _squared(new_b - b) / curvature
        elif turned := _squared(new_gradient - gradient):
            length = curvature / turned
        b, errors, gradient, value = new_b, new_errors, new_gradient, new_value
        values.append(value)
    bound = _lower_bound(errors, gradient, problem, penalty)
    raise ValueError(
        f"After max_steps={max_steps}, the minimum is known only to lie between "
        f"{bound:.12g} and {value:.12g}. Small penalties need more steps: raise "
        "max_steps or rtol."
    )


def _shrink(x: Matrix, amount: float) -> tuple[Matrix, float]:
    """Lower each singular value by `amount` or to 0. Also gives their new sum."""
    squares, vectors = np.linalg.eigh(x.T @ x)
    values = np.maximum(np.sqrt(np.abs(squares)), amount)
    factor = vectors * (1 - amount / values) @ vectors.T
    return x @ factor, float((values - amount).sum())


def _lower_bound(
    errors: Matrix, gradient: Matrix, problem: LeastSquares, penalty: float
) -> float:
    """The dual objective at the errors, scaled down until they are feasible."""
    largest = np.sqrt(np.linalg.eigvalsh(gradient.T @ gradient)[-1])
    scale = penalty / max(largest, penalty)
    return -scale * np.vdot(errors, problem.targets) - scale**2 * _squared(errors) / 2


def _squared(x: Matrix) -> float:
    return float(np.vdot(x, x))
