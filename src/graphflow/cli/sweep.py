"""graphflow sweep"""

from math import nan
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import graphflow as gf
from graphflow.cli.common import cache_compiled_programs, fail, show
from graphflow.sweeps.settings import CollapseSettings


def sweep(
    *,
    out: Path = Path("results/collapse"),
    settings: Annotated[CollapseSettings | None, Parameter(name="*")] = None,
    workers: int = 2,
    json: bool = False,
) -> None:
    """Measure neural collapse along the central path, over λ_H, depth and seeds.

    Lists take several values, as in --lambda-h 0.001 0.005.

    Args:
        out: The folder for results.csv, sweep.json and the figures.
        workers: Threads to run cells in.
        json: Print the summary as JSON.
    """
    cache_compiled_programs()
    settings = settings or CollapseSettings()
    results = gf.sweeps.collapse_sweep(settings, out, workers=workers)
    figures = gf.plot.save(gf.plot.collapse_figures(results), out)
    final = gf.sweeps.final_nc1(results)
    statuses = results.status.to_series().value_counts().to_dict()
    if json:
        summary = {
            "out": str(out),
            "figures": list(map(str, figures)),
            "cells": results.ok.size,
            "failed": int((~results.ok).sum()),
            "statuses": statuses,
            "final_nc1": final.reset_index().replace(nan, None).to_dict("records"),
        }
        show(summary)
    else:
        print("NC1 at the horizon, median over seeds:")
        print(final.nc1.unstack().to_string(float_format="{:.3g}".format, na_rep="n/a"))
        print("Cells:", "; ".join(f"{n} × {text}" for text, n in statuses.items()))
        print(f"Results and figures are in {out}")
    if not results.ok.any():
        fail(f"Every cell failed: {', '.join(statuses)}.")
