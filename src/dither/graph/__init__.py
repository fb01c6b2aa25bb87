"""Synthetic graphs over a public list of nodes, at edge level or at node level."""

from dither.graph.request import plan_graph
from dither.graph.saved import SavedGraph

__all__ = ["SavedGraph", "plan_graph"]
