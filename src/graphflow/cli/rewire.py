"""graphflow rewire"""

import inspect
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import graphflow as gf
from graphflow.cli.common import cache_compiled_programs, parse_settings, show
from graphflow.cli.source import Reading, identity, open_source, tell_how_it_was_read
from graphflow.files import Output, csv_bytes

Method = Literal["sdrf", "digl", "knn", "multi-hop", "sample-neighbours", "complete"]

_FILES = "edges.csv", "changes.csv"
_DEFAULT_STEPS = 100


def rewire(
    edges: str,
    /,
    *,
    method: Method = "sdrf",
    steps: int | None = None,
    seed: int = 0,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    out: Path = Path("results/rewire"),
    json: bool = False,
    reading: Reading | None = None,
) -> None:
    """Change a graph's edges, and compare its bottlenecks before and after.

    Args:
        edges: An edge table or other graph file, or a named dataset such as cora.
        method: The function of that name in gf.rewiring.
        steps: For sdrf, how many edges to add at most. By default 100.
        seed: For the methods that draw at random.
        settings: The function's other arguments, as in --set k=16 teleport=0.1.
        out: The folder for the new edges.csv, and for changes.csv.
        json: Print the summary as JSON.
    """
    cache_compiled_programs()
    data = open_source(edges, reading)
    function = getattr(gf.rewiring, method.replace("-", "_"))
    given = parse_settings(settings) | ({} if steps is None else {"steps": steps})
    inputs = [data.graph, data.require_features()] if method == "knn" else [data.graph]
    known = [*inspect.signature(function).parameters.values()][len(inputs) :]
    arguments = _arguments(
        method, known, given, {"steps": _DEFAULT_STEPS, "seed": seed}
    )
    run = identity(data, method=method, settings=arguments)
    output = Output.claim(out, "rewire.json", run, _FILES)
    result = function(*inputs, **arguments)
    tables = gf.data.edge_table(result.graph), gf.data.change_table(result)
    output.save(dict(zip(_FILES, map(csv_bytes, tables), strict=True)))

    tell_how_it_was_read(data)
    counts = {"added": len(result.added), "removed": len(result.removed)}
    before, after = _measures(data.graph), _measures(result.graph)
    if json:
        show(run | counts | {"before": before, "after": after, "out": str(out)})
        return
    show("Edges added: {added:,}; removed: {removed:,}.".format(**counts))
    for name in before:
        pair = ("n/a" if m[name] is None else f"{m[name]:.7g}" for m in (before, after))
        show(f"{name.replace('_', ' '):24}{' -> '.join(pair)}")
    show(f"Wrote {', '.join(_FILES)} to {out}")


def _arguments(
    method: str,
    known: list[inspect.Parameter],
    given: dict[str, Any],
    defaults: dict[str, Any],
) -> dict[str, Any]:
    names = [parameter.name for parameter in known]
    for name, value in given.items():
        if name not in names:
            raise ValueError(
                f"{method} has no setting {name!r}; try {', '.join(names)}."
            )
        if value == "none" and "None" in str(known[names.index(name)].annotation):
            given[name] = None
        elif isinstance(value, str):
            raise ValueError(f"{name} must be a number, true or false, not {value!r}.")
    arguments = {name: defaults[name] for name in names if name in defaults} | given
    for parameter in known:
        if parameter.default is parameter.empty and parameter.name not in arguments:
            raise ValueError(f"{method} needs --set {parameter.name}=VALUE.")
    return arguments


def _measures(graph: "gf.Graph") -> dict[str, Any]:
    summary = gf.data.summarize(graph, bottlenecks=1)
    names = "edges", "components", "largest_component_gap"
    least = next((edge.curvature for edge in summary.bottlenecks), None)
    return {name: getattr(summary, name) for name in names} | {"least_curvature": least}
