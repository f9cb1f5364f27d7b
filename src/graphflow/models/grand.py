"""GRAND and BLEND (Chamberlain et al., 2021)."""

import dataclasses
from typing import Any, Literal

import jax
import jax.numpy as jnp
from flax import nnx

from graphflow import fields, ops, rewiring, spectral
from graphflow.data import Dataset
from graphflow.fields.base import Field, State
from graphflow.fields.scores import Score, attention
from graphflow.graph import Graph
from graphflow.models.base import Inputs, Key, constant, linear, split
from graphflow.models.continuous import MOST_DEGREE, Continuous, with_source

_ENCODING_WIDTH = 64


class GRAND(Continuous):
    """`ẋ = sigmoid(a)·(P(x) - I) x + b·x0`: GRAND-l if P is `frozen`, else GRAND-nl."""

    frozen: bool = True
    attention: Literal["dot", "kernel"] = "dot"
    over: ops.Side = "incoming"
    heads: int = 1
    attention_width: int = 16
    """Per head."""
    source: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.solver == "exponential" and not self.frozen:
            raise ValueError("The exponential solver needs frozen attention.")

    def parameters(self, inputs: Inputs, rngs: nnx.Rngs) -> dict[str, Any]:
        # Small projections make the attention start almost uniform.
        projection = lambda: linear(
            self.width, self.heads * self.attention_width, rngs, 0.1
        )
        parameters = {"query": projection(), "key": projection(), "rate": constant(0)}
        if self.attention == "kernel":
            parameters |= {"length": constant(1), "scale": constant(1)}
        return parameters | ({"source": constant(0)} if self.source else {})

    def field(self, layers: nnx.Dict) -> Field:
        diffusion = fields.AttentionDiffusion(
            self.score(layers), frozen=self.frozen, over=self.over
        )
        return with_source(diffusion * jax.nn.sigmoid(layers.rate[...]), layers)

    def score(self, layers: nnx.Dict) -> Score:
        projections = layers.query, layers.key, self.heads
        if self.attention == "dot":
            return fields.DotProductScore(*projections)
        return fields.KernelScore(*projections, layers.length[...], layers.scale[...])

    def _exponential_steps(self, multiple: int) -> int | None:
        # The rate stays below 1, so a degree that was not capped reaches `time`.
        return 1 if multiple == 1 and self.degree < MOST_DEGREE else None


class RewiredGRAND(GRAND):
    """GRAND-nl-rw. DIGL joins each node to its `neighbours` by PageRank, once; then
    each forward pass drops the arcs whose attention at x0 is below the `threshold`.

    DIGL's weights multiply the attention, and self-loops always stay.
    """

    frozen: bool = False
    neighbours: int = 16
    teleport: float = 0.15
    threshold: float = 0.01

    def prepare_graph(self, graph: Graph) -> Graph:
        return rewiring.digl(graph, k=self.neighbours, teleport=self.teleport).graph

    def graph(self, layers: nnx.Dict, inputs: Inputs) -> Graph:
        graph, x0 = inputs.graph, self.initial_state(layers, inputs, None)
        strong = attention(self.score(layers), x0, graph, self.over) >= self.threshold
        weights = graph.weights * (strong | (graph.senders == graph.receivers))
        return dataclasses.replace(graph, weights=weights, directed=True)


class BLEND(GRAND):
    """GRAND on `z = (positions, features)`, so that attention sees both and both flow.

    Encoded positions take `position_width` of the `width`. With `rewire` (BLEND-kNN),
    the graph is rebuilt during training from each node's nearest `neighbours` in z.
    """

    attention: Literal["dot", "kernel"] = "kernel"
    encoding: Literal["pagerank", "laplacian", "random"] = "pagerank"
    position_width: int = 16
    rewire: bool = False
    neighbours: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.position_width >= self.width:
            raise ValueError(f"position_width must be below the width, {self.width}.")

    def prepare(self, data: Dataset) -> Inputs:
        inputs = super().prepare(data)
        encode = getattr(spectral, f"{self.encoding}_encoding")
        positions = jnp.asarray(
            encode(data.graph, _ENCODING_WIDTH), inputs.features.dtype
        )
        size = jnp.sqrt(jnp.mean(positions**2))
        return inputs._replace(positions=positions / jnp.where(size == 0, 1, size))

    def build(self, inputs: Inputs, classes: int, rngs: nnx.Rngs) -> nnx.Dict:
        layers = super().build(inputs, classes, rngs)
        layers.position_encoder = linear(_ENCODING_WIDTH, self.position_width, rngs)
        if self.rewire:
            layers.graph = nnx.Variable(self._nearest(layers, inputs))
        return layers

    @property
    def feature_width(self) -> int:
        return self.width - self.position_width

    def initial_state(self, layers: nnx.Dict, inputs: Inputs, key: Key) -> State:
        keys = split(key, 2)
        assert inputs.positions is not None
        positions = ops.dropout(inputs.positions, self.input_dropout, keys[0])
        features = super().initial_state(layers, inputs, keys[1])
        return jnp.concatenate([layers.position_encoder(positions), features], 1)

    def refresh(self, layers: nnx.Dict, inputs: Inputs) -> None:
        if self.rewire:
            layers.graph.set_value(self._nearest(layers, inputs))

    def graph(self, layers: nnx.Dict, inputs: Inputs) -> Graph:
        return layers.graph.get_value() if self.rewire else inputs.graph

    def _nearest(self, layers: nnx.Dict, inputs: Inputs) -> Graph:
        z = self.initial_state(layers, inputs, None)
        return rewiring.knn_graph(z, self.neighbours, like=inputs.graph)
