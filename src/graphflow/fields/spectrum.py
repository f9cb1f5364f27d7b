"""Where the eigenvalues of an affine field lie."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


class Disc(NamedTuple):
    """`‖J - center‖ ≤ radius` in some operator norm, so the eigenvalues lie within.

    `real` says that J is self-adjoint in that norm, so they lie on the diameter.
    """

    center: Float[Array, ""] | float
    radius: Float[Array, ""] | float
    real: bool = False

    @classmethod
    def around(cls, centers: ArrayLike, radii: ArrayLike, real: bool = False) -> "Disc":
        """The smallest disc that holds several, all centred on the real axis."""
        low, high = jnp.subtract(centers, radii).min(), jnp.add(centers, radii).max()
        return cls((low + high) / 2, (high - low) / 2, real)

    @property
    def norm(self) -> Float[Array, ""]:
        return jnp.abs(self.center) + self.radius

    def plus(self, other: "Disc") -> "Disc":
        center, radius = self.center + other.center, self.radius + other.radius
        return Disc(center, radius, self.real and other.real)

    def times(self, factor: Float[Array, "*channels"]) -> "Disc":
        real = self.real and factor.ndim == 0
        return Disc.around(factor * self.center, abs(factor) * self.radius, real)


STOCHASTIC = Disc(-1.0, 1.0)
"""Holds P - I for any P whose rows, or columns, are probabilities."""
