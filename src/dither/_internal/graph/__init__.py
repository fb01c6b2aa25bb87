"""Synthetic graphs over a public list of nodes, at edge level or at node level."""

from dither._internal.graph.request import plan_graph
from dither._internal.graph.saved import SavedGraph

__all__ = ["SavedGraph", "plan_graph"]
