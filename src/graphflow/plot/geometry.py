"""Class means and their nodes, against the simplex that neural collapse predicts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.patches import Polygon
from scipy.sparse.linalg import svds

from graphflow.metrics.inputs import Features, Mask, as_array
from graphflow.metrics.labels import UNLABELLED, Labels
from graphflow.plot import classes, style


def simplex(
    h: Features,
    labels: Labels,
    *,
    mask: Mask | None = None,
    names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Nodes and class means, in the plane in which a simplex is a regular polygon.

    The features are centred, scaled and rotated so that the class means come as close
    to the simplex as they can. Under NC2 the means lie on its corners, and under NC1
    the nodes lie on their means. With more than three classes this is a projection, so
    a match in the picture does not prove one in full: `metrics.nc2` measures that.
    With two, the second axis is the direction in which the nodes vary most.

    Args:
        labels: Nodes labelled -1 are left out, as are those that `mask` marks False.
        names: What to call each class.
    """
    features = np.asarray(as_array(h), float)
    if features.ndim not in (1, 2):
        raise ValueError(f"h must be a vector or a matrix, not {features.shape}.")
    labels, keep = classes.checked_nodes(features, labels, mask, None)
    keep &= labels != UNLABELLED
    present, index = np.unique(labels[keep], return_inverse=True)
    if len(present) < 2:
        raise ValueError(f"A simplex needs two classes or more, not {len(present)}.")
    rows = features[keep].reshape(len(index), -1)
    if not np.isfinite(rows).all():
        raise ValueError("h has values that are not finite.")
    means = np.stack([rows[index == c].mean(0) for c in range(len(present))])
    rows, means = rows - means.mean(0), means - means.mean(0)
    if not means.any():
        raise ValueError("The class means coincide, so they have no shape to draw.")

    angles = 2 * np.pi * np.arange(len(means)) / len(means)
    corners = np.stack([np.cos(angles), np.sin(angles)], 1).round(15)
    view = _view(rows, means, corners)
    points = np.zeros((len(features), 2))
    points[keep] = rows @ view

    ax = style.axes_or_new(ax)
    outline = Polygon(corners, fill=False, color="0.4", ls="--", label="simplex")
    ax.add_patch(outline)
    area = classes.marker_area(len(rows))
    drawn = classes.groups(ax, labels, keep, names)
    for (name, nodes, colour, marker), mean in zip(drawn, means @ view, strict=True):
        x, y = points[nodes].T
        ax.scatter(x, y, area, colour, marker=marker, alpha=0.4, lw=0)
        ax.plot(*mean, marker, c=colour, mec="white", ms=10, label=name, zorder=4)
    ax.plot(*corners.T, "o", color="0.2", mfc="none", ms=15, zorder=3)
    ax.set_aspect("equal", "datalim")
    ax.set_xlabel("first simplex axis")
    ax.set_ylabel(
        "second simplex axis" if len(means) > 2 else "main axis within classes"
    )
    classes.legend(ax)
    return ax


def _view(
    rows: Float[np.ndarray, "nodes channels"],
    means: Float[np.ndarray, "classes channels"],
    corners: Float[np.ndarray, "classes 2"],
) -> Float[np.ndarray, "channels 2"]:
    """The linear map that takes centred means to `corners` if they form a simplex."""
    u, sizes, vt = np.linalg.svd(means, full_matrices=False)
    rank = min(len(means) - 1, int((sizes > 1e-12 * sizes[0]).sum()))
    # Procrustes' rotation onto the simplex whose vertices are the rows of I − 11ᵀ/C.
    view = vt[:rank].T @ u[:, :rank].T @ corners
    if len(means) == 2 and rows.shape[1] > 1:
        across = rows - np.outer(rows @ vt[0], vt[0])
        if np.abs(across).max() > 1e-10 * np.abs(rows).max():
            direction = svds(across, 1, v0=np.cos(np.arange(min(across.shape))))[2][0]
            view[:, 1] = direction * np.linalg.norm(view[:, 0])
    return view * np.sqrt(len(means) - 1) / np.linalg.norm(sizes)
