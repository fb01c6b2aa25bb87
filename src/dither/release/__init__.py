"""The one path for every release: plan, gate, release and label."""

from dither.release.gate import Gate
from dither.release.label import Accuracy, Facts, Guarantee, Label, Risk
from dither.release.labelling import completed
from dither.release.plan import Outcome, Plan, Progress
from dither.release.result import Answer, Release, Tables
from dither.release.schedule import Purse, Schedule
from dither.release.shown import Shown
from dither.release.steward import Notify, log_diagnostic

__all__ = [
    "Accuracy",
    "Answer",
    "Facts",
    "Gate",
    "Guarantee",
    "Label",
    "Notify",
    "Outcome",
    "Plan",
    "Progress",
    "Purse",
    "Release",
    "Risk",
    "Schedule",
    "Shown",
    "Tables",
    "completed",
    "log_diagnostic",
]
