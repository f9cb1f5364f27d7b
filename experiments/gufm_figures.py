"""Figures 7 and 8 of the neural-collapse talk: descent on the gUFM of ten graphs."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import graphflow as gf
from graphflow.cli.common import application, cache_compiled_programs, run

TITLES = {7: "SSBM graphs", 8: "graphs with condition C"}
QUICK = dict(nodes=40, p=0.3, q=0.05, graphs=2, epochs=20_000, samples=4)
WIDTH = 8

app = application("gufm_figures.py", __doc__)


@dataclasses.dataclass(frozen=True)
class Study:
    authors: bool
    seed: int
    nodes: int = 1000
    p: float = 0.025
    q: float = 0.0017
    graphs: int = 10
    epochs: int = 50_000
    samples: int = 50

    def draw_graphs(self, figure: int) -> list[gf.Graph]:
        seeds = range(self.graphs * self.seed, self.graphs * (self.seed + 1))
        if figure == 7:
            p, q = (x * (2 - x) if self.authors else x for x in (self.p, self.q))
            return [gf.data.ssbm(self.nodes, 2, p, q, seed).graph for seed in seeds]
        regular = lambda p, q, seed: (
            gf.data.condition_c(self.nodes, 2, p, q, seed).graph
        )
        if not self.authors:
            return [regular(self.p, self.q, seed) for seed in seeds]
        across = regular(0, self.q, seeds[0]).to_scipy()  # They draw it only once.
        return [
            gf.Graph.from_scipy(regular(self.p, 0, seed).to_scipy() + across)
            for seed in seeds
        ]

    def descend(self, figure: int) -> dict[str, Any]:
        batch = gf.batch(self.draw_graphs(figure))
        labels = np.tile(np.arange(2).repeat(self.nodes // 2), self.graphs)
        rng = np.random.default_rng([self.seed, 1])
        mean = gf.ops.normalized_weights(batch)
        h, w = rng.normal(size=(len(labels), WIDTH)), rng.normal(size=(WIDTH, 2))

        def measure(fit: gf.theory.Fit) -> dict[str, Any]:
            ph = gf.ops.propagate(batch, fit.h, mean)
            return {
                "risk": fit.risk,
                "overlap": gf.metrics.overlap(ph @ fit.w, labels, graph=batch),
                "nc1": [gf.metrics.nc1(x, labels, graph=batch) for x in (fit.h, ph)],
            }

        rows = []
        for epochs in [0] + [self.epochs // self.samples] * self.samples:
            fit = gf.theory.gufm_descent(
                batch, labels, h, w, epochs=epochs, in_turn=self.authors
            )
            h, w = fit.h, fit.w
            rows.append(measure(fit))
        best = measure(gf.theory.gufm_minimum(batch, labels))
        history = {name: np.array([row[name] for row in rows]) for name in best}
        return history | {"least_risk": best["risk"], "nc1_at_minimum": best["nc1"]}


def draw(results: xr.Dataset, title: str) -> Figure:
    figure = Figure((11, 3.1), layout="constrained")
    risk, overlap, nc1 = figure.subplots(1, 3)
    gf.plot.curves(results.risk, "epoch", log=True, ax=risk)
    risk.axhline(results.least_risk.item(), color="0.3", linestyle=":", label="minimum")
    bands: dict[str, Any] = {"over": "graph", "spread": "std", "log": False}
    gf.plot.curves(results.overlap, "epoch", ax=overlap, **bands)
    logs = np.log10(results.nc1).assign_attrs(long_name=r"$\log_{10}$ NC1")
    gf.plot.curves(logs, "epoch", "features", ax=nc1, **bands)
    # At a collapsed minimum NC1 is rounding error, far off the scale.
    if (results.nc1_at_minimum > 1e-20).all():
        levels = np.log10(results.nc1_at_minimum).mean("graph")
        nc1.hlines(levels, 0, logs.epoch[-1], "0.3", ":", label="at the minimum")
    for ax in risk, nc1:
        ax.legend(frameon=False)
    figure.suptitle(title)
    return figure


@app.default
def gufm_figures(
    *,
    figure: Sequence[Literal[7, 8]] = (7, 8),
    authors: bool = False,
    quick: bool = False,
    seed: int = 0,
    out: Path = Path("results/gufm"),
) -> None:
    """
    Args:
        figure: 7 is on SSBM graphs, and 8 on regular graphs with condition C.
        authors: Their graphs, and their schedule of one graph at a time.
        quick: Two graphs of 40 nodes.
        seed: For the graphs and the start.
        out: Gets a folder for each figure and its numbers.
    """
    cache_compiled_programs()
    study = Study(authors, seed, **QUICK if quick else {})
    setting = "the authors' setting" if authors else "the default setting"
    dims = {
        "risk": ["epoch"],
        "overlap": ["epoch", "graph"],
        "nc1": ["epoch", "features", "graph"],
        "nc1_at_minimum": ["features", "graph"],
    }
    epochs = np.arange(study.samples + 1) * (study.epochs // study.samples)
    for number in sorted(set(figure)):
        name = f"figure{number}" + "-authors" * authors + "-quick" * quick
        with jax.enable_x64():
            results = gf.sweep(
                study.descend,
                {"figure": [number]},
                out / name,
                dims=dims,
                coords={"epoch": epochs, "features": ["H", "PH"]},
                settings=dataclasses.asdict(study),
            ).squeeze("figure")
        title = f"The gUFM of {study.graphs} {TITLES[number]}, in {setting}"
        print("wrote", *gf.plot.save({name: draw(results, title)}, out / name))
        end = results[["least_risk", *dims]].isel(epoch=-1).mean("graph")
        print(end.to_dataframe().to_string(float_format="{:.8g}".format))


if __name__ == "__main__":
    run(app)
