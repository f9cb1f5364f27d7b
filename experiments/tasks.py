"""The datasets and protocols of the accuracy table."""

import dataclasses
import functools
from collections.abc import Iterable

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
    def is_small(self) -> bool:
        return self.data in ("texas", "wisconsin", "cornell")

    @property
    def is_headline(self) -> bool:
        return self.splits == "geom-gcn"

    def train(
        self, model: str | gf.models.Model, num_splits: int | None = None
    ) -> gf.training.Result:
        """Ten fixed splits, or twenty random ones of the largest component."""
        is_random = self.splits == "random"
        return gf.train(
            model,
            _load(self.data),
            self.splits,
            num_splits=num_splits or (20 if is_random else 10),
            largest_component=is_random,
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


def tasks_named(names: Iterable[str]) -> list[Task]:
    for name in set(names) - TASKS.keys():
        raise ValueError(f"There is no task {name!r}; choose from {', '.join(TASKS)}.")
    return [TASKS[name] for name in names]
