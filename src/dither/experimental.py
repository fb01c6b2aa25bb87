"""The mechanism toolbox, custom plans and audits. These names may change between versions."""

from dither._internal.experimental.audits import (
    audit_attacks,
    audit_mechanism,
    audit_replay,
    audit_synthesizer,
    audit_training,
)
from dither._internal.experimental.custom import custom_plan
from dither._internal.mechanisms import declare
from dither._internal.mechanisms.additive import DiscreteGaussian, Gaussian, Geometric, Laplace
from dither._internal.mechanisms.frameworks import Personalized, ProposeTestRelease, SampleAndAggregate
from dither._internal.mechanisms.response import RandomizedResponse
from dither._internal.mechanisms.selection import AboveThreshold, Exponential, ReportNoisyMax, SparseVector
from dither._internal.noise import SeededSource

__all__ = [
    "AboveThreshold",
    "DiscreteGaussian",
    "Exponential",
    "Gaussian",
    "Geometric",
    "Laplace",
    "Personalized",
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
