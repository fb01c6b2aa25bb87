"""Three ways to publish from one table of people, each answering the same questions from an attacker."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dither._internal.audit.copies import Copy, scratch_release
from dither._internal.core.release import Plan
from dither._internal.files import Column, Table, column_of
from dither._internal.kinds.query.planning import plan_query
from dither._internal.kinds.synth.request import TableOptions
from dither._internal.spec import ColumnSpec, Loss, TableSpec

Mask = NDArray[np.bool_]
Codes = NDArray[np.intp]
Question = Literal["everyone", "holders", "holders unlike the target"]  # of the secret


@dataclass(frozen=True)
class People:
    known: Table  # what an attacker could know of someone
    codes: Codes  # the same as ranks: a row for each person, and a column for each of those
    profile: Codes  # one code for all of them
    secret: Mask

    @classmethod
    def of(cls, known: Table, secret: Mask) -> "People":
        codes = _coded(known)
        return cls(known, codes, np.unique(codes, axis=0, return_inverse=True)[1].ravel(), secret)

    def alike(self, rows: Codes, targets: Codes | int) -> Mask:
        return np.asarray(self.profile[rows] == self.profile[targets])


def _coded(table: Table) -> Codes:
    ranks = np.full((len(table), len(table.names)), -1)
    for i, column in enumerate(table.columns):
        ranks[~np.ma.getmaskarray(column), i] = np.unique(column.compressed(), return_inverse=True)[1]
    return ranks


def groups_of(codes: Codes, rows: Codes, targets: Codes, k: int) -> list[Codes]:
    """For each target, the group of `rows` that it falls in when they are split as Mondrian does.

    The column with the most values is cut near its median, for as long as both sides keep k rows (LeFevre, DeWitt
    and Ramakrishnan, 2006). Only branches that hold a target are followed.
    """
    groups, pending = [rows] * targets.size, [(rows, np.arange(targets.size))]
    while pending:
        rows, places = pending.pop()
        cuts = []
        for i, column in enumerate(codes[rows].T if rows.size >= 2 * k else ()):
            values, counts = np.unique(column, return_counts=True)
            below = np.cumsum(counts)
            allowed = np.flatnonzero((below >= k) & (below <= rows.size - k))
            if allowed.size:
                cuts.append(
                    (values.size, i, values[allowed[np.argmin(np.abs(2 * below[allowed] - rows.size))]])
                )
        if not cuts:
            for place in places:
                groups[place] = rows
            continue
        _, i, cut = max(cuts)
        low, own = codes[rows, i] <= cut, codes[targets[places], i] <= cut
        pending += [(rows[low == side], places[own == side]) for side in set(own.tolist())]
    return groups


@dataclass(frozen=True)
class Publisher(ABC):
    people: People
    k: int

    @abstractmethod
    def counts(
        self, crowds: Sequence[Codes], targets: Codes, questions: Sequence[Question]
    ) -> NDArray[np.int64]:
        """A row of answers for each target, from a release about its crowd. One that is held back reads as 0."""

    @abstractmethod
    def linked(self, present: Codes, targets: Codes) -> list[Mask]:
        """For each target, the secrets in the part of one release that matches what is known of them."""

    def _exact(self, crowd: Codes, alike: Mask, questions: Sequence[Question]) -> list[int]:
        secret = self.people.secret[crowd]
        asked = {
            "everyone": crowd.size,
            "holders": secret.sum(),
            "holders unlike the target": (secret & ~alike).sum(),
        }
        return [int(asked[question]) for question in questions]


class ExactCounts(Publisher):
    """Exact counts, held back if they are under k."""

    def counts(
        self, crowds: Sequence[Codes], targets: Codes, questions: Sequence[Question]
    ) -> NDArray[np.int64]:
        pairs = zip(crowds, targets, strict=True)
        exact = np.array(
            [self._exact(crowd, self.people.alike(crowd, target), questions) for crowd, target in pairs]
        )
        return np.where(exact >= self.k, exact, 0)

    def linked(self, present: Codes, targets: Codes) -> list[Mask]:
        matches = (self.people.secret[present[self.people.alike(present, target)]] for target in targets)
        return [
            secrets[np.bincount(secrets, minlength=2)[secrets.astype(int)] >= self.k] for secrets in matches
        ]


class KAnonymous(Publisher):
    """Every row with its secret, and what is known coarsened until k or more rows look the same."""

    def counts(
        self, crowds: Sequence[Codes], targets: Codes, questions: Sequence[Question]
    ) -> NDArray[np.int64]:
        def answers(crowd: Codes, target: int) -> list[int]:
            (group,) = groups_of(self.people.codes, crowd, np.array([target]), self.k)
            return self._exact(crowd, np.isin(crowd, group), questions)

        return np.array(list(map(answers, crowds, targets)))

    def linked(self, present: Codes, targets: Codes) -> list[Mask]:
        return [self.people.secret[group] for group in groups_of(self.people.codes, present, targets, self.k)]


@dataclass(frozen=True)
class Dither(Publisher):
    """Real releases from a scratch project: a query for counts, and a synthetic table for rows."""

    source: Copy
    declared: Sequence[ColumnSpec]  # for what is known
    cost: Loss
    generator: np.random.Generator

    def counts(
        self, crowds: Sequence[Codes], targets: Codes, questions: Sequence[Question]
    ) -> NDArray[np.int64]:
        """Each crowd is a group of one query, and so gets the noise that a release of its own would."""
        conditions = {
            "everyone": "true",
            "holders": "secret",
            "holders unlike the target": "secret AND NOT alike",
        }
        rows, crowd = np.concatenate(crowds), np.repeat(np.arange(len(crowds)), list(map(len, crowds)))
        copy = self._project(
            {
                "crowd": (
                    ColumnSpec(type="integer", values=tuple(range(len(crowds)))),
                    column_of(crowd, "integer"),
                ),
                "alike": _flag(self.people.alike(rows, targets[crowd])),
                "secret": _flag(self.people.secret[rows]),
            }
        )
        sql = "; ".join(
            f"SELECT crowd, COUNT(*) AS n FROM people WHERE {conditions[question]} GROUP BY crowd ORDER BY crowd"
            for question in questions
        )
        with copy.written() as warehouse:
            release = scratch_release(
                plan_query(sql, warehouse, self.cost, {}, None), warehouse, self.generator
            )
        return np.array([[row["n"] for row in release.to_dicts(name)] for name in release.names]).T

    def linked(self, present: Codes, targets: Codes) -> list[Mask]:
        """Matches are the nearest synthetic rows, found by the same splits as for k-anonymity."""
        copy, plan = self.synthesis(present)
        with copy.written() as warehouse:
            made = scratch_release(plan, warehouse, self.generator)._table(None, False)
        codes = _coded(made.select(made.names[:-1]).above(self.people.known.take(targets)))
        groups = groups_of(codes, np.arange(len(made)), np.arange(len(made), len(codes)), self.k)
        secrets = made["secret"].filled(False)
        return [secrets[group] for group in groups]

    def synthesis(self, present: Codes) -> tuple[Copy, Plan]:
        known = self.people.known.take(present)
        names = [f"{name} (known)" for name in known.names]
        columns = dict(zip(names, zip(self.declared, known.columns, strict=True), strict=True))
        copy = self._project(columns | {"secret": _flag(self.people.secret[present])})
        return copy, TableOptions("people").priced(copy.spec, self.cost)

    def _project(self, columns: Mapping[str, tuple[ColumnSpec, Column]]) -> Copy:
        specs, cells = zip(*columns.values(), strict=True)
        table = Table(tuple(columns), tuple(spec.type for spec in specs), cells)
        declared = TableSpec(
            path="people.parquet", row_unit=True, columns=dict(zip(columns, specs, strict=True))
        )
        spec = self.source.spec.model_copy(update={"tables": {"people": declared}})
        return Copy(spec, self.source.work, {"people": table}, {"people": np.arange(len(table))})


def _flag(values: Mask) -> tuple[ColumnSpec, Column]:
    return ColumnSpec(type="boolean"), column_of(values, "boolean")
