"""The level below which a curve shows noise rather than the flow."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from graphflow.metrics.inputs import as_array


def rounding_floor(
    metric: Callable[[Any], ArrayLike], x: Float[ArrayLike, "nodes ..."]
) -> float:
    """How far `metric(x)` moves when each entry of `x` moves to a neighbouring float.

    No smaller value can be resolved in the precision of `x`. This needs no solve, so
    it serves for the last layer of any network.

    >>> rounding_floor(lambda x: abs(x - 1).max(), np.ones(99, np.float32)) == 2**-23
    True
    """
    exact = np.asarray(as_array(x))
    if exact.dtype.kind != "f":
        raise ValueError(f"x must hold floats of 16, 32 or 64 bits, not {exact.dtype}.")
    toward = np.random.default_rng(0).choice([-np.inf, np.inf], exact.shape)
    moved = np.nextafter(exact, toward.astype(exact.dtype))
    return float(np.max(np.abs(np.subtract(metric(moved), metric(exact)))))


def hatch(ax: Axes, x: np.ndarray, level: ArrayLike, colour: str, label: str) -> None:
    """Hatch from zero up to `level`. Noise far below the curves stays out of view."""
    x = ax.convert_xunits(x)
    top = np.nan_to_num(np.broadcast_to(np.asarray(level, float), len(x)), posinf=0)
    corners = [(x[0], 0), *zip(x, top, strict=True), (x[-1], 0)]
    look: dict[str, Any] = {"hatch": "////", "linewidth": 0, "alpha": 0.45}
    ax.add_artist(Polygon(corners, fill=False, color=colour, label=label, **look))
