"""A table's units as Python values, and the statistics that a custom plan can take of them.

Privacy. A unit's rows, and the units, are in an order fixed by their own content. A user's function sees one row,
one unit or one block. If it raises or returns nonsense, that counts as missing, and every number is clamped and
put on a grid before it is added. So if the function keeps no state, one unit changes only its own term.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dither._internal.core.mechanisms import (
    FINE,
    Answers,
    Bounded,
    Budgeted,
    Estimator,
    Private,
    Proposal,
    Scores,
)
from dither._internal.core.mechanisms.declare import places
from dither._internal.core.mechanisms.mechanism import whole_number
from dither._internal.errors import InputError, suggest
from dither._internal.files import Table


class Row(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise _unread(name, self)


def _unread(name: str, columns: Iterable[str]) -> InputError:
    return InputError(f"The plan does not read a column {name!r}. {suggest(str(name), columns)}")


Rows = Sequence[Row]
Bounds = tuple[float, float]
PerUnit = str | Callable[[Rows], Any]
"""A column's name, or a function of one unit's rows."""


@dataclass(frozen=True, eq=False)
class Units:
    """An opaque handle on one private table."""

    _units: Sequence[Rows] = field(repr=False)
    columns: tuple[str, ...]
    made_up: bool = False  # in a rehearsal, when a misspelt name can safely be an error

    @classmethod
    def of(cls, owners: Iterable[int], rows: Table) -> "Units":
        held = defaultdict(list)
        for owner, values in zip(owners, rows.rows(), strict=True):
            held[owner].append((repr(values), values))
        # Rows that are spelled alike are equal, so values of different types are never compared.
        ordered = sorted(map(sorted, held.values()))
        return cls(
            [[Row(zip(rows.names, values, strict=True)) for _, values in unit] for unit in ordered],
            rows.names,
        )

    def trusted_rows(self) -> Sequence[Rows]:
        """Each unit's raw rows. Whatever is computed from these must go through `declare` and the meter."""
        return self._units

    def where(self, test: Callable[[Row], Any]) -> "Units":
        """The rows that pass, and the units that have any."""
        kept = ([row for row in unit if self._attempt(lambda r: bool(test(r)), row)] for unit in self._units)
        return replace(self, _units=list(filter(None, kept)))

    def count(self) -> Bounded:
        """The number of units."""
        return Bounded(np.array(len(self._units)), 1, 1)

    def sum(self, value: PerUnit, bounds: Bounds) -> Bounded:
        """The sum of each unit's value (for a column, its total), clamped to `bounds`."""
        low, high = _checked(bounds)
        step = max(-low, high) / FINE
        total = sum(round(min(max(number, low), high) / step) for number in self._numbers(value, math.fsum))
        return Bounded(np.array(total), FINE, 1, step)

    def histogram(self, key: PerUnit, keys: Sequence[Any]) -> Bounded:
        """Units by their key (for a column, its commonest value), among these public keys."""
        place, votes = places(keys), Counter(self._keys(key))
        return Bounded(np.array([votes[item] for item in place], np.int64), 1, 1)

    def scores(
        self, score: Callable[[Rows, Any], Any], candidates: Sequence[Any], bounds: Bounds = (0, 1)
    ) -> Scores:
        """For each public candidate, the sum over units of `score(rows, candidate)`, clamped to `bounds`."""

        def total(candidate: Any) -> int:
            return int(self.sum(lambda rows: score(rows, candidate), bounds)._values)

        low, high = _checked(bounds)
        return Scores(np.array(list(map(total, candidates)), np.int64), FINE, max(-low, high) / FINE)

    def answers(
        self, answer: PerUnit, by: str, roster: Sequence[Any], categories: Sequence[Any] = (False, True)
    ) -> Answers:
        """An answer for each id on a public roster, found in the column `by`. The first category is the default.

        A unit speaks for one id. Where several speak for the same one, the latest category wins.
        """
        seat, place = places(roster), places(categories, least=2)
        codes = np.zeros(len(seat), np.int64)
        for name, said in zip(self._keys(by), self._keys(answer), strict=True):
            if name in seat:
                codes[seat[name]] = max(codes[seat[name]], place.get(said, 0))
        return Answers(codes, tuple(place))

    def estimator(self, function: Callable[[Rows], Any], bounds: Bounds) -> Estimator:
        """Any function of the rows of a block of units. Where it fails, it counts as the middle of `bounds`."""
        low, high = _checked(bounds)

        def estimate(block: Sequence[Rows]) -> int:
            # Copies: a function that centres its rows in place would mix units for every later statistic.
            number = self._number(function, [Row(row) for unit in block for row in unit])
            return FINE // 2 if number is None else _position(number, low, high)

        return Estimator(self._units, estimate, (low, high))

    def mode(self, key: PerUnit) -> Proposal:
        """The key that most units have. One unit moves its lead by at most 1, and cannot undo a lead of 2.

        Keys are told apart by spelling: if 1 and 1.0 were one key, the output could show whose came first.
        """
        keys = [item for item in self._keys(key) if item is not None]
        (best, first), (_, second) = [*Counter(map(repr, keys)).most_common(2), ("", 0), ("", 0)][:2]
        return Proposal(
            next((item for item in keys if repr(item) == best), None), max(first - second - 1, 0), 0
        )

    def mean(self, value: PerUnit, bounds: Bounds, at_least: int) -> Proposal:
        """The mean of units' clamped values (for a column, their means), proposing that `at_least` have one.

        With that many, one unit moves the mean by at most the width of the bounds over `at_least`.
        """
        low, high = _checked(bounds)
        at_least = whole_number("at_least", at_least)
        step = (high - low) / FINE / at_least
        points = [_position(x, low, high) for x in self._numbers(value, lambda xs: math.fsum(xs) / len(xs))]
        mean = round(low / step) + sum(points) * at_least // max(len(points), 1)
        return Proposal(mean, max(len(points) - at_least + 1, 0), FINE, step)

    def budgeted(self, epsilon: PerUnit, statistic: Callable[["Units"], Private]) -> Budgeted:
        """A statistic, with the epsilon that each unit allows (for a column, its least). None allows nothing."""

        def of(units: Sequence[Rows]) -> Private:
            return statistic(replace(self, _units=units))

        own = self._function(epsilon, min)
        allowed = [max(self._number(own, unit) or 0, 0) for unit in self._units]
        return Budgeted(self._units, np.array(allowed, np.float64), of, of([]))

    def _function(self, value: PerUnit, combine: Callable[[list[Any]], Any]) -> Callable[[Rows], Any]:
        if callable(value):
            return value
        if value not in self.columns:
            raise _unread(value, self.columns)
        return lambda rows: (
            combine(known) if (known := [r[value] for r in rows if r[value] is not None]) else None
        )

    def _numbers(self, value: PerUnit, combine: Callable[[list[Any]], Any]) -> list[float]:
        function = self._function(value, combine)
        return [number for unit in self._units if (number := self._number(function, unit)) is not None]

    def _number(self, function: Callable[[Rows], Any], rows: Rows) -> float | None:
        number: float | None = self._attempt(lambda given: float(function(given)), rows)
        return None if number is None or math.isnan(number) else number

    def _keys(self, key: PerUnit) -> list[Any]:
        function = self._function(key, lambda values: Counter(values).most_common(1)[0][0])
        return [self._attempt(lambda rows: _hashable(function(rows)), unit) for unit in self._units]

    def _attempt(self, function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return function(argument)
        except Exception as error:
            if self.made_up and _is_mistake(error):
                raise
            return None


def _is_mistake(error: Exception) -> bool:
    """Whether an error on made-up rows would recur on every real unit, and leave an answer of pure noise.

    Made-up values are of the right types, but a lookup or a pattern may give None for them.
    """
    wrong_type = isinstance(error, TypeError | AttributeError) and "NoneType" not in str(error)
    return wrong_type or isinstance(error, InputError | NameError)


def _hashable(key: Any) -> Any:
    hash(key)
    return key


def _position(number: float, low: float, high: float) -> int:
    return round((min(max(number, low), high) - low) / (high - low) * FINE)


def _checked(bounds: Bounds) -> Bounds:
    try:
        low, high = map(float, bounds)
        if -1e50 <= low < high <= 1e50 and high - low >= 1e-50:
            return low, high
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"Bounds are (low, high), with low below high and both within 1e50 of 0, not {bounds!r}."
    )
