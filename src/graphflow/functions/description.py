"""Telling one function from another, so that stored results are not mixed up."""

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import hashlib
import inspect
import os
import re
import types
from collections.abc import ItemsView, KeysView, Mapping, Sequence, ValuesView
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from graphflow.functions import reflection
from graphflow.functions.contents import contents, generator_state, transformations
from graphflow.keys import without_key_type

# The entries of a larger container are not named one by one.
_MOST_NAMED = 64
_MOST_NESTED_LIBRARY_OBJECTS = 8
# Values without public attributes, which their text describes in full.
_PRINTED = (
    *(enum.Enum, range, slice, complex, np.dtype, decimal.Decimal, fractions.Fraction),
    *(datetime.date, datetime.time, datetime.timedelta),
)


def describe_function(fn: Any) -> dict[str, Any]:
    """A function's code and all that it captures, as numbers and digests by name.

    The user's own functions and objects count in full. Those of libraries count with
    their closures and public attributes. Text is digested, since it may be a secret.

    >>> describe_function(functools.partial(round, ndigits=2))
    {'ndigits': 2, 'function': 'round'}
    """
    (description := _Description(keep_text=False)).add("", fn)
    return description.facts


def describe_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """The same for values by name, with text as it is."""
    (description := _Description(keep_text=True)).add_each("", values)
    return description.facts


def captured_generators(fn: Any) -> dict[str, Any]:
    """The generators of random numbers among what a function captures, by name."""
    (description := _Description(keep_text=False)).add("", fn)
    return {name: x for name, x in description.seen.values() if generator_state(x)}


@dataclasses.dataclass
class _Description:
    keep_text: bool
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)
    seen: dict[int, tuple[str, Any]] = dataclasses.field(default_factory=dict)
    """Holding each object keeps its id from being reused."""

    def note(self, name: str, fact: Any) -> None:
        name = name or "function"
        while name in self.facts:
            name += "'"
        self.facts[name] = fact

    def add_each(self, owner: str, values: Mapping[Any, Any], depth: int = 0) -> None:
        for name, value in values.items():
            self.add(f"{owner}.{name}" if owner else str(name), value, depth)

    def add(self, name: str, value: Any, depth: int = 0) -> None:
        """`depth` counts the objects of libraries that contain the value."""
        if isinstance(value, np.inexact) and not isinstance(value, float):
            value = np.asarray(value) if value.itemsize < 8 else repr(value)
        elif isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, re.Pattern):  # Its own text is cut short.
            value = f"{value.pattern!r} with flags {value.flags}"
        if isinstance(value, str | os.PathLike | bytes | bytearray):
            self.note(name, str(value) if self.keep_text else _digest(str(value)))
        elif isinstance(value, _PRINTED):
            self.note(name, str(value))
        elif isinstance(value, int | float | None):
            self.note(name, value)
        elif isinstance(value, np.ndarray | jax.Array):
            self._add_array(name, value)
        elif isinstance(value, tuple):
            self._add_sequence(name, value, depth)
        elif id(value) in self.seen:
            self.note(name, f"the same as {self.seen[id(value)][0] or 'function'}")
        else:
            self.seen[id(value)] = name, value
            self._add_object(name, value, depth)

    def _add_object(self, name: str, value: Any, depth: int) -> None:
        if isinstance(value, functools.partial):
            positional = {f"argument {k}": x for k, x in enumerate(value.args)}
            self.add_each(name, positional | value.keywords, depth)
            self.add(name, value.func, depth)
        elif inspect.ismethod(value):
            self.add_each(name, {"self": value.__self__}, depth)
            self.add(name, value.__func__, depth)
        elif inspect.isfunction(value) and reflection.is_users(
            value.__code__.co_filename
        ):
            self.note(name, f"{value.__name__}, code {_digest(value.__code__)}")
            self.add_each(name, reflection.captured(value) | vars(value))
        elif inspect.isclass(value) or inspect.ismodule(value):
            self.note(name, value.__name__)
            self.add_each(
                name, reflection.members(value) if inspect.isclass(value) else {}
            )
        elif callable(value) and hasattr(value, "__wrapped__"):
            self.add(name, value.__wrapped__, depth)
            if how := transformations(value):
                self.note(f"{name or 'function'}.wrapper", _digest(how))
        elif isinstance(value, collections.defaultdict):
            self.add(name, (value.default_factory, dict(value)), depth)
        elif isinstance(value, Mapping) and 0 < len(value) <= _MOST_NAMED:
            self.add_each(name, value, depth)
        elif isinstance(value, Mapping):
            self._add_sequence(name, [*value, *value.values()], depth)
        elif isinstance(value, set | frozenset):
            self._add_sequence(name, sorted(value, key=repr), depth)
        elif isinstance(value, list | collections.deque):
            self._add_sequence(name, value, depth)
        elif isinstance(value, ValuesView | KeysView | ItemsView):
            self._add_sequence(name, list(value), depth)
        else:
            self._add_opaque(name, value, depth)

    def _add_opaque(self, name: str, value: Any, depth: int) -> None:
        if inspect.isfunction(value):
            self.note(name, value.__code__.co_qualname)
            self.add_each(name, reflection.closure(value), depth)
        elif inspect.isbuiltin(value) or isinstance(value, np.ufunc | jnp.ufunc):
            self.note(name, value.__name__)  # type: ignore[union-attr]
            if not inspect.ismodule(owner := getattr(value, "__self__", None)):
                self.add_each(name, {"self": owner}, depth)
        else:
            self.add(name, kind := type(value))
            is_open = reflection.is_users_class(kind) or dataclasses.is_dataclass(kind)
            if is_open or depth < _MOST_NESTED_LIBRARY_OBJECTS:
                self.add_each(name, contents(value), depth + (not is_open))

    def _add_sequence(self, name: str, values: Sequence[Any], depth: int = 0) -> None:
        if reflection.is_users_class(type(values)):
            self.add(name, type(values))
        kinds = set(map(type, values))
        if len(values) > _MOST_NAMED:
            if not kinds <= {int, float, str, bool}:
                inner = _Description(self.keep_text, seen=self.seen)
                inner.add_each(name, dict(enumerate(values)), depth)
                values = list(inner.facts.items())
            self.note(name, _digest(list(values)))
        elif kinds <= (
            {int, float, bool, str} if self.keep_text else {int, float, bool}
        ):
            self.note(name, list(values))
        else:
            self.add_each(name, dict(enumerate(values)), depth)

    def _add_array(self, name: str, array: Any) -> None:
        if isinstance(array, np.ma.MaskedArray):
            self.add_each(name, {"mask": np.ma.getmaskarray(array)})
        array = np.asarray(without_key_type(array))
        if array.dtype.kind in "OT":
            return self._add_sequence(name, array.ravel().tolist())
        content = hashlib.sha256(array.ravel().view(np.uint8).data).hexdigest()[:16]
        self.note(name, f"{array.dtype}{list(array.shape)}, {content}")


def _digest(value: Any) -> str:
    """Independent of line numbers, addresses and the order of sets."""
    if isinstance(value, types.CodeType):
        parameters = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
        constants = [*map(_digest, value.co_consts)]
        value = value.co_code, value.co_names, parameters, constants
    elif isinstance(value, frozenset):
        value = sorted(map(repr, value))
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
