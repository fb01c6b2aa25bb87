"""Scores a synthetic graph against the real one."""

from dither._internal.evaluate.graphs.comparison import GraphComparison, compare_graphs

__all__ = ["GraphComparison", "compare_graphs"]
