"""Turns a request for nested tables that add up into a plan: the TopDown method of the US Census Bureau."""
