"""The pipeline that the continuous models share: encode, flow, decode."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import diffrax
import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from graphflow import fields, ops, solvers
from graphflow.fields.base import Field, State, features_of
from graphflow.fields.linear import with_gradients
from graphflow.graph import Graph
from graphflow.models.base import Inputs, Key, Logits, Model, linear, split

Solver = Literal["euler", "rk4", "adaptive", "exponential"]

RTOL = 1e-3
# Longer flows take several exponential steps, since every term is compiled.
MOST_DEGREE = 40
_STOPS_PER_TIME = 8
# The gradient keeps all fixed steps, rather than recomputing them, if they are few or
# hold few values in all.
_FEW_STEPS, _MOST_STORED_STEPS, _MOST_STORED_VALUES = 4, 32, 2**26


class Continuous(Model):
    """Dropout, a linear encoder, a flow for `time`, ReLU, dropout, a linear decoder.

    A subclass gives the field's `parameters` and the `field` itself.
    """

    time: float = 3.0
    solver: Solver = "euler"
    steps: int = 4
    """For "euler" and "rk4"."""
    look_ahead: int = 1
    """Above 1, the stopping time is chosen on validation data, up to this × `time`."""
    encoder_blocks: Literal[0, 1, 2] = 0
    """Residual blocks `x ← dropout(x + Linear(ReLU(x)))` after the encoder."""
    degree: int = dataclasses.field(default=0, init=False, repr=False)

    euler: ClassVar[diffrax.AbstractSolver] = solvers.Euler()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.solver == "exponential":
            # Rounded up, so that nearby times share a program.
            reach = min(self.time, MOST_DEGREE)
            degree = solvers.Exponential.reaching(reach, RTOL).degree
            vars(self)["degree"] = min(-(-degree // 4) * 4, MOST_DEGREE)

    @abc.abstractmethod
    def parameters(self, inputs: Inputs, rngs: nnx.Rngs) -> dict[str, Any]:
        """The layers and `nnx.Param`s of the field, by name."""

    @abc.abstractmethod
    def field(self, layers: nnx.Dict) -> Field: ...

    @property
    def feature_width(self) -> int:
        return self.width

    def graph(self, layers: nnx.Dict, inputs: Inputs) -> Graph:
        return inputs.graph

    def initial_state(self, layers: nnx.Dict, inputs: Inputs, key: Key) -> State:
        first, *others = split(key, 1 + self.encoder_blocks)
        x = self.encode(layers.encoder, inputs, first)
        for block, key in zip(layers.blocks, others, strict=True):
            x = ops.dropout(x + block(jax.nn.relu(x)), self.dropout, key)
        return x

    def build(self, inputs: Inputs, classes: int, rngs: nnx.Rngs) -> nnx.Dict:
        width = self.feature_width
        blocks = [linear(width, width, rngs) for _ in range(self.encoder_blocks)]
        return nnx.Dict(
            encoder=linear(inputs.channels, width, rngs),
            blocks=nnx.List(blocks),
            decoder=linear(self.width, classes, rngs),
            **self.parameters(inputs, rngs),
        )

    def logits(self, layers: nnx.Dict, inputs: Inputs, key: Key = None) -> Logits:
        keys = split(key, 2)
        return self._decode(layers, self.flow(layers, inputs, keys[0]).state, keys[1])

    def logits_to_differentiate(self, layers: nnx.Dict, inputs: Inputs) -> Logits:
        sol = self.flow(layers, inputs, field=with_gradients(self.field(layers)))
        return self._decode(layers, sol.state, None)

    def candidates(self, layers: nnx.Dict, inputs: Inputs) -> Array:
        trained = super().candidates(layers, inputs)
        if self.look_ahead == 1:
            return trained
        observe = {"logits": lambda state: self._decode(layers, state, None)}
        sol = self.flow(
            layers,
            inputs,
            None,
            self.look_ahead,
            ts=self.stopping_times()[1:],
            observe=observe,
        )
        return jnp.concatenate([trained, sol.observed["logits"]])

    def stopping_times(self) -> Float[Array, " choices"]:
        """The time of each of the `candidates`, of which the first is `time`."""
        stops = (
            _STOPS_PER_TIME
            if self.solver in ("adaptive", "exponential")
            else self.steps
        )
        count = stops * self.look_ahead if self.look_ahead > 1 else 0
        return self.time * jnp.append(1, jnp.arange(1, count + 1) / stops)

    def flow(
        self,
        layers: nnx.Dict,
        inputs: Inputs,
        key: Key = None,
        multiple: int = 1,
        field: Field | None = None,
        **options: Any,
    ) -> solvers.Solution:
        """Flow to `multiple` × `time`. Options such as `observe` go to `solve`."""
        solver, steps = {
            "euler": (self.euler, self.steps * multiple),
            "rk4": (solvers.RK4(), self.steps * multiple),
            "adaptive": (None, None),
            "exponential": (
                solvers.Exponential(max(self.degree, 2)),
                self._exponential_steps(multiple),
            ),
        }[self.solver]
        affordable = _MOST_STORED_VALUES // (inputs.graph.num_nodes * self.width)
        most_stored = min(max(affordable, _FEW_STEPS), _MOST_STORED_STEPS)
        is_short = steps is not None and steps <= most_stored
        return solvers.solve(
            self.field(layers) if field is None else field,
            self.graph(layers, inputs),
            self.initial_state(layers, inputs, key),
            self.time * multiple,
            solver=solver,
            steps=steps,
            rtol=RTOL,
            atol=RTOL / 100,
            adjoint=solvers.StoredSteps() if is_short else None,
            **options,
        )

    def _exponential_steps(self, multiple: int) -> int | None:
        """None leaves them to the field's spectrum, which may change as it learns."""
        return None

    def _decode(self, layers: nnx.Dict, state: State, key: Key) -> Logits:
        x = jax.nn.relu(features_of(self.field(layers), state))
        return layers.decoder(ops.dropout(x, self.dropout, key))


class Flow(Continuous):
    """Any field as a model. `make_field(width, rngs)` returns it, newly initialised.

    Its flax layers and `nnx.Param`s are trained; other coefficients stay fixed. Every
    part of a tuple state starts as the encoded features.

    >>> model = Flow(make_field=lambda width, rngs: fields.Heat() + fields.from_layer(
    ...     nnx.Linear(width, width, rngs=rngs)))
    """

    make_field: Callable[[int, nnx.Rngs], Field]
    solver: Solver = "adaptive"

    def parameters(self, inputs: Inputs, rngs: nnx.Rngs) -> dict[str, Any]:
        return {"field": nnx.data(self.make_field(self.width, rngs))}

    def field(self, layers: nnx.Dict) -> Field:
        def unwrap(node: Any) -> Any:
            return node[...] if isinstance(node, nnx.Variable) else node

        is_flax = lambda node: isinstance(node, nnx.Variable | nnx.Module)
        return jax.tree.map(unwrap, layers.field, is_leaf=is_flax)

    def initial_state(self, layers: nnx.Dict, inputs: Inputs, key: Key) -> State:
        x, parts = super().initial_state(layers, inputs, key), layers.field.state_parts
        return (x,) * len(parts) if parts and len(parts) > 1 else x


def with_source(field: Field, layers: nnx.Dict) -> Field:
    """Adds `b·x0` if the layers have a `source` b, which starts at 0."""
    if "source" not in layers:
        return field
    return field + fields.Source(stop_gradient=True) * layers.source[...]
