"""A sweep over two axes, as a heat map."""

import matplotlib
import numpy as np
import xarray as xr
from jaxtyping import Shaped
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from graphflow.plot import style

SMALLEST_FONT = 6
MAX_TICKS = 12


def heatmap(
    array: xr.DataArray,
    x: str,
    y: str,
    *,
    over: str | None = "seed",
    log: bool | None = None,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The median `over` a dimension for each `x` and `y`. Missing cells are grey.

    `limits` fixes the ends of the colour scale, so that several maps can share it.
    """
    values = style.summarise(array, over, [y, x])[1].values
    is_log = style.wants_log(values if limits is None else limits, log)
    norm = (LogNorm if is_log else Normalize)(*limits or ())
    colours = matplotlib.colormaps["cividis"].with_extremes(bad="0.9")
    ax = style.axes_or_new(ax)
    shades = values
    if is_log:  # Zero has no logarithm: it takes the lowest colour.
        norm.autoscale_None(values[values > 0])
        shades = np.where(values == 0, norm.vmin or 0, values)
    image = ax.imshow(shades, colours, norm, aspect="auto", origin="lower")
    for axis, dim in (ax.xaxis, x), (ax.yaxis, y):
        ticks = list(map(style.text, array[dim].values.tolist()))
        # Numbers between two ticks can be inferred; names cannot.
        stride = -(-len(ticks) // MAX_TICKS) if array[dim].dtype.kind in "iuf" else 1
        axis.set_ticks(range(0, len(ticks), stride), ticks[::stride])
        axis.set_label_text(style.label(array[dim]))
    if np.isfinite(values).any():
        ax.figure.colorbar(image, ax=ax, label=style.label(array))
    texts = np.vectorize(_short)(values)
    size = _fitting_size(ax, texts)
    if size >= SMALLEST_FONT:
        is_dark = image.to_rgba(shades)[..., :3].mean(-1) < 0.47
        for (row, column), text in np.ndenumerate(texts):
            ink = "white" if is_dark[row, column] else "black"
            ax.text(column, row, text, color=ink, ha="center", va="center", size=size)
    return ax


def _fitting_size(ax: Axes, texts: Shaped[np.ndarray, "rows columns"]) -> float:
    """The largest font, up to 9 points, at which every text stays within its cell."""
    width, height = np.divide(ax.bbox.size, texts.shape[::-1]) * 72 / ax.figure.dpi
    return min(9, height / 1.2, width / (0.7 * np.strings.str_len(texts).max()))


def _short(value: float) -> str:
    """Two significant digits, but no exponent for a value such as 100."""
    if np.isnan(value):
        return "n/a"
    return f"{value:.0f}" if 10 <= abs(value) < 1000 else f"{value:.2g}"
