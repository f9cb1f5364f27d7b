"""A loss that does not care what the communities are called."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from graphflow.graph import Graph
from graphflow.metrics.classes import Classes
from graphflow.metrics.inputs import Features, Mask, checked_matrix, require_rows
from graphflow.metrics.labels import Labels
from graphflow.metrics.numerics import unit
from graphflow.ops.ranking import best_columns


def permutation_loss(
    scores: Features,
    labels: Labels,
    *,
    mask: Mask | None = None,
    graph: Graph | None = None,
) -> Float[Array, "*graphs"]:
    """‖S − YΠ‖² / 2N for one-hot labels Y, under the best permutation Π of classes.

    `scores` has a column for each class. The keywords are those of `gf.metrics.nc1`,
    and each graph of a batch gets its own permutation.

    >>> float(permutation_loss([[0, 1], [0, 1], [1, 0], [0, 0]], [0, 0, 1, 1]))
    0.125
    """
    scores = checked_matrix(scores, "scores")
    classes = Classes.of(labels, mask, scores.shape[1], graph)
    require_rows(scores, len(classes.labels), "scores", "labels")
    return _loss(scores, classes)


@jax.jit
def _loss(scores: Float[Array, "nodes classes"], classes: Classes) -> Array:
    fixed = classes.split(jax.lax.stop_gradient(scores))
    # Only tr(ΠᵀYᵀS) depends on Π. The solver is not to be trusted with NaN.
    sums = fixed.means * fixed.sizes[..., None].astype(scores.dtype)
    columns = best_columns(jnp.nan_to_num(unit(sums)))
    targets = jax.nn.one_hot(columns, classes.num_classes, dtype=scores.dtype)
    errors = fixed._replace(h=scores, anchors=targets, offsets=jnp.zeros_like(targets))
    squares = errors.residual_squares(jnp.ones((*classes.graphs, 1, 1), scores.dtype))
    return jnp.where(classes.spoilt, jnp.nan, squares / (2 * fixed.nodes))
