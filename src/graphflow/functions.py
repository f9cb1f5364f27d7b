"""Telling one function from another, so that stored results are not mixed up."""

import dis
import functools
import hashlib
import inspect
from types import CodeType
from typing import Any


def describe_function(fn: Any) -> dict[str, Any]:
    """A function's code, and the numbers and text that it captures."""
    bound: dict[str, Any] = {}
    while isinstance(fn := inspect.unwrap(fn), functools.partial):
        positional = {f"argument {k}": value for k, value in enumerate(fn.args)}
        fn, bound = fn.func, positional | fn.keywords | bound
    if not inspect.isfunction(fn):
        return {"function": getattr(fn, "__qualname__", type(fn).__qualname__)}
    scopes = inspect.getclosurevars(fn)
    defaults = {n: p.default for n, p in inspect.signature(fn).parameters.items()}
    captured = {**scopes.globals, **scopes.nonlocals, **defaults, **bound}
    # What the function assigns to, such as a counter, is not a setting.
    stores = ("STORE_DEREF", "STORE_GLOBAL")
    assigned = {op.argval for op in dis.get_instructions(fn) if op.opname in stores}
    return {
        name: value
        for name, value in captured.items()
        if isinstance(value, int | float | str) and name not in assigned
    } | {"function": fn.__name__, "function code": _digest(fn.__code__)}


def _digest(value: Any) -> str:
    """Independent of line numbers, addresses and the order of sets."""
    if isinstance(value, CodeType):
        value = value.co_code, value.co_names, [*map(_digest, value.co_consts)]
    elif isinstance(value, frozenset):
        value = sorted(map(repr, value))
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
