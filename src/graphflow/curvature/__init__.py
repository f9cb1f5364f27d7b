"""Discrete Ricci curvatures of a graph's edges, and the flow that they drive."""

from graphflow.curvature.balanced import balanced_forman
from graphflow.curvature.combinatorial import forman
from graphflow.curvature.flow import communities, ricci_flow
from graphflow.curvature.skeleton import per_node
from graphflow.curvature.transport import lin_lu_yau, ollivier

__all__ = [
    "balanced_forman",
    "communities",
    "forman",
    "lin_lu_yau",
    "ollivier",
    "per_node",
    "ricci_flow",
]
