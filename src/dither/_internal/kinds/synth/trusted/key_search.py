"""Working out each table's key, and the tables that it refers to.

Privacy. This sees private rows only through the verdicts and shares of `key_evidence`, which rest on many units. A
table with too few units is judged by its names, its `via` and the public tables alone.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations, permutations

from dither._internal.core.ownership.catalog import Divisible
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.files import scratch_folder
from dither._internal.files.read.databases.declared_keys import DeclaredKeys, declared_keys
from dither._internal.kinds.synth.key_names import (
    are_alike,
    is_own_id,
    looks_like_id,
    names_another_person,
    names_another_row,
)
from dither._internal.kinds.synth.trusted.key_evidence import Sample
from dither._internal.spec import Database, ProjectSpec, Reference, TableSpec

_SAMPLE_UNITS = 5000  # however many rows they have, so that no large unit can shrink the sample
_MOST = 0.9  # of a reference's filled cells are found in its table
_NEARLY_ALL = 0.95  # of a table's rows have the parent that it requires
_OFTEN = 0.25  # how often chance must repeat a column that is no id, for it to be part of a key


def find_keys(warehouse: Warehouse) -> dict[str, TableSpec]:
    """The project's tables, each with a `key`. References are added from and to the tables that had none."""
    spec = warehouse.spec
    if spec.graph or all(table.key is not None for table in spec.tables.values()):
        return dict(spec.tables)
    return _Search(spec, _samples(warehouse), _declared(warehouse)).run()


def _declared(warehouse: Warehouse) -> dict[str, DeclaredKeys]:
    """What their databases say of the tables, as far as the project has those columns."""
    tables = warehouse.spec.tables
    origins = {name: origin for name in tables if (origin := warehouse.in_database(name))}
    with scratch_folder(warehouse.work) as scratch:
        found = dict.fromkeys(tables, DeclaredKeys()) | declared_keys(origins, scratch)

    def has(name: str, columns: tuple[str, ...]) -> bool:
        return set(columns) <= set(_columns(tables[name], dates=len(columns) > 1))

    return {
        name: DeclaredKeys(
            keys.key if has(name, keys.key) else (),
            tuple(each for each in keys.references if has(name, each.column) and has(each.table, each.key)),
        )
        for name, keys in found.items()
    }


def _samples(warehouse: Warehouse) -> dict[str, Sample]:
    # A person is one unit here, however many periods they have rows in.
    spec = warehouse.spec.model_copy(update={"unit": warehouse.spec.unit.model_copy(update={"period": None})})
    reads = {name: _columns(table, dates=not table.public) for name, table in spec.tables.items()}
    with replace(warehouse, spec=spec).check(Divisible(reads)) as checked:
        share = min(1, _SAMPLE_UNITS / max(checked.units, 1))
        found = {name: checked.owned_rows(name, share) for name in spec.tables}
    return {
        name: Sample(rows, owners, share, spec.tables[name].public) for name, (owners, rows) in found.items()
    }


def _columns(table: TableSpec, dates: bool = False) -> list[str]:
    """Those that can be part of a key."""
    kinds = ("integer", "text", "date") if dates else ("integer", "text")
    return [name for name, column in table.columns.items() if column.type in kinds and not column.shape]


class _Search:
    def __init__(
        self, spec: ProjectSpec, samples: Mapping[str, Sample], declared: Mapping[str, DeclaredKeys]
    ) -> None:
        self._declared = declared
        self._stated, self._samples, self._has_periods = spec.tables, samples, bool(spec.unit.period)
        self._tables = dict(spec.tables)
        self._private = [name for name, table in spec.tables.items() if not table.public]
        self._public = [name for name, table in spec.tables.items() if table.public]
        self._new = [name for name, table in spec.tables.items() if table.key is None]

    def run(self) -> dict[str, TableSpec]:
        new_private = [name for name in self._private if name in self._new]
        for name in self._private:
            self._refer_to_public_tables(name)
        for name in new_private:
            self._update(name, key=self._single_key(name))
        for name in self._private:
            self._refer_to_table_of_units(name)
        targets = {name: self._targets(name) for name in self._private}
        for name in reversed(self._private):  # of two tables that could be each other's parent, the first is
            self._refer_to_private_tables(name, targets)
        for name in self._private:
            self._put_deepest_first(name)
        for name in self._new:
            self._update(name, key=self._final_key(name) if name in new_private else self._public_key(name))
        return self._tables

    def _update(self, name: str, **fields: object) -> None:
        self._tables[name] = self._tables[name].model_copy(update=fields)

    def _may_refer(self, name: str, target: str) -> bool:
        """References that the steward wrote or has seen stand as they are, but for those to a new table."""
        stated = self._stated[name]
        if "references" in stated.model_fields_set and (name in self._new or not stated.references):
            return False
        is_known = any(each.table == target for each in stated.references)
        return not is_known and (name in self._new or target in self._new)

    def _free_columns(self, name: str) -> list[str]:
        """Those that could refer to another table, and do not yet."""
        table = self._tables[name]
        taken = {table.id_column, *(each.column[0] for each in table.references if len(each.column) == 1)}
        sample = self._samples[name]
        own = (column for column in _columns(table) if is_own_id(column, name))
        taken |= {column for column in own if not sample.is_large_enough or sample.is_unique(column)}
        return [column for column in _columns(table) if column not in taken]

    def _have_one_type(self, name: str, column: str, target: str, key: str) -> bool:
        return self._tables[name].columns[column].type == self._tables[target].columns[key].type

    def _add(
        self, name: str, columns: tuple[str, ...], target: str, key: tuple[str, ...], optional: bool
    ) -> None:
        reference = Reference(column=columns, table=target, key=key, optional=optional)
        self._update(name, references=(*self._tables[name].references, reference))

    def _via_keys(self, name: str) -> list[str]:
        return [table.via.key for table in self._stated.values() if table.via and table.via.table == name]

    def _referred(self, name: str) -> list[tuple[str, ...]]:
        database = Database(self._tables)
        return [
            each.key for other in self._private for each in database.foreign_keys(other) if each.table == name
        ]

    def _matches_by_value(self, name: str, column: str) -> bool:
        """Whether its values alone can show what it refers to. Small integers are found in any table."""
        sample = self._samples[name]
        is_text = self._tables[name].columns[column].type == "text"
        return is_text and sample.is_large_enough and sample.is_varied(column)

    # Keys

    def _single_key(self, name: str) -> tuple[str] | None:
        table, sample = self._tables[name], self._samples[name]
        declared = self._declared[name].key
        if declared == (table.unit,):
            return (declared[0],)
        own = [column for column in _columns(table) if is_own_id(column, name) or declared == (column,)]
        if not sample.is_large_enough:
            named = [*(column for column in own if column == table.unit), *self._via_keys(name), *own]
            return (named[0],) if named else None
        if table.unit and sample.has_one_row_each():
            return (table.unit,)
        ids = filter(looks_like_id, self._free_columns(name))
        return next(((each,) for each in (*self._via_keys(name), *own, *ids) if sample.is_unique(each)), None)

    def _final_key(self, name: str) -> tuple[str, ...]:
        """Its parent is known by now."""
        table, sample = self._tables[name], self._samples[name]
        declared = self._declared[name].key
        if not sample.is_large_enough or table.key == (table.unit,):
            return table.key or declared
        if declared:
            return declared
        group = Database(self._tables).group_column(name)
        if group and sample.is_unique(group):
            return (group,)
        referred = (key for key in self._referred(name) if sample.is_unique(key[0]))
        return table.key or next(referred, None) or (self._key_within(name, group) if group else ())

    def _key_within(self, name: str, group: str) -> tuple[str, ...]:
        table, sample = self._tables[name], self._samples[name]
        references = [each.column for each in table.references if group not in each.column]
        columns = [(column,) for column in _columns(table, dates=True) if column != group]
        scores = {
            each: sample.distinct_by_design(group, each) for each in dict.fromkeys(references + columns)
        }
        ids = [each for each in scores if scores[each] and (each in references or looks_like_id(each[0]))]
        others = [each for each in scores if scores[each] >= _OFTEN]
        # Rounded, so that the order of the columns decides between two that say the same.
        best = max(dict.fromkeys(ids + others), key=lambda each: round(scores[each] * 4), default=None)
        return (group, *best) if best else ()

    def _public_key(self, name: str) -> tuple[str, ...]:
        columns = _columns(self._tables[name])
        own = [(column,) for column in columns if is_own_id(column, name)]
        ids = [(column,) for column in columns if looks_like_id(column)]
        candidates = [*own, *self._referred(name), *ids]
        read = (key for key in candidates if set(key) <= set(columns))
        return self._declared[name].key or next(filter(self._samples[name].is_exactly_unique, read), ())

    # References to public tables

    def _refer_to_public_tables(self, name: str) -> None:
        sample, stated = self._samples[name], self._stated[name]
        for each in self._declared[name].references:
            is_free = self._tables[name].id_column not in each.column
            if is_free and each.table in self._public and self._may_refer(name, each.table):
                self._add(name, each.column, each.table, each.key, optional=False)
        own = {*self._via_keys(name), *(stated.key if stated.key and len(stated.key) == 1 else ())}
        columns = [column for column in self._free_columns(name) if column not in own]
        targets = [target for target in self._public if self._may_refer(name, target)]
        candidates = [each for target in targets for each in self._pairs(name, columns, target)]
        for column in columns:
            candidates += self._lookups(name, column, targets)
        taken = set()
        for each in candidates:
            if each.column in taken:
                continue
            target = self._samples[each.table]
            if not sample.is_large_enough or sample.match(each.column, target, each.key).found >= _MOST:
                self._add(name, each.column, each.table, each.key, optional=False)
                taken.add(each.column)

    def _lookups(self, name: str, column: str, targets: list[str]) -> list[Reference]:
        """The public columns that this one may refer to, the likeliest first."""
        by_value = bool(targets) and self._matches_by_value(name, column)
        found = [
            Reference(column=(column,), table=target, key=(key,))
            for target in targets
            for key in _columns(self._tables[target])
            if self._have_one_type(name, column, target, key)
            and (by_value or are_alike(column, target, key))
            and self._samples[target].is_exactly_unique((key,))
        ]
        return sorted(
            found,
            key=lambda each: (
                not are_alike(column, each.table, each.key[0]),
                not is_own_id(each.key[0], each.table),
            ),
        )

    def _pairs(self, name: str, columns: list[str], target: str) -> Iterator[Reference]:
        """References by two columns, both named as in a public table where neither is unique alone."""
        public = self._samples[target]
        alike = {
            key: [
                c for c in columns if self._have_one_type(name, c, target, key) and are_alike(c, target, key)
            ]
            for key in _columns(self._tables[target])
        }
        named = [key for key in alike if alike[key]]
        if any(public.is_exactly_unique((key,)) for key in named):
            return
        for key in filter(public.is_exactly_unique, combinations(named, 2)):
            first, second = alike[key[0]][0], alike[key[1]][0]
            if first != second:
                yield Reference(column=(first, second), table=target, key=key)
                return

    # References to private tables

    def _is_table_of_units(self, name: str) -> bool:
        table = self._tables[name]
        return table.key == (table.unit,)

    def _has_units_of(self, name: str, other: str) -> bool:
        ours, theirs = self._samples[name], self._samples[other]
        if theirs.is_large_enough:
            return ours.has_units_of(theirs)
        return is_own_id(self._tables[name].unit or "", name)

    def _refer_to_table_of_units(self, name: str) -> None:
        table = self._tables[name]
        if not table.unit or any(each.column == (table.unit,) for each in table.references):
            return
        ranked = sorted(
            filter(self._is_table_of_units, self._private),
            key=lambda other: not is_own_id(self._tables[other].unit or "", other),
        )
        later = ranked[ranked.index(name) :] if name in ranked else []
        parents = [
            other
            for other in ranked
            if other != name
            and self._may_refer(name, other)
            and self._has_units_of(other, name)
            and not (other in later and self._has_units_of(name, other))
            and name not in self._above(other)
        ]
        # Cardholders, and not all customers, are the parent of card payments.
        wider = {
            a
            for a, b in permutations(parents, 2)
            if self._has_units_of(a, b) and not self._has_units_of(b, a)
        }
        if parent := next((other for other in parents if other not in wider), None):
            self._add(name, (table.unit,), parent, self._tables[parent].key or (), self._has_periods)

    def _targets(self, name: str) -> list[str]:
        """The columns that other rows may refer to."""
        table, sample = self._tables[name], self._samples[name]
        if table.key is None:
            return list(filter(sample.is_unique, self._free_columns(name))) if sample.is_large_enough else []
        return [
            column
            for column in _columns(table)
            if table.key == (column,)
            or (is_own_id(column, name) and sample.is_large_enough and sample.is_unique(column))
        ]

    def _refer_to_private_tables(self, name: str, targets: Mapping[str, list[str]]) -> None:
        for column in self._free_columns(name):
            declared = [
                (each.table, each.key[0])
                for each in self._declared[name].references
                if each.column == (column,)
            ]
            candidates = [
                (target, key)
                for target, key in declared
                or [(target, key) for target in self._private for key in targets[target]]
                if target in self._private
                and (target, key) != (name, column)
                and self._may_refer(name, target)
                and self._have_one_type(name, column, target, key)
            ]
            for target, key in sorted(candidates, key=lambda each: not is_own_id(each[1], each[0])):
                is_circle = target == name or name in self._above(target)
                if is_circle and column in targets[name]:
                    continue
                required = self._is_required(name, column, target, key)
                if declared or required is not None:
                    self._add(name, (column,), target, (key,), is_circle or self._has_periods or not required)
                    break

    def _is_required(self, name: str, column: str, target: str, key: str) -> bool | None:
        """Whether nearly every row has such a row of its own unit. None if the column does not refer to that key."""
        sample = self._samples[name]
        is_named = (
            are_alike(column, target, key)
            or (names_another_person(column) and key == self._tables[target].unit)
            or (names_another_row(column) and target == name)
        )
        if not sample.is_large_enough:
            is_same_name = column == key or is_own_id(column, target)
            return is_same_name and key != self._tables[target].unit if is_named else None
        match = sample.match((column,), self._samples[target], (key,))
        if match.same_owner >= _MOST:
            return match.filled * match.same_owner >= _NEARLY_ALL
        # The rows of other units are found only as often as those units are in the sample, and less surely.
        least = sample.share * (0.5 + (_MOST - 0.5) * sample.share)
        return False if match.found >= least and (is_named or self._matches_by_value(name, column)) else None

    def _above(self, name: str) -> set[str]:
        """The private tables that its rows require, directly or not."""
        database, found, waiting = Database(self._tables), set[str](), [name]
        while waiting:
            required = {each.table for each in database.foreign_keys(waiting.pop()) if not each.optional}
            waiting += (required & set(self._private)) - found
            found |= required & set(self._private)
        return found

    def _put_deepest_first(self, name: str) -> None:
        """Among those that were found, as the first required one is the parent."""
        stated, references = self._stated[name].references, self._tables[name].references
        found = sorted(
            references[len(stated) :],
            key=lambda each: (each.table in self._public, each.optional, -len(self._above(each.table))),
        )
        self._update(name, references=(*stated, *found))
