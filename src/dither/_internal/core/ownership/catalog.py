"""What a plan may know of a project's tables before its charge, and how it says what it will read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from dither._internal.files import Table
from dither._internal.files.read import Origin
from dither._internal.spec import Days, ProjectSpec

Reads = Mapping[str, Collection[str]]
"""The columns that a plan needs from each table."""


@dataclass(frozen=True)
class Audience:
    """How large a plan's groups must be to be released."""

    rows: str
    keys: Sequence[str]
    threshold: float
    cap: int | None = None  # the most keys that one unit supports, where keys must be found
    # The weight that is enough for a key if most of its neighbours have it too.
    in_sequence: float | None = None


class Divisible(dict[str, Collection[str]]):
    """The reads of a plan that asks only for grouped rows and records, which add up over sets of whole units.

    Only these are lent data on Spark, so any other plan is refused before its charge.
    """


class Ends(tuple[str, ...]):
    """The columns of an edge list, as a plan asks for them that was made for a graph's neighbours."""


class Catalog(Protocol):
    """The public side of a `Warehouse`: declarations and public tables."""

    @property
    def spec(self) -> ProjectSpec: ...

    @property
    def work(self) -> Path: ...

    @property
    def days(self) -> Days | None: ...

    @property
    def unit_rows(self) -> int | None: ...

    def public_rows(self, sql: str, reads: Reads) -> Table: ...

    def holds_privately(self, origin: Origin) -> bool: ...

    def with_spec(self, spec: ProjectSpec) -> "Catalog": ...
