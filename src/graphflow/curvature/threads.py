"""Kernels that release the GIL, and the threads that share their work.

Numba's own parallel loops are avoided: its default pool aborts the process when two
threads enter it at once.
"""

import collections
import functools
import itertools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from jaxtyping import Real

from graphflow.threads import cores

# Kernels allocate nothing, so they need not count references.
kernel: Any = numba.njit(  # type: ignore[call-overload]
    cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False
)

# In nanoseconds. An interrupt waits for the chunks that are running.
_WORK_PER_THREAD = 1e5
_WORK_PER_CHUNK = 2e7


def in_chunks(
    task: Callable[[int, int], None],
    work: Real[np.ndarray, " items"],
    max_threads: float = np.inf,
) -> None:
    """Call `task(first, stop)` to cover all items. `work` is in rough nanoseconds."""
    total = work.sum()
    if total < 2 * _WORK_PER_THREAD:
        return task(0, len(work))
    threads = int(min(cores(), max_threads, total / _WORK_PER_THREAD))
    count = threads * math.isqrt(int(total / _WORK_PER_THREAD))
    count = max(count, int(total / _WORK_PER_CHUNK))
    firsts = work.cumsum().searchsorted(np.arange(count) * (total / count)).tolist()
    chunks = iter(list(itertools.pairwise(sorted({*firsts, len(work)}))))

    def take_chunks() -> None:
        try:
            for first, stop in chunks:
                task(first, stop)
        finally:  # After an error or an interrupt, leaves the others nothing to take.
            collections.deque(chunks, maxlen=0)

    helpers = [_pool(os.getpid()).submit(take_chunks) for _ in range(threads - 1)]
    take_chunks()
    # Only helpers that have started are awaited, so a busy pool cannot deadlock.
    for helper in helpers:
        if not helper.cancel():
            helper.result()


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(cores(), "graphflow")
