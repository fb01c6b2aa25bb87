"""Which tables of a database are about the unit, and by which column. Only declared names and keys are used.

A wrong route would give a person's rows to somebody else. So a table with two possible routes is left to the steward.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dither._internal.errors import InputError, suggest
from dither._internal.files.read.databases.catalog import ForeignKey, SourceTable, TableName
from dither._internal.kinds.synth.key_names import is_own_id, words
from dither._internal.spec import folded

Tables = Mapping[TableName, SourceTable]

_ANY_KEY = ("id", "pk", "key", "uuid", "guid", "code", "no", "number", "name")  # each table means its own


class Place(NamedTuple):
    table: TableName
    column: str


@dataclass
class Routes:
    units: dict[TableName, str] = field(default_factory=dict)  # the column that holds the unit's id
    parents: dict[TableName, ForeignKey] = field(default_factory=dict)  # a parent comes before its children
    doubts: dict[TableName, list[str]] = field(default_factory=dict)  # the options that would settle each

    others: dict[TableName, list[str]] = field(default_factory=dict)  # columns that name a unit, but no owner

    def lineage(self, name: TableName) -> list[TableName]:
        """The tables that it reaches the unit through, and then itself."""
        return [*self.lineage(self.parents[name].table), name] if name in self.parents else [name]


def unit_places(unit: str, tables: Tables, database: str) -> list[Place]:
    """`unit` is a column of any tables, or TABLE.COLUMN, or a table whose key is one column."""
    places = [Place(name, column.name) for name, table in tables.items() for column in table.columns]
    named = [place for place in places if folded(place.column) == folded(unit)]
    if len(named) > 1 and folded(unit) in _ANY_KEY:
        listed = ", ".join(str(place.table) for place in named[:5])
        raise InputError(
            f"Several tables have a column {unit!r} ({listed}), and each may mean another thing by it. "
            f"Say whose it is, as in --unit {named[0].table}.{named[0].column}."
        )
    in_table = [place for place in places if folded(f"{place.table}.{place.column}") == folded(unit)]
    keys = [p for p in places if folded(str(p.table)) == folded(unit) and tables[p.table].key == (p.column,)]
    if not (found := named or in_table or keys):
        known = dict.fromkeys(place.column for place in places)
        raise InputError(f"No table of {database} has a column {unit!r}. {suggest(unit, known)}")
    return found


def namesakes(columns: Collection[str], tables: Tables) -> list[Place]:
    """The columns with these names, other than those that any table might give its key."""
    names = set(map(folded, columns)) - set(_ANY_KEY)
    return [
        Place(name, c.name)
        for name, table in tables.items()
        for c in table.columns
        if folded(c.name) in names
    ]


def find_routes(
    tables: Tables,
    named: Collection[Place],
    settled: Collection[Place],
    links: Mapping[TableName, ForeignKey],
    public: Collection[TableName],
) -> Routes:
    """`named` columns have the unit's name. The project has the `settled` ones, and the `links`, already."""
    stated = {*settled, *_of_one_key(tables, named, settled)}
    routes, holders = Routes(), _holders(tables, stated)
    tables = {name: table for name, table in tables.items() if name not in public}
    for name, table in tables.items():
        columns = [column.name for column in table.columns if Place(name, column.name) in holders]
        # A table of the units may also name others, as in referred_by.
        own = [c for c in columns if Place(name, c) in stated] or [c for c in columns if table.key == (c,)]
        if name in links:
            routes.parents[name] = links[name]
        elif len(own or columns) == 1:
            (routes.units[name],) = own or columns
            routes.others[name] = [column for column in columns if column != routes.units[name]]
        elif columns:
            routes.doubts[name] = [f"--unit {column}" for column in columns]
    direct = [*routes.units, *routes.parents, *routes.doubts]
    for name, column in list(routes.units.items()):
        if Place(name, column) in stated:
            continue
        if others := _other_routes(tables, name, column, direct):
            routes.doubts[name] = [f"--unit {routes.units.pop(name)}", *map(_via, others)]
        elif "by" in words(column):  # the row is not about whoever created or checked it
            routes.doubts[name] = [f"--unit {routes.units.pop(name)}", "--public"]
    _follow_keys(tables, routes)
    for name, column in named:
        if name in tables and name not in {*routes.units, *routes.parents, *routes.doubts}:
            routes.doubts[name] = [f"--unit {column}", "--public"]
    return routes


def _of_one_key(tables: Tables, named: Collection[Place], settled: Collection[Place]) -> list[Place]:
    """Columns of one name may refer to different keys, such as an id and an e-mail address. Only one is the unit."""
    keys = {place: _holders(tables, [place]) for place in (*settled, *named)}
    referring = [place for place in keys if keys[place] - set(named)]

    def likelihood(place: Place) -> tuple[bool, bool, int]:
        is_primary = any(tables[table].key == (column,) for table, column in keys[place])
        return place in settled, is_primary, len(keys[place])

    usual = keys[max(referring, key=likelihood)] if referring else set()
    return [place for place in named if place in usual or place not in referring]


def _other_routes(
    tables: Tables, name: TableName, column: str, direct: Collection[TableName]
) -> list[ForeignKey]:
    """A column such as packed_by refers to a unit, yet the row may belong to its order's."""
    own = [key for key in tables[name].foreign_keys if column in key.columns]
    if tables[name].key == (column,) or any(is_own_id(column, key.table.table) for key in own):
        return []
    reaching = _reaching(tables, [other for other in direct if other != name], without=name)
    return [key for key in tables[name].foreign_keys if key not in own and key.table in reaching]


def _follow_keys(tables: Tables, routes: Routes) -> None:
    """Add the tables from which foreign keys lead to those that `routes` has."""
    owned = {*routes.units, *routes.parents, *routes.doubts}
    waiting = {}
    for name in _reaching(tables, owned)[len(owned) :]:
        keys = [key for key in tables[name].foreign_keys if key.table != name]
        others = _reaching(tables, owned, without=name) if len(keys) > 1 else tables
        keys = list(dict.fromkeys(key for key in keys if key.table in others))
        if len(keys) == 1:
            waiting[name] = keys[0]
        else:
            routes.doubts[name] = [_via(key) for key in keys if len(key.columns) == 1]
    while ready := [
        n for n, key in waiting.items() if key.table in routes.units or key.table in routes.parents
    ]:
        for name in ready:
            if link := _by_one_column(waiting.pop(name), routes):
                routes.parents[name] = link
            else:
                routes.doubts[name] = []
    routes.doubts |= {name: [_via(key)] if len(key.columns) == 1 else [] for name, key in waiting.items()}


def _by_one_column(key: ForeignKey, routes: Routes) -> ForeignKey | None:
    """A key of several columns will do if one of them is that by which its table reaches the unit."""
    if len(key.columns) == 1:
        return key
    onward = routes.parents.get(key.table)
    if onward and onward.columns[0] in key.key:
        return ForeignKey((key.columns[key.key.index(onward.columns[0])],), onward.table, onward.key)
    return None


def _via(key: ForeignKey) -> str:
    return f"--via {key.columns[0]}={key.table.table}.{key.key[0]}"


def _holders(tables: Tables, stated: Collection[Place]) -> set[Place]:
    """Those columns, the keys that they refer to, and all the columns that refer to those."""
    pairs = [
        (Place(name, column), Place(key.table, target))
        for name, table in tables.items()
        for key in table.foreign_keys
        for column, target in zip(key.columns, key.key, strict=True)
    ]
    holders = set(stated)
    while more := {place for pair in pairs if holders.intersection(pair) for place in pair} - holders:
        holders |= more
    return holders


def _reaching(
    tables: Tables, owned: Collection[TableName], without: TableName | None = None
) -> list[TableName]:
    """The `owned` tables, and then those from which foreign keys lead to one."""
    found = dict.fromkeys(owned)
    while more := [
        name
        for name, table in tables.items()
        if name not in found and name != without and any(key.table in found for key in table.foreign_keys)
    ]:
        found |= dict.fromkeys(more)
    return list(found)
