"""Sorting by pairs of indices, packed into 64-bit keys.

NumPy sorts plain numbers with vector instructions, several times faster than `argsort`.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jaxtyping import Bool, Int32, Int64

from graphflow.threads import cores

KEY = np.dtype("<i8")
_KEYS_PER_THREAD, _MOST_THREADS = 500_000, 4

Indices = Int32[np.ndarray, " n"]
Keys = Int64[np.ndarray, " n"]


def pack(minor: Indices, major: Indices, out: Keys | None = None) -> Keys:
    keys = np.empty(len(minor), KEY) if out is None else out
    low, high = unpack(keys)
    low[:], high[:] = minor, major
    return keys


def unpack(keys: Keys) -> tuple[Indices, Indices]:
    """Views of the minor and the major indices."""
    halves = keys.view("<i4")
    return halves[::2], halves[1::2]


def sort(keys: Keys, threads: int = _MOST_THREADS) -> None:
    """In place."""
    threads = min(threads, cores(), len(keys) // _KEYS_PER_THREAD)
    if threads < 2:
        return keys.sort()
    keys.partition(middle := len(keys) // 2)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(sort, np.split(keys, [middle]), [threads // 2] * 2))


def stable_order(values: Indices) -> tuple[Indices, Indices]:
    """The stable order of the values, and the values in it.

    >>> [part.tolist() for part in stable_order(np.int32([2, 0, 2, 1]))]
    [[1, 3, 0, 2], [0, 1, 2, 2]]
    """
    sort(keys := pack(np.arange(len(values), dtype=np.int32), values))
    return unpack(keys)


def key_order(keys: Keys) -> Indices:
    """The stable order of the keys."""
    if (keys[1:] >= keys[:-1]).all():
        return np.arange(len(keys), dtype=np.int32)
    minor, major = unpack(keys)
    by_minor, _ = stable_order(minor)
    return by_minor[stable_order(major[by_minor])[0]]


def starts_run(keys: Keys) -> Bool[np.ndarray, " n"]:
    """Where sorted keys take a new value."""
    starts = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:])
    return starts
