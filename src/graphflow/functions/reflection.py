"""What a function or a class refers to, and whether the user or a library wrote it."""

import contextlib
import dis
import importlib.util
import inspect
import os
import site
import sys
import sysconfig
import types
from pathlib import Path
from typing import Any

_LIBRARIES = (
    "<frozen",
    "<class 'networkx",  # It compiles its functions at their first call.
    f"{Path(__file__).parents[1]}{os.sep}",
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)


def captured(fn: types.FunctionType) -> dict[str, Any]:
    codes = [fn.__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
    found = closure(fn)
    for op in (op for code in codes for op in dis.get_instructions(code)):
        if op.opname == "LOAD_GLOBAL" and op.argval in fn.__globals__:
            found[op.argval] = fn.__globals__[op.argval]
        elif op.opname == "IMPORT_NAME":
            found |= _import_if_users(op.argval, fn.__globals__.get("__package__"))
    # Of the user's modules, whatever the code names.
    names = dict.fromkeys(name for code in codes for name in code.co_names)
    entries, visited = list(found.items()), set()
    for path, module in entries:
        if _is_users_module(module) and module not in visited:
            visited.add(module)
            entries += [
                (f"{path}.{n}", vars(module)[n]) for n in names if n in vars(module)
            ]
    return dict(entries)


def closure(fn: types.FunctionType) -> dict[str, Any]:
    parameters = inspect.signature(fn, follow_wrapped=False).parameters.values()
    values = {p.name: p.default for p in parameters if p.default is not p.empty}
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is not assigned yet.
            values[name] = cell.cell_contents
    return values


def _import_if_users(name: str, package: str | None) -> dict[str, Any]:
    """A module that the function imports as it runs, by either kind of import."""
    for full in filter(None, (name, package and f"{package}.{name}".rstrip("."))):
        with contextlib.suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(full.partition(".")[0])
            places = (
                [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
            )
            if any(map(is_users, places)):
                return {full: importlib.import_module(full)}
    return {}


def members(kind: type) -> dict[str, Any]:
    """The methods and constants of the user's classes."""
    found = {}
    for base in filter(is_users_class, reversed(kind.__mro__)):
        for name, member in vars(base).items():
            for holder in "fget", "func", "__func__":
                member = getattr(member, holder, member)
            is_written = inspect.isfunction(member) and name != "__annotate_func__"
            if is_written or not name.startswith(("__", "_abc")):
                found[name] = member
    return found


def is_users(file: str | None) -> bool:
    return file not in (None, "built-in", "frozen") and not str(file).startswith(
        _LIBRARIES
    )


def _is_users_module(module: Any) -> bool:
    known = vars(module) if type(module) is types.ModuleType else {}
    return is_users(
        known.get("__file__") or next(iter(known.get("__path__", ())), None)
    )


def is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is None or kind.__module__ == "__main__" or _is_users_module(module)
