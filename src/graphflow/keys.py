"""Random keys among other arrays. NumPy cannot hold them."""

from typing import Any

import jax


def is_key(array: Any) -> bool:
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def without_key_type(array: Any) -> Any:
    """A key's integers, and any other array as it is."""
    return jax.random.key_data(array) if is_key(array) else array
