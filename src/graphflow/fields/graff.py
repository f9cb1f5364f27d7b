"""The gradient flow framework (Di Giovanni, Rowbottom et al., 2022)."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array, ArrayLike, Float

from graphflow.fields.base import Field, Scalar, State, Wrapper, as_leafy
from graphflow.fields.linear import ChannelMixing, Convolution, Source
from graphflow.graph import Graph


def GRAFF(
    w: Float[ArrayLike, "*channels"] = 1.0,
    omega: Float[ArrayLike, "*channels"] | None = None,
    beta: Float[ArrayLike, ""] | None = None,
    activation: Callable[[Array], Array] | None = None,
) -> Field:
    """`ẋ = σ(-x Ω + Ā x W + β x0)`, which descends `½⟨x, xΩ⟩ - ½⟨x, ĀxW⟩ - β⟨x, x0⟩`.

    W and Ω are numbers, diagonals or matrices, of which the symmetric part is used.
    Positive eigenvalues of W attract neighbours and negative ones repel them.
    `activation=jax.nn.relu` gives GRAFF-NL.
    """
    field: Field = Convolution(w, symmetric=True)
    if omega is not None:
        field -= ChannelMixing(omega, symmetric=True)
    if beta is not None:
        field += Source() * beta
    return field if activation is None else Activated(field, activation)


class Activated(Wrapper):
    """`ẋ = σ(field(x))`. The field's energy still falls, provided `z σ(z) ≥ 0`."""

    activation: Callable[[Array], Array] = eqx.field(converter=as_leafy)

    def __call__(self, t: Scalar, x: State, graph: Graph, ctx: Any) -> State:
        return jax.tree.map(self.activation, self.field(t, x, graph, ctx))
