"""One sweep shared by the processes of `jax.distributed`.

Each takes the next chunk that nobody has, so a slow cell or host holds up no other.
They talk through the coordinator's key-value store: a collective would time out while
a process waits for the last chunk.
"""

import collections
import hashlib
from collections.abc import Callable
from typing import Any

import jax
from jax._src.distributed import global_state

from graphflow.sweeps import chunks
from graphflow.sweeps.outcomes import Finished

_POLL_MILLISECONDS = 5000  # Between waits, Python can handle Ctrl-C.
_FAILED = b"failed: "

_calls: collections.Counter[str] = collections.Counter()


class Hosts:
    """The processes that make the same call. Any that make another are left out."""

    def __init__(self, call: Any) -> None:
        name = hashlib.sha256(repr(call).encode()).hexdigest()
        _calls[name] += 1
        self._prefix = f"graphflow/{name}/{_calls[name]}"
        self._store: Any = global_state.client

    def attempt(self, key: Any, work: Callable[[], Finished]) -> Finished | None:
        """Do the work and publish it, unless another process was first."""
        if self._store.key_value_increment(f"{self._prefix}/claim/{key}", 1) > 1:
            return None
        address = f"{self._prefix}/result/{key}"
        try:
            finished = work()
        except BaseException as error:
            message = f"Process {jax.process_index()} stopped the sweep: {error!r}"
            self._store.key_value_set_bytes(address, _FAILED + message.encode())
            raise
        self._store.key_value_set_bytes(address, chunks.encode(finished))
        return finished

    def await_result(self, key: Any) -> Finished:
        content = None
        while content is None:
            try:
                content = self._store.blocking_key_value_get_bytes(
                    f"{self._prefix}/result/{key}", _POLL_MILLISECONDS
                )
            except jax.errors.JaxRuntimeError as error:
                if "DEADLINE_EXCEEDED" not in str(error):
                    raise
        if content.startswith(_FAILED):
            raise RuntimeError(content.removeprefix(_FAILED).decode())
        return chunks.decode(content)

    def once(self, key: Any, work: Callable[[], Finished]) -> Finished:
        """What the first process to get here finds."""
        finished = self.attempt(key, work)
        return self.await_result(key) if finished is None else finished
