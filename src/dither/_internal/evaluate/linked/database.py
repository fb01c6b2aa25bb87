"""Running every check and score of a synthetic database: each table's own, and those between tables."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dither._internal.arrays import Indices
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.errors import InputError
from dither._internal.evaluate.column_values import ColumnValues
from dither._internal.evaluate.declared_rules import broken_key
from dither._internal.evaluate.evaluation import Evaluation, Options, judge_table
from dither._internal.evaluate.findings import CARE, NOT_FIT, NOTE, Finding, in_words, verdict, worst_first
from dither._internal.evaluate.linked.copy_files import copy_tables
from dither._internal.evaluate.linked.families import Family, ParentColumn, score_family, size_cells
from dither._internal.evaluate.linked.groups import Groups
from dither._internal.evaluate.linked.joined_rows import joined_faults
from dither._internal.evaluate.linked.joins import (
    Join,
    LinkedTable,
    find_rows,
    join,
    join_faults,
    shared_codes,
    unused_keys,
)
from dither._internal.evaluate.reading import NothingToCompareError, Side, read_like, read_real
from dither._internal.evaluate.shared_cells import code
from dither._internal.files.read import Origin
from dither._internal.files.read.foreign import Foreign, opened
from dither._internal.files.scratch import scratch_folder
from dither._internal.pages.scores import WARNING
from dither._internal.spec import Database

# A key into a public table is judged by its join, and not as a value.
_SETTLED_BY_JOINING = ("invented_values", "out_of_range", "wrong_precision", "invalid_date", "invalid_time")


@dataclass(frozen=True)
class DatabaseEvaluation:
    verdict: str
    findings: list[Finding]  # of all tables, worst first
    notes: list[Finding]
    tables: dict[str, Evaluation]  # those that could be compared, parents first
    warning: str = WARNING


def evaluate_database(
    warehouse: Warehouse, synthetic: Any, orders: Mapping[str, str], options: Options
) -> DatabaseEvaluation:
    """The warehouse's tables must have their keys. `orders` gives a column for each table that has histories."""
    database = Database(warehouse.spec.tables)
    with ExitStack() as stack:
        origins = copy_tables(
            synthetic, database.private, stack.enter_context(scratch_folder(warehouse.work))
        )
        if not origins:
            raise InputError(f"The copy has none of the project's tables: {in_words(database.private)}.")
        judge = _Judge(warehouse, database, stack)
        for name in database.private:
            judge.add_table(name, origins.get(name), replace(options, order=orders.get(name)))
        for name in judge.evaluations:
            judge.add_joins(name)
        for parent in (None, *judge.evaluations):
            judge.add_children(parent)
        return judge.result()


class _Judge:
    """Gathers the tables, parents first, and then what is found between them."""

    def __init__(self, warehouse: Warehouse, database: Database, stack: ExitStack) -> None:
        self._warehouse, self._database, self._stack = warehouse, database, stack
        self.evaluations: dict[str, Evaluation] = {}
        self._real: dict[str, Side] = {}
        self._tables: dict[str, LinkedTable] = {}  # public ones too
        self._joins: dict[str, list[Join]] = {}
        self._parents: dict[str, Join] = {}
        self._families: dict[str, Family] = {}
        self._findings: dict[str, list[Finding]] = {name: [] for name in database.private}

    def add_table(self, name: str, origin: Origin | None, options: Options) -> None:
        spec, findings = self._database.tables[name], self._findings[name]
        real_origin, made_up = self._warehouse.origin(name), self._made_up(name)
        file = self._open(name, origin or real_origin, real_origin)
        try:
            real = read_real(file, real_origin, spec, None, self._warehouse.days if spec.time else None)
            self._real[name] = real = self._owned(name, real)
        except NothingToCompareError:
            findings.append(
                Finding(NOTE, "few_rows", [], None, "Not checked, as the real table has no rows.")
            )
            return
        if origin is None:
            is_parent = bool(self._database.children(name))
            message = f"The copy lacks this table{', which is the parent of others' if is_parent else ''}."
            findings.append(Finding(NOT_FIT if is_parent else CARE, "missing_tables", [], 1.0, message))
            return
        try:
            made = read_like(file, origin, spec, None, real, made_up)
        except NothingToCompareError as error:
            findings.append(Finding(NOT_FIT, "missing_tables", [], 1.0, str(error)))
            return
        evaluation, table = judge_table(name, spec, real, made, file, options, made_up=made_up)
        assert table
        self.evaluations[name], self._tables[name] = evaluation, table
        lookups = {c for each in spec.references if self._is_public(each.table) for c in each.column}
        findings += (
            finding
            for finding in (*evaluation.findings, *evaluation.notes)
            if finding.check != "units"  # the numbers of children say more
            and not (finding.check in _SETTLED_BY_JOINING and lookups.issuperset(finding.columns))
        )
        for column in sorted(self._database.referred(name)):
            if spec.key != (column,):
                findings += broken_key((column,), spec, real, made)
        needed = {spec.id_column, *self._database.referred(name)}
        needed |= {column for each in self._database.foreign_keys(name) for column in each.column}
        if lacking := [column for column in spec.columns if column in needed and column not in made.types]:
            message = f"The copy lacks {in_words(lacking)}, without which its rows cannot be joined."
            findings.append(Finding(NOT_FIT, "missing_columns", lacking, None, message))

    def add_joins(self, name: str) -> None:
        table, parent = self._tables[name], self._database.parent(name)
        findings, self._joins[name] = self._findings[name], []
        for reference in self._database.foreign_keys(name):
            target = (
                self._public(reference.table)
                if self._is_public(reference.table)
                else self._tables.get(reference.table)
            )
            if not (target and table.has(reference.column) and target.has(reference.key)):
                continue
            link = join(table, reference, target)
            self._joins[name].append(link)
            findings += join_faults(table, link)
            if self._is_public(reference.table):
                findings += unused_keys(table, link)
            if parent and (parent.table, (parent.column,)) == (reference.table, reference.column):
                self._parents[name] = link
        findings += joined_faults(table, self._joins, self._parents)

    def add_children(self, parent: str | None) -> None:
        """What a child says of its parent, such as how many rows it has, is a column of the parent for the next."""
        above = [] if parent is None else list(self._columns_of(parent))
        children = dict(self._by_unit() if parent is None else self._by_parent(parent))
        for name, (real, made) in children.items():
            if not (real.rows.size and made.rows.size):
                continue
            table, column = self._tables[name], self._database.group_column(name)
            assert column
            is_single = self._database.is_one_to_one(name)
            if parent or len(children) > 1 or not is_single:
                self._families[name], found = score_family(table, parent, column, real, made, above)
                self._findings[name] += found
            if is_single:
                above += self._columns_of(name, (real, made))
            else:
                sizes = size_cells(real), size_cells(made)
                above.append(ParentColumn(f"the number of {name}", int(max(map(np.max, sizes))) + 1, sizes))

    def result(self) -> DatabaseEvaluation:
        named: list[Finding] = []
        for name, findings in self._findings.items():
            # An empty key, for one, is seen by the table's own checks and by its joins.
            once = {_fault(finding): finding for finding in reversed(worst_first(findings))}
            self._findings[name] = list(reversed(once.values()))
            named += (
                replace(each, table=name, message=f"{name}: {each.message}") for each in self._findings[name]
            )
        if 2 * len(self.evaluations) <= len(self._real):
            named = [
                replace(each, level=NOT_FIT) if each.check == "missing_tables" else each for each in named
            ]
        named = worst_first(named)
        return DatabaseEvaluation(
            verdict(named),
            [finding for finding in named if finding.level != NOTE],
            [finding for finding in named if finding.level == NOTE],
            {
                name: evaluation.with_findings(self._findings[name], self._families.get(name))
                for name, evaluation in self.evaluations.items()
            },
        )

    def _open(self, name: str, origin: Origin, *others: Origin) -> Foreign:
        warehouse, multiline = self._warehouse, self._database.tables[name].layout.multiline
        return self._stack.enter_context(
            opened(origin, warehouse.work, warehouse.spec.unit.timezone, *others, multiline=multiline)
        )

    def _is_public(self, name: str) -> bool:
        return self._database.tables[name].public

    def _made_up(self, name: str) -> set[str]:
        """The columns that name a unit or a private row."""
        spec, keys = self._database.tables[name], self._database.foreign_keys(name)
        units = {table.unit for table in self._database.tables.values()}
        lookups = {column for each in keys if self._is_public(each.table) for column in each.column}
        own = set(spec.key) - lookups if spec.key and len(spec.key) == 1 else set()
        own = {column for column in own if spec.columns[column].type in ("integer", "text")}
        foreign = {column for each in keys if not self._is_public(each.table) for column in each.column}
        return own | foreign | self._database.referred(name) | {c for c in spec.columns if c in units}

    def _owned(self, name: str, real: Side) -> Side:
        """A row whose `via` leads to no row has no unit, and no release reads it."""
        if not (via := self._database.tables[name].via):
            return real
        parent = self._real.get(via.table)
        found = find_rows(real, [via.column], parent, [via.key]) >= 0 if parent else np.zeros(0, bool)
        if not found.any():
            raise NothingToCompareError(f"No row of {name} has a unit.")
        return real if found.all() else real.only(found)

    def _public(self, name: str) -> LinkedTable:
        """The project's own, whatever the copy has under that name."""
        if name not in self._tables:
            spec, origin = self._database.tables[name], self._warehouse.origin(name)
            side = read_real(self._open(name, origin), origin, spec, None, None)
            columns = {
                title: code(ColumnValues.read(title, column, side, side), all_rows=True)
                for title, column in spec.columns.items()
            }
            self._tables[name] = LinkedTable(name, (side, side), columns, [])
        return self._tables[name]

    def _by_parent(self, parent: str) -> Iterator[tuple[str, tuple[Groups, Groups]]]:
        real, made = self._tables[parent].sides
        for name in self._database.children(parent):
            if link := self._parents.get(name):
                yield name, (Groups.of(0, link.rows[0], real.rows), Groups.of(1, link.rows[1], made.rows))

    def _by_unit(self) -> Iterator[tuple[str, tuple[Groups, Groups]]]:
        """The tables that have no parent share their units, which are all that any of them has."""
        units = {
            name: unit
            for name in self._database.children(None)
            if name in self._tables
            and (unit := self._database.tables[name].unit)
            and self._tables[name].has([unit])
        }
        sides = []
        for side in (0, 1) if units else ():
            columns = [self._tables[name].sides[side].column(unit) for name, unit in units.items()]
            codes = [np.where(c.mask, -1, own) for c, own in zip(columns, shared_codes(columns), strict=True)]
            count = int(max(map(np.max, codes))) + 1
            sides.append([Groups.of(side, each, count) for each in codes])
        return ((name, (sides[0][i], sides[1][i])) for i, name in enumerate(units))

    def _columns_of(self, name: str, groups: tuple[Groups, Groups] | None = None) -> Iterator[ParentColumn]:
        """For its own rows, or with `groups` for their parents, where one with no row has a cell of its own."""
        for pair in self._tables[name].scored:
            cells: list[Indices] = [pair.real, pair.made]
            for each in groups or ():
                of_parents = np.full(each.count, pair.size, np.uint8)
                of_parents[each.parents] = cells[each.side][each.rows]
                cells[each.side] = of_parents
            yield ParentColumn(f"{name}.{pair.name}", pair.size + 1, (cells[0], cells[1]))


def _fault(finding: Finding) -> object:
    """What two findings of one fault have in common."""
    if finding.check in ("broken_key", "missing_columns") and finding.columns:
        return finding.check, tuple(finding.columns), finding.share if finding.check == "broken_key" else None
    return finding.message
