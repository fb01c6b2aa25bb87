"""Other values that the released tables could truly have, on which a query is run to see how far off it may be."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.sql.context import Figure
from dither._internal.core.sql.summaries import REST
from dither._internal.files import Table, column_of
from dither._internal.files.table import Column
from dither._internal.kinds.query.estimates import MISS, Estimate
from dither._internal.kinds.query.released import ReleasedTable
from dither._internal.kinds.query.sections import crossed
from dither._internal.kinds.query.subtotals import Subtotals, Values

Tables = dict[str, Table]

FAR = 1e7  # an open end is drawn at this many times the figure's size
_MISSES = np.array([0.7, 0.4, 0.15, 0.05, 0.015, 0.003])
_FEW = 200
_MOST_UNSHOWN = 20_000


def _tables(released: Mapping[str, ReleasedTable], values: Values) -> Tables:
    return {
        name: table.table({column: values[Figure(name, column)] for column in table.estimates})
        for name, table in released.items()
    }


def _filled(estimate: Estimate) -> Floats:
    """A group with no figure does have a true one, which could be like the others or anything else."""
    return np.where(np.isnan(estimate.values), _middle(estimate.values), estimate.values)


def _finite_ends(estimate: Estimate, miss: float) -> Floats:
    """Both ends, which hold the value."""
    values, ends = _filled(estimate), np.array(estimate.interval(miss))
    ends = np.where(np.isnan(ends), [[-np.inf], [np.inf]], ends)
    size = np.abs(values) + np.nan_to_num(np.abs(ends - values), posinf=0).max(axis=0) + 1
    far = np.minimum(FAR * size, 1e18)
    return np.array([np.clip(ends[0], values - far, values), np.clip(ends[1], values, values + far)])


class _Sampler:
    """Draws of one figure, whose quantiles are the ends of its intervals."""

    def __init__(self, estimate: Estimate, count: int, generator: np.random.Generator) -> None:
        ends = np.array([_finite_ends(estimate, miss) for miss in _MISSES])
        deviations = np.array([-NormalDist().inv_cdf(miss / 2) for miss in _MISSES])
        self._knots = np.concatenate([-deviations[::-1], [0], deviations])
        self._levels = np.concatenate([ends[::-1, 0], [_filled(estimate)], ends[:, 1]])
        # Noise is even and each group's own. What makes an interval uneven is large units, which groups partly share.
        near, far = np.sort(np.abs(_finite_ends(estimate, MISS) - _filled(estimate)), axis=0)
        self._shared = (
            np.nan_to_num(1 - (near / np.maximum(far, 1e-300)) ** 2) / 2 * (estimate.unseen is not None)
        )
        # Each group goes through the same evenly spread normal values, in an order of its own. `count` is prime.
        self._normals = np.array([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)])
        self._shuffles = generator.permuted(np.tile(np.arange(count), (64, 1)), axis=1)
        self._strides, self._starts = generator.integers(1, count, (2, estimate.values.size + 1))
        self._orders = generator.integers(0, 64, estimate.values.size + 1)

    def draw(self, turn: int) -> Floats:
        normals = self._normals[
            self._shuffles[self._orders, (self._starts + self._strides * turn) % self._normals.size]
        ]
        normal = np.sqrt(self._shared) * normals[-1] + np.sqrt(1 - self._shared) * normals[:-1]
        place = np.interp(normal, self._knots, np.arange(self._knots.size))
        below, groups = np.minimum(place.astype(int), self._knots.size - 2), np.arange(normal.size)
        low, high = self._levels[below, groups], self._levels[below + 1, groups]
        # An open end begins at its knot, and not on the way to it.
        is_open = np.abs(high - low) > FAR / 100 * (np.abs(self._levels[_MISSES.size]) + 1)
        along = np.where(
            is_open, np.abs(normal) > np.abs(self._knots[below + (normal > 0)]) - 0.2, place - below
        )
        result: Floats = low + np.where(is_open & (normal < 0), 1 - along, along) * (high - low)
        return result


def draws(measured: Subtotals, count: int) -> Iterator[Tables]:
    """The same tables always give the same draws."""
    generator = np.random.default_rng(0)
    samplers = {
        Figure(name, column): _Sampler(estimate, count, generator)
        for name, table in measured.tables.items()
        for column, estimate in table.estimates.items()
    }
    for turn in range(count):
        values = {figure: sampler.draw(turn) for figure, sampler in samplers.items()}
        yield _tables(measured.tables, measured.settled(values))


def extremes(released: Mapping[str, ReleasedTable]) -> Iterator[Tables]:
    """All figures low, all high, and all as alike as they can be.

    Draws add noise to values that have noise already, so alone they would overstate a maximum or a spread.
    """
    ends = {
        Figure(name, column): _finite_ends(estimate, MISS / max(len(table), 1))
        for name, table in released.items()
        for column, estimate in table.estimates.items()
    }
    for end in (0, 1):
        yield _tables(released, {figure: both[end] for figure, both in ends.items()})
    yield _tables(
        released, {figure: np.clip(_middle(both.mean(axis=0)), *both) for figure, both in ends.items()}
    )


def _middle(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if known.size else 0


def without_empty(released: Mapping[str, ReleasedTable]) -> Tables | None:
    """Without the listed groups that may have no rows, which plain SQL would leave out. None if there are none."""
    tables, changed = {}, False
    for name, table in released.items():
        sizes = [
            table.estimates[c].interval(MISS)
            for c, a in table.aggregates.items()
            if a.is_count or a.function == "sum"
        ]
        kept = np.ones(len(table), bool)
        if sizes and len(table.found) < len(table.key_names):
            kept = np.any([(low > 0) | (high < 0) for low, high in sizes], axis=0)
        tables[name], changed = table.table().take(kept), changed or not kept.all()
    return tables if changed else None


def with_sought(released: Mapping[str, ReleasedTable], name: str, sought: Table) -> Tables:
    """With the groups of these keys that were not shown, each as large as one held back could be."""
    table = released[name]
    shown = set(table.keys.select(sought.names).rows())
    keys = sought.take(np.array([row not in shown for row in sought.rows()], bool))
    keys = keys.beside(Table.single(REST, np.zeros(len(keys), bool), "boolean")).select(table.keys.names)
    values: dict[str, Floats] = {}
    for column, aggregate in table.aggregates.items():
        known = table.estimates[column].values
        known = known[np.isfinite(known) & (known != 0)]
        is_total = aggregate.is_count or aggregate.function == "sum"
        usual = (
            (table.held_back_size * known[np.argmin(np.abs(known))] if is_total else np.median(known))
            if known.size
            else FAR
        )
        values[column] = np.full(len(keys), usual)
    tables = {other: each.table() for other, each in released.items()}
    return tables | {name: tables[name].above(table.table(values, keys))}


def combinations(table: ReleasedTable, texts: Sequence[str]) -> Table | None:
    """Every key whose parts are in the table or named by the query, unless those are too many to matter one by one."""
    keys, result = table.keys.take(~table.keys[REST].data), None
    for name in table.key_names:
        places = {value: place for place, value in enumerate(keys[name].tolist())}
        values = keys.select([name]).take(np.array(list(places.values()), np.intp))
        if name in table.found and values.types == ("text",):
            values = values.above(Table.single(name, [text for text in texts if text not in places], "text"))
        if len(values) * (1 if result is None else len(result)) > 4 * len(keys) + _FEW:
            return None
        result = values if result is None else crossed(result, values)
    return result if result and len(result) > len(keys) else None


def with_unshown(released: Mapping[str, ReleasedTable]) -> list[Tables]:
    """With made-up groups in place of those held back: first fewer with low means, then more with high ones.

    An answer that the two move alike depends only on what those groups hold together, which is known.
    """
    if not any(table.doubt for table in released.values()):
        return []
    return [
        {
            name: _with_unshown(table, copies) if table.doubt else table.table()
            for name, table in released.items()
        }
        for copies in (1, 4)
    ]


def _with_unshown(table: ReleasedTable, copies: int) -> Table:
    keys, odds = _neighbours(table), table.doubt / max(1 - table.doubt, 0.01)
    # Each is to be smaller than any group that was shown.
    repeats = np.clip(
        4 * np.ceil(2 * odds * max(len(table), 1) / len(keys)), 1, max(_MOST_UNSHOWN // len(keys), 1)
    )
    keys = keys.take(np.tile(np.arange(len(keys)), copies * int(repeats)))
    values: dict[str, Floats] = {}
    for column, aggregate in table.aggregates.items():
        shown = table.estimates[column].values
        shown = shown[np.isfinite(shown)] if np.isfinite(shown).any() else np.ones(1)
        if aggregate.is_count or aggregate.function == "sum":
            total = shown.sum() * odds
            if column in table.held_back:
                held_back = table.held_back[column]
                end = _finite_ends(held_back, MISS)[int(shown.sum() >= 0), 0]
                total = end if abs(end) < FAR / 100 * abs(total) else 3 * held_back.values[0]
            shares = np.linspace(0, total, len(keys) + 1)
            values[column] = np.diff(np.round(shares) if aggregate.is_integer else shares)
            smallest = np.tile([1, 2, 3], copies)[
                : len(keys)
            ]  # for a query that looks for groups of one or two rows
            values[column][: smallest.size] = smallest
        else:
            reach = np.ptp(shown) + np.abs(shown).max() / 2
            far = shown.min() - reach if copies == 1 else shown.max() + reach
            values[column] = np.full(len(keys), np.clip(far, *aggregate.possible))
    return table.table().above(table.table(values, keys))


def _neighbours(table: ReleasedTable) -> Table:
    """Keys that are not in the table, each like one that is but for one of its parts."""
    keys = table.keys.take(~table.keys[REST].data)
    if not len(keys):
        return Table(
            keys.names,
            keys.types,
            tuple(column_of([0], t, n != REST) for n, t in zip(keys.names, keys.types, strict=True)),
        )
    moved = [
        Table(keys.names, keys.types, tuple(other if n == name else keys[n] for n in keys.names))
        for name in table.found
        for other in _moved(keys[name])
    ]
    seen, result = set(keys.rows()), keys.take(slice(0))
    for each in moved:
        new = {row: place for place, row in enumerate(each.rows()) if row not in seen}
        result = result.above(each.take(np.array(list(new.values()), np.intp)))
        seen |= new.keys()
    return result if len(result) else keys.take(slice(1))


def _moved(column: Column) -> list[Column]:
    """Each value one step up, and one step down."""
    data, missing = column.data, np.ma.getmaskarray(column)
    if data.dtype == object:
        moved = [np.array([f"{text}\n" for text in data], object)]
    elif data.dtype == bool:
        moved = [~data]
    else:
        if data.dtype.kind == "M" and (data.astype("datetime64[M]") == data)[~missing].all():
            data = data.astype("datetime64[M]")
        gaps = np.diff(np.unique(data[~missing]))
        step = gaps.min() if gaps.size else 1
        moved = [(data + step).astype(column.dtype), (data - step).astype(column.dtype)]
    return [np.ma.MaskedArray(each, missing) for each in moved]
