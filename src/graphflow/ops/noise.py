"""Dropout that spends as few random bits as it can."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from graphflow.checks import require_between
from graphflow.ops.messages import as_float


def dropout(
    x: Float[Array, "*shape"], rate: Float[ArrayLike, ""], key: PRNGKeyArray | None
) -> Float[Array, "*shape"]:
    """Zero a share `rate` of the entries and scale up the rest; nothing without a key.

    Each entry takes one random byte, so the rate is rounded to a multiple of 1/256.
    The scale uses the rounded rate, which keeps the mean exact.
    """
    if not isinstance(rate, jax.core.Tracer):
        require_between(0, 1, rate=np.asarray(rate).item())
    x = as_float(x)
    if key is None:
        return x
    words = jax.random.bits(key, (-(-x.size // 4),), jnp.uint32)
    draws = jax.lax.bitcast_convert_type(words, jnp.uint8).ravel()[: x.size]
    dropped = jnp.minimum(jnp.round(256 * jnp.asarray(rate, x.dtype)), 255)
    return jnp.where(draws.reshape(x.shape) >= dropped, x * (256 / (256 - dropped)), 0)
