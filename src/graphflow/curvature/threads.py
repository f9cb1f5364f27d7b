"""Kernels that release the GIL, and the threads that share their work.

Numba's own parallel loops are avoided: its default pool aborts the process when two
threads enter it at once.
"""

import collections
import itertools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from jaxtyping import Real

from graphflow.threads import cores

# Kernels allocate nothing, so they need not count references.
kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False
)

# In nanoseconds. An interrupt waits for the chunks that are running.
_WORK_PER_THREAD = 1.5e5
_WORK_PER_CHUNK = 2e7


def in_chunks(
    task: Callable[[int, int], None],
    work: Real[np.ndarray, " items"],
    max_threads: float = np.inf,
) -> None:
    """Cover all items with calls `task(first, stop)`. `work` is in rough nanoseconds.

    The threads end with the call, so none is left for a later fork to lose.
    """
    total = work.sum()
    if total < 2 * _WORK_PER_THREAD:
        return task(0, len(work))
    threads = int(min(cores(), max_threads, total / _WORK_PER_THREAD))
    count = threads * (1 + int(math.sqrt(total / _WORK_PER_THREAD / 4)))
    count = max(count, int(total / _WORK_PER_CHUNK))
    firsts = work.cumsum().searchsorted(np.arange(count) * (total / count)).tolist()
    chunks = iter(list(itertools.pairwise(sorted({*firsts, len(work)}))))

    def take_chunks() -> None:
        try:
            for first, stop in chunks:
                task(first, stop)
        finally:  # After an error or an interrupt, leaves the others nothing to take.
            collections.deque(chunks, maxlen=0)

    with ThreadPoolExecutor(threads) as pool:
        helpers = [pool.submit(take_chunks) for _ in range(threads - 1)]
        take_chunks()
    for helper in helpers:
        helper.result()
