"""Scores synthetic trips against the real ones."""

from dither._internal.evaluate.trips.comparison import TripComparison, compare_trips

__all__ = ["TripComparison", "compare_trips"]
