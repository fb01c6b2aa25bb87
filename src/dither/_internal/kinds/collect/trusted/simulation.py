"""Trying a collection on a column of real values. The steward sees the truth, so nothing here is private."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.noise import BulkSource, SeededSource
from dither._internal.core.release import Label
from dither._internal.errors import InputError
from dither._internal.files import Column, Table, column_of
from dither._internal.kinds.collect.collection import MAX_VALUES, Collection
from dither._internal.kinds.collect.design import new_collection
from dither._internal.kinds.collect.estimates import candidates_for, from_tally
from dither._internal.kinds.collect.trusted.methods import METHODS
from dither._internal.kinds.collect.trusted.methods.listed import Listed
from dither._internal.kinds.collect.trusted.methods.numeric import Histogram, Mean
from dither._internal.kinds.collect.trusted.methods.words import Words
from dither._internal.kinds.collect.trusted.payloads import Counts
from dither._internal.kinds.collect.trusted.values import as_text
from dither._internal.spec import Amount, ColumnType

MAX_CLIENTS = 1_000_000_000
_BLOCK = 1 << 18  # clients
_MISSED = 20  # the most frequent words, which are shown even if they were not found


@dataclass(frozen=True)
class Population:
    """Different values, and how many clients hold each."""

    values: list[object]
    counts: Counts
    kind: ColumnType

    @classmethod
    def of(
        cls, column: Column, kind: ColumnType, weights: Column | None, clients: int | None, seed: int | None
    ) -> "Population":
        """One client for each row with a value, or for each unit of its weight, unless `clients` are to be drawn."""
        sizes = np.ones(len(column)) if weights is None else np.ma.filled(weights, 0).astype(float)
        if sizes.min(initial=0) < 0:
            raise InputError("Some weights are negative. Give a column of counts.")
        held: dict[str, tuple[object, float]] = {}
        totals: dict[object, float] = {}
        for value, size in zip(column.tolist(), sizes.tolist(), strict=True):
            totals[value] = totals.get(value, 0) + size
        for value, size in totals.items():
            if text := as_text(value):
                first, before = held.get(text, (value, 0))
                held[text] = first, before + size
        pairs = sorted(held.values())
        shares = np.array([size for _, size in pairs])
        total = clients if clients is not None else np.rint(shares).sum()
        if not shares.sum() or not 1 <= total <= MAX_CLIENTS:
            raise InputError(
                f"That makes {total if shares.sum() else 0:,.0f} clients, and a simulation takes 1 to "
                f"{MAX_CLIENTS:,}. Check that the column has values, or choose a number with --clients."
            )
        if clients is not None:
            shares = np.random.default_rng(seed).multinomial(clients, shares / shares.sum())
        return cls([value for value, _ in pairs], np.rint(shares).astype(np.int64), kind)


@dataclass(frozen=True)
class Simulation:
    label: Label
    table: Table  # value, estimate, estimate_low and estimate_high
    truth: Floats
    clients: int
    missed: list[tuple[str, float]]

    @property
    def error(self) -> float | None:
        """The root of the mean squared error."""
        errors = self.table["estimate"].data - self.truth
        return float(np.sqrt(np.mean(errors**2))) if errors.size else None

    @property
    def covered(self) -> int:
        """How many intervals hold the truth."""
        low, high = self.table["estimate_low"].data, self.table["estimate_high"].data
        return int(np.sum((low <= self.truth) & (self.truth <= high)))


def simulate(collection: Collection, people: Population, seed: int | None, consistent: bool) -> Simulation:
    """One report from each client, through the same code that real clients and the server run."""
    source = BulkSource() if seed is None else SeededSource(seed)
    method, clients = collection._method, int(people.counts.sum())
    codes, ends, tally = method.codes(people.values), np.cumsum(people.counts), method.empty()
    unlisted = method.domain == "text" and not collection.values and not isinstance(method, Words)
    candidates = candidates_for(collection, people.values if unlisted else None)
    for start in range(0, clients, _BLOCK):
        holders = np.searchsorted(ends, np.arange(start, min(start + _BLOCK, clients)), side="right")
        for payloads in method.fresh(source, codes[holders]):
            method.add(tally, payloads)
    found = from_tally(collection, tally, clients, candidates, consistent, Counter())
    table, missed = found._table(None, True), []
    if isinstance(method, Mean):
        truth = np.array([np.average(np.array(people.values, float), weights=people.counts)])
    elif isinstance(method, Listed | Histogram):
        truth = np.bincount(codes, people.counts, len(table))[: len(table)].astype(float)
    else:
        held: Counter[str] = Counter()
        for value, count in zip(people.values, people.counts.tolist(), strict=True):
            held[method.spelled(as_text(value)) if isinstance(method, Words) else as_text(value)] += count
        shown = table["value"].tolist()
        truth = np.array([held[value] for value in shown], float)
        missed = [(word, float(n)) for word, n in held.most_common(_MISSED) if word not in shown]
    label = found.label.model_copy(update={"private": False})
    if method.domain != "number" and not isinstance(method, Words):
        table = _as_in_the_file(table, people.values, people.kind)
    return Simulation(label, table, truth, clients, missed)


def _as_in_the_file(table: Table, values: Sequence[object], kind: ColumnType) -> Table:
    """With values of the column's own type, if all of them come from it."""
    typed = {as_text(value): value for value in values}
    if not typed.keys() >= set(shown := table["value"].tolist()):
        return table
    column = column_of([typed[text] for text in shown], kind)
    return Table(table.names, (kind, *table.types[1:]), (column, *table.columns[1:]))


def collection_for(
    people: Population,
    epsilon: Amount | None,
    method: str | None,
    bounds: Sequence[Amount] | None,
    settings: Mapping[str, Amount],
    seed: int | None,
) -> Collection:
    """Where a list is needed it is the column's own values, as if they were public and there were no others."""
    kind = METHODS.get(method or "", Listed)
    values = people.values if kind.domain == "listed" and not bounds else None
    if not bounds and kind is not Words and len(people.values) > MAX_VALUES:
        raise InputError(
            f"The column has over {MAX_VALUES:,} different values, too many to count. For a number, give --bounds."
        )
    other = values[0] if values and values[1:] else None
    made = new_collection(
        "simulation",
        epsilon=epsilon,
        values=values,
        other=other,
        bounds=bounds,
        method=method,
        settings=settings,
    )
    if seed is None:
        return made
    return Collection.model_validate(made.model_dump() | {"salt": f"{seed:016x}"[-64:]})
