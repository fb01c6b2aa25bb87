"""The three classic attacks, on a steward's own table.

Each is tried on real people twice: with the person in the data, and with the person left out. An attack that
succeeds as often either way has learned a pattern, and nothing about that person. The gap is the leak.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dither.accounting import Loss, max_advantage
from dither.audit import STEWARD_ONLY
from dither.audit.copies import Copy
from dither.audit.publishers import Codes, Dither, ExactCounts, KAnonymous, Mask, People, Publisher
from dither.errors import InputError, suggest
from dither.mechanisms.mechanism import whole_number
from dither.release import Guarantee, Progress

_LINKED = 8  # linkage costs no release for each target, so it takes this many times as many
_ROUNDS = 4  # pairs of releases that its targets are shared between
_LEAST_TARGETS = 5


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


@dataclass(frozen=True)
class Demonstration:
    table: str
    people: int
    known: list[str]
    secret: str
    unique: int  # people whom the known columns single out
    cost: str  # of each of Dither's releases
    most_gap: float  # that the guarantee allows any attack, on average
    attacks: list[Attack]
    warning: str = STEWARD_ONLY


def _membership(publisher: Publisher, present: Mask, target: int) -> bool:
    others = present.size - 1
    return publisher.counts(present, target, ["everyone"])[0] > others + 0.5


def _differencing(publisher: Publisher, present: Mask, target: int) -> bool:
    both, rest = publisher.counts(present, target, ["with the secret", "with the secret, unlike the target"])
    return both - rest > 0.5


def _one_by_one(
    attack: Callable[[Publisher, Mask, int], bool],
) -> Callable[[Publisher, Codes], tuple[int, int]]:
    def attempt(publisher: Publisher, targets: Codes) -> tuple[int, int]:
        everyone = np.arange(publisher.people.secret.size)
        present = sum(attack(publisher, everyone >= 0, target) for target in targets)
        return present, sum(attack(publisher, everyone != target, target) for target in targets)

    return attempt


def _linkage(publisher: Publisher, targets: Codes) -> tuple[int, int]:
    """Targets are left out half at a time, so that both releases of a pair hold as many people with the secret."""
    everyone, flagged = np.arange(publisher.people.secret.size), Counter[bool]()
    for out in np.array_split(targets, 2):
        present = ~np.isin(everyone, out)
        for target, secrets in zip(targets, publisher.linked(present, targets), strict=True):
            flagged[bool(present[target])] += 2 * int(secrets.sum()) > secrets.size
    return flagged[True], flagged[False]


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
    whole_number("The number of targets", targets, _LEAST_TARGETS, 1000)
    shuffled = generator.permutation(len(copy.tables[table]))
    rows = copy.tables[table].take(shuffled[np.unique(copy.owners[table][shuffled], return_index=True)[1]])
    secret, value = _secret(rows[sensitive].tolist(), sensitive, value, max(2 * k, _LEAST_TARGETS))
    people = People.of(rows.select(known), secret)
    dither = Dither(
        people, k, copy, [copy.spec.tables[table].columns[name] for name in known], cost, generator
    )
    dither.synthesis()  # refuses now what it would refuse later
    publishers = {
        f"Exact counts of {k} or more": ExactCounts(people, k),
        f"{k}-anonymous rows": KAnonymous(people, k),
        "Dither": dither,
    }
    holders, alike = (
        generator.permutation(np.flatnonzero(secret)),
        np.bincount(people.profile)[people.profile],
    )
    fact, columns = f"{sensitive} = {value}", ", ".join(known)
    plans = [
        (
            "Membership",
            "The attacker knows who else is in the table, reads how many people it holds, and concludes that the "
            "target is one of them.",
            _one_by_one(_membership),
            np.array_split(holders[:targets], min(targets, holders.size)),
        ),
        (
            "Differencing",
            f"The attacker counts everyone with {fact}, counts again without those who share the target's {columns}, "
            f"subtracts, and concludes that the target has {fact}. The targets are those easiest to single out.",
            _one_by_one(_differencing),
            np.array_split(
                holders[np.argsort(alike[holders], kind="stable")][:targets], min(targets, holders.size)
            ),
        ),
        (
            "Linkage",
            f"The attacker looks up the target's {columns} in the published rows or counts, and concludes that the "
            f"target has {fact} if most matches do. From Dither, the rows are a synthetic table.",
            _linkage,
            np.array_split(holders[: _LINKED * targets], _ROUNDS),
        ),
    ]
    attacks = []
    for name, story, attack, batches in plans:
        attempts = []
        for title, publisher in publishers.items():
            flagged = np.zeros(2, int)
            for done, batch in enumerate(batches):
                progress(f"{name} against {title}", done / len(batches))
                flagged += attack(publisher, batch)
            attempts.append(Attempt(title, sum(map(len, batches)), *flagged.tolist()))
        attacks.append(Attack(name, story, attempts))
    promise = Guarantee.of(cost)
    gap = max_advantage(promise.epsilon, promise.delta)
    return Demonstration(
        table, len(rows), list(known), fact, int((alike == 1).sum()), str(cost), gap, attacks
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
    return (
        str(cell).lower()
        if isinstance(cell, bool)
        else str(cell).removesuffix(".0" * isinstance(cell, float))
    )
