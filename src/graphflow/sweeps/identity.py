"""What can be known of a sweep before it runs, to tell it from another."""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from graphflow.functions import captured_generators, describe_function, describe_values
from graphflow.sweeps.outcomes import Layout


@dataclasses.dataclass
class Identity:
    fn: Callable
    layout: Layout
    settings: Mapping[str, Any] | None
    ignore: Sequence[str]
    traced: Sequence[str]

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        """As it was before the first cell ran, and as it reads back from JSON."""
        coords = self.layout.coords
        record = {
            "axes": list(self.layout.axes),
            "grid": self.layout.axes,
            "coords": {dim: np.asarray(coords[dim]).tolist() for dim in coords},
            "traced": sorted(self.traced),
            "float64": jax.enable_x64.value,
            "matmul precision": jax.default_matmul_precision.value,
            "settings": self._settings(),
        }
        return json.loads(json.dumps(record, default=str))

    def changing(self) -> set[str]:
        """What the sweep itself has changed, such as a counter, is not a setting."""
        then, now = self.record["settings"], self._settings()
        return {k for k in then | now if repr(then.get(k)) != repr(now.get(k))}

    def watch_generators(self) -> Callable[[], None]:
        """A check that raises once a cell has drawn from a generator that all share."""
        found = captured_generators(self.fn) if self.settings is None else {}
        shared = {name: x for name, x in found.items() if not self.ignores(name)}
        state = lambda name: describe_values({name: shared[name]})
        before = {name: state(name) for name in shared}

        def check() -> None:
            for name in (name for name in shared if state(name) != before[name]):
                raise ValueError(
                    f"The cells draw from one generator, {name}, so a resumed sweep or "
                    "another process would repeat its draws. Make it inside the "
                    "function, from a seed in the grid. If it decides nothing, pass "
                    f"ignore={name!r}."
                )

        return check

    def ignores(self, name: str) -> bool:
        return any(
            name == n or name.startswith((f"{n}.", f"{n}'")) for n in self.ignore
        )

    def _settings(self) -> dict[str, Any]:
        if self.settings is None:
            facts = describe_function(self.fn)
        else:
            facts = describe_values(self.settings)
        return {name: fact for name, fact in facts.items() if not self.ignores(name)}
