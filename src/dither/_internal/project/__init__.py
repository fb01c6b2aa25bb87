"""The Python front door."""

from dither._internal.project.creating import init
from dither._internal.project.planned import Plan
from dither._internal.project.project import Project, open

__all__ = ["Plan", "Project", "init", "open"]
