"""Checks of plain arguments."""

import math
from typing import Any, get_args

import numpy as np


def require_choice(name: str, value: object, choices: object) -> None:
    """Raise unless `value` is among those of the `Literal` type `choices`."""
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {get_args(choices)}, not {value!r}.")


def require_whole(least: int, **arguments: Any) -> None:
    for name, value in arguments.items():
        if np.ndim(value) or np.asarray(value).dtype.kind not in "iu" or value < least:
            raise ValueError(f"{name} must be an integer ≥ {least}, not {value!r}.")


def require_positive(**arguments: float) -> None:
    for name, value in arguments.items():
        if not 0 < value < math.inf:
            raise ValueError(f"{name} must be positive and finite, not {value}.")


def require_between(low: float, high: float, **arguments: float) -> None:
    """Both ends are allowed."""
    for name, value in arguments.items():
        if np.ndim(value) or not low <= value <= high:
            raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value}.")


def seeded(seed: int) -> np.random.Generator:
    require_whole(0, seed=seed)
    return np.random.default_rng(int(seed))
