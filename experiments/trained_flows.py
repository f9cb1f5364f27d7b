"""Which trained flows over-smooth and which collapse? Each runs far past its depth."""

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from flax import nnx
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from tasks import noisy_ssbm

import graphflow as gf
from graphflow.cli.common import application, cache_compiled_programs, run
from graphflow.fields.base import features_of
from graphflow.models import Continuous, Inputs

MODELS = "heat", "grand-l", "graphcon-gcn", "acmp-gcn", "graff"
LAYERS = 128
TRACES = "trace_within", "trace_between"

app = application("trained_flows.py", __doc__)


def heat(width: int, rngs: nnx.Rngs) -> gf.Field:
    return gf.fields.Heat()


def ssbm(nodes: int, count: int) -> tuple[gf.data.Dataset, gf.data.Splits]:
    """Of mean degree 13."""
    return noisy_ssbm(nodes, count, 25 / nodes, 1.7 / nodes, gap=2, seed=0)


@jax.jit(static_argnames="classes")
def follow(
    model: Continuous, layers: nnx.Dict, inputs: Inputs, labels: jax.Array, classes: int
) -> dict[str, jax.Array]:
    """The traces after each of the model's own steps, continued in float64."""
    widen = lambda x: x.astype(float) if jnp.issubdtype(x.dtype, jnp.floating) else x
    layers, inputs = jax.tree.map(widen, (layers, inputs))
    field = model.field(layers)

    def traces(state: Any) -> gf.metrics.Variability:
        h = features_of(field, state)
        return gf.metrics.class_variances(h, labels, num_classes=classes)

    ts = model.time * (jnp.arange(LAYERS + 1) / model.steps)
    multiple = LAYERS // model.steps + 1
    sol = model.flow(layers, inputs, None, multiple, ts=ts, observe={"traces": traces})
    return dict(zip(TRACES, sol.observed["traces"], strict=True))


def summary(results: xr.Dataset) -> pd.DataFrame:
    """For each graph and model, the verdict of each split, and medians over them."""
    rows = []
    for graph, model in itertools.product(results.graph.values, results.model.values):
        cell = results.sel(graph=graph, model=model)
        within, between = (cell[name].values for name in TRACES)
        verdicts = Counter(
            gf.theory.verdict(*pair) if np.isfinite(pair).all() else "diverged"
            for pair in zip(within, between, strict=True)
        )
        ratio = np.median(within / between, 0)
        rows.append(
            {
                "graph": graph,
                "model": model,
                "test": cell.test.median().item(),
                "ratio at 0": ratio[0],
                "at the trained depth": ratio[int(cell.depth)],
                "at the end": ratio[-1],
                "growth of between": np.median(between[:, -1] / between[:, 0]),
                "verdicts": dict(verdicts),
            }
        )
    return pd.DataFrame(rows)


def plane(results: xr.Dataset) -> Figure:
    """Both traces over their values at t = 0, so that every path starts at (1, 1)."""
    graphs, models = results.graph.values, results.model.values
    figure = Figure((0.6 + 3.5 * len(graphs), 4.2), layout="constrained")
    colours = dict(zip(models, gf.plot.style.COLOURS, strict=False))
    for ax, graph in zip(
        figure.subplots(1, len(graphs), squeeze=False)[0], graphs, strict=True
    ):
        for model, colour in colours.items():
            cell = results.sel(graph=graph, model=model)
            x, y = ((cell[name] / cell[name].isel(layer=0)).values for name in TRACES)
            ax.loglog(x.T, y.T, color=colour, linewidth=1)
            at = int(cell.depth)
            ax.plot(x[:, at], y[:, at], "o", color=colour, markersize=4)
        ax.axline((1, 1), (10, 10), color="0.6", linestyle=":", linewidth=1)
        labels = (f"{gf.plot.style.LABELS[name]}, over its start" for name in TRACES)
        ax.set(title=graph, xlabel=next(labels), ylabel=next(labels))
        ax.set(xlim=(1e-4, 1e4), ylim=(1e-4, 1e4))
    keys = [Line2D([], [], color=colour) for colour in colours.values()]
    figure.legend(
        keys, colours, loc="outside upper center", ncols=len(keys), frameon=False
    )
    return figure


@app.default
def trained_flows(
    *,
    model: Sequence[str] = MODELS,
    data: Sequence[str] = ("ssbm", "cora", "texas"),
    num_splits: int = 3,
    quick: bool = False,
    out: Path = Path("results/trained-flows"),
) -> None:
    """
    Args:
        model: "heat", or continuous models by name, each with its preset.
        data: "ssbm", or datasets with geom-gcn splits; their largest component is used.
        num_splits: Each trains one model.
        quick: Only heat, on one split of a small SSBM.
        out: The folder for results.csv and the figure.
    """
    cache_compiled_programs()
    nodes = 1000
    if quick:
        model, data, num_splits, nodes = ["heat"], ["ssbm"], 1, 200

    def cell(graph: str, model: str) -> dict[str, Any]:
        own = graph == "ssbm"
        dataset, splits = ssbm(nodes, num_splits) if own else (graph, "geom-gcn")
        flow = gf.models.Flow(make_field=heat)
        result = gf.train(
            flow if model == "heat" else model,
            dataset,
            splits,
            num_splits=num_splits,
            largest_component=True,
            metric="accuracy",
            progress=False,
            # With fixed steps, solver error cannot pose as resistance to smoothing.
            settings={"solver": "euler"},
        )
        trained, dataset, paths = result.model, result.protocol.data, []
        assert isinstance(trained, Continuous)
        inputs, classes = trained.prepare(dataset), dataset.num_classes
        for each, train in zip(result.runs, result.protocol.masks.train, strict=True):
            unseen = np.where(train, -1, dataset.labels)
            with jax.enable_x64():
                paths.append(follow(trained, each.layers, inputs, unseen, classes))
        return {name: np.array([path[name] for path in paths]) for name in TRACES} | {
            "test": [each.test for each in result.runs],
            "depth": trained.steps,
        }

    results = gf.sweep(
        cell,
        {"graph": data, "model": model},
        out,
        dims=dict.fromkeys(TRACES, ("split", "layer")) | {"test": "split"},
        settings={"num_splits": num_splits, "nodes": nodes},
    )
    gf.plot.save({"trained_flows": plane(results)}, out)
    print(summary(results).to_string(index=False, float_format="{:.3g}".format))


if __name__ == "__main__":
    run(app)
