"""The datasets and protocols that the training experiments share."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import graphflow as gf

_load = functools.cache(gf.data.load)


@dataclasses.dataclass(frozen=True)
class Task:
    data: str
    splits: str

    @property
    def name(self) -> str:
        return self.data + "-random" * (self.splits == "random")

    @property
    def count(self) -> int:
        return 20 if self.splits == "random" else 10

    @property
    def is_small(self) -> bool:
        return self.data in ("texas", "wisconsin", "cornell")

    @property
    def is_headline(self) -> bool:
        return self.splits == "geom-gcn"

    def train(
        self, model: str | gf.models.Model, num_splits: int | None = None
    ) -> gf.training.Result:
        """Random splits are drawn on the largest component."""
        return gf.train(
            model,
            _load(self.data),
            self.splits,
            num_splits=num_splits or self.count,
            largest_component=self.splits == "random",
            progress=False,
        )


TASKS = {
    task.name: task
    for splits, names in {
        "geom-gcn": ["texas", "wisconsin", "cornell", "cora", "citeseer", "actor"],
        "platonov": ["chameleon-filtered", "squirrel-filtered", "minesweeper"],
        "random": ["cora", "citeseer"],
    }.items()
    for task in (Task(name, splits) for name in names)
}


def tasks_for(model: str, names: Iterable[str]) -> list[Task]:
    """Random splits are for the models whose published figures use them."""
    for name in set(names) - TASKS.keys():
        raise ValueError(f"There is no task {name!r}; choose from {', '.join(TASKS)}.")
    on_random = model in ("gcn", "grand-l", "grand-nl", "grand-nl-rw")
    return [
        TASKS[name] for name in names if on_random or TASKS[name].splits != "random"
    ]


def scores(result: gf.training.Result) -> dict[str, Any]:
    """A cell for `gf.sweep`, with one score per split."""
    return {
        "validation": [run.validation for run in result.runs],
        "test": [run.test for run in result.runs],
        "ok": not result.diverged,
        "status": "diverged" if result.diverged else "ok",
    }
