"""Each table's part in a database's plan: which columns are keys, and which are modelled. All of it is public."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dither._internal.core.ownership import Catalog, LinkedRows
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.errors import InputError
from dither._internal.files import Table
from dither._internal.kinds.synth.database import names
from dither._internal.kinds.synth.database.anchors import is_time
from dither._internal.kinds.synth.database.choices import Choices, order_column
from dither._internal.kinds.synth.database.names import UNITS
from dither._internal.kinds.synth.database.saved_table import Outline, Pointer
from dither._internal.kinds.synth.fit_request import kept_columns, kept_rules, table_fit
from dither._internal.kinds.synth.table_fit import TableFit
from dither._internal.spec import NUMERIC, TEMPORAL, ColumnSpec, Database, Reference, Rule, TableSpec

_MOST_PUBLIC_ROWS = 2_000_000
_MOST_BOUNDS = 16  # columns of a table, against which the times below it may be set


@dataclass(frozen=True)
class Member:
    outline: Outline
    declared: Mapping[str, ColumnSpec]  # of the outline's columns
    fit: TableFit
    group: str | None  # the column that names a row's parent, unless that is its unit
    single: bool  # whether a unit has one row at most
    parent_key: str | None = None  # the parent's column that `group` refers to
    referred: Sequence[str] = ()  # its own columns that children refer to
    lookups: Sequence[Reference] = ()  # into public tables

    @property
    def name(self) -> str:
        return self.outline.name

    @property
    def identity(self) -> Any:
        fit, lookups = self.fit, [each.model_dump(mode="json") for each in self.lookups]
        return [
            self.outline.model_dump(mode="json"),
            self.parent_key,
            lookups,
            fit.method,
            fit.target,
            fit.preserve,
            *fit.labelled,
        ]

    @property
    def counters(self) -> list[str]:
        """The columns that may just number siblings."""
        once = [title for each in self.outline.once_in_group if len(each) == 1 for title in each]
        return [title for title in once if title in self.unsteered and self.declared[title].type == "integer"]

    @property
    def unsteered(self) -> list[str]:
        """The modelled columns that no rule or option names, so that they can come from elsewhere."""
        fit = self.fit
        named = {
            self.outline.order,
            fit.target,
            *(c for each in (*fit.preserve, *(r.columns for r in fit.rules)) for c in each),
        }
        return [title for title in fit.columns if title not in named]

    def rows(self, public: Mapping[str, Table]) -> LinkedRows:
        columns = {title: title for title in self.fit.columns}
        columns |= {names.is_empty(title): title for title in self.outline.pointers}
        columns |= {names.value(self.name, title): title for title in self.outline.shared}
        return LinkedRows(
            self.name,
            columns,
            self.group,
            self.single,
            order=self.outline.order or next(iter(self.counters), None),
            addresses={names.address(key): key for key in self.referred},
            items={
                names.item(each.column[0]): (each.column, public[each.table].select(each.key))
                for each in self.lookups
            },
        )


def lone_member(name: str, table: TableSpec, fit: TableFit, order: str) -> Member:
    """One table by itself, whose rows are in groups by its id column."""
    ids = {title: UNITS for title in fit.kept if title == table.id_column}
    declared = {title: table.columns[title] for title in fit.kept}
    outline = Outline(
        name=name,
        columns={title: column.type for title, column in declared.items()},
        parent=UNITS,
        one_to_one=False,
        ids=ids,
        unique=_unique(table, declared),
        order=order,
    )
    fit = replace(fit, id_column=None, rules=_for_model(fit.rules))
    return Member(outline, declared, fit, table.via.column if table.via else None, single=False)


def all_members(catalog: Catalog, choices: Choices, method: str) -> tuple[list[Member], dict[str, Table]]:
    """Parents first, and the public tables that they refer to."""
    database = choices.database
    for name in database.private:
        table = database.tables[name]
        if table.graph or any(column.shape for column in table.columns.values()):
            raise InputError(
                f"{name} holds a graph or images, which --all cannot copy. Copy each table by name."
            )
    members = [_member(database, name, choices, method) for name in database.private]
    wanted = (
        each
        for m in members
        for each in database.tables[m.name].references
        if set(each.column) <= set(m.declared)
    )
    public = {
        name: _public_rows(catalog, name)
        for name in dict.fromkeys(each.table for each in wanted)
        if database.tables[name].public
    }
    for member in members:
        for each in member.lookups:
            _require_key(each, public[each.table])
    return members, public


def _member(database: Database, name: str, choices: Choices, method: str) -> Member:
    table, link = database.tables[name], database.parent(name)
    ids, pointers = _ids(database, name)
    columns, drop = choices.within(name, choices.columns), choices.within(name, choices.drop)
    if needed := set(drop) & {*database.referred(name), database.group_column(name)}:
        raise InputError(f"{name}.{min(needed)} joins two tables, so it cannot be left out.")
    kept = kept_columns(name, table, [*columns, *ids] if columns else (), drop)
    lookups = _lookups(database, name, [title for title in kept if title not in (*ids, *pointers)])
    one_to_one, given = database.is_one_to_one(name), choices.within(name, choices.order)
    referring = [title for each in lookups for title in each.column]
    # A time in a public key is drawn as any time is, and the public row is then chosen for it.
    times = [
        title for title in referring if title in given or (not given and is_time(title, table.columns[title]))
    ]
    given, times = ([], []) if one_to_one else (given or times[:1], times[:1])
    keys = {*ids, *pointers, *referring} - set(times)
    rules = _for_model(
        [rule for rule in kept_rules(table, kept, None) if not (rule.unique and keys & set(rule.unique))]
    )
    if named := keys.intersection(title for rule in rules for title in rule.columns):
        raise InputError(f"A rule of {name} names {min(named)}, which is a key. Remove that rule.")
    own_keys = {each[0] for each in (table.key, *(rule.unique for rule in rules)) if each and len(each) == 1}
    target = next(iter(choices.within(name, [choices.target] if choices.target else [])), None)
    fit, _ = table_fit(table, kept, keys, rules, own_keys, method, target, choices.groups_within(name))

    declared = {title: table.columns[title] for title in kept}
    order = order_column(name, table, fit, given)
    is_top = link is None and one_to_one and database.children(None) == [name]
    outline = Outline(
        name=name,
        columns={title: column.type for title, column in declared.items()},
        parent=link.table if link else None if is_top else UNITS,
        one_to_one=one_to_one,
        ids={title: holder for title, holder in ids.items() if title in kept},
        pointers={title: pointer for title, pointer in pointers.items() if title in kept},
        unique=_unique(table, kept),
        order=None if one_to_one else order,
        shared=_shared(database, name, [title for title in kept if title not in (*ids, *pointers)], order),
    )
    links = filter(None, map(database.parent, database.children(name)))
    return Member(
        outline,
        declared,
        fit,
        group=link.column if link else None,
        single=all(map(database.is_one_to_one, (name, *database.ancestors(name)))),
        parent_key=link.key if link else None,
        referred=list(dict.fromkeys(each.key for each in links)),
        lookups=lookups,
    )


def _ids(database: Database, name: str) -> tuple[dict[str, str], dict[str, Pointer]]:
    """The columns that hold the number of a row of this table or of one above it, and those that point elsewhere."""
    table, link, ancestors = database.tables[name], database.parent(name), database.ancestors(name)
    referring = {title for each in table.references for title in each.column}
    own_key = [title for title in table.key or () if len(table.key or ()) == 1 and title not in referring]
    ids = {title: name for title in own_key if table.columns[title].type in ("integer", "text")}
    pointers = {}
    for each in database.foreign_keys(name):
        if each.table in ancestors and (not each.optional or (link and each.column == (link.column,))):
            ids[each.column[0]] = _ids(database, each.table)[0][each.key[0]]
        elif not database.tables[each.table].public:
            pointers[each.column[0]] = Pointer(table=each.table, key=each.key[0])
    ids = (
        dict.fromkeys(sorted(database.referred(name)), name)
        | ids
        | ({table.unit: UNITS} if table.unit else {})
    )
    return ids, {title: pointer for title, pointer in pointers.items() if title not in ids}


def _lookups(database: Database, name: str, columns: Collection[str]) -> list[Reference]:
    """Where references share a column, the one with the most columns decides it."""
    found: list[Reference] = []
    free = set(columns)
    for each in sorted(database.tables[name].references, key=lambda each: -len(each.column)):
        if database.tables[each.table].public and free.issuperset(each.column):
            found.append(each)
            free -= set(each.column)
    return found


def _shared(database: Database, name: str, columns: Sequence[str], order: str | None) -> list[str]:
    """Its times and other numbers, and the columns whose names come again below it or in the public tables there."""
    below = [other for other in database.private if name in database.ancestors(other)]
    titles = {
        title
        for other in (*below, *database.public_tables(below))
        for title in database.tables[other].columns
    }
    declared = database.tables[name].columns
    quantities = [title for title in columns if declared[title].type in (*NUMERIC, *TEMPORAL) and below]
    likeliest = sorted(quantities, key=lambda title: not (title == order or is_time(title, declared[title])))
    return [title for title in columns if title in titles or title in likeliest[:_MOST_BOUNDS]]


def _unique(table: TableSpec, kept: Collection[str]) -> list[list[str]]:
    sets = dict.fromkeys(each for each in (table.key, *(rule.unique for rule in table.rules)) if each)
    return [list(each) for each in sets if len(each) > 1 and set(each) <= set(kept)]


def _for_model(rules: Sequence[Rule]) -> list[Rule]:
    """Sets of columns that are unique together are the database's to keep."""
    return [rule for rule in rules if len(rule.unique or ()) < 2]


def _public_rows(catalog: Catalog, name: str) -> Table:
    table = catalog.spec.tables[name]
    cells = ", ".join(column_sql(table, title) for title in table.columns)
    sql = f"SELECT {cells} FROM {table_sql(name)} ORDER BY ALL LIMIT {_MOST_PUBLIC_ROWS + 1}"
    rows = catalog.public_rows(sql, {name: list(table.columns)}).renamed(list(table.columns))
    if not 0 < len(rows) <= _MOST_PUBLIC_ROWS:
        raise InputError(
            f"A public table that is referred to needs 1 to {_MOST_PUBLIC_ROWS:,} rows, and {name} does not have that. "
            "Remove the reference from dither.toml."
        )
    return rows


def _require_key(reference: Reference, rows: Table) -> None:
    key = rows.select(reference.key)
    if any(map(np.ma.is_masked, key.columns)) or len(set(key.rows())) < len(rows):
        raise InputError(
            f"{' + '.join(reference.key)} is empty or repeated in some rows of {reference.table}, so it is no key. "
            "Correct the file, or remove the reference from dither.toml."
        )
