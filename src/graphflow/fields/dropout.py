"""Dropout inside a field."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import PRNGKeyArray

from graphflow import ops
from graphflow.fields.base import Coefficient, Field, Scalar, State, coefficient
from graphflow.graph import Graph


class Dropout(Field):
    """`ẋ = mask ⊙ field(x)`, with one mask for the whole solve.

    A mask drawn at each call would make the field discontinuous, and adaptive steps
    would shrink without end. With `key=None` nothing is dropped.
    """

    field: Field
    rate: Coefficient = eqx.field(converter=coefficient)
    key: PRNGKeyArray | None

    def setup(self, graph: Graph, x0: State) -> tuple[State, Any]:
        flat, unravel = ravel_pytree(x0)
        mask = ops.dropout(
            jnp.ones_like(flat), jax.lax.stop_gradient(self.rate), self.key
        )
        return unravel(mask), self.field.setup(graph, x0)

    def __call__(self, t: Scalar, x: State, graph: Graph, ctx: tuple) -> State:
        mask, inner = ctx
        return jax.tree.map(jnp.multiply, mask, self.field(t, x, graph, inner))

    @property
    def state_parts(self) -> tuple[str, ...] | None:
        return self.field.state_parts
