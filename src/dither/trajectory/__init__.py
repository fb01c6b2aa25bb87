"""Synthetic trips: movement between coordinates, or sequences of symbols."""

from dither.trajectory.columns import Roles, trip_columns
from dither.trajectory.request import plan_trajectories
from dither.trajectory.saved import SavedTrips

__all__ = ["Roles", "SavedTrips", "plan_trajectories", "trip_columns"]
