"""What the plots share: colours, names, scales and the summary over seeds."""

import itertools
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

# Okabe and Ito's colours, less the yellow that is lost on white.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
DASHES = "-", "--", "-.", ":"

LABELS: dict[Hashable, str] = {
    "lambda_h": r"$\lambda_H$",
    "lambda_w": r"$\lambda_W$",
    "t": "time $t$",
    "nc1": "NC1",
    "nc1_ratio": r"tr $\Sigma_W$ / tr $\Sigma_B$",
    "nc1_convolved": "NC1 of the convolved features",
    "trace_within": r"tr $\Sigma_W$",
    "trace_between": r"tr $\Sigma_B$",
}


def line_styles(ax: Axes) -> Iterator[dict[str, Any]]:
    """Looks that `ax` has not used. Dashes keep curves that coincide visible."""
    for k in itertools.count(len(ax.get_legend_handles_labels()[0])):
        yield {"color": COLOURS[k % len(COLOURS)], "linestyle": DASHES[k % len(DASHES)]}


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # Only here, since it chooses a backend.

    return plt.subplots(layout="constrained")[1]


def label(array: xr.DataArray) -> str:
    name = "value" if array.name is None else array.name
    return array.attrs.get("long_name") or LABELS.get(name, str(name))


def tick(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def wants_log(values: Any, log: bool | None) -> bool:
    """Unless told, use a logarithm for values ≥ 0 that span over two decades."""
    values = np.asarray(values, float)
    positive = values[np.isfinite(values) & (values > 0)]
    if not positive.size:
        return False
    is_wide = not (values < 0).any() and positive.max() > 100 * positive.min()
    return bool(is_wide) if log is None else log


def summarise(
    array: xr.DataArray, over: str | None, keep: list[Hashable]
) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray]:
    """Lowest, median and highest along `over`, with the dimensions `keep`.

    One missing value blanks all three: the rest would be a biased sample.
    """
    for dim in (dim for dim in keep if dim not in array.dims):
        raise ValueError(f"There is no dimension {dim!r}, only {list(array.dims)}.")
    spare = [dim for dim in array.dims if dim not in (*keep, over)]
    for dim in (dim for dim in spare if array.sizes[dim] > 1):
        raise ValueError(f"Select one value of {dim!r} first, as in .isel({dim}=-1).")
    array = array.squeeze(spare).transpose(*keep, ...)
    array = array.where(np.isfinite(array))
    along = [dim for dim in array.dims if dim not in keep]
    if not along:
        return array, array, array
    return (
        array.min(along, skipna=False),
        array.median(along, skipna=False),
        array.max(along, skipna=False),
    )
