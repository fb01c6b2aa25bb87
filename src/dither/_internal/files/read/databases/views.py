"""The stored tables whose rows a view shows, for databases that keep a view as its text."""

from collections.abc import Callable

import sqlglot
from sqlglot import exp

from dither._internal.errors import InputError
from dither._internal.files.read.databases.catalog import TableName


def opaque_view(view: TableName, reason: str) -> InputError:
    return InputError(
        f"Dither cannot tell whether the view {view} shows private rows, as {reason}. Save it as a table."
    )


def beneath(name: TableName, definition: Callable[[TableName], str | None], dialect: str) -> set[TableName]:
    """It and all that it selects from, directly or not. `definition` gives None for what is no view."""
    found, waiting = {name}, [name]
    while waiting:
        view = waiting.pop()
        if not (text := definition(view)):
            continue
        try:
            parsed = sqlglot.parse_one(text, dialect)
        except (sqlglot.errors.SqlglotError, ValueError):
            parsed = exp.Command()
        if isinstance(parsed, exp.Command):
            raise opaque_view(name, "its SQL cannot be read")
        # A function that SQLGlot does not know may be a stored one. SQLite stores none.
        if dialect != "sqlite" and (call := parsed.find(exp.Anonymous)):
            raise opaque_view(name, f"it calls {call.name}")
        for table in parsed.find_all(exp.Table):
            named = {
                TableName(schema, table.name) for schema in ([table.db] if table.db else [view.schema, None])
            }
            waiting += named - found
            found |= named
    return found
