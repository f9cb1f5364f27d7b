"""Numbering millions of cells by their hashes.

A table of text waits for memory several times per cell. A table of hashes, which are
all known beforehand, waits once, and for many cells at a time.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from jaxtyping import Int32, UInt64

from graphflow.compiled import helper, plain_kernel
from graphflow.threads import cores

Codes = Int32[np.ndarray, " cells"]

_ODD = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BITS, _BATCH = 16, 64


def encode(text: pa.ChunkedArray) -> tuple[Codes, pa.StringArray] | None:
    """Each cell's position among the distinct cells, and those. None on a collision."""
    chunks = [chunk for chunk in text.chunks if len(chunk)]
    codes = np.empty(len(text), np.int32)
    parts = np.split(codes, np.cumsum([len(chunk) for chunk in chunks])[:-1])
    table, count, found = np.zeros((2**_FIRST_BITS, 2), np.uint64), 0, []
    with ThreadPoolExecutor(cores()) as pool:
        for chunk, part, hashes in zip(
            chunks, parts, pool.map(_hashes, chunks), strict=True
        ):
            while 3 * len(table) < 4 * (count + len(chunk)):
                table = _grown(table)
            is_new = np.zeros(len(chunk), bool)
            count = _number(hashes, table, count, part, is_new)
            found.append(chunk.filter(is_new))
        values = pa.concat_arrays(found)
        agree = pool.map(lambda a, part: values.take(part).equals(a), chunks, parts)
        return (codes, values) if all(agree) else None


def _hashes(chunk: pa.StringArray) -> UInt64[np.ndarray, " cells"]:
    _, offsets, content = chunk.buffers()
    offsets = np.frombuffer(offsets, np.uint32, len(chunk) + 1, 4 * chunk.offset)
    return _hash_each(offsets, np.frombuffer(content, np.uint8))


@plain_kernel
def _hash_each(offsets: np.ndarray, content: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for k in range(len(hashes)):
        value = np.uint64(1)
        for byte in content[offsets[k] : offsets[k + 1]]:
            value = (value ^ byte) * _ODD
        hashes[k] = value ^ value >> np.uint64(32)
    return hashes


@plain_kernel
def _number(
    hashes: np.ndarray, table: np.ndarray, count: int, codes: Codes, is_new: np.ndarray
) -> int:
    """A row of the table holds a hash and its code plus one, or zeros if it is free."""
    last, fetched = np.uint64(len(table) - 1), np.empty(_BATCH, np.uint64)
    for start in range(0, len(hashes), _BATCH):
        batch = hashes[start : start + _BATCH]
        for k, value in enumerate(batch):  # Without branches, these loads overlap.
            fetched[k] = (
                table[value & last, 1] + table[(value + np.uint64(3)) & last, 1]
            )
        for k, value in enumerate(batch):
            slot = _slot(table, value)
            if not table[slot, 1]:
                count += 1
                table[slot, 0], table[slot, 1], is_new[start + k] = value, count, True
            codes[start + k] = table[slot, 1] - np.uint64(1)
    return count


@plain_kernel
def _grown(table: np.ndarray) -> np.ndarray:
    larger = np.zeros((2 * len(table), 2), np.uint64)
    for k in range(len(table)):
        if table[k, 1]:
            slot = _slot(larger, table[k, 0])
            larger[slot, 0], larger[slot, 1] = table[k, 0], table[k, 1]
    return larger


@helper
def _slot(table: np.ndarray, value: np.uint64) -> np.uint64:
    last = np.uint64(len(table) - 1)
    slot = value & last
    while table[slot, 1] and table[slot, 0] != value:
        slot = (slot + np.uint64(1)) & last
    return slot
