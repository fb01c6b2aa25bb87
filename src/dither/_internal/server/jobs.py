"""What the routes ask of a worker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dither._internal.remote.messages import Query, Request
from dither._internal.server.downloads import Suffix
from dither._internal.spec import ProjectSpec


@dataclass(frozen=True)
class Ask:
    """With a suffix as its action, for a free table as such a file."""

    request: Request
    action: Literal["plan", "release"] | Suffix
    table: str | None = None


@dataclass(frozen=True)
class Try:
    """For free, on a synthetic copy or from public facts."""

    request: Query
    action: Literal["trial", "forecast"]


class ListBooks:
    """The releases from which the analyst can build tables."""


@dataclass(frozen=True)
class Look:
    """At a release that is the analyst's to see."""

    release: int
    form: Literal["answer", "label", "page"] | Suffix
    table: str | None = None


Task = Ask | Try | Look | ListBooks


@dataclass(frozen=True)
class Job:
    analyst: str
    digest: str  # of their token, which may be replaced while the job waits
    spec: ProjectSpec
    snapshot: Path
    task: Task
