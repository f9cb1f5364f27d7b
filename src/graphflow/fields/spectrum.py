"""Where the eigenvalues of an affine field lie."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from graphflow.graph import Graph

# Norms over nodes: Euclidean, Euclidean weighted by degree, largest entry, and sum.
Norms = frozenset[str]
EUCLIDEAN, DEGREE, MAX, SUM = (frozenset([n]) for n in ("2", "degree", "max", "sum"))
EVERY_NORM = EUCLIDEAN | DEGREE | MAX | SUM


class Disc(NamedTuple):
    """`‖J - center‖ ≤ radius` in each of the `norms`, so the eigenvalues lie within.

    `real` says that J is self-adjoint in the Euclidean ones among them, which puts the
    eigenvalues on the diameter. Radii add only within one norm.
    """

    center: Float[Array, ""] | float
    radius: Float[Array, ""] | float
    real: bool = False
    norms: Norms = EUCLIDEAN

    @classmethod
    def around(
        cls, centers: ArrayLike, radii: ArrayLike, real: bool, norms: Norms
    ) -> "Disc":
        """The smallest disc that holds several, all centred on the real axis."""
        low, high = jnp.subtract(centers, radii).min(), jnp.add(centers, radii).max()
        return cls((low + high) / 2, (high - low) / 2, real, norms)

    @property
    def size(self) -> Float[Array, ""]:
        """A bound on ‖J‖."""
        return jnp.abs(self.center) + self.radius

    def plus(self, other: "Disc") -> "Disc":
        norms = self.norms & other.norms
        real = self.real and other.real and bool(norms & (EUCLIDEAN | DEGREE))
        return Disc(self.center + other.center, self.radius + other.radius, real, norms)

    def times(self, factor: Float[Array, "*channels"]) -> "Disc":
        centers, radii = factor * self.center, abs(factor) * self.radius
        return Disc.around(centers, radii, self.real and factor.ndim == 0, self.norms)


def unit_disc(graph: Graph, normalization: str, center: float = 0.0) -> Disc:
    """Holds D⁻¹A or D^-½ A D^-½, shifted by `center`."""
    if normalization == "symmetric":
        return Disc(center, 1.0, True, EUCLIDEAN)
    return Disc(
        center, 1.0, not graph.directed, MAX if graph.directed else MAX | DEGREE
    )


def row_sum_norms(symmetric: bool) -> Norms:
    """Those in which the largest absolute row sum bounds a matrix."""
    return MAX | SUM | EUCLIDEAN if symmetric else MAX
