"""Turns a request for a synthetic table into a plan."""

from dither.synth.plan import SynthPlan, plan_synth

__all__ = ["SynthPlan", "plan_synth"]
