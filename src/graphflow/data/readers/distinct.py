"""Numbering the distinct cells of a column of text."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Int, UInt64

from graphflow.threads import cores

_FEW_CELLS, _LONGEST_HASHED = 100_000, 256
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)


def distinct(text: pa.ChunkedArray) -> tuple[Int[np.ndarray, " cells"], pd.Series]:
    """Each cell's position among the distinct cells, and those.

    Numbering hashes and then checking the result is quicker than numbering text, which
    waits for memory several times per cell.
    """
    if len(text) > _FEW_CELLS:
        chunks = [chunk for chunk in text.chunks if len(chunk)]
        with ThreadPoolExecutor(cores()) as pool:
            codes, _ = pd.factorize(np.concatenate([*pool.map(_hashes, chunks)]))
            parts = np.split(codes, np.cumsum([len(chunk) for chunk in chunks])[:-1])
            # Codes count up in order of appearance.
            is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
            values = text.filter(is_first).combine_chunks()
            if all(pool.map(lambda a, k: values.take(k).equals(a), chunks, parts)):
                return codes, pd.Series(values, dtype="string[pyarrow]")
    codes, values = pd.factorize(pd.array(text, "string[pyarrow]"))
    return codes, pd.Series(values)


def _hashes(chunk: pa.StringArray) -> UInt64[np.ndarray, " cells"]:
    _, offsets, content = chunk.buffers()
    offsets = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
    starts, lengths = offsets[:-1].astype(np.intp), np.diff(offsets)
    padded = content.to_pybytes() + bytes(_LONGEST_HASHED + 8)
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    hashes = np.zeros(len(chunk), np.uint64)
    for at in range(0, min(lengths.max(), _LONGEST_HASHED), 8):
        word = words[starts + at] & _FIRST_BYTES.take(lengths - at, mode="clip")
        # A word of zeros adds nothing, so the longest cell of the chunk does not matter.
        word *= _ODD
        hashes += (word ^ word >> 29) * np.uint64(pow(int(_ODD), at + 1, 2**64))
    return hashes
