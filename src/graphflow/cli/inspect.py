"""graphflow inspect"""

from pathlib import Path

import graphflow as gf
from graphflow.cli.common import cache_compiled_programs, show
from graphflow.cli.source import Reading, identity, open_source
from graphflow.files import Output, csv_bytes, json_bytes

_MOST_EDGES_DRAWN = 20_000


def inspect(
    edges: str,
    /,
    *,
    bottlenecks: int = 5,
    out: Path | None = None,
    json: bool = False,
    reading: Reading | None = None,
) -> None:
    """Count a graph's nodes, edges and classes, and find its bottlenecks.

    Args:
        edges: An edge table or other graph file, or a named dataset such as cora.
        bottlenecks: How many of the edges of least curvature to list.
        out: A folder for summary.json, curvature.csv and curvature.png.
        json: Print the summary as JSON.
    """
    cache_compiled_programs()
    data = open_source(edges, reading)
    names = "summary.json", "curvature.csv", "curvature.png"
    run = identity(data, bottlenecks=bottlenecks)
    output = out and Output.claim(out, "inspect.json", run, names)
    summary = gf.data.summarize(data, bottlenecks)
    if output:
        table = gf.data.edge_table(summary.skeleton, curvature=summary.curvature)
        contents = [json_bytes(summary.to_dict()), csv_bytes(table)]
        if max(len(table), summary.nodes) <= _MOST_EDGES_DRAWN:
            contents.append(_picture(summary))
        output.save(dict(zip(names, contents, strict=False)))
    show(summary.to_dict() if json else f"{data.report}\n\n{summary}")


def _picture(summary: "gf.data.Summary") -> bytes:
    from graphflow.cli.pictures import panels, png

    (ax,) = panels(1, size=(7, 6))
    gf.plot.curvature(summary.skeleton, summary.curvature, ax)
    return png(ax)
