"""The one path for every release: plan, gate, release and label."""

from dither._internal.release.gate import Gate
from dither._internal.release.label import Accuracy, Facts, Guarantee, Label, Risk
from dither._internal.release.labelling import completed
from dither._internal.release.plan import Outcome, Plan, Progress
from dither._internal.release.result import Answer, Release, Tables
from dither._internal.release.schedule import Purse, Schedule
from dither._internal.release.shown import Shown
from dither._internal.release.steward import Notify, answering, log_diagnostic, tell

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
    "answering",
    "completed",
    "log_diagnostic",
    "tell",
]
