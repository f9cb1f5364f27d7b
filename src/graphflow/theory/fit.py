"""What the ways of minimising the gUFM return."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float


class Fit(NamedTuple):
    """A point of the model, and its risk."""

    risk: float | Float[Array, ""]
    h: Float[Array | np.ndarray, "nodes channels"]
    w: Float[Array | np.ndarray, "channels classes"]
    w_self: Float[Array | np.ndarray, "channels classes"] | None
    """None in the family F′."""
