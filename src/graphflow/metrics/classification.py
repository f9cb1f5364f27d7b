"""Scores of a node classifier, over the labelled nodes of a mask."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from graphflow.metrics.inputs import Mask, as_array, checked_mask, checked_matrix
from graphflow.ops.ranking import top_column, wins


def accuracy(
    logits: Float[ArrayLike, "nodes classes"],
    labels: Int[ArrayLike, " nodes"],
    mask: Mask | None = None,
) -> Float[Array, ""]:
    """The share of nodes whose largest logit is their label; NaN if a logit is NaN.

    >>> float(accuracy(jnp.eye(3), jnp.array([0, 2, -1])))
    0.5
    """
    return _accuracy(*_checked(logits, labels, mask, ndim=2))


def roc_auc(
    scores: Float[ArrayLike, " nodes"],
    labels: Int[ArrayLike, " nodes"],
    mask: Mask | None = None,
) -> Float[Array, ""]:
    """The chance that a node of class 1 outscores one of class 0, a tie counting half.

    NaN if either class is missing, another is present, or a score is NaN.
    """
    return _roc_auc(*_checked(scores, labels, mask, ndim=1))


@jax.jit
def _accuracy(logits: Array, labels: Array, mask: Array | None) -> Float[Array, ""]:
    logits = checked_matrix(logits, "logits")
    chosen = top_column(logits)
    right = jnp.where(chosen < 0, jnp.nan, chosen == labels)
    return right.astype(logits.dtype).mean(where=_counted(labels, mask))


@jax.jit
def _roc_auc(scores: Array, labels: Array, mask: Array | None) -> Float[Array, ""]:
    scores = checked_matrix(scores, "scores")[:, 0]
    counted = _counted(labels, mask)
    sides = jnp.where(counted, labels, -1)
    area = wins(sides, scores) / (sides == 0).sum() / (sides == 1).sum()
    spoilt = (counted & (jnp.isnan(scores) | (labels > 1))).any()
    return jnp.where(spoilt, jnp.nan, area).astype(scores.dtype)


def _counted(labels: Array, mask: Array | None) -> Bool[Array, " nodes"]:
    return labels >= 0 if mask is None else mask & (labels >= 0)


def _checked(scores: Any, labels: Any, mask: Mask | None, ndim: int) -> tuple[Any, ...]:
    scores, labels = as_array(scores), as_array(labels)
    if scores.ndim != ndim or scores.shape[:1] != labels.shape:
        raise ValueError(
            f"Expected {ndim}-dimensional scores and one label for each row, not "
            f"shapes {scores.shape} and {labels.shape}."
        )
    return scores, labels, checked_mask(mask, len(labels), "labels")
