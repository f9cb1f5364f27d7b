"""Graph-coupled oscillators (Rusch et al., 2022)."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from graphflow.fields.base import (
    Coefficient,
    Features,
    Field,
    Scalar,
    as_leafy,
    coefficient,
)
from graphflow.fields.spectrum import EVERY_NORM, Disc
from graphflow.graph import Graph

Phase = tuple[Features, Features]


class GraphCON(Field):
    """`x″ = σ(coupling(x)) - γ x - α x′`: a first-order field lifted to second order.

    The state is the pair `(features, velocities)`.
    """

    coupling: Field | None = None
    gamma: Coefficient = eqx.field(default=1.0, converter=coefficient)
    alpha: Coefficient = eqx.field(default=1.0, converter=coefficient)
    activation: Callable[[Array], Array] | None = eqx.field(
        default=None, converter=as_leafy
    )

    def __check_init__(self) -> None:
        if self.coupling is not None and len(self.coupling.state_parts or "x") > 1:
            raise ValueError(
                "The coupling must act on one array of features, but this one evolves "
                f"{self.coupling.state_parts}."
            )

    def setup(self, graph: Graph, x0: Phase) -> Any:
        return None if self.coupling is None else self.coupling.setup(graph, x0[0])

    def __call__(self, t: Scalar, x: Phase, graph: Graph, ctx: Any) -> Phase:
        features, velocities = x
        force = -self.gamma * features - self.alpha * velocities
        if self.coupling is not None:
            pull = self.coupling(t, features, graph, ctx)
            force += pull if self.activation is None else self.activation(pull)
        return velocities, force

    def spectrum(self, graph: Graph, ctx: Any) -> Disc:
        stiffness = Disc.around(-self.gamma, 0.0, True, EVERY_NORM)
        if self.coupling is not None:
            stiffness = stiffness.plus(self.coupling.spectrum(graph, ctx))
        size = jnp.maximum(1, stiffness.size + abs(self.alpha).max())
        return Disc(0.0, size, False, stiffness.norms)

    @property
    def state_parts(self) -> tuple[str, ...]:
        return ("features", "velocities")

    @property
    def is_affine(self) -> bool:
        return self.coupling is None or (
            self.coupling.is_affine and self.activation is None
        )
