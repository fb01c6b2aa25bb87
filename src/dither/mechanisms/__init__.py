"""The meter and its mechanisms: the only way that anything computed from private data gets out."""

from dither.mechanisms.meter import Meter, Step
from dither.mechanisms.values import Bounded, Candidates, Noisy, Norm, Private, Scores

__all__ = ["Bounded", "Candidates", "Meter", "Noisy", "Norm", "Private", "Scores", "Step"]
