"""The plan for one or several SQL statements.

Privacy. The compiled rows each have one owner (`core.sql`). They reach this plan as opaque handles, whose
aggregates are bounded per unit (`core.bounding.vectors`) and leave only through the meter. Every choice made along
the way (noise, keys, centres, sizes, bins) depends on public facts and on earlier noisy outputs alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from textwrap import shorten

import duckdb

from dither._internal.core import sql
from dither._internal.core.mechanisms import Meter
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Outcome, Plan, Progress
from dither._internal.errors import EngineError
from dither._internal.kinds.query import label_notes, split_rules
from dither._internal.kinds.query.book.label_notes import book_notes
from dither._internal.kinds.query.book.layout import Book
from dither._internal.kinds.query.keys import Threshold
from dither._internal.kinds.query.outcome import outcome_of
from dither._internal.kinds.query.preview import Scaled
from dither._internal.kinds.query.sections import Section
from dither._internal.kinds.query.stages import measure_all
from dither._internal.kinds.query.statement import Composed, Statement
from dither._internal.kinds.query.stored.gathering import kept_tables
from dither._internal.kinds.query.stored.tables import StoredTables

_TOO_SPARSE = (
    "Its keys have too many combinations to be measured with the others, so it may not add up with them."
)
PUBLIC = "It reads no private table, so it is exact and costs nothing."


@dataclass(frozen=True, kw_only=True)
class QueryPlan(Plan):
    kind = "query"

    statements: Sequence[Statement]
    sections: Sequence[Section]
    books: Sequence[Book]
    scaled: Mapping[str, Scaled]  # the expected margins that have no figure of their own
    thresholds: Mapping[str, Threshold]  # by section's table, where keys must be found
    units: Mapping[str, float]  # the same: how many there are, where that is declared or profiled
    min_audience: int | None
    weight: str | None
    unit_rows: int | None

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        if self.is_free:
            return self.without_private_data()
        sections = self.sections
        for lookup in {
            each for section in sections for made in section.aggregations for each in made.lookups
        }:
            lookup.confirm(data)
        results = measure_all(sections, self.books, data, meter, self.min_audience, progress)
        notes = [note for tables in results.books for note in book_notes(tables, len(self.names))]
        for section in (section for section in sections if section.table in results.selections):
            own = label_notes.key_notes(section, results.selections[section.table])
            if section.joint:
                own.insert(0, _TOO_SPARSE)
            notes += [self._prefix(section) + note for note in own]
        if self.min_audience:
            notes.append(f"Groups that may have fewer than {self.min_audience:,} units are held back.")
        notes += limit_notes(sections)
        stored = StoredTables(
            weight=self.weight, unit_rows=self.unit_rows, tables=kept_tables(sections, results)
        )
        outcome = outcome_of(self.statements, results.released, notes, self.weight)
        return replace(outcome, model=stored.model_dump_json())

    def _prefix(self, section: Section) -> str:
        prefix = f"{', '.join(each.name for each in section.statements)}: " if len(self.names) > 1 else ""
        if any(isinstance(statement.result, Composed) for statement in section.statements):
            keys = ", ".join(section.aggregations[0].key_names.values())
            prefix += f"By {shorten(keys, 60, placeholder=' ...')}: "
        return prefix

    def without_private_data(self) -> Outcome:
        try:
            return Outcome(outcome_of(self.statements, {}, [], None).answers, notes=[PUBLIC])
        except duckdb.Error as error:
            raise EngineError("The query cannot be run", str(error).splitlines()[0]) from None


def workloads(sections: Sequence[Section]) -> list[sql.Workload]:
    return [
        statement.workload for section in sections for statement in section.statements if statement.workload
    ]


def limit_notes(sections: Sequence[Section]) -> list[str]:
    """On split sums, and on the service's limit to joins."""
    is_split = any(argument.threshold for section in sections for _, argument in section.needs)
    notes = [split_rules.NOTE] if is_split else []
    if most := max((each.most_joined for each in workloads(sections)), default=0):
        notes.append(
            f"A unit is left out of a join or unnest that would give it over about {most:,.0f} short rows."
        )
    return notes
