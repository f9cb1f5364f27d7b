"""ACMP (Wang et al., 2022)."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
from flax import nnx

from graphflow import fields
from graphflow.fields.base import Field
from graphflow.models.base import Inputs, constant, linear
from graphflow.models.continuous import Continuous, Solver, with_source


class ACMP(Continuous):
    """`ẋ_i = α Σ (a_ij - β)(x_j - x_i) + δ x_i (1 - x_i²) + b·x0_i`.

    α and δ are learned per channel, as a sigmoid and as `delta` times a sigmoid. The
    `coupling` a is the normalised adjacency, or attention on the current state.
    """

    coupling: Literal["gcn", "gat"] = "gcn"
    beta: float = 0.0
    delta: float = 0.02
    trapping: bool = False
    heads: int = 1
    source: bool = True
    solver: Solver = "adaptive"
    """Fixed steps are faster, but overshoot the well when features grow large."""

    def parameters(self, inputs: Inputs, rngs: nnx.Rngs) -> dict[str, Any]:
        parameters: dict[str, Any] = {
            name: constant(0, self.width) for name in ("alpha", "delta")
        }
        if self.coupling == "gat":
            parameters |= {
                name: linear(self.width, self.heads, rngs, 0.1)
                for name in ("query", "key")
            }
        return parameters | ({"source": constant(0)} if self.source else {})

    def field(self, layers: nnx.Dict) -> Field:
        alpha, delta = jax.nn.sigmoid(jnp.stack([layers.alpha[...], layers.delta[...]]))
        score = None
        if self.coupling == "gat":
            score = fields.AdditiveScore(layers.query, layers.key, self.heads)
        field = fields.ACMP(
            alpha, self.delta * delta, self.beta, score=score, trapping=self.trapping
        )
        return with_source(field, layers)
