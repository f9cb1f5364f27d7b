"""Figures 5, 6, 9 and 10 of the neural-collapse talk: community detection."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr
from flax import nnx
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import graphflow as gf
from graphflow.cli.common import application, cache_compiled_programs, run
from graphflow.files import Output, csv_bytes

FAMILY_OF_FIGURE = {5: "F", 6: "F'"}
MATRICES = {"laplacian": "normalised Laplacian", "bethe_hessian": "Bethe Hessian"}
DEPTH_ROWS = {
    9: ["nc1", "nc1_ratio", "trace_within", "trace_between"],
    10: ["within_ratio", "between_ratio"],
}
QUICK = dict(nodes=60, p=0.3, q=0.02, depth=2, train_graphs=40, test_graphs=4)

app = application("community_figures.py", __doc__)


@dataclasses.dataclass
class Study:
    """The graphs and the trained models, each made once and only if needed."""

    authors: bool
    seed: int
    epochs: int = 8
    nodes: int = 1000
    p: float = 0.025
    q: float = 0.0017
    depth: int = 32
    train_graphs: int = 1000
    test_graphs: int = 100

    def __post_init__(self) -> None:
        self.trained: dict[str, gf.models.CommunityGNN] = {}

    @functools.cached_property
    def split(self) -> tuple[list[gf.data.Dataset], list[gf.data.Dataset]]:
        # The authors draw each pair twice, and keep an edge if either draw has one.
        p, q = (x * (2 - x) if self.authors else x for x in (self.p, self.q))
        count = self.train_graphs + self.test_graphs
        seeds = range(count * self.seed, count * (self.seed + 1))
        graphs = [gf.data.ssbm(self.nodes, 2, p, q, seed) for seed in seeds]
        return graphs[: self.train_graphs], graphs[self.train_graphs :]

    def train(self, family: Any, measure_every: int | None = None) -> xr.Dataset:
        model = gf.models.CommunityGNN(
            8, 2, family=family, depth=self.depth, rngs=nnx.Rngs(self.seed)
        )
        result = gf.training.train_communities(
            model, self.split[0], epochs=self.epochs, measure_every=measure_every
        )
        self.trained[family] = result.model
        test = gf.training.measure_communities(result.model, self.split[1])
        nc1 = test.nc1.median("graph").values
        print(
            f"{family} on the test graphs: overlap {test.overlap.mean():.4f} ± "
            f"{test.overlap.std():.4f}, median NC1 {nc1[0]:.3g} (H), {nc1[1]:.3g} (PH)"
        )
        return result.history

    @functools.cached_property
    def over_depth(self) -> xr.Dataset:
        """The two power iterations and the two families, on the test graphs."""
        parts = {name: self._iterations(matrix) for matrix, name in MATRICES.items()}
        parts |= {family: self._layers(family) for family in FAMILY_OF_FIGURE.values()}
        detectors = xr.DataArray(list(parts), dims="detector")
        return xr.concat(parts.values(), detectors, join="outer")

    def _iterations(self, matrix: Any) -> xr.Dataset:
        shift: Any = "frobenius" if self.authors else "spectral"
        edges = max(data.graph.num_edges for data in self.split[1])

        def observe(k: int, data: gf.data.Dataset) -> dict[str, Any]:
            graph = gf.pad(data.graph, num_edges=edges)
            labels = graph.pad_nodes(data.labels, -1)
            return gf.spectral.power_iteration(
                graph, matrix, self.depth, labels=labels, shift=shift, seed=k
            ).observed

        found = [observe(k, data) for k, data in enumerate(self.split[1])]
        dims = "graph", "layer"
        table = xr.Dataset(
            {name: (dims, [x[name] for x in found]) for name in found[0]}
        )
        overlap = table.overlap.isel(layer=-1)
        print(f"{matrix}: overlap {overlap.mean():.4f} ± {overlap.std():.4f}")
        table = table.drop_vars("overlap").expand_dims(features=["H"])
        return table.assign_coords(layer=np.arange(1, self.depth + 1))

    def _layers(self, family: str) -> xr.Dataset:
        if family not in self.trained:
            self.train(family)
        table = gf.training.measure_layers(self.trained[family], self.split[1])
        for part in "within", "between":
            trace = table[f"trace_{part}"]
            before = trace.sel(features="H", drop=True).shift(layer=1)
            table[f"{part}_ratio"] = (
                trace.where(trace.features == "convolution") / before
            )
        return table[DEPTH_ROWS[9] + DEPTH_ROWS[10]].drop_sel(features="PH")


def training_figure(history: xr.Dataset, title: str) -> Figure:
    figure = Figure((11, 2.9), layout="constrained")
    panels = figure.subplots(1, 5)
    for ax, name in zip(panels, ["loss", "overlap", "nc1", "nc3", "nc4"], strict=True):
        _curves(history[name], "step", ax, log=name in ("loss", "nc1", "nc3"))
    figure.suptitle(title)
    return figure


def depth_figure(table: xr.Dataset, title: str) -> Figure:
    if "within_ratio" in table:
        # Each detector has these at one stage only, so the two can share a panel.
        both = table.max("features").to_dataarray("features", "trace ratio")
        table = both.assign_coords(features=["within", "between"]).to_dataset()
    rows, detectors = list(table.data_vars), table.detector.values
    figure = Figure((11, 1.2 + 1.6 * len(rows)), layout="constrained")
    panels = figure.subplots(
        len(rows),
        len(detectors),
        sharex=True,
        sharey=len(rows) > 1 and "row",
        squeeze=False,
    )
    for (row, column), ax in np.ndenumerate(panels):
        detector = detectors[column]
        _curves(table[rows[row]].sel(detector=detector), "layer", ax, log=True)
        unit = "iteration" if detector in MATRICES.values() else "layer"
        ax.set_xlabel(unit if row == len(rows) - 1 else "")
        ax.set_ylabel(ax.get_ylabel() if column == 0 else "")
        if row == 0:
            ax.set_title(detector)
        elif ax.get_legend():
            ax.get_legend().remove()
    figure.suptitle(title)
    return figure


def _curves(array: xr.DataArray, x: str, ax: Axes, log: bool) -> None:
    """The mean and standard deviation over graphs."""
    name = gf.plot.style.label(array)
    if "features" in array.dims:
        array = array.dropna("features", how="all").squeeze()
    hue = "features" if "features" in array.dims else None
    array = np.log10(array) if log else array
    array = array.assign_attrs(long_name=rf"$\log_{{10}}$ {name}" if log else name)
    gf.plot.curves(array, x, hue, over="graph", spread="std", log=False, ax=ax)
    if hue:
        ax.legend(frameon=False, fontsize="small")


@app.default
def community_figures(
    *,
    figure: Sequence[Literal[5, 6, 9, 10]] = (5, 6, 9, 10),
    authors: bool = False,
    quick: bool = False,
    epochs: int = 8,
    seed: int = 0,
    out: Path = Path("results/community"),
) -> None:
    """
    Args:
        figure: 5 and 6 follow the training of F and F′. 9 and 10 follow both across
            their layers, beside power iteration.
        authors: Their doubled edge probabilities and Frobenius shift.
        quick: Two hidden blocks, on a few graphs of 60 nodes.
        epochs: Passes over the training graphs.
        seed: For the graphs and the initial weights.
        out: The folder for each figure and its numbers.
    """
    cache_compiled_programs()
    study = Study(authors, seed, epochs, **QUICK if quick else {})
    setting = "the authors' setting" if authors else "the default setting"
    for number in sorted(set(figure)):
        name = f"figure{number}" + "-authors" * authors + "-quick" * quick
        output = Output.claim(
            out, f"{name}.json", dataclasses.asdict(study), [f"{name}.*"]
        )
        family = FAMILY_OF_FIGURE.get(number)
        if family:
            table = study.train(family, measure_every=study.train_graphs)
        else:
            table = study.over_depth[DEPTH_ROWS[number]]
        rows = table.to_dataframe().dropna(how="all").reset_index()
        output.save({f"{name}.csv": csv_bytes(rows)})
        if family:
            drawn = training_figure(table, f"Training {family}, in {setting}")
        else:
            drawn = depth_figure(table, f"Across depth, in {setting}")
        print("wrote", *gf.plot.save({name: drawn}, out))


if __name__ == "__main__":
    run(app)
