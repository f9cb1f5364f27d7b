"""What the two studies can be asked. Nothing heavy is imported: --help reads this."""

import dataclasses
import math
from typing import Any

RANDOM_GRAPHS = "ssbm", "condition-c"


@dataclasses.dataclass(frozen=True, kw_only=True)
class CollapseSettings:
    """The grid and the constants of `collapse_sweep`."""

    data: tuple[str, ...] = RANDOM_GRAPHS
    """Graphs: ssbm, condition-c, named datasets such as cora, or your own."""
    lambda_h: tuple[float, ...] = (0.001, 0.002, 0.005, 0.01, 0.02)
    """Penalties on the features."""
    depth: tuple[int, ...] = (0, 1, 2)
    """Numbers of graph convolutions between features and classifier."""
    seed: tuple[int, ...] = (0, 1, 2)
    """Seeds of the initial features and of the random graphs."""
    lambda_w: float = 0.005
    """The penalty on the classifier."""
    width: int | None = None
    """Channels of the features. By default 8, or the number of classes if larger."""
    horizon: float = 10.0
    """How long to integrate, in units of 1/λ_H."""
    samples: int = 41
    """Evenly spaced times to measure at, from 0 to the horizon."""
    num_nodes: int = 1000
    """Nodes of a random graph."""
    classes: int = 2
    """Classes of a random graph."""
    p: float = 0.025
    """Edge probability within a class."""
    q: float = 0.0017
    """Edge probability between classes."""
    rtol: float = 1e-8
    """The solver's relative tolerance."""
    max_steps: int = 16384
    """Steps after which a cell fails."""

    def __post_init__(self) -> None:
        _require_positive(self, "lambda_h", "lambda_w", "horizon", "rtol", "max_steps")
        _require_at_least(self, depth=0, seed=0, samples=2, classes=2)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DepthSettings:
    """The grid and the constants of `depth_sweep`."""

    data: tuple[str, ...] = ("cora", "texas")
    """Named datasets."""
    field: tuple[str, ...] = ()
    """Fields by name, such as heat and graphcon. By default all of them."""
    seed: tuple[int, ...] = (0, 1, 2)
    """Seeds of the projection."""
    width: int = 8
    """Channels that the features are projected to."""
    horizon: float = 100.0
    """How long to integrate."""
    samples: int = 41
    """Times to measure at: 0, then evenly in the logarithm over three decades."""
    rtol: float = 1e-8
    """The solver's relative tolerance."""
    max_steps: int = 65536
    """Steps after which a cell fails."""

    def __post_init__(self) -> None:
        _require_positive(self, "horizon", "rtol", "max_steps")
        _require_at_least(self, seed=0, width=1, samples=3)


def _require_positive(settings: Any, *names: str) -> None:
    for name in names:
        for value in (v for v in _values(settings, name) if not 0 < v < math.inf):
            raise ValueError(f"{name} must be positive and finite, not {value}.")


def _require_at_least(settings: Any, **bounds: int) -> None:
    for name, least in bounds.items():
        for value in (v for v in _values(settings, name) if v < least):
            raise ValueError(f"{name} must be at least {least}, not {value}.")


def _values(settings: Any, name: str) -> Any:
    value = getattr(settings, name)
    return value if hasattr(value, "__len__") else [value]
