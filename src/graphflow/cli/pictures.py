"""Figures without pyplot, so that no display is sought."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graphflow.plot.saving import png_bytes


def panels(count: int, size: tuple[float, float]) -> list[Axes]:
    figure = Figure((count * size[0], size[1]), layout="constrained")
    return list(figure.subplots(1, count, squeeze=False)[0])


def png(ax: Axes) -> bytes:
    """The whole figure that `ax` is in."""
    return png_bytes(ax.figure.figure)
