"""Cliques, a grid and a tree, with edges coloured by curvature, and then after SDRF."""

from pathlib import Path

import networkx as nx
from matplotlib.figure import Figure

import graphflow as gf
from graphflow.cli.common import application, run

app = application("curvature_picture.py", __doc__)


def landscape(size: int) -> gf.Graph:
    """Two cliques and a binary tree, each hanging from a corner of a grid."""
    clique = nx.complete_graph(size + 1)
    parts = [
        nx.grid_2d_graph(size, size),
        clique,
        clique,
        nx.balanced_tree(2, size - 2),
    ]
    g, first = nx.disjoint_union_all(parts), size**2
    for corner, part in zip((0, size - 1, size**2 - 1), parts[1:], strict=True):
        g.add_edge(corner, first)
        first += len(part)
    return gf.Graph.from_networkx(g)


@app.default
def curvature_picture(
    *, steps: int = 20, quick: bool = False, out: Path = Path("results/curvature")
) -> None:
    """
    Args:
        steps: Of SDRF, each of which adds an edge.
        quick: A smaller graph.
        out: The folder for the figure.
    """
    graph = landscape(3 if quick else 5)
    rewired = gf.rewiring.sdrf(graph, steps).graph
    panels = {
        "Balanced Forman": (graph, gf.curvature.balanced_forman(graph)),
        "Lin–Lu–Yau": (graph, gf.curvature.lin_lu_yau(graph)),
        f"Balanced Forman after {steps} SDRF steps": (
            rewired,
            gf.curvature.balanced_forman(rewired),
        ),
    }
    figure, positions = Figure((11, 3.1), layout="constrained"), gf.plot.layout(graph)
    for ax, (title, panel) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        label = "curvature" if panel[0] is rewired else None
        gf.plot.curvature(*panel, ax, positions=positions, limit=1.3, label=label)
        ax.set_title(title)
        print(f"{title}: {panel[1].min():.2f} to {panel[1].max():.2f}")
    gf.plot.save({"curvature_picture": figure}, out)


if __name__ == "__main__":
    run(app)
