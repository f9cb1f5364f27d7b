"""Kernels that release the GIL, and the threads that share their work.

Numba's own parallel loops are avoided: its default pool aborts the process when two
threads enter it at once.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from jaxtyping import Real

from graphflow.threads import cores

# Kernels allocate nothing, so they need not count references; that halves compilation.
kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False
)

# In nanoseconds. Starting threads takes a fifth of the first; an interrupt waits for
# the chunks that are running.
_WORK_WORTH_THREADS = 1e6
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
    if total < _WORK_WORTH_THREADS:
        return task(0, len(work))
    threads = int(min(cores(), max_threads))
    shares = np.linspace(0, total, 4 * threads + int(total / _WORK_PER_CHUNK), False)
    firsts = np.unique(np.searchsorted(np.cumsum(work), shares)).tolist()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(task, firsts, [*firsts[1:], len(work)]))
