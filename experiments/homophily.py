"""Every model, with its Cora preset, across the homophily of syn-cora."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from tasks import padded, scores

import graphflow as gf
from graphflow.cli.common import application, cache_compiled_programs, run

app = application("homophily.py", __doc__)


@app.default
def homophily(
    *,
    model: Sequence[str] = gf.models.NAMES,
    homophily: Sequence[float] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
    num_splits: int = 2,
    out: Path = Path("results/homophily"),
) -> None:
    """
    Args:
        model: The models to train.
        homophily: Which syn-cora graphs to use.
        num_splits: Random splits: a quarter trains, a quarter validates, half tests.
        out: The folder for results.csv and the figure.
    """
    cache_compiled_programs()
    datasets = {h: gf.data.load(f"syn-cora-{h:.1f}") for h in homophily}
    most = max(
        data.graph.num_edges + data.graph.num_nodes for data in datasets.values()
    )

    def train(model: str, homophily: float) -> dict[str, Any]:
        data = padded(datasets[homophily], most)
        nodes, classes = len(datasets[homophily].labels), data.num_classes
        splits = gf.data.random_splits(
            data, num_splits, 0, nodes // (4 * classes), nodes // 2
        )
        return scores(
            gf.train(gf.models.preset(model, "cora"), data, splits, progress=False)
        )

    grid = {"model": model, "homophily": homophily}
    settings = {"num_splits": num_splits}
    results = gf.sweep(train, grid, out, dims="split", settings=settings)
    table = results.test.mean("split").assign_attrs(long_name="test accuracy (%)")
    ax = Figure(figsize=(6.5, 1.5 + 0.3 * len(model)), layout="constrained").subplots()
    gf.plot.heatmap(table, "homophily", "model", log=False, ax=ax)
    gf.plot.save({"homophily": ax.figure}, out)
    print(table.to_pandas().round(1))


if __name__ == "__main__":
    run(app)
