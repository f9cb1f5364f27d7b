"""Affine building blocks: graph convolution, channel mixing and a source.

A `weight` W acts on channels: a number, a vector (its diagonal) or a matrix. With
`symmetric=True` a matrix is replaced by (W + Wᵀ)/2, which gives the field an energy.
"""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from graphflow import ops
from graphflow.fields.base import (
    Coefficient,
    Energy,
    Features,
    Field,
    FirstOrderField,
    NodeField,
    Scalar,
    coefficient,
)
from graphflow.fields.spectrum import EVERY_NORM, Disc, row_sum_norms, unit_disc
from graphflow.graph import Graph
from graphflow.ops.precision import matmul


class _Linear(FirstOrderField):
    weight: Coefficient = eqx.field(default=1.0, converter=coefficient)
    symmetric: bool = eqx.field(default=False, static=True, kw_only=True)

    @property
    def is_affine(self) -> bool:
        return True

    @property
    def is_self_adjoint(self) -> bool:
        return self.symmetric or self.weight.ndim < 2

    @property
    def energy(self) -> Energy:
        if not self.is_self_adjoint:
            raise AttributeError(f"An asymmetric {type(self).__name__} has no energy.")
        return self._energy

    def _energy(self, x: Features, graph: Graph, ctx: Any) -> Scalar:
        rate = self(jnp.zeros(()), x, graph, ctx)
        return -ops.total(graph.zero_padding(x * rate)) / 2

    def spectrum(self, graph: Graph, ctx: Any) -> Disc:
        w = jax.lax.stop_gradient(self.weight)
        if w.ndim < 2:
            return Disc.around(w, 0.0, True, EVERY_NORM)
        if self.symmetric:
            return Disc.around(jnp.linalg.eigvalsh(w), 0.0, True, EVERY_NORM)
        return Disc(0.0, jnp.linalg.norm(w, 2), False, EVERY_NORM)

    def mix(self, x: Features) -> Features:
        w = self.weight
        if w.ndim and (x.ndim < 2 or set(w.shape) != {x.shape[-1]}):
            raise ValueError(
                f"A weight of shape {w.shape} does not fit features of shape {x.shape}."
            )
        if w.ndim < 2:
            return x * w
        return matmul(x, (w + w.T) / 2 if self.symmetric else w)


class ChannelMixing(_Linear, NodeField):  # type: ignore[misc]
    """`ẋ = x W`, at each node alone."""

    def __call__(self, t: Scalar, x: Features, graph: Graph, ctx: None) -> Features:
        return self.mix(x)

    def potential(self, x: Features, ctx: None) -> Features:
        return -x * self.mix(x) / 2


class Convolution(_Linear):
    """`ẋ = Ā x W`, with `Ā = D^-½ A D^-½` or another `normalization` of A.

    On `graph.add_self_loops()` this is the GCN layer of Kipf and Welling (2017).
    """

    normalization: ops.Normalization = eqx.field(default="symmetric", static=True)

    def setup(self, graph: Graph, x0: Features) -> Float[Array, " arcs"]:
        return ops.normalized_weights(graph, self.normalization, x0.dtype)

    def __call__(self, t: Scalar, x: Features, graph: Graph, ctx: Array) -> Features:
        return self.mix(ops.propagate(graph, x, ctx))

    def spectrum(self, graph: Graph, ctx: Array) -> Disc:
        mixing = super().spectrum(graph, ctx)
        disc = unit_disc(graph, self.normalization)
        if self.normalization == "combinatorial":
            row_sum = ops.sum_incoming(graph, abs(ctx)).max()
            disc = Disc(0.0, row_sum, disc.real, row_sum_norms(disc.real))
        return Disc(
            0.0, mixing.size * disc.radius, mixing.real and disc.real, disc.norms
        )

    @property
    def is_self_adjoint(self) -> bool:
        return super().is_self_adjoint and self.normalization != "random_walk"

    def _energy(self, x: Features, graph: Graph, ctx: Array) -> Scalar:
        graph.require_undirected("The energy of a convolution")
        return super()._energy(x, graph, ctx)


class Source(NodeField):
    """`ẋ = x0`, or `ẋ = values`: a steady pull that keeps the input from fading.

    With `stop_gradient`, no gradient flows back through it, as in the code of GRAND
    and GRAFF.
    """

    values: Features | None = None
    stop_gradient: bool = eqx.field(default=False, static=True)

    def setup(self, graph: Graph, x0: Features) -> Features:
        values = x0 if self.values is None else jnp.asarray(self.values, x0.dtype)
        if values.shape != x0.shape:
            raise ValueError(f"The source has shape {values.shape}, not {x0.shape}.")
        return jax.lax.stop_gradient(values) if self.stop_gradient else values

    def __call__(self, t: Scalar, x: Features, graph: Graph, ctx: Array) -> Features:
        return ctx

    def potential(self, x: Features, ctx: Features) -> Features:
        return -x * ctx

    def spectrum(self, graph: Graph, ctx: Features) -> Disc:
        return Disc(0.0, 0.0, True, EVERY_NORM)

    @property
    def is_affine(self) -> bool:
        return True


def with_gradients(field: Field) -> Field:
    """The same field, but every `Source` in it lets gradients through."""
    is_source = lambda node: isinstance(node, Source)
    opened = lambda node: (
        dataclasses.replace(node, stop_gradient=False) if is_source(node) else node
    )
    return jax.tree.map(opened, field, is_leaf=is_source)
