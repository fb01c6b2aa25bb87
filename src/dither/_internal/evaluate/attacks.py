"""Four attacks on a copy, each beside a control that shows what knowing the population gives.

Singling out, linkage and inference follow Giomi et al. (2023), and membership follows van Breugel et al. (2023), with
distances to the nearest row in place of fitted densities.

With real rows that were held out of the copy, each attack is run on those too. But a copy is usually made from all
rows, and no part of them is then a control. So the roles are swapped: the same targets are attacked with other units'
real rows in place of the copy. Those are what a perfect synthesizer that never saw the target would give.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.core.accounting import Attack
from dither._internal.errors import InputError
from dither._internal.evaluate.column_values import Marks, holders
from dither._internal.evaluate.copied_rows import Hashes, are_copied, hashed
from dither._internal.evaluate.findings import CARE, NOT_FIT, Finding, percent
from dither._internal.evaluate.neighbours import Distances, Rows

_TARGETS = (200, 1000)
_CELLS = 4e9  # that the targets are compared with, which sets their number
_FEWEST_UNITS = 50
_TIES = 10  # equally near rows
_FALSE_POSITIVES = 0.01
_REFERENCE = 0.2  # of the real units, which show the attacker the population
_CONDITIONS, _WIDTHS = 40, (3, 5, 8, 12)  # the sets of columns that are tried, and how many each has
_SURE = 3.3  # standard errors, so that four tests raise a false alarm about once in 500
_OWN = np.iinfo(np.int32).max

TITLES = {
    "singling_out": "Singling out",
    "linkage": "Linkage",
    "inference": "Inference",
    "membership": "Membership",
}
_SUCCESSES = {
    "singling_out": "a description that fits one row of the copy fits exactly one real unit",
    "linkage": "the copy joins two halves of a real unit's record",
    "inference": "the copy gives the right guess at a real unit's secret",
    "membership": "the copy shows that a real unit is in the data",
}


@dataclass(frozen=True)
class Outcome:
    attack: str
    attempts: int
    success: float  # with the copy, on units that it was made from
    control: float
    risk: float  # the share of the control's failures that the copy turns into successes
    interval: tuple[float, float]  # 95%, of the risk
    allowed: float | None  # the most success that the guarantee allows, given the control's


@dataclass(frozen=True)
class Risk:
    control: str  # "held out", or "other units"
    release: int | None  # whose guarantee is shown
    guarantee: str | None
    attacks: list[Outcome]


@dataclass(frozen=True)
class _Trial:
    """Targets, and the rows that an attacker uses against them."""

    targets: Rows
    published: Rows
    are_real: bool = (
        False  # whether the published rows may include a target's own, which are then passed over
    )


def run_attacks(
    real: Rows, made: Rows, control: Rows | None, known: Sequence[int], secret: int | None
) -> Iterator[tuple[str, Marks, Marks]]:
    """Each attack's successes, with the copy and in the control. `known` are the columns that an attacker has."""
    generator, columns = np.random.default_rng(0), list(range(len(real.features)))
    if min(np.unique(rows.owners).size for rows in (real, control or real)) < _FEWEST_UNITS:
        raise InputError(
            f"The risk tests need at least {_FEWEST_UNITS} units, in the real table and in a control."
        )
    count = int(np.clip(_CELLS / (len(columns) * min(len(real), len(made))), *_TARGETS))
    reference, members = _split(real, _REFERENCE * len(real), generator)
    targets = _one_each(members, count, generator)
    if control:
        trials = _Trial(targets, made), _Trial(_one_each(control, count, generator), made)
        size = min(len(real), len(control))
        searches = [(made, _split(rows, size, generator)[0]) for rows in (real, control)]
    else:  # more rows make any attack stronger, so both sides get as many
        size = min(len(members), len(made))
        ours, theirs = (_split(rows, size, generator)[0] for rows in (members, made))
        trials = _Trial(targets, theirs), _Trial(targets, ours, are_real=True)
        searched, others = _split(real, len(real) / 2, generator)
        size = min(len(others), len(made))
        searches = [(_split(rows, size, generator)[0], searched) for rows in (made, others)]

    for width in _WIDTHS:  # wider descriptions are tried where three columns seldom tell rows apart
        sets = sorted({tuple(sorted(generator.permutation(columns)[:width])) for _ in range(_CONDITIONS)})
        singled = [_single_out(source, table, sets, generator) for source, table in searches]
        if singled[0].size >= _TARGETS[0]:
            break
    yield "singling_out", singled[0], singled[1]
    half = list(known) if 0 < len(known) < len(columns) else columns[::2]
    (linked, guessed, scores), (also_linked, also_guessed, also_scores) = (
        _by_nearest(trial, reference, half, list(known) or columns, secret) for trial in trials
    )
    if len(columns) > 1:
        yield "linkage", linked, also_linked
        yield "inference", guessed, also_guessed
    threshold = np.quantile(also_scores, 1 - _FALSE_POSITIVES, method="higher")
    yield "membership", scores > threshold, also_scores > threshold


def require_held_out(real: Rows, control: Rows) -> None:
    """Rows that are in the real table too would hide a leak, as the copy would seem to know strangers."""
    ours, theirs = (_described(rows.exact, range(len(rows.exact))) for rows in (real, control))
    if are_copied(ours, real.owners, theirs):
        raise InputError(
            "The control has rows of the real table. Give rows of units that were held out of it before the copy "
            "was made, or leave out --control to use other units' rows."
        )


def _split(rows: Rows, size: float, generator: np.random.Generator) -> tuple[Rows, Rows]:
    """Random whole units with about `size` rows in all, and the rest. Both are in a random order."""
    places = generator.permutation(int(rows.owners.max()) + 1)[rows.owners]
    last = np.sort(places)[max(1, round(size)) - 1]
    order = generator.permutation(len(rows))
    return rows.take(order[places[order] <= last]), rows.take(order[places[order] > last])


def _one_each(rows: Rows, count: int, generator: np.random.Generator) -> Rows:
    """One random row of each of `count` units, so that the attempts are independent."""
    order = generator.permutation(len(rows))
    firsts = order[np.unique(rows.owners[order], return_index=True)[1]]
    return rows.take(generator.permutation(firsts)[:count])


def _described(codes: Sequence[Indices], columns: Sequence[int]) -> Hashes:
    """A hash of each row's codes in these columns."""
    described = np.zeros(codes[0].size, np.uint64)
    for i in columns:
        described += hashed(codes[i], int(i))
    return described


def _held_once(rows: Rows, columns: Sequence[int]) -> tuple[Hashes, Indices]:
    """The descriptions by these columns that fit one unit alone, and those units."""
    described = _described(rows.coarse, columns)
    found, firsts, codes = np.unique(described, return_index=True, return_inverse=True)
    alone = holders(codes, rows.owners, found.size) == 1
    return found[alone], rows.owners[firsts[alone]]


def _single_out(
    source: Rows, table: Rows, sets: Sequence[Sequence[int]], generator: np.random.Generator
) -> Marks:
    """Whether descriptions that fit one unit of `source` fit exactly one of `table`. A unit gives at most one."""
    successes, owners = [], []
    for columns in sets:
        descriptions, units = _held_once(source, columns)
        some = generator.permutation(units.size)[: _TARGETS[1]]
        successes.append(np.isin(descriptions[some], _held_once(table, columns)[0]))
        owners.append(units[some])
    order = generator.permutation(sum(map(len, owners)))
    firsts = order[np.unique(np.concatenate(owners)[order], return_index=True)[1]]
    return np.asarray(np.concatenate(successes)[generator.permutation(firsts)[: _TARGETS[1]]])


def _nearest(distances: Distances) -> set[int]:
    """No rows, if too many rows are equally near to point to anyone."""
    rows = np.flatnonzero(distances == distances.min())
    return set(rows.tolist()) if rows.size <= _TIES else set()


def _by_nearest(
    trial: _Trial, reference: Rows, half: list[int], known: list[int], secret: int | None
) -> tuple[Marks, Marks, Floats]:
    """For each target: whether it was linked, whether its secret was guessed, and its score for membership."""
    targets, published = trial.targets, trial.published
    columns = list(range(len(targets.features)))
    rest = [i for i in columns if i not in half]
    secrets = [secret] if secret is not None else rest if known == half and rest else columns
    linked, guessed, scores = (
        np.zeros(len(targets), bool),
        np.zeros(len(targets), bool),
        np.zeros(len(targets)),
    )
    for row in range(len(targets)):
        hidden = secrets[row % len(secrets)]
        one, other = (published.distances(targets, row, part) for part in (half, rest))
        whole = one + other
        clues = (one if known == half else whole) - published.distances(
            targets, row, [hidden] * (hidden in known)
        )
        if trial.are_real:
            own = published.owners == targets.owners[row]
            for distances in (one, other, whole, clues):
                distances[own] = _OWN
        linked[row] = bool(_nearest(one) & _nearest(other))
        guess, truth = published.exact[hidden][np.argmin(clues)], targets.exact[hidden][row]
        guessed[row] = targets.features[hidden].right(guess, truth)
        # The nearer the nearest row, the denser a table is there. A member is where the copy is unusually dense.
        scores[row] = (reference.distances(targets, row, columns).min() + 1) / (int(whole.min()) + 1)
    return linked, guessed, scores


def wilson(successes: Marks, z: float) -> tuple[float, float]:
    """The centre and half the width of Wilson's interval for a rate."""
    count, total = float(successes.sum()), successes.size
    spread = math.sqrt(count * (total - count) / total + z**2 / 4)
    return (count + z**2 / 2) / (total + z**2), z * spread / (total + z**2)


def excess(ours: Marks, theirs: Marks, z: float = 1.96) -> tuple[float, float]:
    """(success - control) / (1 - control), and its error, from Wilson's intervals."""
    (success, error), (control, control_error) = wilson(ours, z), wilson(theirs, z)
    spread = math.hypot(error, control_error * (1 - success) / (1 - control)) / (1 - control)
    return (success - control) / (1 - control), spread


def judged(name: str, ours: Marks, theirs: Marks, bound: Attack | None) -> tuple[Outcome, Finding | None]:
    risk, error = excess(ours, theirs)
    low, middle, high = np.clip([risk - error, risk, risk + error], 0, 1).tolist()

    def allowed(z: float) -> float | None:
        """The control's rate is an estimate, so the top of its interval is taken."""
        return bound.true_positive_rate(min(sum(wilson(theirs, z)), 1 - 1e-9)) if bound else None

    outcome = Outcome(
        name, ours.size, float(ours.mean()), float(theirs.mean()), middle, (low, high), allowed(1.96)
    )
    risk, error = excess(ours, theirs, _SURE)
    if risk - error <= 0 or outcome.risk < 0.02:
        return outcome, None
    message = (
        f"{TITLES[name]}: {_SUCCESSES[name]} {percent(outcome.success)} of the time, against "
        f"{percent(outcome.control)} in the control."
    )
    (centre, margin), most = wilson(ours, _SURE), allowed(_SURE)
    broken = most is not None and centre - margin > most
    if broken:
        message += " That is more than the guarantee allows, so check that this file came from that release."
    return outcome, Finding(
        NOT_FIT if broken or risk - error >= 0.2 else CARE, "risk", [], outcome.risk, message
    )
