"""Each parent's rows in order: when they start, the gaps between them, and how long they go on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dither._internal.arrays import Floats, Indices, run_starts
from dither._internal.evaluate.clock_times import clock_text
from dither._internal.evaluate.findings import CHANCE, Finding, graded, percent
from dither._internal.evaluate.linked.groups import Distances, Groups, Shares, wrong_shape
from dither._internal.evaluate.sampled_rows import LEAST, SUPPORT, numbers
from dither._internal.evaluate.shared_cells import Pair
from dither._internal.evaluate.utility import Histogram
from dither._internal.spec import TEMPORAL

_BINS, _SPIKE, _POINTS = 20, 0.05, 50
_SECONDS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


@dataclass(frozen=True)
class Retention:
    """The share of parents that still have a row to come, so long after their first."""

    unit: str  # of `after`; empty if the order is a plain number
    after: list[float]
    real: list[float]
    synthetic: list[float]
    shuffled: list[float]


@dataclass(frozen=True)
class History:
    distances: dict[str, Distances]
    histograms: list[Histogram]
    retention: Retention
    findings: list[Finding]


@dataclass(frozen=True)
class _Amounts:
    values: Floats
    parents: Indices


def history(groups: Sequence[Groups], order: Pair, weights: Floats, whose: str) -> History:
    """The groups are the real ones, the copy's and the shuffled, in order. `weights` resample the real parents."""
    starts, gaps, spans = zip(*(_amounts(each, numbers(order, each.side)) for each in groups), strict=True)
    unit = _unit(order, gaps[0].values)
    scale, name = _SECONDS.get(unit, 1), order.name

    def length(value: float) -> str:
        return f"{value / scale:,.4g}" if value < 1000 * scale else f"{value / scale:,.0f}"

    parts: list[tuple[str, Sequence[_Amounts], Callable[[float], str], str, str, str]] = [
        (
            "starts",
            starts,
            partial(_moment, order),
            "",
            f"First {name}",
            f"The first {name} of each {whose} has",
        ),
        (
            "gaps",
            gaps,
            length,
            unit,
            f"Gaps in {name}",
            f"The gaps in {name} between one {whose}'s rows have",
        ),
        (
            "retention",
            spans,
            length,
            unit,
            f"First to last {name}",
            f"The time from first to last {name} has",
        ),
    ]
    distances, histograms, findings = {}, [], []
    for check, sides, written, units, title, subject in parts:
        if not sides[0].values.size:
            continue
        edges, labels = _bins(sides[0].values, written)
        cells = [[np.searchsorted(edges, each.values, "right")] for each in sides]
        shares = Shares.of(cells, [edges.size + 1], weights[sides[0].parents])
        distances[check] = shares.distances
        histograms.append(shares.histogram(f"{title}, in {units}" if units else title, labels))
        if sides[1].values.size:  # or else the numbers of children are at fault
            real, made = (f"{written(_median(each.values))} {units}".strip() for each in sides[:2])
            detail = f"The median is {made} in the copy, and {real} in the real data."
            parents = min(np.count_nonzero(np.bincount(each.parents)) for each in sides[:2])
            findings += wrong_shape(histograms[-1], int(parents), check, name, subject, detail)
    return History(distances, histograms, _retention([each.values / scale for each in spans], unit), findings)


def _amounts(groups: Groups, times: Floats) -> tuple[_Amounts, _Amounts, _Amounts]:
    """Starts, gaps, and spans from first to last. Differences are rounded so that equal ones stay equal."""
    own, first = times[groups.rows], run_starts(groups.parents)
    parents, last = groups.parents[first], np.roll(first, -1)
    return (
        _Amounts(own[first], parents),
        _Amounts(np.diff(own)[~first[1:]].round(6), groups.parents[~first]),
        _Amounts((own[last] - own[first]).round(6), parents),
    )


def _median(values: Floats) -> float:
    return float(np.quantile(values, 0.5, method="inverted_cdf"))


def _unit(order: Pair, gaps: Floats) -> str:
    if order.kind not in TEMPORAL:
        return ""
    usual = _median(gaps[gaps > 0]) if gaps.any() else np.inf
    return next((unit for unit, seconds in _SECONDS.items() if usual >= seconds), "seconds")


def _moment(order: Pair, value: float) -> str:
    if order.values.dtype.kind == "m":
        return clock_text(np.timedelta64(int(value), "s"))
    if order.kind in TEMPORAL:
        return str(np.datetime64(int(value), "s")).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value:.10g}"


def _bins(real: Floats, written: Callable[[float], str]) -> tuple[Floats, list[str]]:
    """Edges of bins with equal shares of the real values, with spikes set apart, and a label for each bin."""
    values, counts = np.unique(real, return_counts=True)
    spikes = values[counts >= _SPIKE * real.size]
    rest = real[~np.isin(real, spikes)]
    quantiles = np.quantile(rest, np.arange(_BINS) / _BINS, method="inverted_cdf") if rest.size else rest
    labels = {float(np.nextafter(each, np.inf)): f">{written(each)}" for each in spikes}
    labels |= {float(each): f"{written(each)}+" for each in quantiles}
    labels |= {float(each): written(each) for each in spikes}
    edges = sorted(labels)
    return np.array(edges), [f"<{written(edges[0])}", *(labels[edge] for edge in edges)]


def _retention(spans: Sequence[Floats], unit: str) -> Retention:
    after = np.linspace(0, float(np.quantile(spans[0], 0.995)) or 1, _POINTS + 1)
    real, made, shuffled = (
        ((each.size - np.searchsorted(np.sort(each), after, "right")) / max(each.size, 1)).tolist()
        for each in spans
    )
    return Retention(unit, after.tolist(), real, made, shuffled)


def reversals(groups: Sequence[Groups], order: Pair, pairs: Sequence[Pair]) -> Iterator[Finding]:
    """A column that moves one way only as real time goes on, as an age or a running total does."""
    steps = []
    for each in groups:
        first, second, parents = each.neighbours()
        later = numbers(order, each.side, second) > numbers(order, each.side, first)
        steps.append((each.side, first[later], second[later], parents[later]))
    ours, theirs = (np.unique(each[3]).size for each in steps[:2])
    for pair in (pair for pair in pairs if pair.numbers is not None and pair is not order):
        real, made, shuffled = (
            numbers(pair, side, second) - numbers(pair, side, first) for side, first, second, _ in steps
        )
        for sign, word in ((-1, "falls"), (1, "rises")):
            if (
                (sign * real > 0).any()
                or not (sign * real < 0).any()
                or np.sum(sign * shuffled > 0) < SUPPORT
            ):
                continue
            broken = sign * made > 0
            # The chance that all who break it would fall in the copy, were it a fresh sample.
            chance = (theirs / (ours + theirs)) ** np.unique(steps[1][3][broken]).size
            if chance < CHANCE / len(pairs) and (share := float(broken.mean())) >= LEAST:
                message = (
                    f"{pair.name} never {word} from one real row to the next by {order.name}, but does in "
                    f"{percent(share)} of the copy's steps."
                )
                yield Finding(graded(share, 0.01), "steps", [pair.name], share, message)
