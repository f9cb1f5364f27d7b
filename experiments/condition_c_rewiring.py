"""Does rewiring toward condition C help? A GCN is trained before and after."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import condition_c_graphs
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from tasks import padded

import graphflow as gf
from graphflow.cli.common import application, cache_compiled_programs, run

STRENGTHS = 0.25, 0.5, 1.0
REWIRINGS = "original", *(f"strength {strength:g}" for strength in STRENGTHS), "oracle"
MEASURES = {
    "distance": "distance from condition C",
    "nc1": "NC1 of the test nodes' logits",
    "test": "test accuracy (%)",
}

app = application("condition_c_rewiring.py", __doc__)


def compare(graph: str, num_splits: int, nodes: int) -> dict[str, Any]:
    data, splits = condition_c_graphs.load(graph, num_splits, nodes)
    model, n = gf.models.preset("gcn", data.name, "geom-gcn"), len(data.labels)
    # Room for self-loops and all new edges, so that one compiled program serves.
    room = data.graph.num_edges + n * (data.num_classes + 2)

    def train(rewired: gf.Graph, split: int) -> tuple[Any, list[float]]:
        grown = padded(dataclasses.replace(data, graph=rewired), room)
        masks = gf.data.Splits(*(np.append(mask[split], False) for mask in splits))
        (found,) = gf.train(
            model, grown, masks, seed=split, metric="accuracy", progress=False
        ).runs
        same_size = gf.pad(rewired, num_edges=room)
        distance = gf.theory.condition_c_distance(same_size, grown.labels)
        nc1 = gf.metrics.nc1(found.logits, grown.labels, mask=masks.test)
        return found.logits[:n], [distance, nc1, found.test, found.validation]

    def measure(split: int) -> list[list[float]]:
        logits, before = train(data.graph, split)
        rewire = functools.partial(
            gf.rewiring.toward_condition_c, data.graph, logits, data.labels, seed=split
        )
        changes = [rewire(splits.train[split], strength=s) for s in STRENGTHS]
        oracle = rewire(np.ones(n, bool))
        return [before, *(train(c.graph, split)[1] for c in [*changes, oracle])]

    values = np.array([measure(split) for split in range(num_splits)])
    return dict(zip([*MEASURES, "validation"], np.moveaxis(values, 2, 0), strict=True))


def summary(results: xr.Dataset) -> pd.DataFrame:
    """Means over the splits. The strength that validates best is "chosen"."""
    gain = results.test - results.test.sel(rewiring="original", drop=True)
    means = results[[*MEASURES, "validation"]].mean("split")
    validation = means.validation.where(means.rewiring.str.startswith("strength"))
    means["gain"], means["gain_std"] = gain.mean("split"), gain.std("split")
    means["chosen"] = means.rewiring == validation.idxmax("rewiring")
    return means.to_dataframe(["graph", "rewiring"])


def draw(results: xr.Dataset) -> Figure:
    figure = Figure((11, 3.6), layout="constrained")
    for ax, (name, label) in zip(figure.subplots(1, 3), MEASURES.items(), strict=True):
        values = results[name].assign_attrs(long_name=label)
        values = values.assign_coords(rewiring=[m.split()[-1] for m in REWIRINGS])
        gf.plot.curves(
            values, "rewiring", "graph", over="split", log=name == "nc1", ax=ax
        )
        ax.set_xlabel("strength of the rewiring")
        ax.get_legend().remove()
    figure.legend(
        *ax.get_legend_handles_labels(),
        loc="outside upper center",
        ncols=6,
        frameon=False,
    )
    return figure


@app.default
def condition_c_rewiring(
    *,
    graph: Sequence[str] = condition_c_graphs.NAMES,
    num_splits: int = 5,
    quick: bool = False,
    out: Path = Path("results/condition-c-rewiring"),
) -> None:
    """
    Args:
        graph: "ssbm", "ssbm-heterophilic" or named datasets.
        num_splits: Each has its own first model, and so its own rewired graphs.
        quick: One split of an SSBM of 160 nodes.
        out: The folder for results.csv and the figure.
    """
    cache_compiled_programs()
    graph = ["ssbm"] if quick else graph
    settings = {
        "num_splits": 1 if quick else num_splits,
        "nodes": 160 if quick else 1000,
    }
    results = gf.sweep(
        functools.partial(compare, **settings),
        {"graph": graph},
        out,
        dims=["split", "rewiring"],
        coords={"rewiring": list(REWIRINGS)},
        settings=settings,
    )
    gf.plot.save({"condition_c_rewiring": draw(results)}, out)
    print(summary(results).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    run(app)
