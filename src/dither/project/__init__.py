"""The Python front door."""

from dither.project.creating import init
from dither.project.planned import Plan
from dither.project.project import Project, open

__all__ = ["Plan", "Project", "init", "open"]
