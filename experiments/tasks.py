"""The datasets and protocols that the training experiments share."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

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


def noisy_ssbm(
    nodes: int, count: int, p: float, q: float, gap: float, seed: int
) -> tuple[gf.data.Dataset, gf.data.Splits]:
    """Two classes, `gap` deviations apart in one of 16 features, and `count` splits."""
    data = gf.data.ssbm(nodes, 2, p, q)
    features = np.random.default_rng(seed).normal(size=(nodes, 16)).astype(np.float32)
    features[:, 0] += gap * (data.labels - 0.5)
    data = dataclasses.replace(data, features=features)
    return data, gf.data.random_splits(data, count, 0, nodes // 8, nodes // 2)


def padded(data: gf.data.Dataset, num_edges: int) -> gf.data.Dataset:
    """Graphs of one size share each model's compiled program."""
    graph = gf.pad(data.graph.add_self_loops(), num_edges=num_edges)
    features = np.asarray(graph.pad_nodes(data.features))
    labels = np.asarray(graph.pad_nodes(data.labels, -1))
    return dataclasses.replace(
        data, graph=graph, features=features, labels=labels, splits={}
    )


def scores(result: gf.training.Result) -> dict[str, Any]:
    """A cell for `gf.sweep`, with one score per split."""
    return {
        "validation": [run.validation for run in result.runs],
        "test": [run.test for run in result.runs],
        "ok": not result.diverged,
        "status": "diverged" if result.diverged else "ok",
    }
