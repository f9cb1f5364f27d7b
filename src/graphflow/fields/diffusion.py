"""Diffusion, `ẋ_i = Σ a_ij (x_j - x_i)`, with fixed or edge-stopping conductance."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp

from graphflow import ops
from graphflow.checks import require_choice
from graphflow.fields.base import (
    Coefficient,
    Features,
    FirstOrderField,
    Metric,
    Scalar,
    State,
    coefficient,
)
from graphflow.fields.spectrum import Disc, row_sum_norms, unit_disc
from graphflow.graph import Graph


class Diffusion(FirstOrderField):
    """`ẋ = -L(x) x`. Subclasses give the Laplacian, and say if it is `frozen` at x0."""

    frozen: bool = eqx.field(default=True, static=True, kw_only=True)

    @abc.abstractmethod
    def laplacian(self, x: State, graph: Graph) -> ops.Laplacian: ...

    def setup(self, graph: Graph, x0: State) -> ops.Laplacian | None:
        return self.laplacian(x0, graph) if self.frozen else None

    def __call__(
        self, t: Scalar, x: State, graph: Graph, ctx: ops.Laplacian | None
    ) -> State:
        laplacian = self.laplacian(x, graph) if ctx is None else ctx
        return jax.tree.map(lambda part: laplacian.diffuse(graph, part), x)

    @property
    def is_affine(self) -> bool:
        return self.frozen

    def spectrum(self, graph: Graph, ctx: ops.Laplacian) -> Disc:
        """Gershgorin's discs."""
        radii = ops.sum_incoming(graph, abs(ctx.weights))
        symmetric = self.is_symmetric and not graph.directed
        return Disc.around(-ctx.diagonal, radii, symmetric, row_sum_norms(symmetric))

    @property
    def is_symmetric(self) -> bool:
        """Whether both arcs of an undirected edge conduct alike."""
        return False


class Heat(Diffusion):
    """`ẋ = (D⁻¹A - I) x`; or `(D^-½ A D^-½ - I) x` if "symmetric", `(A - D) x` if
    "combinatorial". An isolated node keeps its value.

    The energy is `½ Σ_edges w ‖x_i - x_j‖²`, of `x/√d` in the symmetric case.
    """

    normalization: ops.Normalization = eqx.field(default="random_walk", static=True)
    frozen: bool = eqx.field(default=True, static=True, init=False, repr=False)

    def __check_init__(self) -> None:
        require_choice("normalization", self.normalization, ops.Normalization)

    def laplacian(self, x: Features, graph: Graph) -> ops.Laplacian:
        return ops.Laplacian.of(graph, self.normalization, x.dtype)

    def energy(self, x: Features, graph: Graph, ctx: object = None) -> Scalar:
        if self.normalization == "symmetric":
            x = ops.scale_rows(ops.inverse_sqrt_degree(graph, x.dtype), x)
        return edge_energy(graph, graph.weights, ops.edge_squared_distance(graph, x))

    def spectrum(self, graph: Graph, ctx: ops.Laplacian) -> Disc:
        if self.normalization == "combinatorial":
            return super().spectrum(graph, ctx)
        return unit_disc(graph, self.normalization, center=-1.0)

    @property
    def is_symmetric(self) -> bool:
        return self.normalization != "random_walk"

    @property
    def metric(self) -> Metric:
        return "degree" if self.normalization == "random_walk" else "euclidean"


class PeronaMalik(Diffusion):
    """`ẋ_i = Σ w_ij (x_j - x_i) / (1 + ‖x_j - x_i‖²/λ²)` (Perona and Malik, 1990).

    Differences above the `contrast` λ conduct poorly, so boundaries survive.
    """

    contrast: Coefficient = eqx.field(default=1.0, converter=coefficient)
    frozen: bool = eqx.field(default=False, static=True, init=False, repr=False)

    def laplacian(self, x: Features, graph: Graph) -> ops.Laplacian:
        conductance = graph.weights.astype(x.dtype) / (1 + self._steepness(x, graph))
        return ops.Laplacian.from_weights(graph, conductance)

    def energy(self, x: Features, graph: Graph, ctx: object = None) -> Scalar:
        cost = self.contrast**2 * jnp.log1p(self._steepness(x, graph))
        return edge_energy(graph, graph.weights, cost)

    def _steepness(self, x: Features, graph: Graph) -> jax.Array:
        return ops.edge_squared_distance(graph, x) / self.contrast**2


def edge_energy(graph: Graph, weights: jax.Array, cost: jax.Array) -> Scalar:
    """`½ Σ_edges weights · cost`, from values on arcs."""
    graph.require_undirected("The energy of a diffusion")
    return ops.total(weights.astype(cost.dtype) * cost) / 4
