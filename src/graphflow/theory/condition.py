"""Condition C: all nodes of a class see the same mixture of classes around them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from graphflow import ops
from graphflow.graph import Graph
from graphflow.metrics.classes import Classes
from graphflow.metrics.inputs import Mask
from graphflow.metrics.labels import Labels
from graphflow.metrics.numerics import root


def neighbour_fractions(
    graph: Graph, labels: Labels, *, num_classes: int | None = None
) -> Float[Array, "nodes classes"]:
    """PY: the share of each node's incoming weight that comes from each class.

    An unlabelled neighbour counts for no class, and an isolated node has a zero row.

    >>> neighbour_fractions(Graph.from_edges([0, 1], [1, 2]), [0, 0, 1]).tolist()
    [[1.0, 0.0], [0.5, 0.5], [1.0, 0.0]]
    """
    classes = Classes.of(labels, None, num_classes, graph)
    return _fractions(graph, ops.normalized_weights(graph), classes)


def condition_c_distance(
    graph: Graph,
    labels: Labels,
    *,
    mask: Mask | None = None,
    num_classes: int | None = None,
) -> Float[Array, "*graphs"]:
    """min over S of ‖PY − YS‖ / √N: how far a node's fractions are from its class's.

    The value lies between 0, where condition C holds, and 1. `mask` chooses the nodes
    that are compared; all labelled nodes still count as their neighbours.

    >>> path = Graph.from_edges([0, 1, 2], [1, 2, 3])
    >>> round(float(condition_c_distance(path, [0, 0, 1, 1])), 4)
    0.3536
    """
    return _deviations(*_compared(graph, labels, mask, num_classes))[0]


def satisfies_condition_c(
    graph: Graph, labels: Labels, *, atol: float = 1e-5, num_classes: int | None = None
) -> Bool[Array, "*graphs"]:
    """Whether every labelled node's fractions are within `atol` of its class's mean.

    >>> path = Graph.from_edges([0, 1, 2], [1, 2, 3])
    >>> bool(satisfies_condition_c(path, [0, 1, 0, 1]))
    True
    """
    return _deviations(*_compared(graph, labels, None, num_classes), atol)[1] == 0


def _compared(
    graph: Graph, labels: Labels, mask: Mask | None, num_classes: int | None
) -> tuple[Float[Array, "nodes classes"], Classes]:
    fractions = neighbour_fractions(graph, labels, num_classes=num_classes)
    return fractions, Classes.of(labels, mask, fractions.shape[1], graph)


@jax.jit
def _fractions(
    graph: Graph, weights: Float[Array, " arcs"], classes: Classes
) -> Float[Array, "nodes classes"]:
    y = jax.nn.one_hot(classes.labels, classes.num_classes, dtype=weights.dtype)
    y = jnp.where(classes.strays[:, None], jnp.nan, classes.zero_uncounted(y))
    return ops.propagate(graph, y, weights)


@jax.jit
def _deviations(
    fractions: Float[Array, "nodes classes"], classes: Classes, atol: float = 0.0
) -> tuple[Float[Array, "*graphs"], Float[Array, "*graphs"]]:
    """Their root mean square, and the share of nodes with one above `atol`."""
    deviations = classes.split(fractions).residuals
    is_off = ~(jnp.abs(deviations) <= atol).all(1)
    return (
        root(classes.mean_per_graph(jnp.square(deviations).sum(1))),
        classes.mean_per_graph(is_off.astype(fractions.dtype)),
    )
