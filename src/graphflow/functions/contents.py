"""The parts of an object that can decide a result."""

import dataclasses
import functools
import inspect
import pickle
import random
from typing import Any

import jax
import numpy as np

from graphflow.functions import reflection

# Their objects report or synchronise, and differ in every process.
_BYSTANDERS = "logging", "tqdm", "rich", "_io", "threading", "queue", "multiprocessing"

_TRANSFORMERS = "jax", "equinox", "flax"
# What `from random import gauss` reaches. It may well be seeded in the function.
_GLOBAL_GENERATORS = random.random.__self__, np.random.random.__self__  # type: ignore[attr-defined]


def contents(value: Any) -> dict[str, Any]:
    """All attributes of the user's objects, and the public ones of libraries'."""
    kind, package = type(value), type(value).__module__.partition(".")[0]
    if reflection.is_users_class(kind):
        slots = {n: getattr(value, n, None) for n in getattr(value, "__slots__", ())}
        return slots | getattr(value, "__dict__", {})
    if dataclasses.is_dataclass(value) and (fields := dataclasses.fields(value)):
        return {field.name: getattr(value, field.name, None) for field in fields}
    if package in _BYSTANDERS:
        return {}
    if known := generator_state(value) or _data(value, package):
        return known
    if not jax.tree_util.all_leaves([value]):
        children, static = jax.tree_util.default_registry.flatten_one_level(value)
        return {"children": list(children), "static": static}
    if package in ("operator", "array"):  # They show their contents only to pickle.
        return {"state": value.__reduce_ex__(4)[1]}
    is_cache = lambda n: isinstance(getattr(kind, n, None), functools.cached_property)
    state = getattr(value, "__dict__", {})
    return {n: x for n, x in state.items() if not (n.startswith("_") or is_cache(n))}


def transformations(wrapper: Any) -> list[Any]:
    """What tells `jax.grad(f)` from `f`: the wrappers' names and their plain numbers.

    The rest of a wrapper is caches, which change as it is called.
    """
    found: list[Any] = []
    parts = [wrapper]
    for part in parts:
        is_function = inspect.isfunction(part)
        home = (
            part.__globals__.get("__name__", "")
            if is_function
            else type(part).__module__
        )
        inner: dict[Any, Any] = {}
        if isinstance(part, int | float | None):
            found.append(part)
        elif isinstance(part, tuple):
            inner = dict(enumerate(part))
        elif home.partition(".")[0] in _TRANSFORMERS and is_function:
            found.append(part.__code__.co_qualname)
            inner = reflection.closure(part)
        elif home.partition(".")[0] in _TRANSFORMERS and part is wrapper:
            found.append(type(part).__name__)
            inner = contents(part) if dataclasses.is_dataclass(part) else {}
        parts += [
            x
            for x in inner.values()
            if not (callable(x) and any(x is p for p in parts))
        ]
    return found


def generator_state(value: Any) -> dict[str, Any]:
    """Empty unless the value is a generator of random numbers."""
    if any(value is shared for shared in _GLOBAL_GENERATORS):
        return {}
    if isinstance(value, np.random.Generator):
        bits: Any = value.bit_generator
        return {"seed": bits.seed_seq.state, "state": _packed(bits.state)}
    if isinstance(value, np.random.RandomState):
        return {"state": _packed(value.get_state(legacy=False))}
    if type(value) is random.Random:
        return {"state": _packed(value.getstate())}
    if type(value).__name__ == "RngCount":  # Of flax.nnx, which is slow to import.
        return {"state": value[...]}
    return {}


def _packed(state: Any) -> np.ndarray:
    return np.frombuffer(pickle.dumps(state, protocol=4), np.uint8)


def _data(value: Any, package: str) -> dict[str, Any]:
    """Matrices, graphs and tables, with their labels."""
    if package == "scipy" and hasattr(value, "tocoo"):
        matrix = value.tocoo()
        return {"shape": matrix.shape, "indices": matrix.coords, "entries": matrix.data}
    if package == "networkx" and hasattr(value, "edges"):
        nodes, edges = list(value.nodes.data()), list(value.edges.data())
        return {"graph": value.graph, "nodes": nodes, "edges": edges}
    if not hasattr(type(value), "__array__") or package == "flax":
        return {}
    parts = {"values": np.asarray(getattr(value, "detach", lambda: value)())}
    names = {"pandas": ("axes", "dtypes"), "xarray": ("dims", "indexes")}
    return parts | {n: getattr(value, n, None) for n in names.get(package, ())}
