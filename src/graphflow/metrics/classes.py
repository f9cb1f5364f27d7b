"""Nodes grouped by graph and class: the reductions under every class metric.

In shapes, `*graphs` is one axis for a batch and no axis otherwise.
"""

import dataclasses
import math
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
from graphflow.ops import groups, materialize, total


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Classes:
    """Which nodes count, and the graph and class of each."""

    labels: Int[Array, " nodes"]
    mask: Bool[Array, " nodes"] | None
    graph_index: Int[Array, " nodes"] | None
    num_classes: int = dataclasses.field(metadata={"static": True})
    graphs: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    checked: bool = dataclasses.field(metadata={"static": True})
    """Whether the labels could be read, and so are known to be classes."""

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
        values, num_classes = checked_labels(values, num_classes, name)
        graph_index = None if graph is None else graph.graph_index
        graphs = (graph.batch_size,) if graph is not None and graph.batch_size else ()
        return cls(values, keep, graph_index, num_classes, graphs, not _traced(values))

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
    def spoilt(self) -> Bool[Array, "*graphs"]:
        """The graphs that have a stray."""
        if self.checked:
            return jnp.zeros(self.graphs, bool)
        return self.sum_per_graph(self.strays.astype(jnp.int32)) > 0

    @property
    def groups(self) -> Int[Array, " nodes"]:
        """Each node's flat index in a table of `shape`, or -1 if it is uncounted."""
        if self.checked and self.mask is None and self.graph_index is None:
            return self.labels
        index = jnp.clip(self.labels, 0, self.num_classes - 1)
        if self.graphs and self.graph_index is not None:
            index += self.graph_index * self.num_classes
        return jnp.where(self.counted, index, -1)

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.graphs, self.num_classes

    def sum_per_class(self, x: Shaped[Array, "nodes ..."]) -> Shaped[Array, "..."]:
        sums = groups.sums(self.groups, x, math.prod(self.shape))
        return sums.reshape(self.shape + x.shape[1:])

    def sum_per_graph(self, x: Shaped[Array, "nodes ..."]) -> Shaped[Array, "..."]:
        if self.graphs:
            return self.sum_per_class(x).sum(1)
        x = self.zero_uncounted(x)
        return total(x) if x.ndim == 1 else materialize(x).sum(0)

    def zero_uncounted(self, x: Shaped[Array, "nodes ..."]) -> Shaped[Array, "..."]:
        counted = jnp.expand_dims(self.counted, range(1, x.ndim))
        return jnp.where(counted, x, jnp.zeros_like(x))

    def split(self, h: Float[Array, "nodes channels"]) -> "Split":
        """Split features into class means and residuals. A stray makes them NaN."""
        sizes, anchors, offsets = groups.means(self.groups, h, self.shape)
        offsets = jnp.where(self.spoilt[..., None, None], jnp.nan, offsets)
        return Split(self.groups, h, anchors, offsets, sizes)


class Split(NamedTuple):
    """H = YU + Z. Rows of empty classes and of uncounted nodes are zero.

    The first four fields are the arguments that `ops.groups` takes.
    """

    groups: Int[Array, " nodes"]
    h: Float[Array, "nodes channels"]
    anchors: Float[Array, "*graphs classes channels"]
    offsets: Float[Array, "*graphs classes channels"]
    sizes: Int[Array, "*graphs classes"]

    @property
    def present(self) -> Bool[Array, "*graphs classes"]:
        return self.sizes > 0

    @property
    def nodes(self) -> Float[Array, "*graphs"]:
        """N."""
        return self.sizes.sum(-1).astype(self.h.dtype)

    @property
    def means(self) -> Float[Array, "*graphs classes channels"]:
        """U."""
        return self.anchors + self.offsets

    @property
    def centred_means(self) -> Float[Array, "*graphs classes channels"]:
        """M = U − μ_G, where μ_G weighs the classes equally."""
        present = self.present[..., None]
        origin = self.anchors.max(-2, keepdims=True, where=present, initial=-jnp.inf)
        means = jnp.where(present, self.anchors - origin + self.offsets, 0)
        return jnp.where(
            present, means - means.mean(-2, keepdims=True, where=present), 0
        )

    @property
    def residuals(self) -> Float[Array, "nodes channels"]:
        """Z."""
        return groups.residuals(*self[:4])

    def residual_squares(
        self,
        scale: Float[Array, "*graphs 1 1"],
        matrices: Float[Array, "*graphs channels columns"] | None = None,
    ) -> Float[Array, "*graphs"]:
        """‖Z / scale‖², or that of its product with each graph's matrix."""
        return groups.residual_squares(*self[:4], scale[..., 0, 0], matrices)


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
