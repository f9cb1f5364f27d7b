"""What a field is, and how fields add and scale."""

import abc
import functools
import operator
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PyTree

from graphflow import ops
from graphflow.fields.spectrum import Disc
from graphflow.graph import Graph

Scalar = Float[Array, ""]
Features = Float[Array, "nodes *channels"]
State: TypeAlias = PyTree[Features]
# An array once stored, but any number on the way in.
Coefficient: TypeAlias = Annotated[Any, Float[Array, "*channels"]]
Energy = Callable[[State, Graph, Any], Scalar]
Metric = Literal["euclidean", "degree", "nodewise", "other"]


class Field(eqx.Module):
    """The right-hand side of `dx/dt = field(t, x, graph, ctx)`.

    Subclasses define `__call__`, and `setup` for what is computed once per solve.
    A gradient flow also defines `energy(x, graph, ctx)`, a scalar that never rises.

    >>> class Fisher(Field):
    ...     rate: float
    ...     def __call__(self, t, x, graph, ctx):
    ...         return self.rate * x * (1 - x)
    """

    # Makes NumPy hand `array * field` to __rmul__.
    __array_ufunc__ = None

    def setup(self, graph: Graph, x0: State) -> Any:
        """The `ctx` that every call of one solve receives."""
        return None

    @abc.abstractmethod
    def __call__(self, t: Scalar, x: State, graph: Graph, ctx: Any) -> State:
        """dx/dt, with the structure of `x`."""

    @property
    def state_parts(self) -> tuple[str, ...] | None:
        """Names of the arrays in the state, a tuple if several. None allows any."""
        return None

    @property
    def is_affine(self) -> bool:
        """Whether the field is `J x + b`, with J and b fixed during a solve."""
        return False

    def spectrum(self, graph: Graph, ctx: Any) -> Disc:
        """For an affine field, a disc around the eigenvalues of J."""
        raise NotImplementedError(
            f"{type(self).__name__} is affine but has no `spectrum(graph, ctx)`."
        )

    @property
    def metric(self) -> Metric:
        """How the field descends its energy E, which decides what a sum descends.

        It is -∇E if "euclidean" or "nodewise" (a `NodeField`), and -D⁻¹∇E if "degree".
        """
        return "euclidean"

    def __add__(self, other: "Field") -> "Combination":
        if not isinstance(other, Field):
            raise TypeError(
                f"Cannot add a {type(other).__name__} to a field. "
                "gf.fields.from_function turns a function into one."
            )
        a, b = _as_combination(self), _as_combination(other)
        return Combination(a.terms + b.terms, a.coefficients + b.coefficients)

    def __mul__(self, factor: Float[ArrayLike, "*channels"]) -> "Combination":
        """Scale by a number, or by one number per channel."""
        if isinstance(factor, Field):
            raise TypeError("Fields add and scale, but do not multiply each other.")
        a, factor = _as_combination(self), coefficient(factor)
        if any(map(_is_boxed, (factor, *a.coefficients))):
            return Combination((self,), (factor,))
        return Combination(a.terms, tuple(factor * c for c in a.coefficients))

    __rmul__ = __mul__

    def __truediv__(self, divisor: Float[ArrayLike, "*channels"]) -> "Combination":
        return self * (1 / coefficient(divisor))

    def __neg__(self) -> "Combination":
        return self * -1.0

    def __sub__(self, other: "Field") -> "Combination":
        return self + (-other if isinstance(other, Field) else other)


class FirstOrderField(Field):
    """A field whose state is one array of features."""

    @property
    def state_parts(self) -> tuple[str, ...]:
        return ("features",)


class NodeField(FirstOrderField):
    """A field under which each node rolls down a potential of its own."""

    @abc.abstractmethod
    def potential(self, x: Features, ctx: Any) -> Features:
        """Terms that add up, along each row, to that node's potential."""

    def energy(self, x: Features, graph: Graph, ctx: Any) -> Scalar:
        return ops.total(graph.zero_padding(self.potential(x, ctx)))

    @property
    def metric(self) -> Metric:
        return "nodewise"


class Wrapper(Field):
    """Changes the size of another field's entries but not their sign, so that field's
    energy still falls."""

    field: Field

    def setup(self, graph: Graph, x0: State) -> Any:
        return self.field.setup(graph, x0)

    @property
    def state_parts(self) -> tuple[str, ...] | None:
        return self.field.state_parts

    @property
    def energy(self) -> Energy:
        return self.field.energy  # type: ignore[attr-defined]

    @property
    def metric(self) -> Metric:
        return "other"


class Combination(Field):
    """`Σ coefficient · term`: what `+`, `-` and `*` return."""

    terms: tuple[Field, ...]
    coefficients: tuple[Float[Array, "*channels"], ...]

    def __check_init__(self) -> None:
        if len({term.state_parts for term in self.terms} - {None}) > 1:
            states = (f"{type(t).__name__} evolves {t.state_parts}" for t in self.terms)
            raise ValueError(
                f"These fields cannot be added: {'; '.join(states)}. To drive an "
                "oscillator with a sum, write GraphCON(a + b)."
            )

    def setup(self, graph: Graph, x0: State) -> tuple:
        return tuple(term.setup(graph, x0) for term in self.terms)

    def __call__(self, t: Scalar, x: State, graph: Graph, ctx: tuple) -> State:
        def combine(*rates: Array) -> Array:
            scaled = map(operator.mul, self.coefficients, rates)
            return functools.reduce(operator.add, scaled)

        pairs = zip(self.terms, ctx, strict=True)
        return jax.tree.map(combine, *(term(t, x, graph, c) for term, c in pairs))

    @property
    def state_parts(self) -> tuple[str, ...] | None:
        return next(filter(None, (term.state_parts for term in self.terms)), None)

    @property
    def is_affine(self) -> bool:
        return all(term.is_affine for term in self.terms)

    def spectrum(self, graph: Graph, ctx: tuple) -> Disc:
        discs = [
            term.spectrum(graph, c) for term, c in zip(self.terms, ctx, strict=True)
        ]
        return functools.reduce(Disc.plus, map(Disc.times, discs, self.coefficients))

    @property
    def metric(self) -> Metric:
        metrics = {term.metric for term in self.terms} - {"nodewise"} or {"euclidean"}
        return metrics.pop() if len(metrics) == 1 else "other"

    @property
    def energy(self) -> Energy:
        for term in self.terms:
            if not hasattr(term, "energy"):
                raise AttributeError(f"{type(term).__name__} has no energy.")
        if any(c.ndim for c in self.coefficients):
            raise AttributeError("A field scaled per channel has no energy.")
        if self.metric == "other" and len(self.terms) > 1:
            raise AttributeError("These terms descend in different metrics: no energy.")
        return self._energy

    def _energy(self, x: State, graph: Graph, ctx: tuple) -> Scalar:
        def part(term: Any, term_ctx: Any) -> Scalar:
            if (term.metric, self.metric) != ("nodewise", "degree"):
                return term.energy(x, graph, term_ctx)
            # -∇V is -D⁻¹∇(D V): next to a random walk, potentials weigh by degree.
            degree = ops.degree(graph, x.dtype)
            mass = jnp.where(degree == 0, 1, degree)
            return graph.zero_padding(
                ops.scale_rows(mass, term.potential(x, term_ctx))
            ).sum()

        parts = map(part, self.terms, ctx)
        return functools.reduce(
            operator.add, map(operator.mul, self.coefficients, parts)
        )


def features_of(field: Field, state: State) -> Features:
    """The state itself or, of several parts, the one named "features"."""
    parts = field.state_parts or ()
    return state[parts.index("features")] if len(parts) > 1 else state


def coefficient(value: Any) -> Float[Array, "..."]:
    """An array leaf. Python numbers stay weakly typed, so they promote nothing."""
    return value if _is_boxed(value) else jnp.asarray(value) * 1.0


def _is_boxed(value: Any) -> bool:
    """As in an `nnx.Param`, which arithmetic would unwrap and leave untrained."""
    return not (jax.tree_util.all_leaves([value]) or isinstance(value, list | tuple))


def as_leafy(function: Callable | None) -> Any:
    """Safe in a pytree: a module as it is, and a bare function as static data."""
    is_bare = jax.tree_util.all_leaves([function]) and callable(function)
    return jax.tree_util.Partial(function) if is_bare else function  # type: ignore[arg-type]


def _as_combination(field: Field) -> Combination:
    if isinstance(field, Combination):
        return field
    return Combination((field,), (coefficient(1.0),))
