"""Turns a request for a synthetic table into a plan."""

from dither.synth.request import plan_synth
from dither.synth.saved import SavedModel

__all__ = ["SavedModel", "plan_synth"]
