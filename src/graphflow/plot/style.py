"""What the plots share: colours, names, scales and the summary over seeds."""

import itertools
from collections.abc import Hashable, Iterator
from typing import Any, Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from graphflow.checks import require_choice

Spread = Literal["range", "std"]

# Okabe and Ito's colours, less the yellow that is lost on white.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
DASHES = "-", "--", "-.", ":"

LABELS: dict[Hashable, str] = {
    "lambda_h": r"$\lambda_H$",
    "lambda_w": r"$\lambda_W$",
    "t": "time $t$",
    "rayleigh": "energy / ‖X‖²",
    "nc1": "NC1",
    "nc2": "NC2",
    "nc3": "NC3",
    "nc4": "NC4",
    "nc1_ratio": r"tr $\Sigma_W$ / tr $\Sigma_B$",
    "nc1_convolved": "NC1 of the convolved features",
    "trace_within": r"tr $\Sigma_W$",
    "trace_between": r"tr $\Sigma_B$",
}


def line_styles(ax: Axes) -> Iterator[dict[str, Any]]:
    """Looks that `ax` has not used. Dashes keep curves that coincide visible."""
    used = sum(not str(line.get_label()).startswith("_") for line in ax.lines)
    for k in itertools.count(used):
        yield {"color": COLOURS[k % len(COLOURS)], "linestyle": DASHES[k % len(DASHES)]}


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # Only here, since it chooses a backend.

    return plt.subplots(layout="constrained")[1]


def text(value: Any) -> str:
    """A user's name or number, in a form that matplotlib shows as it is.

    It would typeset what lies between dollar signs, and leave a name that starts with
    an underscore out of a legend.
    """
    shown = f"{value:g}" if isinstance(value, float | np.floating) else str(value)
    return "\N{ZERO WIDTH SPACE}" * shown.startswith("_") + shown.replace("$", r"\$")


def label(array: xr.DataArray) -> str:
    """An axis label. As in xarray, a `long_name` comes first and may hold TeX."""
    name = "value" if array.name is None else array.name
    return array.attrs.get("long_name") or LABELS.get(name) or text(name)


def wants_log(values: Any, log: bool | None) -> bool:
    """Unless told, use a logarithm for values ≥ 0 that span over two decades."""
    values = np.asarray(values, float)
    positive = values[np.isfinite(values) & (values > 0)]
    if not positive.size:
        return False
    is_wide = not (values < 0).any() and positive.max() > 100 * positive.min()
    return bool(is_wide) if log is None else log


def summarise(
    array: xr.DataArray,
    over: str | None,
    keep: list[Hashable],
    spread: Spread = "range",
    log: bool | None = False,
) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray]:
    """The low end, middle and high end along `over`, with the dimensions `keep`.

    One missing value blanks all three: the rest would be a biased sample.
    """
    require_choice("spread", spread, Spread)
    if not isinstance(array, xr.DataArray):
        raise TypeError(
            "Expected one output of a sweep, such as results.nc1, or any other "
            f"xarray.DataArray, not a {type(array).__name__}."
        )
    for dim in (dim for dim in keep if dim not in array.dims):
        raise ValueError(f"There is no dimension {dim!r}, only {list(array.dims)}.")
    spare = [dim for dim in array.dims if dim not in (*keep, over)]
    for dim in (dim for dim in spare if array.sizes[dim] > 1):
        raise ValueError(
            f"Select one value of {dim!r} first, as in .isel({dim}=-1), or summarise "
            f"it with over={dim!r}."
        )
    array = array.squeeze(spare).transpose(*keep, ...)
    array = array.where(np.isfinite(array))
    along = [dim for dim in array.dims if dim not in keep]
    if not along:
        return array, array, array
    if spread == "std":
        mean, std = array.mean(along, skipna=False), array.std(along, skipna=False)
        low = mean - std
        if wants_log(array, log):  # A wide band must not vanish for reaching below 0.
            low = low.where(low > 0, array.min(along, skipna=False))
        return low, mean, mean + std
    return (
        array.min(along, skipna=False),
        array.median(along, skipna=False),
        array.max(along, skipna=False),
    )
