"""GraphCON (Rusch et al., 2022)."""

from typing import Any, ClassVar, Literal

import diffrax
import jax
from flax import nnx

from graphflow import fields, solvers
from graphflow.fields.base import Field, State
from graphflow.models.base import Inputs, Key, constant, linear
from graphflow.models.continuous import Continuous, with_source


class GraphCON(Continuous):
    """`x″ = F(x) - γ x - α x′`, from `x′(0) = x(0)`, in velocity-first steps.

    The `coupling` aggregates neighbours into Px. If `nonlinear`, F is the layer
    `ReLU(Px W + x R + c)`, with attention recomputed at each step. Otherwise it is
    `Px + b·x0`, with attention frozen, as the authors use on citation graphs.
    """

    coupling: Literal["gcn", "gat", "transformer"] = "gcn"
    nonlinear: bool = True
    gamma: float = 1.0
    alpha: float = 1.0
    time: float = 2.0
    steps: int = 2
    heads: int = 1
    attention_width: int = 16
    """Per head, for the transformer."""

    euler: ClassVar[diffrax.AbstractSolver] = solvers.VelocityFirst()

    def parameters(self, inputs: Inputs, rngs: nnx.Rngs) -> dict[str, Any]:
        width, parameters = self.width, dict[str, Any]()
        if self.coupling != "gcn":
            outputs = self.heads * (
                1 if self.coupling == "gat" else self.attention_width
            )
            parameters = {
                name: linear(width, outputs, rngs, 0.1) for name in ("query", "key")
            }
        if not self.nonlinear:
            return parameters | {"source": constant(0)}
        neighbours = linear(width, width, rngs, use_bias=False)
        return parameters | {
            "neighbours": neighbours,
            "own": linear(width, width, rngs),
        }

    def field(self, layers: nnx.Dict) -> Field:
        mean: Field = fields.Convolution()
        if self.coupling != "gcn":
            kind = (
                fields.AdditiveScore
                if self.coupling == "gat"
                else fields.DotProductScore
            )
            score = kind(layers.query, layers.key, self.heads)
            mean = (
                fields.AttentionDiffusion(score, frozen=not self.nonlinear)
                + fields.ChannelMixing()
            )
        if not self.nonlinear:
            return fields.GraphCON(with_source(mean, layers), self.gamma, self.alpha)
        layer = fields.Activated(mean, layers.neighbours) + fields.from_layer(
            layers.own
        )
        return fields.GraphCON(layer, self.gamma, self.alpha, jax.nn.relu)

    def initial_state(self, layers: nnx.Dict, inputs: Inputs, key: Key) -> State:
        x = super().initial_state(layers, inputs, key)
        return (jax.nn.relu(x),) * 2 if self.nonlinear else (x, x)
