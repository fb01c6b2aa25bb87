"""The meter and its mechanisms: the only way that anything computed from private data gets out."""

from dither._internal.mechanisms.meter import Meter, Step
from dither._internal.mechanisms.values import Bounded, Candidates, Noisy, Norm, Private, Scores

__all__ = ["Bounded", "Candidates", "Meter", "Noisy", "Norm", "Private", "Scores", "Step"]
