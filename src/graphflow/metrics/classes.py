"""Nodes grouped by graph and class: the reductions under every class metric.

In shapes, `*graphs` is one axis for a batch and no axis otherwise.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped

from graphflow.graph import Graph
from graphflow.metrics.inputs import (
    Features,
    Mask,
    as_array,
    checked_mask,
    checked_matrix,
    require_rows,
)
from graphflow.metrics.labels import UNLABELLED, Labels, checked_labels, out_of_range
from graphflow.metrics.numerics import matmul


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Classes:
    """Which nodes count, and the graph and class of each."""

    labels: Int[Array, " nodes"]
    mask: Bool[Array, " nodes"] | None
    graph_index: Int[Array, " nodes"] | None
    num_classes: int = dataclasses.field(metadata={"static": True})
    graphs: tuple[int, ...] = dataclasses.field(metadata={"static": True})

    def __post_init__(self) -> None:
        # XLA would count closed-over labels at compile time, in its slow interpreter.
        if _traced(self.labels):
            vars(self)["labels"] = jax.lax.optimization_barrier(self.labels)

    @classmethod
    def of(
        cls,
        labels: Labels,
        mask: Mask | None,
        num_classes: int | None,
        graph: Graph | None,
        name: str = "labels",
    ) -> "Classes":
        """Check the arguments that class metrics share."""
        values, keep = as_array(labels), None
        if values.ndim == 1:
            if graph is not None:
                graph.check_nodes(values, name)
            keep = checked_mask(mask, len(values), name)
            values = _without_junk(values, keep, graph)
        checked, num_classes = checked_labels(values, num_classes, name)
        graph_index = None if graph is None else graph.graph_index
        graphs = (graph.batch_size,) if graph is not None and graph.batch_size else ()
        return cls(checked, keep, graph_index, num_classes, graphs)

    @property
    def counted(self) -> Bool[Array, " nodes"]:
        """False for unlabelled, masked and padding nodes."""
        counted = self.labels != UNLABELLED
        if self.mask is not None:
            counted &= self.mask
        if self.graph_index is not None:
            counted &= self.graph_index < max(self.graphs, default=1)
        return counted

    @property
    def strays(self) -> Bool[Array, " nodes"]:
        """Counted nodes whose label is no class, which only traced labels can be."""
        return self.counted & out_of_range(self.labels, self.num_classes)

    @property
    def sizes(self) -> Int[Array, "*graphs classes"]:
        return self.sum_per_class(jnp.ones_like(self.labels))

    @property
    def present(self) -> Bool[Array, "*graphs classes"]:
        return self.sizes > 0

    def sum_per_class(self, x: Shaped[Array, "nodes ..."]) -> Shaped[Array, "..."]:
        return self._table(0, x).at[self._cell].add(x, mode="drop")

    def count_per_class(
        self, values: Int[Array, " nodes"], bound: int
    ) -> Int[Array, "*graphs classes bound"]:
        """How often each value below `bound` occurs. Negative ones are left out."""
        table = jnp.zeros((*self.graphs, self.num_classes, bound), jnp.int32)
        cell = *self._cell, jnp.where(values < 0, bound, values)
        return table.at[cell].add(1, mode="drop")

    def sum_per_graph(self, x: Shaped[Array, "nodes ..."]) -> Shaped[Array, "..."]:
        if self.graphs:
            return self.sum_per_class(x).sum(1)
        return self.zero_uncounted(x).sum(0)

    def mean_per_graph(self, x: Float[Array, "nodes ..."]) -> Float[Array, "..."]:
        total, count = self.sum_per_graph(x), self.sizes.sum(-1)
        count = jnp.expand_dims(count, range(count.ndim, total.ndim))
        return total / count.astype(total.dtype)

    def of_class(self, table: Float[Array, "..."]) -> Float[Array, "nodes ..."]:
        """Each node's entry of a table over graphs and classes; 0 if uncounted."""
        # Rows of zeros past the end: a gather that fills them in does not vectorise.
        cell = self._cell
        spare = [(0, axis < len(cell)) for axis in range(table.ndim)]
        padded = jnp.pad(table, np.array(spare, int))
        return padded.at[cell].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )

    def of_graph(self, table: Shaped[Array, "..."]) -> Shaped[Array, "..."]:
        """Each node's entry of a table over graphs, or the one entry they all share."""
        return table.at[self.graph_index].get(mode="clip") if self.graphs else table

    def zero_uncounted(self, x: Shaped[Array, "nodes ..."]) -> Shaped[Array, "..."]:
        counted = jnp.expand_dims(self.counted, range(1, x.ndim))
        return jnp.where(counted, x, jnp.zeros_like(x))

    def transform(
        self, x: Float[Array, "nodes m"], matrices: Float[Array, "*graphs m n"]
    ) -> Float[Array, "nodes n"]:
        """Each row of `x` times the matrix of its own graph."""
        if not self.graphs:
            return matmul(x, matrices)
        # A column at a time, so that no node is handed a whole matrix.
        times = jax.checkpoint(lambda column: (x * self.of_graph(column)).sum(-1))
        return jax.lax.map(times, jnp.moveaxis(matrices, -1, 0)).T

    def split(self, h: Float[Array, "nodes channels"]) -> "Split":
        """Split features into class means and residuals. Strays become NaN."""
        h = self.zero_uncounted(jnp.where(self.strays[:, None], jnp.nan, h))
        sizes = self.sizes.astype(h.dtype)[..., None]
        present = sizes > 0

        # Measuring from one member of each class removes a common offset without
        # rounding, and leaves exact zeros where features coincide.
        nodes = jnp.arange(len(h))
        first = self._table(len(h), nodes).at[self._cell].min(nodes, mode="drop")
        anchors = jax.lax.stop_gradient(h).at[first].get(mode="fill", fill_value=0)
        from_anchor = h - self.of_class(anchors)
        to_mean = self.sum_per_class(from_anchor) / jnp.maximum(sizes, 1)

        origin = anchors.max(-2, keepdims=True, where=present, initial=-jnp.inf)
        means = jnp.where(present, anchors - origin + to_mean, 0)
        centre = means.mean(-2, keepdims=True, where=present)
        return Split(
            anchors + to_mean,
            jnp.where(present, means - centre, 0),
            from_anchor - self.of_class(to_mean),
        )

    @property
    def _cell(self) -> tuple[Any, ...]:
        """Each node's index into a table. Uncounted nodes point past its end."""
        label = jnp.clip(self.labels, 0, self.num_classes - 1)
        label = jnp.where(self.counted, label, self.num_classes)
        return (self.graph_index, label) if self.graphs else (label,)

    def _table(self, fill: int, like: Array) -> Array:
        shape = (*self.graphs, self.num_classes, *like.shape[1:])
        return jnp.full(shape, fill, like.dtype)


class Split(NamedTuple):
    """H = YU + Z. Rows of empty classes and of uncounted nodes are zero."""

    means: Float[Array, "*graphs classes channels"]
    """U."""
    centred_means: Float[Array, "*graphs classes channels"]
    """M = U − μ_G, where μ_G weighs the classes equally."""
    residuals: Float[Array, "nodes channels"]
    """Z."""


def labelled_features(
    h: Features,
    labels: Labels,
    mask: Mask | None,
    num_classes: int | None,
    graph: Graph | None,
) -> tuple[Float[Array, "nodes channels"], Classes]:
    """The checked arguments of a jitted class metric."""
    h, classes = checked_matrix(h, "h"), Classes.of(labels, mask, num_classes, graph)
    require_rows(h, len(classes.labels), "h", "labels")
    return h, classes


def _traced(x: Any) -> bool:
    return isinstance(x, jax.core.Tracer)


def _without_junk(labels: Any, mask: Any, graph: Graph | None) -> Any:
    """Labels that are known not to count must neither raise nor add classes."""
    if _traced(labels):
        return labels
    if mask is not None and not _traced(mask):
        labels = np.where(mask, labels, np.zeros_like(labels))
    if graph is not None and graph.padded and not _traced(graph.graph_index):
        real = np.asarray(graph.graph_index) < graph.num_graphs
        labels = np.where(real, labels, np.zeros_like(labels))
    return labels
