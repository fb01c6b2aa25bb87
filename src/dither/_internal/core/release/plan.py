"""What every kind of release must say about itself before it may see data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from dither._internal.core.mechanisms import Meter
from dither._internal.core.ownership import Audience, PrivateData, Reads
from dither._internal.core.release.label import Accuracy
from dither._internal.core.release.result import Answer, Release
from dither._internal.files.write import TABLE_SUFFIXES
from dither._internal.notes import Note
from dither._internal.spec import Loss

Progress = Callable[[str, float], None]
"""Told what a plan is doing, and the share of it that is done."""

StewardCheck = Callable[[PrivateData], Iterable[Note]]
"""A function of a kind's `trusted` folder, which says before the charge what the steward should know of the data."""


@dataclass(frozen=True)
class Outcome:
    """What a plan found. All of it is public or noised."""

    answers: Mapping[str, Answer]
    accuracy: Sequence[Accuracy] = ()
    notes: Sequence[str] = ()
    model: str | None = None  # JSON from which more of the answer can be made for free
    withheld: bool = False  # the result failed a check, and the notes say how


@dataclass(frozen=True, kw_only=True)
class Plan(ABC):
    """An immutable value, built from public facts alone."""

    kind: ClassVar[str]

    request: str  # as the ledger and the label show it
    identity: Any  # the canonical request, as JSON data; equal requests share one answer
    cost: Loss  # what the user offered, less any delta that the plan does not need
    reads: Reads
    names: Sequence[str]  # of the tables it will release
    extras: Sequence[str] = ()  # of further tables, which `with_extras` makes from those for free
    suffixes: Sequence[str] = TABLE_SUFFIXES  # of the files that can hold them
    accuracy: Sequence[Accuracy] = ()  # as expected
    mechanisms: Sequence[str] = ()  # as expected
    notes: Sequence[str] = ()
    invariants: Sequence[str] = ()  # what it publishes exactly, outside the guarantee
    units_needed: int = 0  # with fewer units than this, the result is mostly noise
    hopeless_share: float = 1  # with under this share of them, the gate stops unless told to go on
    check: StewardCheck | None = None
    audiences: Sequence[Audience] = ()
    remedy: str = "Spend more on it, or collect more data first."
    size: int = 0  # bytes that its answer is sure to need on disk
    unit_seconds: float = 0  # the most time that one unit's rows can add, where the warehouse limits them
    resumes: bool = False  # it keeps checkpoints through `Meter.save`
    reusable: bool = True  # false if `identity` cannot name the request, as with a callable
    restarts: bool = False  # it is not reusable, but a killed run has shown nothing and may begin again
    measures: bool = True  # false if it reads no rows, and only pays for later steps

    @property
    def is_free(self) -> bool:
        return not self.cost.amount

    @property
    def least_rows(self) -> int:
        """How many rows its first table is sure to have, from public facts."""
        return 0

    @abstractmethod
    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        """Measure through the meter, then post-process. No value in the data may make this raise."""

    def without_private_data(self) -> Outcome:
        """In place of `run`, for a plan that costs nothing. It is lent nothing, and is not in the ledger."""
        raise NotImplementedError

    def reuse(self, stored: Release) -> Release:
        """A stored answer to the same request, in the form that this plan's output options ask for."""
        return replace(stored, _asked_as=self.request)

    def with_extras(self, release: Release) -> Release:
        """A new or stored release, with the tables that `extras` names. They are never stored."""
        return release
