"""Discrete Ricci curvatures of a graph's edges, and the flow that they drive."""

from graphflow.curvature.balanced import balanced_forman
from graphflow.curvature.skeleton import per_node

__all__ = ["balanced_forman", "per_node"]
