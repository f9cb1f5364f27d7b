"""Allen–Cahn message passing (Wang et al., 2022)."""

from typing import Any, Literal

import equinox as eqx
import jax
from jaxtyping import ArrayLike, Float

from graphflow import ops
from graphflow.checks import require_choice
from graphflow.fields.base import (
    Energy,
    Features,
    Field,
    NodeField,
    Scalar,
    State,
    Wrapper,
    as_leafy,
    coefficient,
)
from graphflow.fields.diffusion import Diffusion, edge_energy
from graphflow.fields.scores import Score, attention
from graphflow.graph import Graph

Well = Literal["channel", "norm"]


def ACMP(
    alpha: Float[ArrayLike, "*channels"] = 1.0,
    delta: Float[ArrayLike, "*channels"] = 1.0,
    beta: Float[ArrayLike, ""] = 0.0,
    *,
    score: Score | None = None,
    normalization: ops.Normalization = "symmetric",
    well: Well = "channel",
    trapping: bool = False,
) -> Field:
    """`ẋ_i = α Σ (a_ij - β)(x_j - x_i) + δ x_i (1 - x_i²)`, with α and δ per channel.

    An edge repels where `a_ij < β`, and the double well keeps the state bounded.
    """
    diffusion = SignedDiffusion(beta, score, normalization)
    coupling = Trapped(diffusion) if trapping else diffusion
    return coupling * alpha + DoubleWell(well) * delta


class SignedDiffusion(Diffusion):
    """`ẋ_i = Σ (a_ij - β)(x_j - x_i)`.

    `a` is the normalised adjacency or, given a `score`, attention on the current
    state (on x0 if `frozen`). The paper takes both on `graph.add_self_loops()`.
    """

    beta: Scalar
    score: Score | None
    normalization: ops.Normalization = eqx.field(static=True)

    def __init__(
        self,
        beta: Float[ArrayLike, ""] = 0.0,
        score: Score | None = None,
        normalization: ops.Normalization = "symmetric",
        frozen: bool = False,
    ) -> None:
        self.beta, self.score = coefficient(beta), as_leafy(score)
        self.normalization, self.frozen = normalization, frozen or score is None

    def laplacian(self, x: Features, graph: Graph) -> ops.Laplacian:
        if self.score is None:
            a = ops.normalized_weights(graph, self.normalization, x.dtype)
        else:
            a = attention(self.score, x, graph)
        return ops.Laplacian.from_weights(graph, a - self.beta * (graph.weights != 0))

    @property
    def is_symmetric(self) -> bool:
        return self.score is None and self.normalization != "random_walk"

    @property
    def energy(self) -> Energy:
        if not self.is_symmetric:
            raise AttributeError("An asymmetric coupling has no energy.")
        return lambda x, graph, ctx: edge_energy(
            graph, ctx.weights, ops.edge_squared_distance(graph, x)
        )


class DoubleWell(NodeField):
    """`ẋ = x (1 - x²)` per "channel", or `ẋ_i = x_i (1 - ‖x_i‖²)` on the "norm"."""

    per: Well = eqx.field(default="channel", static=True)

    def __check_init__(self) -> None:
        require_choice("The double well", self.per, Well)

    def __call__(self, t: Scalar, x: Features, graph: Graph, ctx: None) -> Features:
        return x * self._gap(x)

    def potential(self, x: Features, ctx: None) -> Features:
        return self._gap(x) ** 2 / 4

    def _gap(self, x: Features) -> Features:
        channels = () if self.per == "channel" else tuple(range(1, x.ndim))
        return 1 - (x * x).sum(channels, keepdims=True)


class Trapped(Wrapper):
    """`ẋ = (1 - x²)² field(x)`, per channel, so that no entry crosses ±1."""

    def __call__(self, t: Scalar, x: State, graph: Graph, ctx: Any) -> State:
        rate = self.field(t, x, graph, ctx)
        return jax.tree.map(lambda x, rate: (1 - x * x) ** 2 * rate, x, rate)
