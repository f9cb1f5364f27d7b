"""Telling one function from another, so that stored results are not mixed up."""

import argparse
import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import os
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

_LIBRARIES = (
    os.path.dirname(__file__) + os.sep,
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)
# The entries of a larger mapping are not named one by one.
_MOST_NAMED = 64

Facts = Iterator[tuple[str, Any]]


def describe_function(fn: Any) -> dict[str, Any]:
    """A function's code and all that it captures, as numbers and text by name.

    Arrays, containers, dataclasses, and the user's own functions and objects count
    with their contents. Other objects count by their type.

    >>> describe_function(functools.partial(round, ndigits=2))
    {'ndigits': 2, 'function': 'round'}
    """
    return {name or "function": fact for name, fact in _facts("", fn, {})}


def describe_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """The same, for values by name."""
    return dict(_named("", values, {}))


def _facts(name: str, value: Any, seen: dict[int, Any]) -> Facts:
    if isinstance(value, np.number | np.bool):
        yield name, value.item() if np.isrealobj(value) else str(value)
    elif isinstance(value, enum.Enum | os.PathLike | range | complex | bytes):
        yield name, str(value)
    elif isinstance(value, int | float | str | None):
        yield name, value
    elif isinstance(value, np.ndarray | jax.Array):
        yield name, _array(value, seen)
    elif id(value) not in seen:
        yield from _contents(name, value, seen | {id(value): value})


def _contents(name: str, value: Any, seen: dict[int, Any]) -> Facts:
    """`seen` holds the objects that contain this one, against cycles."""
    inside = functools.partial(_named, name, seen=seen)
    if isinstance(value, functools.partial):
        positional = {f"argument {k}": x for k, x in enumerate(value.args)}
        yield from inside(positional | value.keywords)
        yield from _facts(name, value.func, seen)
    elif inspect.ismethod(value):
        yield from inside({"self": value.__self__})
        yield from _facts(name, value.__func__, seen)
    elif inspect.isfunction(value) and _is_users(value.__code__.co_filename):
        yield name, f"{value.__name__}, code {_digest(value.__code__)}"
        yield from inside(_captured(value))
    elif inspect.isclass(value) or inspect.ismodule(value):
        yield name, value.__name__
        if inspect.isclass(value) and _is_users_class(value):
            yield from inside(_members(value))
    elif callable(value) and hasattr(value, "__wrapped__"):
        yield from _facts(name, value.__wrapped__, seen)
    elif inspect.isroutine(value):
        yield name, value.__qualname__
    elif isinstance(value, Mapping) and len(value) <= _MOST_NAMED:
        yield from inside({str(key): x for key, x in value.items()})
    elif isinstance(value, Mapping):
        yield name, _sequence([*value, *value.values()], seen)
    elif isinstance(value, set | frozenset):
        yield name, _sequence(sorted(value, key=repr), seen)
    elif isinstance(value, list | tuple):
        yield name, _sequence(value, seen)
    else:
        yield from _facts(name, type(value), seen)
        yield from inside(_attributes(value))


def _named(owner: str, values: Mapping[str, Any], seen: dict[int, Any]) -> Facts:
    for name, value in values.items():
        yield from _facts(f"{owner}.{name}" if owner else name, value, seen)


def _captured(fn: types.FunctionType) -> dict[str, Any]:
    codes = list(_nested(fn.__code__))
    operations = [op for code in codes for op in dis.get_instructions(code)]
    used = [op.argval for op in operations if op.opname == "LOAD_GLOBAL"]
    captured = {name: fn.__globals__[name] for name in used if name in fn.__globals__}
    captured |= inspect.getclosurevars(fn).nonlocals
    for name, module in list(captured.items()):
        if inspect.ismodule(module) and _is_users(getattr(module, "__file__", None)):
            names = (n for code in codes for n in code.co_names if n in vars(module))
            captured |= {f"{name}.{n}": vars(module)[n] for n in names}
    parameters = inspect.signature(fn, follow_wrapped=False).parameters.values()
    return captured | {
        p.name: p.default for p in parameters if p.default is not p.empty
    }


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _nested(inner)


def _members(kind: type) -> dict[str, Any]:
    """Methods and constants, without what Python and dataclasses add."""
    members = {}
    for base in filter(_is_users_class, reversed(kind.__mro__)):
        members |= {
            name: getattr(member, "fget", member)
            for name, member in vars(base).items()
            if name in ("__call__", "__init__") or not name.startswith(("__", "_abc"))
        }
    return members


def _attributes(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    if not jax.tree_util.all_leaves([value]):
        return {"leaves": jax.tree.leaves(value)}
    if hasattr(value, "tocoo"):
        return {"entries": (value.tocoo().coords, value.tocoo().data)}
    if hasattr(value, "adjacency"):
        return {"nodes": list(value.nodes.data()), "edges": list(value.edges.data())}
    if hasattr(value, "__array__"):
        return {"values": np.asarray(getattr(value, "detach", lambda: value)())}
    is_namespace = isinstance(value, argparse.Namespace | types.SimpleNamespace)
    is_open = is_namespace or _is_users_class(type(value))
    return getattr(value, "__dict__", {}) if is_open else {}


def _sequence(values: Any, seen: dict[int, Any]) -> Any:
    plain = int, float, str, bool
    facts = [x if type(x) in plain else list(_facts("", x, seen)) for x in values]
    is_short = len(facts) <= _MOST_NAMED and all(type(x) in plain for x in values)
    return facts if is_short else f"{len(facts)} values, {_digest(facts)}"


def _array(array: Any, seen: dict[int, Any]) -> Any:
    is_key = isinstance(array, jax.Array) and jax.dtypes.issubdtype(
        array.dtype, jax.dtypes.prng_key
    )
    array = np.asarray(jax.random.key_data(array) if is_key else array)
    if array.dtype.kind in "OT":
        return _sequence(array.ravel().tolist(), seen)
    content = hashlib.sha256(array.ravel().view(np.uint8).data).hexdigest()[:16]
    return f"{array.dtype}{list(array.shape)}, {content}"


def _is_users(file: str | None) -> bool:
    return file is not None and not file.startswith((*_LIBRARIES, "<frozen"))


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    is_script = module is None or kind.__module__ == "__main__"
    return is_script or _is_users(getattr(module, "__file__", None))


def _digest(value: Any) -> str:
    """Independent of line numbers, addresses and the order of sets."""
    if isinstance(value, types.CodeType):
        value = value.co_code, value.co_names, [*map(_digest, value.co_consts)]
    elif isinstance(value, frozenset):
        value = sorted(map(repr, value))
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
