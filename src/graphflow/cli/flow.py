"""graphflow flow"""

import math
from pathlib import Path
from typing import Any

import graphflow as gf
from graphflow.cli.common import cache_compiled_programs, show
from graphflow.cli.source import Reading, identity, open_source, tell_how_it_was_read
from graphflow.files import Output, csv_bytes

_FILES = "metrics.csv", "features.csv", "metrics.png"


def flow(
    edges: str,
    /,
    *,
    field: str = "heat",
    time: float = 10.0,
    samples: int = 41,
    rtol: float = 1e-6,
    seed: int = 0,
    out: Path = Path("results/flow"),
    json: bool = False,
    reading: Reading | None = None,
) -> None:
    """Run a field from a graph's features, and measure energy and NC1 on the way.

    Args:
        edges: An edge table or other graph file, or a named dataset such as cora.
        field: heat, heat-source, heat-double-well, perona-malik, attention-frozen,
            attention-recomputed, beltrami, acmp, acmp-norm, acmp-repulsion,
            acmp-trapping, graff, graff-nonlinear, graphcon or central-path.
        time: How long to integrate.
        samples: Evenly spaced times to measure at.
        rtol: The solver's relative tolerance.
        seed: Of the random start, for a graph without features.
        out: The folder for metrics.csv, metrics.png and the final features.csv.
        json: Print the summary as JSON.
    """
    cache_compiled_programs()
    data = open_source(edges, reading)
    settings: dict[str, Any] = {"field": field, "time": time, "samples": samples}
    settings |= {"rtol": rtol, "seed": seed}
    output = Output.claim(out, "flow.json", identity(data, **settings), _FILES)
    result = gf.sweeps.flow(data, **settings)
    table = result.table()
    features = gf.data.node_table(data, x=result.features.astype("float32"))
    features.columns = ["id", *(data.feature_names or features.columns[1:])]
    contents = csv_bytes(table), csv_bytes(features), _picture(result)
    output.save(dict(zip(_FILES, contents, strict=True)))

    tell_how_it_was_read(data)
    ends = table.iloc[[0, -1]]
    if json:
        initial, final = ends.replace(math.nan, None).to_dict("records")
        show(settings | {"out": str(out), "initial": initial, "final": final})
    else:
        show(ends.to_string(index=False, float_format="{:.4g}".format, na_rep="n/a"))
        show(f"Wrote {', '.join(_FILES)} to {out}")


def _picture(result: "gf.sweeps.Flow") -> bytes:
    from graphflow.cli.pictures import panels, png

    axes = panels(len(result.solution.observed), size=(3.6, 3))
    for name, ax in zip(result.solution.observed, axes, strict=True):
        gf.plot.trajectory(result.solution, name, floor=result.check, ax=ax)
    return png(axes[0])
