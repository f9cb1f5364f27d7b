"""Handing NumPy arrays to JAX, on a CPU without a copy."""

import ctypes
import functools
import gc
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_default_device
from jaxlib import xla_client

_ALIGNMENT = 64  # XLA copies an array that does not start at a multiple of this.

_shape = functools.lru_cache(64)(jax.core.ShapedArray)
_sharding = functools.cache(jax.sharding.make_single_device_sharding)


def blank(length: int, dtype: Any = np.int32) -> np.ndarray:
    """An uninitialised vector whose memory `to_device` can take over."""
    memory = np.empty(length * np.dtype(dtype).itemsize + _ALIGNMENT, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))
    return np.ndarray(length, dtype, memory, -address % _ALIGNMENT)


def copied(values: np.ndarray) -> np.ndarray:
    out = blank(len(values), values.dtype)
    out[:] = values
    return out


def release_dropped() -> None:
    """Free the NumPy memory of dropped JAX arrays, which waits for a collection."""
    gc.collect(0)


def to_device(*arrays: Any) -> list[jax.Array]:
    """As `jax.device_put`, whose Python takes longer than sorting a small graph.

    The results are concrete even inside `jit`, so that a graph stays readable there.
    They may share the memory of `arrays`, which must not change afterwards.
    """
    device = get_default_device()
    sharding = _sharding(device)

    def put(x: np.ndarray) -> jax.Array:
        shape = _shape(x.shape, jax.dtypes.canonicalize_dtype(x.dtype))
        x = x.astype(shape.dtype, copy=False)
        return xla_client.batched_device_put(shape, sharding, [x], [device], False)

    with jax.transfer_guard_host_to_device("allow"):  # This transfer is meant.
        return [put(x) if isinstance(x, np.ndarray) else x for x in arrays]
