"""Answering statements from a release's stored tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import duckdb

from dither._internal.core.mechanisms import Meter
from dither._internal.core.ownership import Catalog, PrivateData
from dither._internal.core.release import Outcome, Plan, Progress
from dither._internal.core.sql.summaries import REST
from dither._internal.errors import EngineError
from dither._internal.kinds.query.aggregations import Aggregation
from dither._internal.kinds.query.outcome import outcome_of
from dither._internal.kinds.query.planning import compile_statements
from dither._internal.kinds.query.released import ReleasedTable
from dither._internal.kinds.query.statement import Statement, Terms
from dither._internal.kinds.query.stored.cells import NotStoredError
from dither._internal.kinds.query.stored.derivation import derived_table
from dither._internal.kinds.query.stored.tables import StoredTables
from dither._internal.kinds.query.subtotals import OTHER
from dither._internal.kinds.query.within_bands import within_bands
from dither._internal.spec import ProjectSpec

_OTHERS = f"{OTHER}, or an empty key, stands for the values that were too rare to show."


@dataclass(frozen=True, kw_only=True)
class StoredPlan(Plan):
    """It costs nothing, and so is lent no data."""

    kind = "query"

    outcome: Outcome

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        return self.outcome

    def without_private_data(self) -> Outcome:
        return self.outcome


def derived_tables(
    statements: Sequence[Statement], stored: StoredTables, spec: ProjectSpec
) -> Mapping[str, ReleasedTable]:
    """Every table that these statements would measure."""
    uses: dict[str, list[tuple[str, Aggregation]]] = {}
    for statement in statements:
        for made in statement.aggregations:
            uses.setdefault(made.table, []).append((statement.name, made))
    released = {}
    for table, own in uses.items():
        try:
            alike = [made for _, made in own]
            released[table] = within_bands(spec, alike, derived_table(spec, stored.tables, alike))
        except NotStoredError as error:
            raise NotStoredError(f"for {own[0][0]}, {error}" if len(statements) > 1 else str(error)) from None
    return released


def plan_from_stored(text: str, catalog: Catalog, stored: StoredTables) -> StoredPlan:
    statements, identity = compile_statements(text, catalog, Terms(stored.weight, stored.unit_rows))
    released = derived_tables(statements, stored, catalog.spec)
    notes = [_OTHERS] if any(table.keys[REST].any() for table in released.values()) else []
    try:
        outcome = outcome_of(statements, released, notes, stored.weight)
    except duckdb.Error as error:
        raise EngineError("The query cannot be run", str(error).splitlines()[0]) from None
    return StoredPlan(
        request=text.strip(),
        identity=identity,
        cost=replace(catalog.spec.budget.loss, amount=Fraction(0), delta=Fraction(0)),
        reads={},
        names=list(outcome.answers),
        outcome=outcome,
    )
