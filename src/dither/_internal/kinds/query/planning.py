"""From SQL to a plan with a price, by public facts alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import duckdb
from sqlglot.errors import SqlglotError

from dither._internal.core import sql
from dither._internal.core.ownership import Catalog, Divisible
from dither._internal.core.ownership.weight_checks import check_weights
from dither._internal.core.release.plan import StewardCheck
from dither._internal.core.sql.syntax import Node
from dither._internal.errors import EngineError, InputError
from dither._internal.files import notepad
from dither._internal.files.database import time_limit
from dither._internal.kinds.query import regime, split_rules
from dither._internal.kinds.query.book.label_notes import agreement_note
from dither._internal.kinds.query.book.layout import Book, form_books
from dither._internal.kinds.query.plan import PUBLIC, QueryPlan, limit_notes
from dither._internal.kinds.query.preview import DERIVED, Preview, preview
from dither._internal.kinds.query.profiles import Profile
from dither._internal.kinds.query.rewrites import suggestion
from dither._internal.kinds.query.sections import Section, build_sections
from dither._internal.kinds.query.statement import Statement, Terms, compile_statement
from dither._internal.kinds.query.unit_time import unit_seconds
from dither._internal.spec import NUMERIC, Loss, show, weight_note

PLANNING_SECONDS = 15
_REMEDY = "Use coarser groups or fewer columns, declare keys and bounds in dither.toml, or spend more."
_WITHIN = " If each group of a subquery is one unit's, as an order is, add the unit's column to its GROUP BY."


@dataclass(frozen=True)
class Compiled:
    """A request, before a price is put on it."""

    catalog: Catalog
    text: str
    identity: list[object]
    statements: Sequence[Statement]
    sections: Sequence[Section]
    books: Sequence[Book]
    min_audience: int | None
    weight: str | None

    def priced(self, offered: Loss) -> QueryPlan:
        sections = self.sections
        if not offered.delta and any(section.private and not section.profiled_keys for section in sections):
            raise InputError(
                "Finding group keys in the data needs a delta above 0. Declare the keys instead, as "
                'values = ["a", "b"] for the column in dither.toml, or list them with WHERE column IN (...).'
            )
        widest = max((section.widest_spread for section in sections), default=1)
        pure = offered.currency == "rho" or regime.prefers_laplace(offered, sections, self.books, widest)
        cost = (
            offered.without_delta() if pure and not any(section.private for section in sections) else offered
        )
        expected = (
            preview(self.statements, sections, self.books, cost, self.catalog.spec)
            if sections
            else Preview([], notes=[PUBLIC])
        )
        if not sections:
            cost = replace(cost, amount=Fraction(0), delta=Fraction(0))
        reads: dict[str, set[str]] = {}
        for statement in self.statements:
            for table, columns in statement.reads.items():
                if sections or self.catalog.spec.tables[table].public:
                    reads.setdefault(table, set()).update(columns)
        return QueryPlan(
            request=self.text,
            identity=self.identity,
            cost=cost,
            reads=Divisible(reads),
            accuracy=expected.accuracy,
            mechanisms=expected.mechanisms,
            notes=[
                *(agreement_note(book, len(self.statements)) for book in self.books),
                *expected.notes,
                *limit_notes(sections),
                *([weight_note(self.weight)] if self.weight else []),
            ],
            check=self._weight_check(reads),
            unit_seconds=unit_seconds(sections, self.books),
            units_needed=expected.units_needed,
            hopeless_share=min(expected.fewest_units / max(expected.units_needed, 1), 1),
            audiences=expected.audiences,
            remedy=_REMEDY + (_WITHIN if any(s.private and s.is_read_across for s in sections) else ""),
            names=[statement.name for statement in self.statements],
            statements=self.statements,
            sections=sections,
            scaled=expected.scaled,
            thresholds=expected.thresholds,
            units=expected.units,
            books=self.books,
            min_audience=self.min_audience,
            weight=self.weight,
            unit_rows=self.catalog.unit_rows,
        )

    def _weight_check(self, reads: Mapping[str, set[str]]) -> StewardCheck | None:
        """If the weight is a column of one private table, and not something that a subquery works out."""
        tables = self.catalog.spec.tables
        found = [
            (table, column)
            for table, columns in reads.items()
            for column in columns
            if column.casefold() == (self.weight or "").casefold()
            and not tables[table].public
            and tables[table].columns[column].type in NUMERIC
        ]
        return partial(check_weights, *found[0]) if self.weight and len(found) == 1 else None


def _statement(catalog: Catalog, name: str, tree: Node, terms: Terms) -> Statement:
    with notepad() as connection, time_limit(connection, PLANNING_SECONDS) as is_late:
        try:
            statement = compile_statement(catalog, connection, name, tree, terms)
        except RecursionError:
            raise InputError(
                "The SQL is nested too deeply once its names are expanded. Simplify it."
            ) from None
        except SqlglotError:
            raise InputError(
                "A function in the SQL has the wrong arguments. Check it against docs/sql.md."
            ) from None
        except (InputError, duckdb.Error) as error:
            if is_late():
                raise InputError(
                    f"The statement's constant tables took over {PLANNING_SECONDS} seconds. Make them smaller."
                ) from None
            if isinstance(error, duckdb.Error):
                raise EngineError("The query cannot be run", str(error).splitlines()[0]) from None
            raise InputError(f"{error}{suggestion(catalog, connection, tree, error)}") from None
    for lookup in (each for made in statement.aggregations for each in made.lookups):
        split_rules.require_unique(lookup, catalog, statement.reads)
    return statement


def compile_statements(text: str, catalog: Catalog, terms: Terms) -> tuple[list[Statement], list[object]]:
    """With what identifies each."""
    trees = sql.parse(text)
    names = [
        name or (f"query{i}" if len(trees) > 1 else "result") for i, (name, _) in enumerate(trees, start=1)
    ]
    if len({name.casefold() for name in names}) < len(names):
        raise InputError("Two statements have the same name. Give each its own `-- name: ...` comment.")
    statements: list[Statement] = []
    for name, (_, tree) in zip(names, trees, strict=True):
        try:
            statements.append(_statement(catalog, name, tree, terms))
        except InputError as error:
            raise InputError(f"In {name}: {error}" if len(trees) > 1 else str(error)) from None
    identity: list[object] = [
        [name, sql.canonical(tree), [column.name for column in statement.columns]]
        for name, (_, tree), statement in zip(names, trees, statements, strict=True)
    ]
    return statements, identity


def compile_request(
    text: str,
    catalog: Catalog,
    profiles: Mapping[str, Profile],
    min_audience: int | None = None,
    weight: str | None = None,
) -> Compiled:
    if min_audience is not None and not 1 <= min_audience <= 10**12:
        raise InputError(
            f"The minimum audience must be a whole number of units, 1 or more, not {min_audience}."
        )
    statements, identity = compile_statements(text, catalog, Terms(weight, catalog.unit_rows))
    identity.append(min_audience)
    if len({statement.priority for statement in statements}) > 1:
        identity.append({"priorities": [statement.priority for statement in statements]})
    sections, books = form_books(build_sections(statements, catalog, profiles, min_audience is not None))
    if weight:
        if not sections:
            raise InputError("A weight applies to aggregates of private rows, and the query has none.")
        identity.append({"weight": weight.casefold()})
    return Compiled(catalog, text.strip(), identity, statements, sections, books, min_audience, weight)


def plan_query(
    text: str,
    catalog: Catalog,
    offered: Loss,
    profiles: Mapping[str, Profile],
    min_audience: int | None = None,
) -> QueryPlan:
    return compile_request(text, catalog, profiles, min_audience).priced(offered)


def plan_for_margin(compiled: Compiled, margin: float, delta: Fraction | None) -> QueryPlan:
    """The cheapest plan, to three digits, in which every aggregate is expected within `margin`."""
    if not 0 < margin < math.inf:
        raise InputError(f"The margin must be a positive number, not {margin}.")
    budget = compiled.catalog.spec.budget.loss

    def at(amount: float) -> tuple[QueryPlan, bool]:
        written = show(Fraction(str(amount)), digits=3)
        epsilon, rho = (written, None) if budget.currency == "epsilon" else (None, written)
        plan = compiled.priced(budget.portion(epsilon, rho, delta))
        direct = [column for column in plan.accuracy if column.description != DERIVED]
        for column in direct:
            if column.margin is None:
                scaled = plan.scaled.get(column.column)
                hint = (scaled and scaled.hint) or "Give an epsilon or rho instead."
                raise InputError(f"Public facts give no margin for {column.column}. {hint}")
        if not direct:
            raise InputError("A margin applies to aggregates shown as they are, and the query has none.")
        return plan, all((column.margin or 0) <= margin for column in direct)

    low, high = 1e-6 if budget.currency == "epsilon" else 1e-12, 1e6
    if not at(high)[1]:
        raise InputError(f"No budget reaches a margin of {margin:g}. Ask for a wider one.")
    for _ in range(24):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if at(middle)[1] else (middle, high)
    return at(high)[0]
