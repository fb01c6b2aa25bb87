"""Reading a public geography, and matching its codes to those of a private table."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dither._internal.arrays import Indices
from dither._internal.errors import InputError
from dither._internal.files import Table, column_of, connect, quote, scratch_folder
from dither._internal.files.read import Origin, cells, load_table, propose_schema, readable
from dither._internal.kinds.hierarchy.tree import Families, Tree
from dither._internal.kinds.hierarchy.trusted.areas import AreaLookup
from dither._internal.spec import ColumnSpec, TableSpec, find_name

MAX_LEAVES = 2_000_000
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


@dataclass(frozen=True, eq=False)
class Geography:
    name: str
    leaves: Table  # the codes of each leaf, from the largest area down; distinct and sorted
    areas: Sequence[Indices]  # for each level, the area of each leaf

    @classmethod
    def of(cls, name: str, leaves: Table) -> "Geography":
        first = np.arange(len(leaves)) == 0
        areas = [np.cumsum(first) - 1]
        for codes in leaves.columns:
            first[1:] |= codes.data[1:] != codes.data[:-1]
            areas.append(np.cumsum(first) - 1)
        return cls(name, leaves, areas)

    @property
    def sizes(self) -> list[int]:
        """The number of areas at each level."""
        return [int(areas[-1]) + 1 for areas in self.areas]

    @property
    def tree(self) -> Tree:
        return [Families(self.areas[max(i - 1, 0)][self._first_leaves(i)]) for i in range(len(self.areas))]

    @property
    def digest(self) -> str:
        """The same for any file that lists the same areas."""
        return hashlib.sha256(json.dumps([self.leaves.names, self.leaves.rows()]).encode()).hexdigest()

    def codes(self, level: int) -> Table:
        """A row for each area of a level. The columns of lower levels are empty."""
        rows = self.leaves.take(self._first_leaves(level))
        columns = (column_of(rows.columns[i], kind, i >= level) for i, kind in enumerate(rows.types))
        return Table(rows.names, rows.types, tuple(columns))

    def _first_leaves(self, level: int) -> Indices:
        return Families(self.areas[level]).starts


def read_geography(origin: Origin, levels: Sequence[str], work: Path) -> Geography:
    """Codes keep the file's spelling. Repeated rows and other columns make no difference."""
    with scratch_folder(work) as scratch, connect(scratch, readable(origin)) as connection:
        proposal = propose_schema(origin, scratch)
        names = [find_name(level, proposal.columns, "column", origin.name) for level in levels]
        as_text = dict.fromkeys(proposal.columns, ColumnSpec(type="text"))
        spec = TableSpec(public=True, layout=proposal.layout, columns=as_text)
        load_table(connection, origin, spec, names, (), scratch, "geography")
        listed = f"SELECT DISTINCT {', '.join(map(quote, names))} FROM geography"
        leaves = Table.from_sql(connection, f"{listed} LIMIT {MAX_LEAVES + 1}")
        if not 0 < len(leaves) <= MAX_LEAVES:
            problem = f"over {MAX_LEAVES:,} areas, which is the limit" if len(leaves) else "no areas"
            raise InputError(
                f"{origin.name} lists {problem}. Give it a row for each {names[-1]} to be counted."
            )
        if gaps := [name for name in names if leaves[name].mask.any()]:
            row = leaves.take(np.flatnonzero(leaves[gaps[0]].mask)[:1]).rows()[0]
            raise InputError(
                f"{origin.name} has a row with no {gaps[0]}: {_spelled(row)}. Every row must name an area at "
                "every level. Fill it in, or remove the row."
            )
        typed = (
            f"CAST({quote(name)} AS BIGINT) AS {quote(name)}"
            if proposal.columns[name].type == "integer"
            and all(map(_PLAIN_INTEGER.fullmatch, leaves[name].data))
            else quote(name)
            for name in names
        )
        ordered = f"SELECT {', '.join(typed)} FROM ({listed}) ORDER BY ALL"
        return Geography.of(origin.name, Table.from_sql(connection, ordered).renamed(levels))


def placing(geography: Geography, name: str, table: TableSpec) -> AreaLookup:
    """Match on every level that the table has. Together, these must tell the leaves apart.

    Text matches without regard to letter case or leading zeros, unless the geography's own codes differ so.
    """
    shared = geography.leaves.select([level for level in geography.leaves.names if level in table.columns])
    numbered, keys = shared.renamed([f"c{i}" for i in range(len(shared.names))]), []
    forms: dict[str, Callable[[str], str]] = {}
    with connect() as connection, numbered.as_sql(connection, position="leaf") as leaves:
        for level, column in zip(shared.names, numbered.names, strict=True):
            code, kind = f"CAST({column} AS VARCHAR)", table.columns[level].type
            forms[level], key = str, cells.parsed(code, ColumnSpec(type=kind))
            if kind == "text":
                codes = f"SELECT DISTINCT {code} AS code FROM {leaves}"
                apart = f"SELECT count(DISTINCT {_loosely('code')}) = count(*) FROM ({codes})"
                forms[level] = _loosely if connection.execute(apart).fetchall()[0][0] else str
                key = forms[level](code)
            keys.append(f"{key} AS key_{column}")
        sql = f"SELECT {', '.join(keys)} FROM {leaves} ORDER BY leaf"
        found = Table.from_sql(connection, sql).renamed(shared.names)
    seen: dict[object, int] = {}
    for leaf, row in enumerate(found.rows()):
        if None not in row and seen.setdefault(row, leaf) != leaf:
            one, other = map(_spelled, geography.leaves.take(np.array([seen[row], leaf])).rows())
            raise InputError(
                f"{geography.name} lists both {one} and {other}, which {name} cannot tell apart by "
                f"{', '.join(shared.names)}. Correct the geography, give the table a column for every level, or "
                'set type = "text" for codes that differ in leading zeros.'
            )
    return AreaLookup(name, found, forms)


def _loosely(code: str) -> str:
    return rf"regexp_replace(lower(nfc_normalize({code})), '^0*(\d+)(\.0*)?$', '\1')"


def _spelled(codes: Sequence[object]) -> str:
    return repr(" > ".join("" if code is None else str(code)[:60] for code in codes))
