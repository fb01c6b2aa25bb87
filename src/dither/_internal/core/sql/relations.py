"""The names under which the engine holds a project's tables."""

from dither._internal.files import quote
from dither._internal.spec import TableSpec


def table_sql(name: str) -> str:
    """The relation of a table: `owner` if it is private, then its columns by position as f0, f1, ..."""
    return quote(f"table {name}")


def column_sql(table: TableSpec, title: str) -> str:
    """A column's name in the relation of its table."""
    return f"f{list(table.columns).index(title)}"
