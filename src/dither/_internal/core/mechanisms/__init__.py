"""The meter and its mechanisms: the only way that anything computed from private data gets out."""

from dither._internal.core.mechanisms.meter import Meter, Output, PreviewMeter, Step
from dither._internal.core.mechanisms.step_budget import Schedule, StepBudget
from dither._internal.core.mechanisms.values import (
    FINE,
    Answers,
    Bounded,
    Budgeted,
    Candidates,
    Estimator,
    Noisy,
    Norm,
    Private,
    Proposal,
    Scores,
    Sieve,
)
