"""Reading other engines' SQL, by translating it to DuckDB's.

SQLGlot translates the syntax. `translations` mends the places where that alone would change the meaning. The result
is text, which is planned like any other, so nothing here bears on privacy.
"""

import re
from contextlib import suppress
from typing import Any

from sqlglot import Dialect, exp
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.generators.duckdb import DuckDBGenerator
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify_columns import qualify_columns
from sqlglot.optimizer.qualify_tables import qualify_tables
from sqlglot.schema import MappingSchema

from dither._internal.core.sql import translations
from dither._internal.core.sql.parsers import DIALECTS, TOO_LARGE
from dither._internal.core.sql.spellings import name_of, rewritten
from dither._internal.core.sql.syntax import MAX_LENGTH, Node, parse, priority_in, title_in
from dither._internal.errors import InputError, suggest
from dither._internal.files import SQL_TYPES
from dither._internal.spec import ProjectSpec

_MAX_STEPS = 20 * MAX_LENGTH  # of the generator
_TELLTALES = {
    "bigquery": r"`\w[\w-]*\.|\b(safe_\w+|format_date|parse_date|timestamp_diff|approx_quantiles)\s*\(",
    "snowflake": r"\b(iff|div0|zeroifnull|dateadd|to_varchar|convert_timezone)\s*\(",
    "spark": r"\b(percentile_approx|date_format|get_json_object|from_unixtime|unix_timestamp)\s*\(",
    "postgres": r"\b(to_char|date_bin)\s*\(|\bpublic\.\w|#>>",
}


def translate(text: str, dialect: str, spec: ProjectSpec) -> str:
    """The statements in DuckDB's dialect, with their names, titles and priorities. DuckDB's own are unchanged."""
    if dialect not in DIALECTS:
        raise InputError(f"There is no dialect {dialect!r}. {suggest(dialect, list(DIALECTS))}")
    if dialect == "duckdb":
        return text
    statements = []
    try:
        for name, tree in parse(text, dialect):
            remarks = {"name": name, "title": title_in(tree), "priority": priority_in(tree)}
            _drop_qualifiers(tree)
            _note_types(tree, dialect, spec)
            translated = rewritten(tree, lambda node: translations.translated(node, dialect))
            heading = "".join(f"-- {key}: {value}\n" for key, value in remarks.items() if value is not None)
            statements.append(heading + _Writer().generate(translated))
            if sum(map(len, statements)) > MAX_LENGTH:
                raise InputError(TOO_LARGE)
    except RecursionError:
        raise InputError(TOO_LARGE) from None
    except (AttributeError, LookupError, TypeError, ValueError):  # how SQLGlot meets a missing argument
        raise InputError(
            f"A function in the SQL has the wrong arguments for {DIALECTS[dialect]}, or cannot be translated. "
            "Check it against docs/sql.md."
        ) from None
    except SqlglotError as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise InputError(
            f"The SQL cannot be translated from {DIALECTS[dialect]}'s dialect: {reason}. Write that part another way."
        ) from None
    return ";\n".join(statements)


def dialect_hint(text: str) -> str:
    """A sentence to add to a refusal, if the SQL looks like another engine's."""
    for dialect, telltale in _TELLTALES.items():
        if re.search(telltale, text[:MAX_LENGTH], re.IGNORECASE):
            return f"If this is {DIALECTS[dialect]}'s SQL, add --dialect {dialect}."
    return ""


class _Writer(DuckDBGenerator):
    """SQLGlot writes some functions with an argument twice over, which nesting would multiply without end."""

    def __init__(self) -> None:
        super().__init__(dialect="duckdb", comments=False, unsupported_level=ErrorLevel.RAISE)
        self._steps = 0

    def sql(self, *arguments: Any, **options: Any) -> str:
        self._steps += 1
        text: str = super().sql(*arguments, **options)
        if self._steps > _MAX_STEPS or len(text) > MAX_LENGTH:
            raise InputError(TOO_LARGE)
        return text


def _drop_qualifiers(tree: Node) -> None:
    """In `project.dataset.orders` and `public.orders`, the last part names the table."""
    for node in list(tree.find_all(exp.Table, exp.Column)):
        if isinstance(node, exp.Table) and node.db and _is_hidden(node):
            raise InputError(
                f"A WITH clause has the same name as the table {node.db}.{node.name}. Give it another name."
            )
        node.set("db", None)
        node.set("catalog", None)


def _is_hidden(table: exp.Table) -> bool:
    """Whether its bare name would mean a common table expression."""
    inner: Node = table
    while outer := inner.parent:
        if isinstance(outer, exp.With):
            visible = outer.expressions[: inner.index]
        else:
            visible = outer.ctes if isinstance(outer, exp.Query) and not isinstance(inner, exp.With) else []
        if any(cte.alias.casefold() == table.name.casefold() for cte in visible):
            return True
        inner = outer
    return False


def _note_types(tree: Node, dialect: str, spec: ProjectSpec) -> None:
    """Note on each part its type in the other engine, as far as SQLGlot can tell it from the project's columns."""
    parts = list(tree.walk())
    for number, part in enumerate(parts):
        part.meta["number"] = number
    copy = tree.copy()
    for identifier in copy.find_all(exp.Identifier):
        identifier.set("this", identifier.name.casefold())
    columns: dict[str, object] = {
        name.casefold(): {
            column.casefold(): exp.DataType.build(SQL_TYPES[each.type])
            for column, each in table.columns.items()
        }
        for name, table in spec.tables.items()
    }
    schema = MappingSchema(columns, dialect=Dialect.get_or_raise(dialect), normalize=False)
    with suppress(SqlglotError):  # the planner explains a wrong name better
        qualify_tables(copy)
        qualify_columns(copy, schema, expand_alias_refs=False, allow_partial_qualification=True)
    with suppress(SqlglotError):
        annotate_types(copy, schema, expression_metadata=_typing_rules(dialect), dialect=dialect)
    for part in copy.walk():
        if part.type and "number" in part.meta:
            parts[part.meta["number"]].meta[translations.TYPE] = part.type.this


def _typing_rules(dialect: str) -> dict[Any, dict[str, Any]]:
    """SQLGlot's, with `_own_type` having the last word."""
    usual: dict[Any, dict[str, Any]] = Dialect.get_or_raise(dialect).EXPRESSION_METADATA

    def annotate(annotator: object, node: Node) -> None:
        usual[type(node)]["annotator"](annotator, node)
        if kind := _own_type(node, dialect):
            node.type = exp.DataType.build(kind)

    return usual | {kind: {"annotator": annotate} for kind in (exp.Anonymous, exp.Sum, exp.Sub)}


def _own_type(node: Node, dialect: str) -> str | None:
    if dialect == "postgres" and isinstance(node, exp.Sum) and node.this.is_type("bigint"):
        return "decimal"
    if isinstance(node, exp.Sub) and node.left.is_type("date") and node.right.is_type("date"):
        return "int"
    return translations.RESULT_TYPES.get(name_of(node))
