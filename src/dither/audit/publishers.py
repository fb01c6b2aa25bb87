"""Three ways to publish from one table of people, each answering the same questions from an attacker."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dither.accounting import Loss
from dither.audit.copies import Copy, scratch_release
from dither.files import Column, Table, column_of
from dither.query import plan_query
from dither.release import Plan
from dither.spec import ColumnSpec, TableSpec
from dither.synth import plan_synth

Mask = NDArray[np.bool_]
Codes = NDArray[np.intp]
Question = Literal["everyone", "with the secret", "with the secret, unlike the target"]


@dataclass(frozen=True)
class People:
    known: Table  # what an attacker could know of someone
    codes: Codes  # the same as ranks: a row for each person, and a column for each of those
    profile: Codes  # one code for all of them
    secret: Mask

    @classmethod
    def of(cls, known: Table, secret: Mask) -> "People":
        codes = np.column_stack([_ranks(column) for column in known.columns])
        return cls(known, codes, np.unique(codes, axis=0, return_inverse=True)[1].ravel(), secret)


def _ranks(column: Column) -> Codes:
    ranks = np.full(column.size, -1)
    ranks[~column.mask] = np.unique(column.compressed(), return_inverse=True)[1]
    return ranks


def group_of(codes: Codes, rows: Codes, target: Codes, k: int) -> Codes:
    """Those of `rows` in the group that `target` falls in, when they are split as Mondrian does.

    The column with the most values is cut near its median, for as long as both sides keep k rows (LeFevre, DeWitt
    and Ramakrishnan, 2006). The cuts do not depend on the target, so only its branch need be followed.
    """
    while True:
        cuts = []
        for i, column in enumerate(codes[rows].T):
            values, counts = np.unique(column, return_counts=True)
            below = np.cumsum(counts)
            allowed = np.flatnonzero((below >= k) & (below <= rows.size - k))
            if allowed.size:
                cuts.append(
                    (values.size, i, values[allowed[np.argmin(np.abs(2 * below[allowed] - rows.size))]])
                )
        if not cuts:
            return rows
        _, i, cut = max(cuts)
        rows = rows[(codes[rows, i] <= cut) == (target[i] <= cut)]


@dataclass(frozen=True)
class Publisher(ABC):
    people: People
    k: int

    @abstractmethod
    def counts(self, present: Mask, target: int, questions: Sequence[Question]) -> list[float]:
        """What a release about those present lets the attacker count. A count that is held back reads as 0."""

    @abstractmethod
    def linked(self, present: Mask, targets: Codes) -> list[Mask]:
        """For each target, the secrets in the part of one release that matches what is known of them."""

    def _exact(self, present: Mask, alike: Mask, questions: Sequence[Question]) -> list[float]:
        secret = present & self.people.secret
        asked = {
            "everyone": present,
            "with the secret": secret,
            "with the secret, unlike the target": secret & ~alike,
        }
        return [float(asked[question].sum()) for question in questions]


class ExactCounts(Publisher):
    """Exact counts, held back if they are under k."""

    def counts(self, present: Mask, target: int, questions: Sequence[Question]) -> list[float]:
        exact = self._exact(present, self.people.profile == self.people.profile[target], questions)
        return [count if count >= self.k else 0 for count in exact]

    def linked(self, present: Mask, targets: Codes) -> list[Mask]:
        alike = (
            self.people.secret[present & (self.people.profile == self.people.profile[t])] for t in targets
        )
        return [
            secrets[np.bincount(secrets, minlength=2)[secrets.astype(int)] >= self.k] for secrets in alike
        ]


class KAnonymous(Publisher):
    """Every row with its secret, and what is known coarsened until k or more rows look the same."""

    def _group(self, present: Mask, target: int) -> Codes:
        return group_of(self.people.codes, np.flatnonzero(present), self.people.codes[target], self.k)

    def counts(self, present: Mask, target: int, questions: Sequence[Question]) -> list[float]:
        return self._exact(present, np.isin(np.arange(present.size), self._group(present, target)), questions)

    def linked(self, present: Mask, targets: Codes) -> list[Mask]:
        return [self.people.secret[self._group(present, target)] for target in targets]


@dataclass(frozen=True)
class Dither(Publisher):
    """Real releases from a scratch project: a query for counts, and a synthetic table for rows."""

    source: Copy
    columns: Sequence[ColumnSpec]  # as declared for what is known
    cost: Loss
    generator: np.random.Generator

    def counts(self, present: Mask, target: int, questions: Sequence[Question]) -> list[float]:
        """A profile's code stands for the condition that spells out all that is known of the target."""
        conditions = {
            "everyone": "true",
            "with the secret": "secret",
            "with the secret, unlike the target": f"secret AND profile <> {self.people.profile[target]}",
        }
        sql = "; ".join(
            f"SELECT COUNT(*) AS n FROM people WHERE {conditions[question]}" for question in questions
        )
        with self._copy(present, known=False).written() as warehouse:
            release = scratch_release(
                plan_query(sql, warehouse, self.cost, {}, None), warehouse, self.generator
            )
        return [release.to_dicts(name)[0]["n"] for name in release.names]

    def linked(self, present: Mask, targets: Codes) -> list[Mask]:
        copy = self._copy(present, known=True)
        with copy.written() as warehouse:
            made = scratch_release(self.synthesis(), warehouse, self.generator)._table(None, False)
        both = People.of(
            self.people.known.take(targets).above(made.select(made.names[:-1])), np.zeros(0, bool)
        )
        rows, secrets = np.arange(len(made)) + targets.size, made["secret"].filled(False)
        return [
            secrets[group_of(both.codes, rows, own, self.k) - targets.size]
            for own in both.codes[: targets.size]
        ]

    def synthesis(self) -> Plan:
        return plan_synth(self._copy(np.zeros_like(self.people.secret), known=True).spec, "people", self.cost)

    def _copy(self, present: Mask, known: bool) -> Copy:
        table, specs = (
            Table(("profile",), ("integer",), (column_of(self.people.profile, "integer"),)),
            [ColumnSpec(type="integer")],
        )
        if known:
            table, specs = (
                self.people.known.renamed([f"known {i}" for i in range(len(self.columns))]),
                list(self.columns),
            )
        table = table.beside(Table(("secret",), ("boolean",), (column_of(self.people.secret, "boolean"),)))
        columns = dict(zip(table.names, [*specs, ColumnSpec(type="boolean")], strict=True))
        spec = self.source.spec.model_copy(
            update={"tables": {"people": TableSpec(path="", row_unit=True, columns=columns)}}
        )
        return replace(
            self.source,
            spec=spec,
            tables={"people": table.take(present)},
            owners={"people": np.flatnonzero(present)},
        )
