"""The figures of the two studies in `graphflow.sweeps`."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from graphflow.plot import style
from graphflow.plot.lines import curves
from graphflow.plot.maps import heatmap
from graphflow.sweeps import FAMILIES

SPREAD = "median and range over seeds; solver noise and undefined values are left out"


def collapse_figures(results: xr.Dataset) -> dict[str, Figure]:
    """NC1 over time and over the grid, from `collapse_sweep`."""
    return {"nc1_time": _nc1_over_time(results), "nc1_grid": _nc1_over_grid(results)}


def depth_figures(results: xr.Dataset) -> dict[str, Figure]:
    """A figure for each graph of `depth_sweep`."""
    return {name: _over_depth(results.sel(graph=name)) for name in results.graph.values}


def _nc1_over_time(results: xr.Dataset) -> Figure:
    # All cells are sampled at the same multiples of 1/λ_H.
    scaled = (results.t * results.lambda_h).max(results.ok.dims).values
    nc1 = results.nc1.assign_coords(sample=scaled)
    nc1["sample"].attrs["long_name"] = r"scaled time $\lambda_H\,t$"
    figure, panels = _panels(nc1.sizes["graph"], nc1.sizes["depth"], sharey=True)
    for (row, column), ax in np.ndenumerate(panels):
        part = nc1.isel(graph=row, depth=column)
        curves(part, "sample", "lambda_h", log=True, ax=ax)
        ax.set_title(f"{style.text(part.graph.item())}, depth {part.depth.item()}")
        ax.get_legend().remove()
        ax.label_outer()
    handles, names = panels[0, 0].get_legend_handles_labels()
    figure.legend(
        handles, names, title=r"$\lambda_H$", loc="outside right center", frameon=False
    )
    figure.suptitle("NC1 along the central path")
    figure.supxlabel(SPREAD, size="small")
    return figure


def _nc1_over_grid(results: xr.Dataset) -> Figure:
    final = results.nc1.isel(sample=-1).sortby(["lambda_h", "depth"])
    positive = final.values[final.values > 0]
    limits = (positive.min(), positive.max()) if positive.size else None
    figure, panels = _panels(1, final.sizes["graph"], size=(4.8, 2.8))
    for ax, name in zip(panels.flat, final.graph.values, strict=True):
        heatmap(final.sel(graph=name), "lambda_h", "depth", limits=limits, ax=ax)
        ax.set_title(style.text(name))
    figure.suptitle("NC1 at the horizon")
    key = "median over seeds; 0: below 1e-9; n/a: failed, solver noise, or H = 0"
    figure.supxlabel(key, size="small")
    return figure


def _over_depth(results: xr.Dataset) -> Figure:
    rows = "energy", "rayleigh", "nc1"
    results = results.sel(t=results.t > 0)
    results["energy"] = results.energy.assign_attrs(long_name="Dirichlet energy")
    families = {
        title: present
        for title, family in FAMILIES.items()
        if (present := [name for name in family if name in results.field])
    }
    figure, panels = _panels(len(rows), len(families), sharex=True, sharey="row")
    for column, (title, names) in zip(panels.T, families.items(), strict=True):
        for ax, output in zip(column, rows, strict=True):
            curves(results[output].sel(field=names), "t", "field", log=True, ax=ax)
            ax.get_legend().remove()
            ax.set(xscale="log", xlabel="depth, as time $t$")
            ax.label_outer()
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
        column[0].legend(title=title, frameon=False, fontsize="small", **place)
    figure.suptitle(f"Smoothness and collapse on {style.text(results.graph.item())}")
    figure.supxlabel(SPREAD, size="small")
    return figure


def _panels(
    rows: int, columns: int, size: tuple[float, float] = (2.9, 2.4), **shared: Any
) -> tuple[Figure, np.ndarray]:
    """Made without pyplot, so that no display is sought and nothing is left open."""
    inches = max(size[0] * columns + 1, 6), size[1] * rows + 0.8
    figure = Figure(inches, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)
