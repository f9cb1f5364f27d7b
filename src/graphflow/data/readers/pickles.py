"""Planetoid's pickles, read without letting them run code or touch memory.

A pickle may call whatever it names, and NumPy's own constructors can be made to follow
raw pointers. So it is handed inert records, from which the arrays are built afterwards.
"""

import collections
import io
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from graphflow.data.readers.limits import ReadError, read_bytes


class _Record:
    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


# Python 2's names and those of today. None of the modules is imported.
_ADMITTED = {
    r"(__builtin__|builtins)\.list": list,
    r"collections\.defaultdict": collections.defaultdict,
    r"_codecs\.encode": _Record,
    r"numpy\.(dtype|ndarray|_?core\.multiarray\._reconstruct)": _Record,
    r"scipy\.sparse\._?csr\.csr_(matrix|array)": _Record,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        for pattern, admitted in _ADMITTED.items():
            if re.fullmatch(pattern, f"{module}.{name}"):
                return admitted
        raise pickle.UnpicklingError(f"It names {module}.{name}, which is refused")


def unpickle(path: Path) -> Any:
    """An array, a CSR matrix, or a dictionary of lists."""
    file = io.BytesIO(read_bytes(path))
    try:
        return _build(_Unpickler(file, encoding="latin1").load())
    except Exception as error:  # A broken pickle can raise anything.
        raise ReadError(path, f"It is not a Planetoid file: {error}.") from error


def _build(record: Any) -> Any:
    if not isinstance(record, _Record):
        return record
    if isinstance(state := record.state, dict):
        parts = tuple(_build(state[part]) for part in ("data", "indices", "indptr"))
        matrix = scipy.sparse.csr_array(parts, state["_shape"])
        matrix.check_format()
        return matrix
    _, shape, dtype, is_fortran, raw = state
    raw = raw.arguments[0] if isinstance(raw, _Record) else raw
    raw = raw.encode("latin1") if isinstance(raw, str) else raw
    # frombuffer refuses arrays of objects.
    values = np.frombuffer(raw, dtype.state[1] + dtype.arguments[0])
    return values.reshape(shape, order="F" if is_fortran else "C")
