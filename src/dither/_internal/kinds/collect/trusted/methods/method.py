"""What every randomiser has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.noise import Source
from dither._internal.kinds.collect.trusted.payloads import Counts, Rows

Codes = NDArray[Any]
Setting = int | Decimal | str

_BLOCK = 1 << 24  # bytes handled at once


def block_rows(width: int) -> int:
    """How many rows of this many bytes to handle at once."""
    return max(1, _BLOCK // (width + 64))


@dataclass(frozen=True)
class Terms:
    """What a method is made from. A refusal is a ValueError, which the collection reports with its name."""

    epsilon: Fraction | None
    values: tuple[str, ...]
    other: str | None
    bounds: tuple[float, float] | None
    salt: str
    settings: Mapping[str, Setting]

    @property
    def loss(self) -> Fraction:
        if self.epsilon is None:
            raise ValueError("epsilon is missing. Give the privacy loss of one report, such as 2.")
        return self.epsilon

    def whole(self, name: str, low: int, high: int, *, power_of_two: bool = False) -> int:
        value = self.settings[name]
        if type(value) is not int or not low <= value <= high or (power_of_two and value.bit_count() != 1):
            kind = "a power of two" if power_of_two else "a whole number"
            raise ValueError(f"the setting {name} must be {kind} from {low:,} to {high:,}, not {value}.")
        return value

    def chance(self, name: str) -> Fraction:
        value = self.settings[name]
        number = Decimal("NaN" if isinstance(value, str) else value)
        if not (number.is_finite() and 0 <= number <= 1 and number == round(number, 18)):
            raise ValueError(
                f"the setting {name} must be from 0 to 1, with at most 18 decimals, not {value}."
            )
        return Fraction(number)


class Method(ABC):
    """A report is `refresh` of an `answer`. A client that remembers keeps its `setup` and its answers.

    All work on many clients at once, with one row for each.
    """

    title: ClassVar[str]
    domain: ClassVar[Literal["listed", "text", "number"]]
    settings: ClassVar[tuple[str, ...]] = ()

    width: int  # bytes of a payload
    cells: int  # integers in a tally
    reach = 1  # the most that one report adds to one of them, or takes away
    once: Fraction  # the epsilon of one report, seen alone
    forever: Fraction  # that of one answer, and so of any number of reports made from it
    noise: float  # the variance that each report adds to an estimated count of a rare value

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    @classmethod
    def defaults(cls, terms: Terms) -> dict[str, Setting]:
        """Settings to suit these terms, which may have some already."""
        return {}

    @abstractmethod
    def codes(self, values: Sequence[object]) -> Codes:
        """Every value has one, however odd it is."""

    def setup(self, source: Source, count: int) -> Rows:
        """Choices that do not depend on any value."""
        return np.zeros((count, 0), np.uint8)

    def rounded(self, codes: Codes, setup: Rows) -> Codes:
        """What an answer is about. Values that round alike share a remembered answer."""
        return codes

    @abstractmethod
    def answer(self, source: Source, codes: Codes, setup: Rows) -> Rows: ...

    def refresh(self, source: Source, answers: Rows) -> Rows:
        return answers

    @abstractmethod
    def possible(self, payloads: Rows) -> NDArray[np.bool_]:
        """Which of them an honest client could have sent."""

    @abstractmethod
    def add(self, tally: Counts, payloads: Rows) -> None:
        """A tally is the sum of one vector for each report, and all that the estimates need."""

    def empty(self) -> Counts:
        return np.zeros(self.cells, np.int64)

    def fresh(self, source: Source, codes: Codes) -> Iterator[Rows]:
        """Blocks of payloads from clients that remember nothing."""
        step = block_rows(self.width)
        for start in range(0, len(codes), step):
            block = codes[start : start + step]
            setup = self.setup(source, len(block))
            yield self.refresh(source, self.answer(source, self.rounded(block, setup), setup))
