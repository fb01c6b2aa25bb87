"""The three classic attacks, on a steward's own table.

Each is tried on real people twice: with the person in the data, and with the person left out. An attack that
succeeds as often either way has learned a pattern, and nothing about that person. The gap is the leak.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dither._internal.audit import STEWARD_ONLY
from dither._internal.audit.copies import Copy
from dither._internal.audit.publishers import Codes, Dither, ExactCounts, KAnonymous, Mask, People, Publisher
from dither._internal.core.accounting import max_advantage
from dither._internal.core.mechanisms.mechanism import whole_number
from dither._internal.core.release import Guarantee, Progress
from dither._internal.errors import InputError, suggest
from dither._internal.spec import Loss

_CROWD = 500  # other people in the table that one attack on counts faces
_LINKED = 8  # linkage leaks less from each target, so it takes this many times as many
_ROUNDS = 3  # pairs of releases that those are shared between
_LEAST_TARGETS = 5

Game = Callable[[Publisher], tuple[int, int, int]]
"""The number of targets, and how many an attack flags when each is present, and when absent."""


@dataclass(frozen=True)
class Attempt:
    """How many of the targets one attack flagged, against one way of publishing."""

    publisher: str
    targets: int
    present: int  # with each target in the data
    absent: int  # with each left out

    @property
    def gap(self) -> float:
        return (self.present - self.absent) / self.targets


@dataclass(frozen=True)
class Attack:
    name: str
    story: str
    attempts: list[Attempt]


@dataclass(frozen=True, repr=False)
class Demonstration:
    """How each attack fared against each way of publishing."""

    table: str
    people: int
    known: list[str]
    secret: str
    unique: int  # people whom the known columns single out
    exposed: int  # people whose k-anonymous group all have the secret
    cost: str  # of each of Dither's releases
    most_gap: float  # that the guarantee allows any attack, on average
    attacks: list[Attack]
    warning: str = STEWARD_ONLY

    def __repr__(self) -> str:
        lines = [
            f"Attacks on {self.secret} in {self.table}, by how much more often they flag a target who is there:"
        ]
        for attack in self.attacks:
            gaps = ", ".join(f"{attempt.publisher} {attempt.gap:+.0%}" for attempt in attack.attempts)
            lines.append(f"{attack.name}: {gaps}")
        return "\n".join([*lines, f"Each of Dither's releases cost {self.cost}.", self.warning])


def _membership(publisher: Publisher, crowds: Sequence[Codes], targets: Codes) -> int:
    others = [np.sum(crowd != target) for crowd, target in zip(crowds, targets, strict=True)]
    return int(np.sum(publisher.counts(crowds, targets, ["everyone"])[:, 0] > others))


def _differencing(publisher: Publisher, crowds: Sequence[Codes], targets: Codes) -> int:
    both, rest = publisher.counts(crowds, targets, ["holders", "holders unlike the target"]).T
    return int(np.sum(both > rest))


def _on_crowds(
    attack: Callable[[Publisher, Sequence[Codes], Codes], int],
    people: People,
    targets: Codes,
    k: int,
    generator: np.random.Generator,
) -> Game:
    """Each target gets a crowd of its own, with enough holders of the secret that their count is published."""
    size, holders, crowds = people.secret.size, np.flatnonzero(people.secret), []
    for target in targets:
        drawn = (
            generator.choice(size, min(_CROWD, size), replace=False),
            generator.choice(holders, k + 1, replace=False),
        )
        crowds.append(np.setdiff1d(np.concatenate(drawn), [target]))
    joined = list(map(np.append, crowds, targets))
    return lambda publisher: (
        targets.size,
        attack(publisher, joined, targets),
        attack(publisher, crowds, targets),
    )


def _linkage(targets: Codes, publisher: Publisher) -> tuple[int, int, int]:
    """Targets are left out half at a time, so those in and those out face the same releases."""
    everyone, flagged = np.arange(publisher.people.secret.size), Counter[bool]()
    for batch in np.array_split(targets, _ROUNDS):
        for out in np.array_split(batch, 2):
            matches = publisher.linked(np.setdiff1d(everyone, out), batch)
            for absent, secrets in zip(np.isin(batch, out).tolist(), matches, strict=True):
                flagged[absent] += 2 * int(secrets.sum()) > secrets.size
    return targets.size, flagged[False], flagged[True]


def demonstrate(
    copy: Copy,
    table: str,
    known: Sequence[str],
    sensitive: str,
    value: Any,
    cost: Loss,
    k: int,
    targets: int,
    generator: np.random.Generator,
    progress: Progress,
) -> Demonstration:
    whole_number("k", k, 2, 1000)
    whole_number("The number of targets", targets, _LEAST_TARGETS, 2000)
    shuffled = generator.permutation(len(copy.tables[table]))
    rows = copy.tables[table].take(shuffled[np.unique(copy.owners[table][shuffled], return_index=True)[1]])
    secret, value = _secret(rows[sensitive].tolist(), sensitive, value, max(2 * k, _LEAST_TARGETS))
    people = People.of(rows.select(known), secret)
    dither = Dither(
        people, k, copy, [copy.spec.tables[table].columns[name] for name in known], cost, generator
    )
    dither.synthesis(np.arange(0))  # refuses now what it would refuse later
    anonymous = KAnonymous(people, k)
    publishers = {
        f"Exact counts of {k} or more": ExactCounts(people, k),
        f"{k}-anonymous rows": anonymous,
        "Dither": dither,
    }
    holders = generator.permutation(np.flatnonzero(secret))
    alike = np.bincount(people.profile)[people.profile]
    rarest = holders[np.argsort(alike[holders], kind="stable")]
    fact, columns = f"{sensitive} {value!r}", ", ".join(known)
    games: dict[str, tuple[str, Game]] = {
        "Membership": (
            f"A table holds a sample of about {min(_CROWD, len(rows))} of your people, and perhaps the target. The "
            "attacker knows the others, and flags the target as present if the published total is higher.",
            _on_crowds(_membership, people, holders[:targets], k, generator),
        ),
        "Differencing": (
            f"In such a table, the attacker counts everyone with {fact}, counts again without those who share the "
            f"target's {columns}, and flags the target if the count falls. The targets are the easiest to single out.",
            _on_crowds(_differencing, people, rarest[:targets], k, generator),
        ),
        "Linkage": (
            f"The attacker looks up the target's {columns} in rows or counts published from the whole table, and "
            f"flags the target if most matches have {fact}. Dither's rows are synthetic.",
            partial(_linkage, holders[: _LINKED * targets]),
        ),
    }
    attacks: list[Attack] = []
    for name, (story, game) in games.items():
        progress(name, len(attacks) / len(games))
        attacks.append(Attack(name, story, [Attempt(title, *game(one)) for title, one in publishers.items()]))
    promise = Guarantee.of(cost)
    return Demonstration(
        table=table,
        people=len(rows),
        known=list(known),
        secret=fact,
        unique=int((alike == 1).sum()),
        exposed=sum(bool(group.all()) for group in anonymous.linked(np.arange(len(rows)), holders)),
        cost=str(cost),
        most_gap=max_advantage(promise.epsilon, promise.delta),
        attacks=attacks,
    )


def _secret(cells: Sequence[Any], name: str, value: Any, least: int) -> tuple[Mask, str]:
    """Who has the value. By default that is the second commonest, which guessing would not get right."""
    spelled = [None if cell is None else _spelling(cell) for cell in cells]
    common = Counter(cell for cell in spelled if cell is not None)
    if len(common) < 2:
        raise InputError(f"{name} has fewer than two values, so it holds no secret. Name another column.")
    wanted = common.most_common(2)[1][0] if value is None else _spelling(value)
    if wanted not in common:
        raise InputError(
            f"No one has {name} = {wanted}. {suggest(wanted, [cell for cell, _ in common.most_common()])}"
        )
    if common[wanted] < least:
        raise InputError(
            f"Only {common[wanted]} people have {name} = {wanted}, and the attacks need {least}. "
            "Name a commoner value with --value, or a column with fewer values."
        )
    return np.array([cell == wanted for cell in spelled]), wanted


def _spelling(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
