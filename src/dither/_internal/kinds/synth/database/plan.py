"""The plan for synthetic tables that join, or for one whose units have histories.

Privacy. Tables are learned one after another, each within its share of the one meter, so their costs add up to the
charge. The argument for each is in `learning`. Rows come from the saved model alone.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from dither._internal.binning import discovery
from dither._internal.binning.leaves import is_categorical
from dither._internal.core.mechanisms import Meter
from dither._internal.core.ownership import Parents, PrivateData
from dither._internal.core.release import Accuracy, Answer, Outcome, Plan, Progress, Release
from dither._internal.files import Table
from dither._internal.files.write import DATABASE_SUFFIXES
from dither._internal.kinds.synth.database.learning import Learner
from dither._internal.kinds.synth.database.members import Member
from dither._internal.kinds.synth.database.names import UNITS
from dither._internal.kinds.synth.database.notes import describe
from dither._internal.kinds.synth.database.public_tables import PublicTable
from dither._internal.kinds.synth.database.saved import Keys, SavedDatabase
from dither._internal.kinds.synth.database.saved_table import SavedTable
from dither._internal.kinds.synth.saved import SavedModel
from dither._internal.postprocess.saved_model import new_seed
from dither._internal.spec import Reference

_MANY_ROWS = 2  # what a column needs where units have many rows, beside one where they have one
_ROWS_OF_NOISE = 1000
_WHOLE_PUBLIC_CELLS = 2_000_000  # of a larger public table, the model has only the columns that it reads


@dataclass(frozen=True, kw_only=True)
class DatabasePlan(Plan):
    kind = "synth"

    members: Sequence[Member]  # parents first
    whole: bool  # whether it is every private table, and `rows` a number of units
    public: Mapping[str, Table] = field(default_factory=dict)
    keys: Mapping[str, tuple[Sequence[str], Sequence[Reference]]] = field(default_factory=dict)
    rows: int | None  # an output option, and no part of the request
    suffixes: Sequence[str] = DATABASE_SUFFIXES

    @property
    def least_rows(self) -> int:
        return (self.rows or 0) if not self.whole or self.members[0].outline.parent is None else 0

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        generator = meter.public_generator()
        columns = {
            f"{each.name}.{title}": own for each in self.members for title, own in each.fit.columns.items()
        }
        discovery.concentrate(meter, columns)
        learner, units = Learner(self.public, meter, generator, progress), None
        if tops := {each.name: each.group for each in self.members if each.outline.parent == UNITS}:
            progress("Reading rows", 0)
            units = learner.start_from(data.linked(Parents(tops)))
        tables, accuracy, notes = list[SavedTable](), list[Accuracy](), list(self.notes)
        efforts = [_effort(each) for each in self.members]
        for i, member in enumerate(self.members):
            learner.progress = _named(progress, member.name) if self.whole else progress
            learner.progress("Reading rows", 0)
            share = efforts[i] / sum(efforts[i:])
            with meter.limited(share, of_delta=share):
                learned = learner.learn(member, data.linked(member.rows(self.public)))
            own_accuracy, own_notes = describe(learned, self.whole)
            tables, accuracy, notes = [*tables, learned.table], accuracy + own_accuracy, notes + own_notes
        units = tables[0].rows if units is None else units
        if learner.is_noise:  # which should not decide to write millions of rows
            share = min(_ROWS_OF_NOISE / max(units, *(each.rows for each in tables)), 1)
            units, tables = (
                units * share,
                [each.model_copy(update={"rows": each.rows * share}) for each in tables],
            )
        model = SavedDatabase(
            tables=tables,
            units=max(round(units), 1),
            whole=self.whole,
            public={
                name: PublicTable.of(_needed(name, rows, tables, self.keys))
                for name, rows in self.public.items()
            },
            keys={
                name: Keys(key=list(key), references=list(others))
                for name, (key, others) in self.keys.items()
            },
            orders={each.name: each.outline.order for each in self.members if each.outline.order},
            plain_ids=_has_mixed_ids(self.members),
            asked=self.rows,
            seed=new_seed(generator),
        )
        progress("Writing rows", 1)
        return Outcome(self._drawn(model), accuracy, notes, model=model.model_dump_json())

    def _drawn(self, model: SavedDatabase) -> dict[str, Answer]:
        tables = model.sample(self.rows, model.generator(None))
        return {name: Answer(table, table.names) for name, table in tables.items()}

    def reuse(self, stored: Release) -> Release:
        content, source = json.loads(stored._model or "{}"), f"The model of release {stored.label.release}"
        if content.get("kind") == "database":
            model = SavedDatabase.of(content, source)
            return stored if model.asked == self.rows else replace(stored, _answers=self._drawn(model))
        plain = SavedModel.of(content, source)  # it was paid for before its table had a history
        rows = plain.sample(plain.count_for(self.rows))
        is_same = len(rows) == len(stored._table(None, False))
        return stored if is_same else replace(stored, _answers={self.names[0]: Answer(rows, rows.names)})


def _effort(member: Member) -> float:
    """A table's claim on the budget."""
    own = member.fit.columns.values()  # categories that must be found need most
    columns = (
        sum(2 if is_categorical(each) and not each.listed else 1 for each in own)
        + 3 * len(member.lookups)
        + len(member.outline.pointers)
    )
    if member.outline.parent is None:
        return 1.3 * max(columns, 1)
    return (1.8 * columns + (4 if member.outline.order else 2)) * (1 if member.single else _MANY_ROWS)


def _named(progress: Progress, table: str) -> Progress:
    return lambda doing, share: progress(f"{table}: {doing.lower()}", share)


def _has_mixed_ids(members: Sequence[Member]) -> bool:
    """Whether some id is text in one table and a whole number in another."""
    holders = {(each.name, title): holder for each in members for title, holder in each.outline.ids.items()}
    for each in members:
        holders |= {
            (each.name, title): holders[to.table, to.key] for title, to in each.outline.pointers.items()
        }
    types = {
        (holders[each.name, title], kind)
        for each in members
        for title, kind in each.outline.columns.items()
        if (each.name, title) in holders
    }
    return len(types) > len({holder for holder, _ in types})


def _needed(
    name: str,
    rows: Table,
    tables: Sequence[SavedTable],
    keys: Mapping[str, tuple[Sequence[str], Sequence[Reference]]],
) -> Table:
    if len(rows) * len(rows.names) <= _WHOLE_PUBLIC_CELLS:
        return rows
    read = {
        title
        for _, references in keys.values()
        for each in references
        if each.table == name
        for title in each.key
    }
    for each in (lookup for table in tables for lookup in table.lookups if lookup.table == name):
        read |= {*each.matches, *each.copies.values(), *each.times.values()}
    return rows.select([title for title in rows.names if title in read])
