"""Reading the real table and its copy in the same types, one column at a time, so that wide tables fit in memory."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices
from dither._internal.errors import InputError
from dither._internal.files import Column, Connection, Table, for_terminals, on_days, quote, unguarded
from dither._internal.files.read import Origin
from dither._internal.files.read.foreign import Foreign
from dither._internal.files.read.typed_columns import cell_notes, type_table
from dither._internal.spec import ColumnType, Days, TableSpec

MAX_ROWS = 300_000  # for whatever looks at several columns together
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|uuid|guid|nbr)($|[\W_])|(^|[\W_])(number|num|no|index)$)|[a-z](ID|Id|No)$"
)


def named_like_id(title: str) -> bool:
    return bool(_ID_NAME.search(title))


class NothingToCompareError(InputError):
    """A table has no rows, or none of the real columns."""


@dataclass(frozen=True)
class Side:
    """The rows of one table: the real one, the copy, or a control."""

    connection: Connection
    relation: str
    types: Mapping[str, ColumnType]  # of the columns that it has
    owners: Indices  # each row's unit, numbered from 0
    has_ids: bool  # whether the owners come from a column
    weights: Floats  # with a mean of 1
    total: float | None  # of the weights as they were written
    misfits: Mapping[str, int] = field(default_factory=dict)  # cells that do not fit their column's type
    without_id: int = 0  # rows whose unit's column is empty
    kept: Indices | None = None  # the relation's rows that count, if not all do

    @property
    def rows(self) -> int:
        return self.owners.size

    @cached_property
    def units(self) -> int:
        return int(self.owners.max()) + 1

    @cached_property
    def sample(self) -> Indices:
        """The positions of all rows, or of a random `MAX_ROWS` of them."""
        return np.sort(np.random.default_rng(0).permutation(self.rows)[:MAX_ROWS])

    def column(self, title: str) -> Column:
        """Text is as a .csv file would have it."""
        column = _column(self.connection, self.relation, title)
        return column if self.kept is None else column[self.kept]

    def only(self, rows: NDArray[np.bool_]) -> "Side":
        owners = np.unique(self.owners[rows], return_inverse=True)[1]
        return replace(self, owners=owners, weights=self.weights[rows], kept=np.flatnonzero(rows))

    def units_among(self, rows: Indices | NDArray[np.bool_]) -> int:
        return int(np.count_nonzero(np.bincount(self.owners[rows])))


def read_real(
    beside: Foreign, origin: Origin, spec: TableSpec, weight: str | None, days: Days | None
) -> Side:
    """The rows that a release would read: those with a unit, within the days, and with a positive weight."""
    ids = [spec.id_column] if spec.id_column else []
    kept = []
    if days:
        if not spec.time:
            raise InputError(f"--during needs a time column, and {origin.name} has none of its own.")
        kept.append(on_days(quote(spec.time), days))
    titles, connection = list(spec.columns), beside.connection
    _, stats = type_table(connection, origin, spec, titles, ids, beside.scratch, "real_rows")
    cell_notes(origin.name, spec, titles, stats)  # which refuses a cell that is too long
    values = (
        f"{unguarded(quote(title)) if column.type == 'text' else quote(title)} AS {quote(title)}"
        for title, column in spec.columns.items()
    )
    rows = f"(SELECT {', '.join(values)} FROM real_rows WHERE {' AND '.join(kept) or 'true'})"
    types = {title: column.type for title, column in spec.columns.items()}
    misfits = {title: each.misfits for title, each in zip(titles, stats, strict=True)}
    return _side(connection, "real_side", rows, origin, types, misfits, spec.id_column, weight, None)


def read_like(
    file: Foreign,
    origin: Origin,
    spec: TableSpec,
    weight: str | None,
    real: Side,
    made_up: Collection[str] = (),
) -> Side:
    """The columns that the real table has too. With no weights of its own, its rows count alike.

    The `made_up` columns are the keys of a database.
    """
    wanted = {title: (own, kind) for title, kind in real.types.items() if (own := file.twin(title))}
    if not set(wanted) - (set() if made_up else {spec.id_column, weight}):
        raise NothingToCompareError(
            f"{origin.name} has none of the columns of the real table. Check both names."
        )
    for title, (own, kind) in wanted.items():
        if title == weight:  # a large copy's weights are fractions, even where the real ones are whole
            wanted[title] = own, "number"
        elif title in made_up:
            wanted[title] = own, kind if file.type_of(own) in ("integer", "number") else "text"
        elif title == spec.id_column or (
            kind == "integer" and file.type_of(own) == "text" and named_like_id(title)
        ):  # made-up ids may have any form
            wanted[title] = own, "text"
    rows = file.rows(wanted, like=spec.columns)
    weighted = weight in wanted and _count(file.connection, rows, _weighs(weight))
    return _side(
        file.connection,
        "other_side",
        rows,
        origin,
        {title: kind for title, (_, kind) in wanted.items()},
        {title: file.misfits[own] for title, (own, _) in wanted.items()},
        spec.id_column if spec.id_column in wanted else None,
        weight if weighted else None,
        real,
    )


def _side(
    connection: Connection,
    relation: str,
    rows: str,
    origin: Origin,
    types: Mapping[str, ColumnType],
    misfits: Mapping[str, int],
    id_column: str | None,
    weight: str | None,
    real: Side | None,
) -> Side:
    connection.execute(f"CREATE TABLE {relation} AS FROM {rows} WHERE {_weighs(weight)}")
    count = _count(connection, relation, "true")
    without_id = _count(connection, relation, f"{quote(id_column)} ISNULL") if id_column else 0
    # A copy's rows with no unit are left out only if the real table has such rows too.
    if id_column and without_id and (real is None or (real.without_id and without_id < count)):
        connection.execute(f"DELETE FROM {relation} WHERE {quote(id_column)} ISNULL")
        count -= without_id
    if not count:
        raise NothingToCompareError(
            f"{origin.name} has no rows {f'with a positive {weight} ' if weight else ''}to compare."
        )
    ids = _column(connection, relation, id_column) if id_column else None
    if ids is not None and ids.count():
        owners, has_ids = _numbered(ids), True
    else:  # units of the real table's mean size, so that the copy's rows are no stronger evidence than real ones
        owners, has_ids = np.arange(count) * (real.units if real else 1) // (real.rows if real else 1), False
    weights, total = np.ones(count), None
    if weight:
        weights = _column(connection, relation, weight).data.astype(float)
        total, weights = float(weights.sum()), weights / weights.max()
    return Side(
        connection, relation, types, owners, has_ids, weights / weights.mean(), total, misfits, without_id
    )


def _weighs(weight: str | None) -> str:
    return f"{quote(weight)} > 0 AND isfinite({quote(weight)})" if weight else "true"


def _count(connection: Connection, rows: str, condition: str) -> int:
    return int(connection.execute(f"SELECT count(*) FROM {rows} WHERE {condition}").fetchall()[0][0])


def _column(connection: Connection, relation: str, title: str) -> Column:
    return for_terminals(Table.from_sql(connection, f"SELECT {quote(title)} FROM {relation}")).columns[0]


def _numbered(ids: Column) -> Indices:
    """Each row without an id is a unit by itself."""
    _, codes = distinct(ids)
    codes[ids.mask] += np.arange(np.count_nonzero(ids.mask))
    return codes


def distinct(*columns: Column) -> tuple[NDArray[Any], Indices]:
    """The sorted values of the columns, and the position of each cell's among them. Missing comes after all."""
    missing = np.concatenate([column.mask for column in columns])
    cells = np.concatenate([column.data for column in columns])[~missing]
    if cells.dtype == object:  # sorting only the distinct texts is many times quicker
        texts = cells.tolist()
        place = {text: i for i, text in enumerate(sorted(set(texts)))}
        values, known = np.array(list(place), object), np.fromiter(map(place.get, texts), np.intp, len(texts))
    else:
        values, known = np.unique(cells, return_inverse=True)
    codes = np.full(missing.size, values.size)
    codes[~missing] = known
    return values, codes


def joint_codes(columns: Sequence[Indices]) -> Indices:
    """Codes that are equal where those of all the columns are."""
    codes = columns[0].astype(np.int64)
    for column in columns[1:]:
        codes = np.unique(codes * (int(column.max(initial=0)) + 1) + column, return_inverse=True)[1]
    return codes
