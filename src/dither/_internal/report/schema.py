"""The tables that `init` and `add` have found, for the steward to look over."""

from collections.abc import Sequence

from dither._internal.files import printable
from dither._internal.pages.text import grid
from dither._internal.spec import ColumnSpec, Layout, ProjectSpec, TableSpec

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def schema_text(spec: ProjectSpec, names: Sequence[str]) -> str:
    text = ""
    for name in names:
        table = spec.tables[name]
        rows = [[title, column.type, _spelling(column)] for title, column in table.columns.items()]
        shown = 3 if any(row[2] for row in rows) else 2
        columns = grid(["column", "type", "written"][:shown], [row[:shown] for row in rows], [False] * shown)
        text += (
            printable(f"{name}: {', '.join([str(table.path), *_layout(table.layout), *_owner(table)])}")
            + f"\n\n{columns}\n\n"
        )
    return text


def _owner(table: TableSpec) -> list[str]:
    """In a database, that is worked out from the keys."""
    return [table.ownership] if table.layout.table else []


def _layout(layout: Layout) -> list[str]:
    stated = layout.model_fields_set
    facts = {
        f"schema {layout.namespace!r}": layout.namespace,
        f"table {layout.table!r}": layout.table,
        f"sheet {layout.sheet!r}": layout.sheet,
        layout.encoding: "encoding" in stated,
        f"separated by {_DELIMITERS.get(layout.delimiter, layout.delimiter)}": "delimiter" in stated,
        f"header on line {layout.skip + 1}": layout.skip,
        "names on two rows": layout.subnames,
        "without its units": layout.units,
        "without its totals": layout.totals,
    }
    return [fact for fact, holds in facts.items() if holds]


def _spelling(column: ColumnSpec) -> str:
    facts = (
        column.format,
        ("decimal comma" if column.decimal == "," else ""),
        column.symbol and f"with {column.symbol}",
    )
    return ", ".join(filter(None, facts))
