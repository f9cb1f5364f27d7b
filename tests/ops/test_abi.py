"""Our description of XLA's structs, against the header that jaxlib ships."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

from graphflow.ops.cpu import abi

SOURCE = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
HEADER = re.sub(r"//.*", "", SOURCE)
STRUCTS = dict(re.findall(r"struct (\w+) \{(.*?)\}", HEADER, re.S))
ENUMS = re.findall(r"typedef enum \{.*?\} (\w+);", HEADER, re.S)
SCALARS = {"size_t": "u8", "int64_t": "i8", "int": "i4", "XLA_FFI_Handler_Traits": "u4"}


def layout(name):
    """The struct as a C compiler would align it."""
    body = re.sub(r"_XLA_FFI_API_STRUCT_FIELD\((\w+)\)", r"void* \1", STRUCTS[name])
    fields = []
    for kind, field in re.findall(r"([\w*]+) (\w+);", body):
        scalar = "u8" if "*" in kind else "i4" if kind in ENUMS else SCALARS.get(kind)
        fields.append((field, scalar or layout(kind)))
    return np.dtype(fields, align=True)


def offsets(struct, start=0, prefix=""):
    found = {}
    for name, (kind, offset) in struct.fields.items():
        if kind.fields:
            found |= offsets(kind, start + offset, f"{prefix}{name}.")
        elif not name.startswith("_unused"):
            found[prefix + name] = start + offset, kind.itemsize
    return found


@pytest.mark.parametrize(
    ("ours", "name"),
    [
        (abi.API, "Api"),
        (abi.BUFFER, "Buffer"),
        (abi.CALL_FRAME, "CallFrame"),
        (abi.DESTROY_ERROR, "Error_Destroy_Args"),
        (abi.METADATA, "Metadata"),
        (abi.METADATA_EXTENSION, "Metadata_Extension"),
        (abi.NUM_THREADS, "ThreadPool_NumThreads_Args"),
        (abi.SCHEDULE, "ThreadPool_Schedule_Args"),
    ],
)
def test_fields_lie_where_the_header_puts_them(ours, name):
    assert offsets(ours).items() <= offsets(layout(f"XLA_FFI_{name}")).items()


def test_constants_match_the_header():
    value = lambda name: int(re.search(rf"XLA_FFI_{name} =? ?(\d+)", HEADER)[1])
    assert value("DataType_F64") == abi.FLOAT64_TYPE
    assert value("Extension_Metadata") == abi.METADATA_EXTENSION_TYPE
    assert value("API_MAJOR") == abi.API_VERSION[0]
    assert value("API_MINOR") >= abi.API_VERSION[1]
