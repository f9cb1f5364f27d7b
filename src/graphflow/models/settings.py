"""Typed settings that are checked when made, and whose floats never recompile."""

import dataclasses
import difflib
import math
import numbers
import typing
from typing import Any, Literal, Self, dataclass_transform

import jax


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """A frozen dataclass and a pytree: `float` fields are leaves, the others static.

    Numbers must be at least 0, whole ones at least 1, and rates below 1.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        leaves = [field.name for field in fields if field.type is float]
        static = [field.name for field in fields if field.type is not float]

        def flatten(self: Settings) -> tuple[tuple, tuple]:
            values = lambda names: tuple(getattr(self, name) for name in names)
            return values(leaves), values(static)

        def unflatten(static_values: tuple, leaf_values: Any) -> Settings:
            self = object.__new__(cls)  # Tracers cannot be checked.
            vars(self).update(
                zip(static + leaves, [*static_values, *leaf_values], strict=True)
            )
            return self

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def __post_init__(self) -> None:
        for field in self._fields():
            value = getattr(self, field.name)
            if expected := _complaint(field.name, field.type, value):
                raise ValueError(f"{field.name} must be {expected}, not {value!r}.")
            if field.type in (int, float):
                vars(self)[field.name] = field.type(value)

    def to_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in self._fields()}

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed. An unknown one raises."""
        known = self.to_dict()
        for name in changes.keys() - known.keys():
            close = ", ".join(difflib.get_close_matches(name, known) or known)
            raise ValueError(
                f"{type(self).__name__} has no setting {name!r}; try {close}."
            )
        return type(self)(**known | changes)

    def _fields(self) -> list[dataclasses.Field]:
        return [field for field in dataclasses.fields(self) if field.init]  # type: ignore[arg-type]


def _complaint(name: str, kind: Any, value: Any) -> str | None:
    if typing.get_origin(kind) is Literal:
        choices = typing.get_args(kind)
        return None if value in choices else f"one of {', '.join(map(str, choices))}"
    if kind is bool:
        return None if isinstance(value, bool) else "true or false"
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if kind is int:
        whole = is_number and isinstance(value, numbers.Integral)
        return None if whole and value >= 1 else "a whole number, at least 1"
    if kind is float:
        limit = 1 if name.endswith(("dropout", "averaging")) else math.inf
        return None if is_number and 0 <= value < limit else f"a number in [0, {limit})"
    return None
