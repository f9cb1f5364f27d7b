"""What each cell gave, and the labelled dataset that the cells make together."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from graphflow.solvers.solution import Status
from graphflow.sweeps.grid import VERDICT, Axes, cells, describe

CellFunction = Callable[..., Mapping[str, Any]]
Finished = dict[int, "Outcome"]  # By position in the grid.
Names = str | Sequence[str]
Shapes = dict[str, tuple[int, ...]]

_STATUS_TEXT = {status: status.name.lower().replace("_", " ") for status in Status}


@dataclasses.dataclass(frozen=True)
class Outcome:
    ok: bool
    status: str
    values: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, returned: Any) -> "Outcome":
        if not isinstance(returned, Mapping):
            raise TypeError(
                "The swept function must return a dict of arrays, not a "
                f"{type(returned).__name__}."
            )
        values = {name: _as_array(name, value) for name, value in returned.items()}
        ok = bool(np.all(values.pop("ok", True)))
        statuses = np.ravel(values.pop("status", "ok")).tolist()
        texts = (str(_STATUS_TEXT.get(status, status)) for status in statuses)
        text = next((text for text in texts if text != "ok"), "ok")
        return cls(ok, "failed" if text == "ok" and not ok else text, values)

    @property
    def shapes(self) -> Shapes:
        return {name: value.shape for name, value in self.values.items()}


@dataclasses.dataclass(frozen=True)
class Layout:
    """The names of a sweep's axes and of the trailing dimensions of its outputs."""

    axes: Axes
    dims: Names | Mapping[str, Names]
    coords: Mapping[str, Any]

    def dims_of(self, shapes: Shapes) -> dict[str, tuple[str, ...]]:
        """Each output's trailing dimensions. Raises if names or sizes clash."""
        dims = {name: self._trailing(name, shape) for name, shape in shapes.items()}
        sizes = {dim: len(values) for dim, values in self.coords.items()}
        for name, shape in shapes.items():
            for dim, size in zip(dims[name], shape, strict=True):
                if sizes.setdefault(dim, size) != size:
                    raise ValueError(
                        f"Dimension {dim!r} has length {size} in {name!r}, but "
                        f"{sizes[dim]} elsewhere."
                    )
        names = [*self.axes, *VERDICT, *shapes, *sizes]
        for name in (name for name in names if names.count(name) > 1):
            raise ValueError(
                f"The name {name!r} is used twice: axes, outputs and dimensions need "
                "names of their own."
            )
        return dims

    def dataset(self, outcomes: Sequence[Outcome]) -> xr.Dataset:
        """`outcomes` follow the order of `cells(axes)`."""
        model = max(outcomes, key=lambda outcome: (outcome.ok, len(outcome.values)))
        columns = {
            name: (dims, _stack(name, like=model.values[name], outcomes=outcomes))
            for name, dims in self.dims_of(model.shapes).items()
        }
        for name in VERDICT:
            columns[name] = (), np.array([getattr(each, name) for each in outcomes])
        grid_shape = tuple(map(len, self.axes.values()))
        variables = {
            name: ((*self.axes, *dims), stack.reshape(grid_shape + stack.shape[1:]))
            for name, (dims, stack) in columns.items()
        }
        labels = {name: (name, _labels(values)) for name, values in self.axes.items()}
        coords = {dim: np.asarray(values) for dim, values in self.coords.items()}
        return xr.Dataset(variables, labels | coords)

    def _trailing(self, name: str, shape: tuple[int, ...]) -> tuple[str, ...]:
        given = self.dims.get(name, ()) if isinstance(self.dims, Mapping) else self.dims
        given = (given,) if isinstance(given, str) else tuple(given)
        # Unnamed dimensions are shared where position and length agree.
        unnamed = tuple(f"dim{k}_{size}" for k, size in enumerate(shape))
        return given[: len(shape)] + unnamed[len(given) :]


class ShapeError(ValueError):
    """Two cells returned different outputs. `finished` holds the cells before that."""

    finished: xr.Dataset


class Collector:
    """Checks each outcome as it arrives, so that a mistake stops the sweep early."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.cells = layout, cells(layout.axes)
        self.outcomes = [Outcome(False, "not run")] * len(self.cells)
        self.first: int | None = None

    def add(self, finished: Finished) -> None:
        for position, outcome in finished.items():
            if outcome.ok:
                self._check(position, outcome.shapes)
            self.outcomes[position] = outcome

    def dataset(self) -> xr.Dataset:
        return self.layout.dataset(self.outcomes)

    def _check(self, position: int, shapes: Shapes) -> None:
        if self.first is None:
            self.layout.dims_of(shapes)
            self.first = position
        elif shapes != (expected := self.outcomes[self.first].shapes):
            error = ShapeError(
                f"The cell {describe(self.cells[position])} returned the shapes "
                f"{shapes}, but {describe(self.cells[self.first])} returned "
                f"{expected}. Pad or summarise the outputs. The cells before it are in "
                "this error's `finished`."
            )
            error.finished = self.dataset()
            raise error


def _as_array(name: str, value: Any) -> np.ndarray:
    array = np.array(value)  # A copy, since the function may reuse its buffers.
    if array.dtype.kind in "OSMm":
        raise TypeError(
            f"Output {name!r} must be an array, a number or text, not a "
            f"{type(value).__name__}."
        )
    # NumPy cannot store bfloat16 and its kin.
    return array.astype(np.float32) if array.dtype.kind == "V" else array


def _stack(name: str, like: np.ndarray, outcomes: Sequence[Outcome]) -> np.ndarray:
    if like.dtype.kind == "U":
        blank = np.full(like.shape, "")
    else:
        blank = np.full(like.shape, np.nan, np.result_type(like.dtype, 1.0))
    return np.stack([each.values[name] if each.ok else blank for each in outcomes])


def _labels(values: list[Any]) -> np.ndarray:
    """NumPy alone would turn [1, "a"] into text, and tuples into a matrix."""
    is_mixed = None in values
    return pd.Series(values, dtype=object if is_mixed else None).to_numpy()
