"""Turns a request for a synthetic table into a plan."""

from dither._internal.synth.request import plan_synth
from dither._internal.synth.saved import SavedModel

__all__ = ["SavedModel", "plan_synth"]
