"""Synthetic trips: movement between coordinates, or sequences of symbols."""

from dither._internal.trajectory.columns import Roles, trip_columns
from dither._internal.trajectory.request import plan_trajectories
from dither._internal.trajectory.saved import SavedTrips

__all__ = ["Roles", "SavedTrips", "plan_trajectories", "trip_columns"]
