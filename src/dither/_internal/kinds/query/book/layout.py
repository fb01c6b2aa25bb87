"""Which sections of a request form books. It all follows from the SQL and from public facts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from sqlglot import exp

from dither._internal.core.sql.scalars import Scalar
from dither._internal.core.sql.syntax import Node, bare
from dither._internal.files import Table, column_of
from dither._internal.kinds.query.aggregates import Aggregate, Argument, Need, needs_of
from dither._internal.kinds.query.book.basis import Axes
from dither._internal.kinds.query.meaning import text_of
from dither._internal.kinds.query.sections import Section
from dither._internal.kinds.query.subtotals import OTHER

MAX_CELLS = 100_000  # of one table
MAX_KEYS = 6
_JOINT = ("count", "sum", "centred")
_SIZES = 0.15  # the weight of a count that is not shown, and only says how large groups are
_FINDING = 0.5  # times the usual weight of finding keys, as one key's values are commoner than pairs


@dataclass(frozen=True)
class Variable:
    """A key of some of a book's tables. Beside its values it has a last cell, for all other rows."""

    node: Node  # as `Meaning` has it
    name: str
    key: Scalar  # over the book's rows
    listed: Table  # its public values: all of them, or else those that a WHERE clause names
    finder: Section | None  # stands for the search for its values, unless they are all public


@dataclass(frozen=True)
class Part:
    """How an aggregate is read off its member's table with one more variable."""

    axis: int
    base: Aggregate  # over the book's rows
    is_of_values: bool  # it is a sum or mean of the variable, and not its true cell


class Demand(NamedTuple):
    """One use of a joint measurement."""

    need: Need
    table: Axes
    weight: float  # that it would have by itself
    shown: Mapping[int, int]  # how many cells of a variable are used, where not all are


@dataclass(frozen=True)
class Member:
    """A section's place in a book."""

    section: Section
    axes: Mapping[str, int]  # the variable of each of its keys, by column
    chosen: Mapping[int, Sequence[Any]]  # the values to which its WHERE clause holds a variable
    aggregates: Mapping[str, Aggregate]  # by column, over the book's rows
    needs: Mapping[Need, Need]  # its joint ones, and the same over the book's rows
    parts: Mapping[str, Part] = field(default_factory=dict)  # by column

    def table_of(self, part: Part) -> Axes:
        return tuple(sorted({*self.table, part.axis}))

    @property
    def table(self) -> Axes:
        return tuple(sorted({*self.axes.values(), *self.chosen}))


@dataclass(frozen=True)
class Book:
    host: Section  # the book's rows are its rows
    variables: Sequence[Variable]
    members: Sequence[Member]
    size: Need  # the count of rows, which every table has

    @cached_property
    def demands(self) -> list[Demand]:
        demands = []
        for member in self.members:
            chosen = {axis: len(values) for axis, values in member.chosen.items()}
            demands += [
                Demand(need, member.table, member.section.demand(own), chosen)
                for own, need in member.needs.items()
            ]
        centred = {demand.need[1] for demand in demands if demand.need[0] == "centred"}
        for member in self.members:
            for part in member.parts.values():
                base = replace(part.base, function="avg") if part.base.argument in centred else part.base
                shown = {axis: len(values) for axis, values in member.chosen.items()} | {part.axis: 1}
                demands += [
                    Demand(need, member.table_of(part), member.section.priority * weight, shown)
                    for need, weight in ({self.size: _SIZES} | needs_of([base])).items()
                ]
        return demands

    @property
    def needs(self) -> list[Need]:
        """The count of rows comes first."""
        return list(dict.fromkeys([self.size, *(demand.need for demand in self.demands)]))

    def tables_of(self, need: Need) -> list[Axes]:
        return [demand.table for demand in self.demands if demand.need == need]

    @property
    def finders(self) -> list[Section]:
        return [variable.finder for variable in self.variables if variable.finder]


def form_books(sections: Sequence[Section]) -> tuple[list[Section], list[Book]]:
    """The sections again, with those that are in a book marked so, and the books."""
    awaited = {name for section in sections for name in section.waits_for}
    families: list[list[Section]] = []
    for section in sorted(sections, key=lambda section: len(section.aggregations[0].meaning.tests)):
        if _may_join(section) and section.table not in awaited:
            family = next((each for each in families if _slices(section, each) is not None), None)
            if family is None:
                families.append([section])
            else:
                family.append(section)
    books = [
        _book(family)
        for family in families
        if any(section.keys for section in family)
        and len(family) > 1
        and len({statement.name for section in family for statement in section.statements}) > 1
    ]
    marked = {member.section.table: member.section for book in books for member in book.members}
    return [marked.get(section.table, section) for section in sections], books


def _may_join(section: Section) -> bool:
    listed = section.public_keys
    cells = math.prod(len(set(column.tolist())) + 1 for column in listed.columns) if listed else 1
    return (
        bool(section.columns)
        and not (section.waits_for or section.audience or section.is_selective or section.shortlist)
        and not any(argument.threshold for _, argument in section.needs)
        and len(section.keys) <= MAX_KEYS
        and len(set(_keys(section).values())) == len(section.keys)
        and cells <= MAX_CELLS
    )


def _keys(section: Section) -> dict[str, str]:
    """The text of each key, by column, in the section's order."""
    made = section.aggregations[0]
    return {column: text_of(made.meaning.keys[column]) for column in made.keys}


def _slices(section: Section, family: Sequence[Section]) -> dict[str, list[Any]] | None:
    """If the section's rows are the family's, or some cells of a table of those: the values that choose the cells."""
    ours, theirs = section.aggregations[0].meaning, family[0].aggregations[0].meaning
    if ours.source != theirs.source or not ours.tests.keys() >= theirs.tests.keys():
        return None
    slices: dict[str, list[Any]] = {}
    for test in (test for text, test in ours.tests.items() if text not in theirs.tests):
        if not isinstance(test, exp.EQ | exp.In):
            return None
        subject = text_of(test.this)
        values = _values_for(subject, test.expressions or [test.expression], family)
        if (
            values is None
            or subject in slices
            or (len(values) > 1 and subject not in _keys(section).values())
        ):
            return None
        slices[subject] = values
    return slices if len({*slices, *_keys(section).values()}) <= MAX_KEYS else None


def _values_for(
    subject: str, constants: Sequence[Node | None], family: Sequence[Section]
) -> list[Any] | None:
    """These constants, if the subject is a key of the family that can have them as values."""
    for section in _unsliced(family):
        for column in (column for column, text in _keys(section).items() if text == subject):
            kind, nodes = section.aggregations[0].keys[column].facts.type, [c and bare(c) for c in constants]
            values = [
                node.to_py()
                for node in nodes
                if node and (node.is_string if kind == "text" else kind == "integer" and node.is_int)
            ]
            if len(values) < len(nodes) or any(isinstance(v, int) and abs(v) >= 2**63 for v in values):
                return None
            listed = section.public_keys
            if listed and column in listed.names:
                can_have = set(values) <= set(listed[column].tolist())
            else:
                can_have = OTHER not in values
            return list(dict.fromkeys(values)) if can_have else None
    return None


def _unsliced(family: Sequence[Section]) -> list[Section]:
    tests = len(family[0].aggregations[0].meaning.tests)
    return [section for section in family if len(section.aggregations[0].meaning.tests) == tests]


def _book(family: Sequence[Section]) -> Book:
    host, slices = family[0], [_slices(section, family) or {} for section in family]
    texts = list(dict.fromkeys(text for section in family for text in _keys(section).values()))
    changes = [section.aggregations[0].renaming(host.aggregations[0]) for section in family]
    aggregates = [
        {column: aggregate.with_sql(change) for column, aggregate in section.columns.items()}
        for section, change in zip(family, changes, strict=True)
    ]
    everything = [aggregate for each in aggregates for aggregate in each.values()]
    centred = {argument for kind, argument in needs_of(everything) if kind == "centred"}
    weight = next((each.argument.weight for each in everything if each.argument.weight), None)
    size: Need = ("count", Argument(weight=weight))
    members = []
    for section, chosen, change, own in zip(family, slices, changes, aggregates, strict=True):
        # Where any table has the mean of something, every sum of it is built from the same two measurements.
        means = [
            replace(section.columns[column], function="avg")
            for column, aggregate in own.items()
            if aggregate.function == "sum" and aggregate.argument in centred
        ]
        needs = needs_of([*section.aggregates, *means])
        own_size: Need = ("count", size[1].with_sql(host.aggregations[0].renaming(section.aggregations[0])))
        needs[own_size] = max(needs.get(own_size, 0), _SIZES)
        joint = {need: (need[0], need[1].with_sql(change)) for need in needs if need[0] in _JOINT}
        members.append(
            Member(
                replace(section, needs=needs, joint=frozenset(joint)),
                {column: texts.index(text) for column, text in _keys(section).items()},
                {texts.index(text): values for text, values in chosen.items()},
                own,
                joint,
            )
        )
    return Book(host, [_variable(axis, members, host) for axis in range(len(texts))], members, size)


def _variable(axis: int, members: Sequence[Member], host: Section) -> Variable:
    uses = [(each.section, column) for each in members for column, own in each.axes.items() if own == axis]
    section, column = uses[0]
    made = section.aggregations[0]
    key = replace(
        made.plain_keys[column], sql=made.renaming(host.aggregations[0])(made.plain_keys[column].sql)
    )
    values = [value for each in members for value in each.chosen.get(axis, ())]
    finder = None
    if key.facts.known:
        lists = ((other.public_keys, name) for other, name in uses)
        values = [v for keys, name in lists if keys and name in keys.names for v in keys[name].tolist()]
    else:
        origin = key.facts.origin
        profile = host.profiles.get(origin[0]) if origin else None
        finder = replace(
            section,
            rows=replace(host.rows, sql=host.aggregations[0].plain_rows),
            keys=(key,),
            private=1,
            public_keys=None,
            catch_alls=(),
            profiled_keys=profile.keys(origin[1], key) if profile and origin else None,
            columns={},
            needs={},
            top=None,
            joint=frozenset(),
            priority=_FINDING * max(other.priority for other, _ in uses),
        )
    return Variable(
        made.meaning.keys[column], made.key_names[column], key, sorted_values(values, key), finder
    )


def sorted_values(values: Iterable[Any], key: Scalar) -> Table:
    """Each once, and without NULL."""
    kind = key.facts.type
    return Table(("value",), (kind,), (column_of(sorted({v for v in values if v is not None}), kind),))
