"""Search each model's settings on validation data, with Optuna."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.distributions import CategoricalDistribution as Choice
from optuna.distributions import FloatDistribution as Range
from tasks import TASKS, Task, tasks_for

import graphflow as gf
from graphflow.cli.common import application, cache_compiled_programs, run
from graphflow.files import write_atomically

app = application("search.py", __doc__)

Space = dict[str, BaseDistribution]

# Every search starts from a guess for its kind of data.
HOMOPHILIC = dict(
    learning_rate=0.01, weight_decay=0.005, input_dropout=0.6, dropout=0.4, time=4.0
)
HETEROPHILIC = dict(
    learning_rate=0.005, weight_decay=0.005, input_dropout=0.4, dropout=0.3, time=1.0
)
FEW_FEATURES = dict(
    learning_rate=0.03, weight_decay=1e-5, input_dropout=0.0, dropout=0.05, time=2.0
)
GUESSES = {"cora": HOMOPHILIC, "citeseer": HOMOPHILIC, "minesweeper": FEW_FEATURES}
COEFFICIENTS = dict(gamma=1.0, alpha=1.0, beta=1e-3, delta=1e-3, threshold=0.01)


def space(name: str, task: Task) -> Space:
    """Floats are free. Each combination of the other choices costs a compilation."""
    model, plain = gf.models.preset(name), task.data == "minesweeper"
    choices: Space = {
        "learning_rate": Range(1e-3, 5e-2, log=True),
        "weight_decay": Range(
            1e-6 if plain else 1e-4, 1e-3 if plain else 0.1, log=True
        ),
        "input_dropout": Range(0, 0.1 if plain else 0.8),
        "dropout": Range(0, 0.3 if plain else 0.8),
    }
    if isinstance(model, gf.models.Continuous):
        choices["time"] = Range(0.3, 5)
    if isinstance(model, gf.models.GraphCON):
        choices |= {"gamma": Range(0, 2), "alpha": Range(0, 2), "time": Range(0.3, 4)}
        if task.data in ("cora", "citeseer"):
            choices |= {
                "nonlinear": Choice([False]),
                "steps": Choice([6]),
                "time": Range(2, 6),
            }
    if isinstance(model, gf.models.ACMP):
        choices |= {
            "beta": Range(1e-4, 0.5, log=True),
            "delta": Range(1e-4, 1e-2, log=True),
            "solver": Choice(["euler"]),
            "time": Range(0.3, 4),
        }
    if isinstance(model, gf.models.GRAND) and model.solver == "exponential":
        choices["time"] = Choice(
            [4.0 if task.data in ("cora", "citeseer", "minesweeper") else 1.0]
        )
    if name == "grand-l" and task.splits == "random":
        choices |= {
            "time": Choice([18.0 if task.data == "cora" else 8.0]),
            "over": Choice(["outgoing", "incoming"]),
            "optimizer": Choice(["adamax" if task.data == "cora" else "adam"]),
            "look_ahead": Choice([3]),
        }
    if name == "grand-nl-rw":
        choices |= {"threshold": Range(2e-3, 0.1, log=True), "time": Range(1, 8)}
    if name == "graff":
        choices |= graff_space(task)
    elif task.data in ("actor", "squirrel-filtered", "minesweeper"):
        choices["width"] = Choice([32])
    if name != "graff" or task.is_small:
        choices["patience"] = Choice([50])
    return choices


def graff_space(task: Task) -> Space:
    choices: Space = {"self_loops": Choice([True, False]), "epochs": Choice([300])}
    if not task.is_headline:
        return choices
    choices |= {
        "averaging": Choice([0.9 if task.is_small else 0.95]),
        "learning_rate": Range(3e-3, 3e-2, log=True),
        "weight_decay": Range(1e-3, 0.06, log=True),
        "input_dropout": Range(0.2, 0.7),
        "dropout": Range(0.2, 0.8),
        "time": Range(1, 5),
    }
    if task.data in ("cora", "citeseer"):
        wide = {"width": Choice([128]), "steps": Choice([6])}
        return choices | wide | {"input_dropout": Range(0.6, 0.9), "time": Range(1, 7)}
    if task.is_small:
        choices |= {"width": Choice([256]), "encoder_blocks": Choice([2])}
    return choices | {"self_loops": Choice([True])}


def sustained(result: gf.training.Result, epochs: int = 20) -> float:
    """The best validation score held over some epochs, which luck inflates less."""
    window = np.full(epochs, 100 / epochs)
    best = (
        np.convolve(run.history[:, 1], window, "valid").max() for run in result.runs
    )
    return float(np.mean(list(best)))


def budget(name: str, task: Task) -> tuple[int, int]:
    """Trials, and splits per trial."""
    if name == "graff":
        return (16, 10) if task.is_small else (14, 4) if task.is_headline else (6, 1)
    if name == "grand-l" and task.splits == "random":
        return 16, 4
    if name == "grand-nl-rw":
        return 8, 2
    return (8, 4) if task.is_small else (3, 1)


def best_settings(
    name: str, task: Task, trials: int | None, out: Path
) -> dict[str, Any]:
    choices, (default_trials, num_splits) = space(name, task), budget(name, task)
    sampler = optuna.samplers.TPESampler(n_startup_trials=4, multivariate=True, seed=0)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    guess = GUESSES.get(task.data, HETEROPHILIC) | COEFFICIENTS
    guess |= {key: c.choices[0] for key, c in choices.items() if isinstance(c, Choice)}
    study.enqueue_trial({key: guess[key] for key in choices})
    for _ in range(trials or default_trials):
        trial = study.ask(choices)
        settings = {
            k: float(f"{v:.3g}") if isinstance(v, float) else v
            for k, v in trial.params.items()
        }
        result = task.train(gf.models.preset(name).replace(**settings), num_splits)
        trial.set_user_attr("settings", settings)
        value = sustained(result) if "averaging" in choices else result.validation_mean
        study.tell(trial, 0 if result.diverged else value)
    table = study.trials_dataframe(("number", "value", "params")).to_csv(index=False)
    write_atomically(out / f"{name}_{task.name}.csv", table.encode())
    print(f"{name} on {task.name}: validation {study.best_value:.2f}", flush=True)
    return study.best_trial.user_attrs["settings"]


@app.default
def search(
    *,
    model: Sequence[str] = gf.models.NAMES,
    task: Sequence[str] = tuple(TASKS),
    trials: int | None = None,
    out: Path = Path("results/search"),
) -> None:
    """Write the winners to presets.json, in the form that graphflow.models ships.

    A model and task that the file already holds are skipped, so the search resumes.

    Args:
        model: The models to tune.
        task: The datasets with their splits.
        trials: Trials per search, instead of the budget that the shipped presets had.
        out: The folder for presets.json and a table of each search's trials.
    """
    cache_compiled_programs()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    out.mkdir(parents=True, exist_ok=True)
    path = out / "presets.json"
    presets = json.loads(path.read_bytes()) if path.exists() else {}
    for name in model:
        for each in tasks_for(name, task):
            key = gf.models.preset_key(each.data, each.splits)
            if key not in presets.setdefault(name, {}):
                presets[name][key] = best_settings(name, each, trials, out)
                write_atomically(path, json.dumps(presets, indent=1).encode())


if __name__ == "__main__":
    run(app)
