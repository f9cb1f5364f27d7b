"""graphflow train"""

from json import dumps
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import graphflow as gf
from graphflow.cli.common import cache_compiled_programs, fail


def train(
    *,
    model: str,
    data: str,
    splits: str | None = None,
    num_splits: int | None = None,
    largest_component: bool = False,
    seeds: int = 1,
    seed: int = 0,
    metric: Literal["accuracy", "roc_auc"] | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    out: Path | None = None,
    workers: int | None = None,
    json: bool = False,
) -> None:
    """Train a node classifier on every split, and report its test scores in percent.

    Args:
        model: mlp, gcn, gat, grand-l, grand-nl, blend, blend-knn, graphcon-gcn,
            graphcon-gat, graphcon-tran, acmp-gcn, acmp-gat, graff or graff-nl.
        data: A named dataset, such as cora or texas.
        splits: public, geom-gcn, platonov or random (20 labels per class).
        num_splits: Use only the first few splits, or draw this many random ones.
        largest_component: Keep only the largest connected component.
        seeds: Initialisations per split.
        seed: The first of them, and the seed of random splits.
        metric: By default roc_auc for two classes, and accuracy for more.
        settings: Changes to the preset, as in --set epochs=50 time=2.5.
        out: A folder for checkpoints and results.json. The same command resumes.
        workers: Runs at a time.
        json: Print the whole result as JSON.
    """
    cache_compiled_programs()
    result = gf.train(
        model,
        data,
        splits,
        num_splits=num_splits,
        largest_component=largest_component,
        seeds=seeds,
        seed=seed,
        metric=metric,
        out=out,
        workers=workers,
        settings=dict(map(_setting, settings or [])),
    )
    print(dumps(result.to_dict(), indent=2) if json else result)
    if result.diverged:
        fail(f"{result.diverged} runs diverged. Take more steps, or learn more slowly.")


def _setting(assignment: str) -> tuple[str, Any]:
    name, equals, text = assignment.partition("=")
    if not equals:
        raise ValueError(f"--set takes NAME=VALUE, not {assignment!r}.")
    return name.replace("-", "_"), _value(text.strip().lower())


def _value(text: str) -> Any:
    for number in int, float:
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text, text)
