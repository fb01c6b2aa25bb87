"""Scores synthetic trips against the real ones."""

from dither.evaluate.trips.comparison import TripComparison, compare_trips

__all__ = ["TripComparison", "compare_trips"]
