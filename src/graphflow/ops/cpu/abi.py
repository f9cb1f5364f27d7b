"""The leading fields of the structs in XLA's `xla/ffi/api/c_api.h` that we use."""

from typing import Any

import numpy as np

ADDRESS = np.intp
API_VERSION = (0, 3)
METADATA_EXTENSION_TYPE = 1
FLOAT64_TYPE = 12


def _struct(**fields: Any) -> np.dtype:
    return np.dtype([("struct_size", np.intp), *fields.items()], align=True)


def _extensible(**fields: Any) -> np.dtype:
    return _struct(extension_start=ADDRESS, **fields)


VERSION = _extensible(major_version=np.int32, minor_version=np.int32)
METADATA = _struct(api_version=VERSION, traits=np.uint32)
EXTENSION = _struct(type=np.int32, next=ADDRESS)
METADATA_EXTENSION = np.dtype(
    [("extension_base", EXTENSION), ("metadata", ADDRESS)], align=True
)
BUFFER = _extensible(dtype=np.int32, data=ADDRESS, rank=np.int64, dims=ADDRESS)
ARGS = _extensible(size=np.int64, types=ADDRESS, args=ADDRESS)
RETS = _extensible(size=np.int64, types=ADDRESS, rets=ADDRESS)
CALL_FRAME = _extensible(api=ADDRESS, ctx=ADDRESS, stage=np.int32, args=ARGS, rets=RETS)
DESTROY_ERROR = _extensible(error=ADDRESS)
SCHEDULE = _extensible(ctx=ADDRESS, task=ADDRESS, data=ADDRESS)
NUM_THREADS = _extensible(ctx=ADDRESS, num_threads=ADDRESS)
API = _extensible(
    api_version=VERSION,
    _unused_1=(ADDRESS, 3),
    XLA_FFI_Error_Destroy=ADDRESS,
    _unused_2=(ADDRESS, 8),
    XLA_FFI_ThreadPool_Schedule=ADDRESS,
    XLA_FFI_ThreadPool_NumThreads=ADDRESS,
)
