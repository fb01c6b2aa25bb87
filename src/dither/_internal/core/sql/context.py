"""What the compiler knows about columns and relations. All of it is public."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import duckdb
from sqlglot import exp

from dither._internal.core.sql.links import Link
from dither._internal.core.sql.relations import table_sql
from dither._internal.core.sql.syntax import Node, written
from dither._internal.core.sql.workload import Workload
from dither._internal.errors import EngineError, InputError
from dither._internal.files import SQL_TYPES, Connection
from dither._internal.files.database import salt
from dither._internal.spec import ColumnType, ProjectSpec

UNIT = "unit"
_MAX_SCANS = 64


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


@dataclass(frozen=True)
class Binding:
    """A name by which the user can reach a generated column."""

    name: str
    table: str | None
    column: str
    hidden: bool = False  # the second copy of a USING column, which needs its table's name


@dataclass(frozen=True)
class Relation:
    sql: str  # gives `owner` if private, and `columns`
    columns: tuple[str, ...]
    bindings: tuple[Binding, ...]
    private: bool
    single: bool = False  # no unit has more than one row
    whole: str | None = None  # the table, if these are exactly its rows
    conditions: tuple[Known, ...] = ()  # true of every row, and decidable on a root
    links: tuple[Link, ...] = ()  # only to narrow lists of public keys

    @property
    def owner(self) -> list[str]:
        return ["owner"] if self.private else []


@dataclass
class Context:
    """The state of one statement's compilation. `connection` holds no data and only checks types."""

    spec: ProjectSpec
    connection: Connection
    workload: Workload | None = None  # if the work that one unit can cause must be bounded
    facts: dict[str, Facts] = field(default_factory=dict)
    tables: list[str] = field(default_factory=list)
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    def column(self, facts: Facts) -> str:
        name = f"c{next(self._numbers)}"
        self.facts[name] = facts
        return name

    def texts(self, columns: Iterable[str]) -> list[str]:
        return [column for column in columns if self.facts[column].type == "text"]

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

    def rehearse(self, rows: Relation) -> None:
        """Run the generated SQL on empty tables, so that whatever the engine rejects costs nothing."""
        try:
            self.connection.execute(rows.sql)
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
            raise EngineError(f"Cannot use {written(whole)}", reason) from None
        return types
