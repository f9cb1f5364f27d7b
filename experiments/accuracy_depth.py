"""Accuracy on Cora against depth: layers for GCN, integration time for the others."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from tasks import TASKS, scores

import graphflow as gf
from graphflow.cli.common import application, cache_compiled_programs, run

app = application("accuracy_depth.py", __doc__)


def at_depth(name: str, depth: int) -> gf.models.Model:
    """The model's preset, with nothing but its depth changed."""
    few_labels = gf.models.preset(name, "cora", "random")
    is_tuned = few_labels != gf.models.preset(name)
    model = few_labels if is_tuned else gf.models.preset(name, "cora")
    if not isinstance(model, gf.models.Continuous):
        return model.replace(depth=depth)
    steps = {"steps": depth} if model.solver in ("euler", "rk4") else {}
    return model.replace(time=depth, look_ahead=1, **steps)


@app.default
def accuracy_depth(
    *,
    model: Sequence[str] = ("gcn", "grand-l", "graphcon-gcn"),
    depth: Sequence[int] = (2, 4, 8, 16, 32, 64, 128),
    num_splits: int = 3,
    out: Path = Path("results/accuracy-depth"),
) -> None:
    """
    Args:
        model: GCN, or any continuous model.
        depth: Each is trained afresh.
        num_splits: Random splits of the largest component, with 20 labels per class.
        out: The folder for results.csv and the figure.
    """
    cache_compiled_programs()

    def train(model: str, depth: int) -> dict[str, Any]:
        return scores(TASKS["cora-random"].train(at_depth(model, depth), num_splits))

    grid, settings = {"model": model, "depth": depth}, {"num_splits": num_splits}
    results = gf.sweep(train, grid, out, dims="split", settings=settings)
    ax = Figure(figsize=(6, 4), layout="constrained").subplots()
    gf.plot.curves(results.test, "depth", "model", over="split", log=False, ax=ax)
    ax.set(xscale="log", ylabel="test accuracy (%)")
    ax.set_xticks(depth, map(str, depth))
    ax.minorticks_off()
    gf.plot.save({"accuracy_depth": ax.figure}, out)
    print(results.test.mean("split").to_pandas().round(1))


if __name__ == "__main__":
    run(app)
