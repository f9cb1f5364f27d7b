"""The parts of an object that can decide a result."""

import contextlib
import dataclasses
import pickle
import random
from typing import Any

import jax
import numpy as np

from graphflow.functions import reflection

# Their objects report or synchronise, and differ in every process.
_BYSTANDERS = "logging", "tqdm", "rich", "_io", "threading", "queue", "multiprocessing"

RANDOM_STATE = "random state"
"""The name of the part of a generator that each draw changes."""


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
    if known := _generator(value) or _data(value, package):
        return known
    if not jax.tree_util.all_leaves([value]):
        children, static = jax.tree_util.default_registry.flatten_one_level(value)
        return {"children": list(children), "static": static}
    if not (
        state := getattr(value, "__dict__", {})
    ):  # Objects written in C show their contents only to pickle.
        with contextlib.suppress(TypeError):
            return {"state": value.__reduce_ex__(4)[1:3]}
    return {name: x for name, x in state.items() if not name.startswith("_")}


def _generator(value: Any) -> dict[str, Any]:
    if isinstance(value, np.random.Generator):
        bits: Any = value.bit_generator
        return {"seed": bits.seed_seq.state, RANDOM_STATE: _packed(bits.state)}
    if isinstance(value, np.random.RandomState):
        return {RANDOM_STATE: _packed(value.get_state(legacy=False))}
    if type(value) is random.Random:
        return {RANDOM_STATE: _packed(value.getstate())}
    if type(value).__name__ == "RngCount":  # Of flax.nnx, which is slow to import.
        return {RANDOM_STATE: value[...]}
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
