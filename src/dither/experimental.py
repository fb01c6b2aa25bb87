"""The mechanism toolbox, custom plans and audits. These names may change between versions."""

from dither._internal.core.mechanisms import declare
from dither._internal.core.mechanisms.additive import DiscreteGaussian, Gaussian, Geometric, Laplace
from dither._internal.core.mechanisms.frameworks import Personalized, ProposeTestRelease, SampleAndAggregate
from dither._internal.core.mechanisms.randomized_response import RandomizedResponse
from dither._internal.core.mechanisms.selection import (
    AboveThreshold,
    Exponential,
    ReportNoisyMax,
    SparseVector,
)
from dither._internal.core.noise import SeededSource
from dither._internal.experimental.audits import (
    audit_attacks,
    audit_mechanism,
    audit_replay,
    audit_synthesizer,
    audit_training,
)
from dither._internal.experimental.custom import custom_plan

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
