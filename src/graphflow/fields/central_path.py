"""Gradient flow of the graph unconstrained features model (Kothapalli et al., 2023)."""

import operator
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jaxtyping import Array, ArrayLike, Float, Int

from graphflow import ops
from graphflow.fields.base import FirstOrderField, Scalar, coefficient
from graphflow.graph import Graph
from graphflow.metrics.labels import checked_labels

Matrix = Float[Array, "nodes channels"]


class _Problem(NamedTuple):
    mean_weights: Float[Array, " arcs"]
    targets: Float[Array, "nodes classes"]
    labelled: Float[Array, "graphs nodes 1"]


class CentralPath(FirstOrderField):
    """Free features H descend the risk while the classifier W stays optimal.

        R = ‖Pᵈ H W - Y‖² / 2N + λ_H ‖H‖² / 2 + λ_W ‖W‖² / 2

    P is the neighbour mean D⁻¹A, with zero rows for isolated nodes, and d the `depth`:
    1 is the gUFM and 0 the plain UFM. Only labelled nodes (not -1) enter the first
    term, and N counts them. Each graph of a batch has its own classifier.
    """

    labels: Int[Array, " nodes"]
    lambda_h: Scalar
    lambda_w: Scalar
    depth: int = eqx.field(static=True)
    num_classes: int = eqx.field(static=True)

    def __init__(
        self,
        labels: Int[ArrayLike, " nodes"],
        lambda_h: Float[ArrayLike, ""] = 0.005,
        lambda_w: Float[ArrayLike, ""] = 0.005,
        depth: int = 1,
        num_classes: int | None = None,
    ) -> None:
        settings = {"lambda_h": lambda_h, "lambda_w": lambda_w, "depth": depth}
        for name, value in settings.items():
            if not isinstance(value, jax.core.Tracer) and not float(value) >= 0:  # type: ignore[arg-type]
                raise ValueError(f"{name} must be zero or more, not {value}.")
        self.labels, self.num_classes = checked_labels(labels, num_classes)
        self.lambda_h, self.lambda_w = coefficient(lambda_h), coefficient(lambda_w)
        self.depth = operator.index(depth)

    def setup(self, graph: Graph, x0: Matrix) -> _Problem:
        graph.check_nodes(self.labels, "labels")
        if x0.ndim != 2:
            raise ValueError(f"The features must be nodes × channels, not {x0.shape}.")
        labels = jnp.where(graph.node_mask, self.labels, -1)
        targets = jax.nn.one_hot(labels, self.num_classes, dtype=x0.dtype)
        # Traced labels cannot raise when they exceed the number of classes.
        targets = jnp.where(labels.max() < self.num_classes, targets, jnp.nan)
        in_graph = graph.graph_index == jnp.arange(graph.num_graphs)[:, None]
        labelled = (in_graph & (labels >= 0))[..., None].astype(x0.dtype)
        return _Problem(
            ops.normalized_weights(graph, dtype=x0.dtype), targets, labelled
        )

    def __call__(self, t: Scalar, x: Matrix, graph: Graph, ctx: _Problem) -> Matrix:
        classifiers, residual = self._fit(x, graph, ctx)
        # Pulling back the residual first moves classes, not channels, along the arcs.
        pulled = self.convolve(residual, graph, ctx, reverse=True)
        if graph.num_graphs == 1:
            return _matmul(pulled, classifiers[0].T) - self.lambda_h * x
        own = classifiers[graph.graph_index]
        return (own * pulled[:, None]).sum(2) - self.lambda_h * x

    def energy(self, x: Matrix, graph: Graph, ctx: _Problem) -> Scalar:
        """The risk at the optimal classifier, summed over the graphs of a batch."""
        classifiers, residual = self._fit(x, graph, ctx)
        counts = (ctx.labelled * ctx.labelled.sum(1, keepdims=True)).sum(0)
        return (
            (counts * residual**2).sum()
            + self.lambda_h * (graph.zero_padding(x) ** 2).sum()
            + self.lambda_w * (classifiers**2).sum()
        ) / 2

    def classifier(
        self, x: Matrix, graph: Graph
    ) -> Float[Array, "*graphs channels classes"]:
        """The optimal W for the features `x`."""
        classifiers, _ = self._fit(x, graph, self.setup(graph, x))
        return classifiers if graph.batch_size else classifiers[0]

    def _fit(self, x: Matrix, graph: Graph, ctx: _Problem) -> tuple[Array, Array]:
        """Each graph's ridge regression W, and the residuals (Y - PᵈHW) / N."""
        convolved = self.convolve(x, graph, ctx)

        def fit(labelled: Array) -> tuple[Array, Array]:
            g, count = labelled * convolved, jnp.maximum(labelled.sum(), 1)
            ridge = count * self.lambda_w * jnp.eye(x.shape[1], dtype=x.dtype)
            gram, moments = _matmul(g.T, g) + ridge, _matmul(g.T, ctx.targets)
            w = jax.scipy.linalg.solve(gram, moments, assume_a="pos")
            return w, (labelled * ctx.targets - _matmul(g, w)) / count

        classifiers, residuals = jax.vmap(fit)(ctx.labelled)
        return classifiers, residuals.sum(0)

    def convolve(
        self, x: Array, graph: Graph, ctx: _Problem, reverse: bool = False
    ) -> Array:
        """`Pᵈ x`, or `(Pᵈ)ᵀ x` if `reverse`."""
        step = lambda _, x: ops.propagate(graph, x, ctx.mean_weights, reverse=reverse)
        return jax.lax.fori_loop(0, self.depth, step, x, unroll=4)


def _matmul(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision="highest")
