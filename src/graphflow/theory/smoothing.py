"""Reading a trajectory: how fast features merge, and whether the classes merge too."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from jaxtyping import ArrayLike, Float

Series = Float[ArrayLike, " times"] | Sequence[float]
Verdict = Literal["over-smoothing", "collapse", "neither"]

# Values within this many roundings of zero, relative to the largest, are noise.
_ROUNDINGS = 100


def decay_rate(values: Series, ts: Series | None = None) -> float:
    """The rate C₂ in the least-squares fit of log μ(t) = log C₁ − C₂ t.

    `values` is a node-similarity measure μ, such as √(tr Σ_W + tr Σ_B), at the times
    `ts`, by default 0, 1, 2 and so on. A squared measure has twice the rate, and growth
    a negative one. The fit ends where μ sinks into rounding error; if that leaves
    only the first value, the rate is inf.

    >>> round(decay_rate(np.exp(-0.5 * np.arange(200))), 6)
    0.5
    """
    mu, noise = _checked(values, "values")
    times = _times(ts, len(mu))
    if mu[0] == 0:
        raise ValueError("values starts at 0, so there is no decay to fit.")
    resolved = np.logical_and.accumulate(mu > noise * np.maximum.accumulate(mu))
    if resolved.sum() < 2:
        return np.inf
    return -float(np.polyfit(times[resolved] - times[0], np.log(mu[resolved]), 1)[0])


def verdict(
    within: Series, between: Series, ts: Series | None = None, *, factor: float = 10.0
) -> Verdict:
    """What happened to tr Σ_W and tr Σ_B over the layers or times observed.

    - "collapse": tr Σ_W / tr Σ_B fell `factor`-fold and ended below 1, while tr Σ_B
      stayed: over the second half of the time it kept half its value or more.
    - "over-smoothing": otherwise, if both traces ended `factor`-fold below their peak.
    - "neither": anything else, such as a flow that was stopped early.

    >>> t = np.arange(20)
    >>> verdict(np.exp(-t), 1 + np.exp(-t)), verdict(np.exp(-t), np.exp(-t / 2))
    ('collapse', 'over-smoothing')
    """
    (w, noise), (b, _) = _checked(within, "within"), _checked(between, "between")
    if len(w) != len(b):
        raise ValueError(f"within has {len(w)} values, but between has {len(b)}.")
    if not factor > 1:
        raise ValueError(f"factor must be above 1, not {factor}.")
    times = _times(ts, len(w))
    halfway = b[times <= (times[0] + times[-1]) / 2][-1]
    # Rounding error levels off too, and must not pass for classes that stay apart.
    stays = b[-1] >= halfway / 2 and b[-1] > noise**2 * (w + b).max()
    if stays and w[-1] < b[-1] and factor * w[-1] * b[0] <= w[0] * b[-1]:
        return "collapse"
    if factor * w[-1] <= w.max() and factor * b[-1] <= b.max():
        return "over-smoothing"
    return "neither"


def _checked(values: Series, name: str) -> tuple[Float[np.ndarray, " times"], float]:
    """The values in float64, and the relative size of their rounding error."""
    array = np.asarray(values)
    if array.ndim != 1 or len(array) < 2:
        raise ValueError(f"{name} must be a series of two or more, not {array.shape}.")
    for k in np.flatnonzero(~(np.isfinite(array) & (array >= 0)))[:1]:
        raise ValueError(f"{name}[{k}] is {array[k]}, but must be finite and ≥ 0.")
    precision = np.float32 if array.dtype.itemsize <= 4 else np.float64
    return array.astype(float), _ROUNDINGS * float(np.finfo(precision).eps)


def _times(ts: Series | None, count: int) -> Float[np.ndarray, " times"]:
    times = np.asarray(np.arange(count) if ts is None else ts, float)
    if times.shape != (count,) or not (np.diff(times) > 0).all():
        raise ValueError(f"ts must be {count} increasing times, one for each value.")
    return times
