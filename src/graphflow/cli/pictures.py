"""Figures without pyplot, so that no display is sought."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def panels(count: int, size: tuple[float, float]) -> list[Axes]:
    figure = Figure((count * size[0], size[1]), layout="constrained")
    return list(figure.subplots(1, count, squeeze=False)[0])


def png(ax: Axes) -> bytes:
    """The whole figure that `ax` is in."""
    ax.figure.savefig(image := io.BytesIO(), format="png", dpi=100)  # type: ignore[union-attr]
    return image.getvalue()
