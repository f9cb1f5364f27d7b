"""Error against step size for each solver, on heat flow over a graph with hubs."""

import warnings
from pathlib import Path
from typing import Any

import jax
import networkx
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import expm_multiply

import graphflow as gf
from graphflow.cli.common import application, cache_compiled_programs, run
from graphflow.plot.style import line_styles

CONDITIONALLY_STABLE = {
    "Euler": gf.solvers.Euler(),
    "RK4": gf.solvers.RK4(),
    "AdamsBashforth": gf.solvers.AdamsBashforth(),
    "AdamsMoulton": gf.solvers.AdamsMoulton(),
}
FIXED = CONDITIONALLY_STABLE | {"ImplicitEuler": gf.solvers.ImplicitEuler()}
SELF_STEPPING = {"default": None, "Exponential": gf.solvers.Exponential()}
FIELD, T1 = gf.fields.Heat("combinatorial"), 1.0

app = application("solver_steps.py", __doc__)


@app.default
def solver_steps(
    *, out: Path = Path("results/solver-steps"), quick: bool = False
) -> None:
    """
    Args:
        out: The folder for results.csv, sweep.json and solver_steps.png.
        quick: Only Euler and the default solver, on a small graph.
    """
    cache_compiled_programs()
    with jax.enable_x64(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The step .* is above the largest stable")
        if quick:
            results = measure(60, ["Euler", "default"], [1, 5, 6], out)
        else:
            results = measure(1000, [*FIXED, *SELF_STEPPING], list(range(10)), out)
    gf.plot.save({"solver_steps": draw(results)}, out)
    print(results.stable_step.max("level").to_series().dropna().to_string())


def measure(nodes: int, solvers: list[str], levels: list[int], out: Path) -> xr.Dataset:
    """Each level doubles the fixed steps, or tightens the tolerance tenfold."""
    graph = gf.Graph.from_networkx(networkx.barabasi_albert_graph(nodes, 2, seed=0))
    x0 = np.random.default_rng(0).normal(size=nodes)
    exact = expm_multiply(-T1 * laplacian(graph.to_scipy()), x0)
    limits = {
        name: gf.solvers.stable_step(FIELD, graph, x0, solver)
        for name, solver in CONDITIONALLY_STABLE.items()
    }

    def cell(solver: str, level: int) -> dict[str, Any]:
        rtol = 10.0 ** -(level + 2)
        options: dict[str, Any] = (
            {"solver": FIXED[solver], "steps": 4 * 2**level}
            if solver in FIXED
            else {"solver": SELF_STEPPING[solver], "rtol": rtol, "atol": rtol / 100}
        )
        sol = gf.solve(FIELD, graph, x0, T1, **options)
        return {
            "step": T1 / sol.stats["num_accepted_steps"],
            "rtol": options.get("rtol", np.nan),
            "error": np.linalg.norm(sol.state - exact) / np.linalg.norm(exact),
            "stable_step": limits.get(solver, np.nan),
        }

    grid: dict[str, list[Any]] = {"solver": solvers, "level": levels}
    return gf.sweep(cell, grid, out, settings={"nodes": nodes, "t1": T1})


def draw(results: xr.Dataset) -> Figure:
    figure = Figure((8.5, 4.6), layout="constrained")
    ax = figure.subplots()
    for row, (name, look) in enumerate(
        zip(results.solver.values, line_styles(ax), strict=False)
    ):
        part, colour = results.sel(solver=name), look["color"]
        # Joining the last stable point to the next would misplace the blow-up.
        error = part.error.where(~(part.step > part.stable_step))
        if name in FIXED:
            dashes = "-" if name in CONDITIONALLY_STABLE else "--"
            ax.plot(part.step, error, f".{dashes}", color=colour, label=name)
        else:
            ax.plot(part.step, error, "x", color=colour, label=name)
        if name in CONDITIONALLY_STABLE:
            ax.axvline(float(part.stable_step.max()), color=colour, linestyle=":")
            # Errors above 1 are off the scale: each solver has a row for them.
            shown = part.error.where(part.error < 1, 10 * 4**row)
            ax.plot(part.step, shown.where(error.isnull()), "^", color=colour)
    ax.plot([], [], ":", color="grey", label="stable_step")
    ax.plot([], [], "^", color="grey", label="above stable_step")
    ax.axhspan(3, 3e3, color="0.94", zorder=0)
    ax.text(0.01, 0.94, "blown up: error above 1", transform=ax.transAxes)
    ax.set(xscale="log", yscale="log", ylim=(1e-15, 3e3), yticks=np.logspace(-14, 0, 8))
    ax.set(xlabel="step", ylabel=f"relative error at $t = {T1:g}$")
    ax.set_title("Heat flow, $L = D - A$, on a graph with hubs")
    figure.legend(loc="outside right center", frameon=False)
    key = "crosses: the mean step that a solver chose, one for each tolerance"
    figure.supxlabel(key, size="small")
    return figure


if __name__ == "__main__":
    run(app)
