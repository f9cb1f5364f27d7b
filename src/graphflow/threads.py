"""What every pool of threads needs to know."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any


def cores() -> int:
    """Those that this process may use, which on a cluster are not all."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def with_jax_settings(fn: Callable[..., Any]) -> Callable[..., Any]:
    """JAX's context managers are thread-local: a new thread would lose float64."""
    import jax

    scopes = jax.enable_x64, jax.default_device, jax.default_matmul_precision
    settings = [(scope, scope.value) for scope in scopes]

    def run(*args: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for scope, value in settings:
                stack.enter_context(scope(value))
            return fn(*args)

    return run
