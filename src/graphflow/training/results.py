"""What training returns."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.special
from flax import nnx
from jaxtyping import Float

from graphflow import data as datasets
from graphflow.files import environment
from graphflow.functions import describe_function
from graphflow.models import Model
from graphflow.training.protocol import Protocol

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True)
class Run:
    """One split and seed, at its best validation epoch. Scores are in percent.

    A run that diverged has NaN scores and logits.
    """

    split: int
    seed: int
    diverged: bool
    validation: float
    test: float
    best_epoch: int
    epochs: int
    time: float | None
    """The stopping time, for a continuous model."""
    logits: Float[np.ndarray, "nodes classes"] = dataclasses.field(repr=False)
    layers: nnx.Dict = dataclasses.field(repr=False)
    history: Float[np.ndarray, "epochs 3"] = dataclasses.field(repr=False)
    """Training loss, validation score (as a fraction) and validation loss."""


@dataclasses.dataclass(frozen=True, repr=False)
class Result:
    """All runs. If any diverged the means are NaN, since the rest would flatter."""

    model: Model
    protocol: Protocol
    runs: list[Run]

    @property
    def test_mean(self) -> float:
        return float(np.mean([run.test for run in self.runs]))

    @property
    def test_std(self) -> float:
        return float(np.std([run.test for run in self.runs]))

    @property
    def validation_mean(self) -> float:
        return float(np.mean([run.validation for run in self.runs]))

    @property
    def diverged(self) -> int:
        return sum(run.diverged for run in self.runs)

    def predictions(self, run: int = 0) -> "pd.DataFrame":
        """One run's class for each node, under the ids and class names of the source.

        `split` says what the node was in that run: only on a test node, or on one in no
        part, is the prediction made without its label. A diverged run predicts nothing.
        """
        data, chosen = self.protocol.data, self.runs[run]
        probabilities = scipy.special.softmax(chosen.logits, axis=1)
        masks = self.protocol.masks._asdict()
        return datasets.node_table(
            data,
            label=data.name_classes(data.labels),
            split=np.select(
                [mask[chosen.split] for mask in masks.values()], [*masks], ""
            ),
            predicted=data.name_classes(
                np.where(chosen.diverged, -1, probabilities.argmax(1))
            ),
            probability=probabilities.max(1),
        )

    def to_dict(self) -> dict[str, Any]:
        """Scores, protocol, settings and versions, for JSON: NaN becomes None."""

        def values(item: Any, names: Any) -> dict[str, Any]:
            pairs = ((name, getattr(item, name)) for name in names)
            return {
                name: None if x is None or math.isnan(x) else x for name, x in pairs
            }

        shown = [field.name for field in dataclasses.fields(Run) if field.repr]
        return (
            values(self, ["test_mean", "test_std", "validation_mean", "diverged"])
            | describe(self.model, self.protocol)
            | {"runs": [values(run, shown) for run in self.runs]}
            | environment()
        )

    def __repr__(self) -> str:
        protocol, count = self.protocol, len(self.runs)
        outcome = f"test {protocol.metric} {self.test_mean:.2f} ± {self.test_std:.2f}"
        if self.diverged:
            outcome = f"{self.diverged} of {count} runs diverged"
        name, data = type(self.model).__name__, protocol.data.name
        return f"{name} on {data}, {count} runs on {protocol.name} splits: {outcome}"


def describe(model: Model, protocol: Protocol) -> dict[str, Any]:
    """Everything that decides a result."""
    name = lambda x: describe_function(x) if callable(x) else x
    settings = {key: name(value) for key, value in model.to_dict().items()}
    return {"model": type(model).__name__, "settings": settings} | protocol.to_dict()
