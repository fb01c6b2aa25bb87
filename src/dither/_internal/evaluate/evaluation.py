"""Reading both tables and gathering the scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.errors import InputError
from dither._internal.evaluate import risk, utility
from dither._internal.evaluate.shared_cells import code
from dither._internal.files import Connection, Table, for_terminals, on_days, quote, unguarded
from dither._internal.files.read import Origin, load_table
from dither._internal.files.read.foreign import Foreign, opened
from dither._internal.pages.scores import WARNING
from dither._internal.spec import Days, TableSpec, find_name, weight_column

_MAX_ROWS = 300_000


@dataclass(frozen=True)
class Weights:
    """The column of survey weights, and its sums."""

    column: str
    real: float
    synthetic: float | None  # None if the synthetic table has none


@dataclass(frozen=True)
class _Sample:
    rows: int  # of the whole table
    total: float | None  # of the whole table's weights
    table: Table
    weights: Floats  # with a mean of 1


@dataclass(frozen=True)
class Evaluation:
    table: str
    real_rows: int
    synthetic_rows: int
    distances: dict[str, float | None]  # mean total variation: one_way, two_way, three_way, two_way_shuffled
    histograms: list[utility.Histogram]
    links: list[utility.Link]
    subgroups: list[utility.Subgroup]
    prediction: utility.Prediction | None
    copies: risk.Copies
    quasi_identifiers: list[str]
    sensitive: str | None
    anonymity: list[risk.Anonymity]
    weights: Weights | None
    warning: str = WARNING


def evaluate(
    warehouse: Warehouse,
    table: str,
    synthetic: Origin,
    target: str | None,
    quasi: Sequence[str],
    sensitive: str | None,
    weight: str | None = None,
) -> Evaluation:
    name = find_name(table, warehouse.spec.tables, "table")
    weight = None if weight is None else weight_column(warehouse.spec, name, weight)
    real, made = _read_both(warehouse, name, synthetic, weight)
    pairs = {
        title: code(title, kind, real.table[title], made.table[title], (real.weights, made.weights))
        for title, kind in zip(real.table.names, real.table.types, strict=True)
    }
    quasi = [find_name(column, pairs, "compared column") for column in quasi]
    sensitive = sensitive and find_name(sensitive, pairs, "compared column")
    if sensitive and not quasi:
        raise InputError("A sensitive column is scored within groups, so name those too, with --quasi.")
    # With no target named, take the last column that has few values, as data sets often end in their label.
    usual = [column for column, pair in pairs.items() if 1 < pair.size <= 10] or list(pairs)
    target = find_name(target, pairs, "compared column") if target else usual[-1]
    listed, generator = list(pairs.values()), np.random.default_rng(0)
    histograms, (links, subgroups) = utility.histograms(listed), utility.links_and_subgroups(listed)
    return Evaluation(
        table=name,
        real_rows=real.rows,
        synthetic_rows=made.rows,
        distances={
            "one_way": float(np.mean([histogram.distance for histogram in histograms])),
            "two_way": float(np.mean([link.distance for link in links])) if links else None,
            "three_way": utility.three_way(listed, generator),
            "two_way_shuffled": float(np.mean([link.independent for link in links])) if links else None,
        },
        histograms=histograms,
        links=links,
        subgroups=subgroups,
        prediction=utility.prediction(listed, pairs[target], generator),
        copies=risk.copies(listed),
        quasi_identifiers=list(quasi),
        sensitive=sensitive,
        anonymity=risk.anonymity([pairs[c] for c in quasi], pairs[sensitive] if sensitive else None)
        if quasi
        else [],
        weights=Weights(weight, real.total, made.total) if weight and real.total else None,
    )


def _read_both(warehouse: Warehouse, name: str, synthetic: Origin, weight: str | None) -> list[_Sample]:
    """The columns that both have, in the real table's types. Large tables are sampled.

    A synthetic table with no weights of its own has rows that count alike.
    """
    declared, real = warehouse.spec.tables[name], warehouse.origin(name)
    with opened(synthetic, warehouse.work, warehouse.spec.unit.timezone, real) as file:
        made = {
            title: (twin, column.type)
            for title, column in declared.columns.items()
            if title != declared.id_column and (twin := file.twin(title))
        }
        compared = [title for title in made if title != weight]
        if not compared:
            raise InputError(f"{synthetic.name} has none of the columns of {name}. Check both names.")
        real_rows = _real_rows(file, real, declared, [*compared, *filter(None, [weight])], warehouse.days)
        if weight in made:  # a large copy's weights are fractions, even where the real ones are whole
            made[weight] = (made[weight][0], "number")
        made_rows = file.rows(made)
        weighted = weight in made and _size(file.connection, made_rows, weight)[0]
        return [
            _sampled(file.connection, real_rows, compared, weight, real),
            _sampled(file.connection, made_rows, compared, weight if weighted else None, synthetic),
        ]


def _real_rows(beside: Foreign, origin: Origin, spec: TableSpec, titles: list[str], days: Days | None) -> str:
    ids = [spec.id_column] if spec.id_column else []
    wanted, kept = [*titles, *ids], [f"{quote(column)} NOTNULL" for column in ids]
    if days:
        if not spec.time:
            raise InputError(f"--during needs a time column, and {origin.name} has none of its own.")
        wanted.append(spec.time)
        kept.append(on_days(quote(spec.time), days))
    load_table(beside.connection, origin, spec, list(dict.fromkeys(wanted)), ids, beside.scratch, "real_rows")
    values = (
        f"{unguarded(quote(title)) if spec.columns[title].type == 'text' else quote(title)} AS {quote(title)}"
        for title in titles
    )
    return f"(SELECT {', '.join(values)} FROM real_rows WHERE {' AND '.join(kept) or 'true'})"


def _counting(rows: str, weight: str | None) -> str:
    """The rows that count for anything."""
    return f"(FROM {rows} WHERE {quote(weight)} > 0 AND isfinite({quote(weight)}))" if weight else rows


def _size(connection: Connection, rows: str, weight: str | None) -> tuple[int, float | None]:
    """The number of rows that count, and the sum of their weights."""
    total = f"sum(CAST({quote(weight)} AS DOUBLE))" if weight else "NULL"
    count, summed = connection.execute(f"SELECT count(*), {total} FROM {_counting(rows, weight)}").fetchall()[
        0
    ]
    return count, summed


def _sampled(
    connection: Connection, rows: str, titles: list[str], weight: str | None, origin: Origin
) -> _Sample:
    """Text is as a .csv file would have it."""
    count, total = _size(connection, rows, weight)
    if not count:
        raise InputError(
            f"{origin.name} has no rows {f'with a positive {weight} ' if weight else ''}to compare."
        )
    sample = f"FROM {_counting(rows, weight)} USING SAMPLE reservoir({_MAX_ROWS} ROWS) REPEATABLE (0)"
    table = Table.from_sql(connection, sample)
    weights = table[weight].data / table[weight].data.max() if weight else np.ones(len(table))
    shown = for_terminals(table.select(titles)).renamed(titles)
    return _Sample(count, total, shown, weights / weights.mean())
