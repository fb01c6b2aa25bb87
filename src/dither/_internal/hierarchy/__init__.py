"""Turns a request for nested tables that add up into a plan: the TopDown method of the US Census Bureau."""

from dither._internal.hierarchy.request import plan_hierarchy

__all__ = ["plan_hierarchy"]
