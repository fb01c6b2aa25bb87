"""The stored tables whose rows a view shows, for databases that keep a view as its text."""

from collections.abc import Callable

import sqlglot
from sqlglot import exp

from dither._internal.errors import InputError
from dither._internal.files.read.databases.catalog import TableName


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
            raise InputError(
                f"Dither cannot tell whether the view {view} shows private rows. Save it as a table."
            )
        for table in parsed.find_all(exp.Table):
            named = {
                TableName(schema, table.name) for schema in ([table.db] if table.db else [view.schema, None])
            }
            waiting += named - found
            found |= named
    return found
