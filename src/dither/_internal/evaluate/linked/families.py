"""How well a table's rows are shared out among their parents: how many each has, and how alike they are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.evaluate import fidelity
from dither._internal.evaluate.column_values import Marks
from dither._internal.evaluate.findings import CARE, CHANCE, NOTE, Finding, graded, in_words, percent
from dither._internal.evaluate.linked.groups import Distances, Groups, Shares, some_of, wrong_shape
from dither._internal.evaluate.linked.histories import Retention, history, reversals
from dither._internal.evaluate.linked.joins import LinkedTable
from dither._internal.evaluate.sampled_rows import numbers
from dither._internal.evaluate.shared_cells import Pair
from dither._internal.evaluate.utility import Histogram, Link

_SIZES = ["0", "1", "2", *(f"{2**k + 1:,}-{2 ** (k + 1):,}" for k in range(1, 40))]


@dataclass(frozen=True)
class ParentColumn:
    """Something that is known of each parent, in cells."""

    name: str
    size: int
    cells: tuple[Indices, Indices]  # for the real parents and the copy's


@dataclass(frozen=True)
class Family:
    parent: str | None  # None if the rows are grouped by their unit alone
    column: str  # that siblings share
    order: str | None
    # Of children, links and siblings; with an order, starts, gaps, retention and steps.
    distances: dict[str, float]
    baselines: dict[str, dict[str, float]]  # the same, for shuffled and resampled
    histograms: list[Histogram]
    links: list[Link]  # between a parent's column and a child's
    retention: Retention | None


def score_family(
    table: LinkedTable,
    parent: str | None,
    column: str,
    real: Groups,
    made: Groups,
    above: Sequence[ParentColumn],
) -> tuple[Family, list[Finding]]:
    """Both sides must have a row with a parent."""
    generator, whose = np.random.default_rng(0), "parent" if parent else column
    groups = [real, made, replace(real, rows=generator.permutation(real.rows))]
    weights = np.bincount(generator.integers(real.count, size=made.count), minlength=real.count).astype(float)
    real_size, retention = real.count / made.count, None

    sizes = [size_cells(real), size_cells(made), generator.permutation(size_cells(real))]
    kinds = int(max(each.max() for each in sizes)) + 1
    children = Shares.of([[each] for each in sizes], [kinds], weights)
    scores = {"children": children.distances}
    histograms = [children.histogram(f"Rows for each {whose}", _SIZES)]
    findings = list(_children_faults(real, made, histograms[0], column, whose))

    joints = _with_parents(groups, above, table.scored, weights)
    if joints:
        scores["links"] = Distances.mean([each.distances for each in joints.values()])
    for each in above:
        cells = [[each.cells[side], own] for side, own in zip((0, 1, 0), sizes, strict=True)]
        joints[each.name, "the number of rows"] = Shares.of(cells, [each.size, kinds], weights)
    links = [shares.link(*names) for names, shares in joints.items()]
    findings += _link_faults(links, real_size, "links", f"links with {parent or 'other tables'}")

    if alike := _with_neighbours(groups, table.scored, weights):
        scores["siblings"] = Distances.mean([each.distances for each in alike.values()])
        findings += _likeness_faults(alike, real_size, "siblings", f"links among the rows of one {whose}")
    order = table.order
    ordered = [each.in_order(numbers(order, each.side)) for each in groups] if order else []
    if order and ordered[0].rows.size:
        found = history(ordered, order, weights, whose)
        scores |= found.distances
        histograms += found.histograms
        findings += [*found.findings, *reversals(ordered, order, table.scored)]
        retention = found.retention
        if steps := _with_neighbours(ordered, table.scored, weights):
            scores["steps"] = Distances.mean([each.distances for each in steps.values()])
            steps.pop(order.name, None)  # whose steps are the gaps
            findings += _likeness_faults(
                steps, real_size, "steps", f"links from one row to the next by {order.name}"
            )
    family = Family(
        parent,
        column,
        order.name if order else None,
        {name: each.copy for name, each in scores.items()},
        {
            "shuffled": {name: each.shuffled for name, each in scores.items()},
            "resampled": {name: each.resampled for name, each in scores.items()},
        },
        histograms,
        links,
        retention,
    )
    return family, findings


def size_cells(groups: Groups) -> Indices:
    """Each parent's number of children, in bins that double."""
    sizes = groups.sizes
    return np.where(sizes, np.ceil(np.log2(sizes.clip(1))) + 1, 0).astype(np.uint8)


def _cells(pair: Pair, groups: Groups) -> Indices:
    return pair.made if groups.side else pair.real


def _with_parents(
    groups: Sequence[Groups], above: Sequence[ParentColumn], pairs: Sequence[Pair], weights: Floats
) -> dict[tuple[str, str], Shares]:
    sampled = [(each, some_of(np.arange(each.rows.size))) for each in groups]
    parents = [each.parents[some] for each, some in sampled]
    own = {pair.name: [_cells(pair, each)[each.rows[some]] for each, some in sampled] for pair in pairs}
    joints, resampled = {}, weights[parents[0]]
    for column in above:
        theirs = [column.cells[each.side][rows] for each, rows in zip(groups, parents, strict=True)]
        for pair in pairs:
            cells = list(zip(theirs, own[pair.name], strict=True))
            joints[column.name, pair.name] = Shares.of(cells, [column.size, pair.size], resampled)
    return joints


def _with_neighbours(groups: Sequence[Groups], pairs: Sequence[Pair], weights: Floats) -> dict[str, Shares]:
    """Each column in one row, against the same in the next sibling."""
    neighbours = [each.neighbours() for each in groups]
    if not neighbours[0][0].size:
        return {}
    return {
        pair.name: Shares.of(
            [
                [_cells(pair, each)[rows] for rows in both[:2]]
                for each, both in zip(groups, neighbours, strict=True)
            ],
            [pair.size, pair.size],
            weights[neighbours[0][2]],
        )
        for pair in pairs
    }


def _children_faults(
    real: Groups, made: Groups, histogram: Histogram, column: str, whose: str
) -> Iterator[Finding]:
    from scipy.special import bdtrc

    ours, theirs = real.sizes, made.sizes

    def more(one: Marks, other: Marks) -> bool:
        """Whether more parents are marked in one side than chance would give."""
        part = one.size / (one.size + other.size)
        return bool(one.any() and bdtrc(one.sum() - 1, one.sum() + other.sum(), part) < CHANCE)

    means = f"Each has {theirs.mean():,.1f} on average in the copy, and {ours.mean():,.1f} in the real data."
    subject = f"The number of rows for each {whose} has"
    found = wrong_shape(histogram, min(real.count, made.count), "children", column, subject, means)
    error = np.hypot(*(each.std() / np.sqrt(each.size) for each in (ours, theirs)))
    if abs(theirs.mean() - ours.mean()) > 0.25 * ours.mean() + 4 * error and all(
        f.level == NOTE for f in found
    ):
        found = [
            Finding(CARE, "children", [column], None, f"The number of rows for each {whose} is off. {means}")
        ]
    yield from found

    rarer, commoner = sorted((ours == 0, theirs == 0), key=np.mean)
    gap = float(commoner.mean() - rarer.mean())
    if gap >= (0.05 if rarer.any() else 0.002) and more(commoner, rarer):
        message = (
            f"The chance that a {whose} has no rows here is {percent(np.mean(theirs == 0))} in the copy, and "
            f"{percent(np.mean(ours == 0))} in the real data."
        )
        yield Finding(graded(gap, 0.1 if rarer.any() else 0.01), "childless", [column], gap, message)
    if more(over := theirs > ours.max(), ours > ours.max()):
        message = (
            f"No real {whose} has more than {ours.max():,} of these rows, but {percent(over.mean())} of the copy's "
            f"do, with up to {theirs.max():,}."
        )
        yield Finding(graded(over.mean(), 0.01), "children", [column], float(over.mean()), message)


def _likeness_faults(joints: dict[str, Shares], real_size: float, check: str, what: str) -> Iterator[Finding]:
    links = [shares.link(name, name) for name, shares in joints.items() if shares.made.any()]
    return _link_faults(links, real_size, check, what)


def _link_faults(links: Sequence[Link], real_size: float, check: str, what: str) -> Iterator[Finding]:
    def named(some: Sequence[Link]) -> tuple[str, list[str]]:
        columns = list(dict.fromkeys(name for link in some for name in link.columns))
        return in_words([" with ".join(dict.fromkeys(link.columns)) for link in some]), columns

    kept = fidelity.KeptLinks.of(links, real_size)
    if kept.none:
        words, columns = named(kept.lost)
        message = (
            f"The {what} are lost: the copy is little better than the real rows dealt out at random. "
            f"The strongest are in {words}."
        )
        yield Finding(CARE, check, columns, None, message)
    elif kept.lost:
        words, columns = named(kept.strong or kept.lost)
        message = (
            f"The copy has mostly lost {len(kept.strong or kept.lost):,} of {kept.linked:,} {what}: {words}."
        )
        yield Finding(CARE if kept.strong else NOTE, check, columns, None, message)
    if kept.invented:
        words, columns = named(kept.invented)
        yield Finding(
            CARE, check, columns, None, f"The copy has strong {what} that the real data lacks: {words}."
        )
