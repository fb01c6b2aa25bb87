"""What the compiler knows about columns and relations. All of it is public."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import duckdb
from sqlglot import exp

from dither._internal.core.sql.calls import Call
from dither._internal.core.sql.codes import label_advice
from dither._internal.core.sql.links import Computed, Link
from dither._internal.core.sql.relations import table_sql
from dither._internal.core.sql.syntax import Node, written
from dither._internal.core.sql.workload import Workload
from dither._internal.errors import EngineError, InputError
from dither._internal.files import SQL_TYPES, Connection
from dither._internal.files.database import salt
from dither._internal.spec import ColumnType, ProjectSpec

UNIT = "unit"
EITHER = "either"  # among the ids of the first of several that may each be missing
_MAX_SCANS, _MAX_QUERIES = 64, 1000
_MAX_SQL = 3_000_000  # characters that one relation may grow to


class Figure(NamedTuple):
    """A column of noisy aggregates in a released table."""

    table: str
    column: str


EXTREME = Figure("", "")
"""Stands among the figures of a maximum, a spread or the like, which noise pushes one way."""


@dataclass(frozen=True)
class Root:
    """A public relation that lists what some columns can hold.

    Its SQL has a column `phantom`, true on an added row of NULLs that stands for missing values. Expressions
    may turn that row into a key, but it is not a key itself.
    """

    sql: str
    partial: bool = False  # private rows may hold other values too, since it is only what was declared


@dataclass(frozen=True)
class Known:
    """An expression's possible values: those that `sql` takes on the rows of `root`."""

    root: Root
    sql: str
    exhaustive: bool = True  # false for a range of timestamps, which is listed by the hour


@dataclass(frozen=True)
class Facts:
    type: ColumnType
    ids: frozenset[str] = frozenset()  # rows that agree on columns sharing one of these have the same owner
    optional: bool = False  # an id that an outer join may have left NULL
    bounds: tuple[float, float] | None = None
    known: Known | None = None
    origin: tuple[str, str] | None = None  # the table and column, if the values are unchanged
    tests: tuple[str, ...] = ()  # the conditions in WHERE that read this column alone
    growth: float = 1  # how many times longer than a cell of a file its text can be
    null: bool = False  # a bare NULL, which has no type of its own
    figures: frozenset[Figure] = frozenset()  # the noisy aggregates that it is computed from
    span: tuple[float, float] = (-math.inf, math.inf)  # what a noisy value can truly be
    plain: bool = False  # its values are those of `figures`, unchanged

    @property
    def is_unit(self) -> bool:
        """Whether it has one value for all of a unit's rows."""
        return UNIT in self.ids and EITHER not in self.ids and not self.optional

    @property
    def settles_owner(self) -> bool:
        return bool(self.ids) and not self.optional


@dataclass(frozen=True)
class Binding:
    """A name by which the user can reach a generated column."""

    name: str
    table: str | None
    column: str
    hidden: bool = False  # the second copy of a USING column, which needs its table's name
    elements: tuple[str, ...] = ()  # if it is a list, the column of each element
    starred: bool = True  # false for a second name, which `*` leaves out


@dataclass(frozen=True)
class From:
    """The FROM clause that gave some rows. They may have been filtered since, but none has been repeated."""

    select: exp.Select
    defined: frozenset[str]  # the names that stand for common table expressions there
    bindings: tuple[Binding, ...]


@dataclass(frozen=True)
class Filtered:
    """Some rows, as those of another relation that pass these tests."""

    sql: str
    source: str  # the other relation's SQL
    table: str | None  # if that is a table as it stands
    tests: tuple[Node, ...]


@dataclass(frozen=True)
class Relation:
    sql: str  # gives `owner` if private, and `columns`
    columns: tuple[str, ...]
    bindings: tuple[Binding, ...]
    private: bool
    single: bool = False  # no unit has more than one row
    whole: str | None = None  # the table or the `Summary`, if these are exactly its rows
    conditions: tuple[Known, ...] = ()  # true of every row, and decidable on a root
    links: tuple[Link, ...] = ()  # only to narrow lists of public keys
    unique: frozenset[str] | None = None  # columns on which no two rows agree
    ordered: bool = False  # the rows are public, and in the order in which they should be shown
    from_: From | None = None
    # An outer join was made as an inner one. These private columns would be NULL on the public rows that it left out.
    unmatched: frozenset[str] = frozenset()
    last_filter: Filtered | None = field(default=None, compare=False)

    @property
    def as_filtered(self) -> Filtered:
        """With no tests, unless filtering was the last thing done to these rows."""
        if self.last_filter and self.last_filter.sql == self.sql:
            return self.last_filter
        return Filtered(self.sql, self.sql, None, ())

    @property
    def owner(self) -> list[str]:
        return ["owner"] if self.private else []


@dataclass(frozen=True)
class Released:
    """A table that the plan fills with noisy aggregates, before it runs any SQL that names it."""

    table: str
    keys: Sequence[tuple[str, Facts]]  # the column of each key that was asked for
    calls: Sequence[tuple[str, Facts]]
    found: frozenset[int]  # the keys that are found in the data, so that some groups may be held back


Release = Callable[[Node, Relation, Sequence[Node], Sequence[Call]], Released]
"""Given a part of the statement, its private rows, keys and aggregates."""


@dataclass
class Summary:
    """One use of a released table, with what its columns are in terms of the private rows below it."""

    released: Released
    rows: Relation
    keys: Sequence[Node]
    terms: dict[str, Node]  # its keys, and any column computed from those alone
    calls: dict[str, Call]
    ranked: tuple[Figure, int] | None = None  # if only so many of the largest of this figure are used
    is_read_across: bool = False  # some row's value depends on the other rows
    sought: str | None = None  # SQL for the keys that an outer join looks for in it


@dataclass(frozen=True)
class Bridge:
    """Noisy rows that were joined to private ones, with each equality as (private side, noisy side)."""

    rows: Relation
    equalities: tuple[tuple[str, str], ...]
    by_equalities_alone: bool
    columns: Mapping[str, str]  # its columns, by their names among the private rows

    def keys_among(self, rows: Relation, keys: Sequence[str]) -> list[int] | None:
        """For each equality, which of these keys of the rows is one side of it. None if some equality has none."""
        places = {
            link.term.sql: keys.index(link.column)
            for link in rows.links
            if isinstance(link, Computed) and link.column in keys
        }
        places |= {key: place for place, key in enumerate(keys)}
        found = [places.get(ours, places.get(theirs, -1)) for ours, theirs in self.equalities]
        return None if -1 in found else found


@dataclass
class Context:
    """The state of one statement's compilation. `connection` holds no data and only checks types."""

    spec: ProjectSpec
    connection: Connection
    workload: Workload | None = None  # if the work that one unit can cause must be bounded
    release: Release | None = None  # how aggregates across units are had
    public_value: Callable[[str], float] | None = None  # runs a query of the public tables
    facts: dict[str, Facts] = field(default_factory=dict)
    tables: list[str] = field(default_factory=list)
    listed: dict[str, Known] = field(
        default_factory=dict
    )  # expressions that a filter holds to some values, by SQL
    series: list[str] = field(default_factory=list)  # the SQL of those made for private rows
    constants: Sequence[exp.Literal] = ()  # those in the statement's conditions
    summaries: dict[str, Summary] = field(default_factory=dict)
    bridges: list[Bridge] = field(default_factory=list)
    deciding: set[Figure] = field(default_factory=set)  # the figures that choose rows, or put them in order
    unchecked: dict[str, Node] = field(
        default_factory=dict
    )  # SQL off the allow-list, which private rows must not meet
    _queries: "itertools.count[int]" = field(default_factory=itertools.count)
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    def column(self, facts: Facts) -> str:
        name = f"c{next(self._numbers)}"
        self.facts[name] = facts
        return name

    def texts(self, columns: Iterable[str]) -> list[str]:
        return [column for column in columns if self.facts[column].type == "text"]

    def figures(self, columns: Iterable[str]) -> frozenset[Figure]:
        return frozenset[Figure]().union(*(self.facts[column].figures for column in columns))

    def released_in(self, sql: str) -> set[str]:
        return {each.released.table for each in self.summaries.values() if each.released.table in sql}

    def count(self, rows: Relation) -> None:
        """Names can be nested so that a short statement stands for a vast one."""
        if next(self._queries) > _MAX_QUERIES or len(rows.sql) > _MAX_SQL:
            raise InputError("The statement is too large once its subqueries are written out. Simplify it.")

    def repeated(self, rows: Relation) -> None:
        """Its SQL is about to be written once more into one statement."""
        self.count(rows)
        if self.workload and rows.private:
            self.workload.repeat()

    def salted(self, keys: Sequence[str]) -> list[str]:
        """Under a workload, one more key by which to group or join with these."""
        if not (self.workload and keys):
            return []
        self.workload.carry(len(keys))
        return [salt(keys)]

    def by_owner(self, rows: Relation) -> Relation:
        """Under a workload, a unit's rows are kept together, so that they slow few of the engine's vectors."""
        if not (self.workload and rows.private):
            return rows
        self.workload.carry(1)
        return replace(rows, sql=f"FROM ({rows.sql}) ORDER BY owner")

    def scanned(self, table: str) -> None:
        self.tables.append(table)
        if self.workload and not self.spec.tables[table].public:
            self.workload.scan()
        columns = [
            f"f{i} {SQL_TYPES[c.type]}" for i, c in enumerate(self.spec.tables[table].columns.values())
        ]
        self.connection.execute(
            f"CREATE TABLE IF NOT EXISTS {table_sql(table)} (owner BIGINT, {', '.join(columns)})"
        )
        if len(self.tables) > _MAX_SCANS:
            raise InputError(f"The statement reads tables more than {_MAX_SCANS} times. Simplify it.")

    def rehearse(self, sql: str) -> None:
        """Run the generated SQL on empty tables, so that whatever the engine rejects costs nothing."""
        try:
            self.connection.execute(sql)
        except duckdb.Error as error:
            raise EngineError("The query cannot be run", str(error).splitlines()[0]) from None

    def types_of(self, nodes: Sequence[Node], sqls: Sequence[str], whole: Node) -> list[str]:
        """DuckDB's types for these expressions. Running them on NULLs also finds constants that are wrong."""
        used = dict.fromkeys(column.name for node in nodes for column in node.find_all(exp.Column))
        nulls = ", ".join(f"unnest([CAST(NULL AS {SQL_TYPES[self.facts[c].type]})]) AS {c}" for c in used)
        try:
            result = self.connection.execute(f"SELECT ({'), ('.join(sqls)}) FROM (SELECT {nulls or 1})")
            types = [str(entry[1]) for entry in result.description]
            result.fetchnumpy()
        except duckdb.Error as error:
            reason = str(error).splitlines()[0].partition(": ")[2]
            advice = label_advice(self.spec, (self.facts[column].origin for column in used), whole)
            raise EngineError(f"Cannot use {written(whole)}", advice or reason) from None
        return types
