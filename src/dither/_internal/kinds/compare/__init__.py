"""Comparing groups of units, with intervals and p-values that allow for sampling, noise and caps."""
