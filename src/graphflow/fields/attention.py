"""Diffusion whose conductance is attention: GRAND and Beltrami flow."""

import equinox as eqx
import jax.numpy as jnp

from graphflow import ops
from graphflow.checks import require_choice, require_whole
from graphflow.fields.base import (
    Coefficient,
    Features,
    Scalar,
    State,
    as_leafy,
    coefficient,
)
from graphflow.fields.diffusion import Diffusion
from graphflow.fields.nearest import knn_graph
from graphflow.fields.scores import DistanceScore, DotProductScore, Score, attention
from graphflow.fields.spectrum import MAX, SUM, Disc
from graphflow.graph import Graph


class AttentionDiffusion(Diffusion):
    """`ẋ = (P(x) - I) x`, where P is the edge softmax of a score (Chamberlain et al.,
    GRAND, 2021).

    A `frozen` P is computed once, from x0 (GRAND-l); otherwise at every call
    (GRAND-nl). Normalised `over` incoming arcs, each channel stays within its initial
    range; over outgoing arcs, its sum is conserved.
    """

    score: Score = eqx.field(default=DotProductScore(), converter=as_leafy)
    over: ops.Side = eqx.field(default="incoming", static=True, kw_only=True)

    def __check_init__(self) -> None:
        require_choice("over", self.over, ops.Side)

    def laplacian(self, x: Features, graph: Graph) -> ops.Laplacian:
        total = ops.sum_incoming if self.over == "incoming" else ops.sum_outgoing
        connected = total(graph, graph.weights) != 0
        weights = attention(self.score, x, graph, self.over)
        return ops.Laplacian(weights, connected.astype(weights.dtype))

    def spectrum(self, graph: Graph, ctx: ops.Laplacian) -> Disc:
        return Disc(-1.0, 1.0, norms=MAX if self.over == "incoming" else SUM)


class Beltrami(AttentionDiffusion):
    """`ż_i = Σ a(z_i, z_j)(z_j - z_i)` for `z = (α·positions, features)` (Chamberlain
    et al., BLEND, 2021).

    The state is the pair `(positions, features)`, and α is `position_scale`.

    With `neighbours=k` the flow rewires itself: every call ignores the given edges, and
    joins each node to the k nearest in position, itself included.
    """

    score: Score = eqx.field(default_factory=DistanceScore, converter=as_leafy)
    frozen: bool = eqx.field(default=False, static=True, kw_only=True)
    position_scale: Coefficient = eqx.field(
        default=1.0, kw_only=True, converter=coefficient
    )
    neighbours: int | None = eqx.field(default=None, static=True, kw_only=True)

    def __check_init__(self) -> None:
        if self.neighbours is None:
            return
        require_whole(1, neighbours=self.neighbours)
        if self.frozen:
            raise ValueError(
                "Frozen attention needs a fixed graph: leave out neighbours, and "
                "rewire beforehand with gf.rewiring.knn."
            )

    def __call__(
        self, t: Scalar, x: State, graph: Graph, ctx: ops.Laplacian | None
    ) -> State:
        if self.neighbours is not None:
            k = min(self.neighbours, graph.num_nodes)
            graph = knn_graph(x[0].reshape(graph.num_nodes, -1), k, like=graph)
        return super().__call__(t, x, graph, ctx)

    def laplacian(self, x: tuple[Features, Features], graph: Graph) -> ops.Laplacian:  # type: ignore[override]
        positions, features = x
        joint = jnp.column_stack([self.position_scale * positions, features])
        return super().laplacian(joint, graph)

    @property
    def state_parts(self) -> tuple[str, ...]:
        return ("positions", "features")
