"""The mechanism toolbox, custom plans and audits. These names may change between versions."""

from dither.experimental.audits import (
    audit_attacks,
    audit_mechanism,
    audit_replay,
    audit_synthesizer,
    audit_training,
)
from dither.experimental.custom import custom_plan
from dither.mechanisms import declare
from dither.mechanisms.additive import DiscreteGaussian, Gaussian, Geometric, Laplace
from dither.mechanisms.frameworks import Personalised, ProposeTestRelease, SampleAndAggregate
from dither.mechanisms.response import RandomizedResponse
from dither.mechanisms.selection import AboveThreshold, Exponential, ReportNoisyMax, SparseVector
from dither.noise import SeededSource

__all__ = [
    "AboveThreshold",
    "DiscreteGaussian",
    "Exponential",
    "Gaussian",
    "Geometric",
    "Laplace",
    "Personalised",
    "ProposeTestRelease",
    "RandomizedResponse",
    "ReportNoisyMax",
    "SampleAndAggregate",
    "SeededSource",
    "SparseVector",
    "audit_attacks",
    "audit_mechanism",
    "audit_replay",
    "audit_synthesizer",
    "audit_training",
    "custom_plan",
    "declare",
]
