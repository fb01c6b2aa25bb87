"""What a table builder can offer from a release: the rows, keys and figures of its statements, as pieces of SQL.

Every offer has been tried against the stored tables, so it is one that they answer.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import Field
from sqlglot import exp

from dither._internal.core import sql
from dither._internal.core.ownership import Catalog
from dither._internal.core.release import Facts
from dither._internal.core.sql.calls import calls_in
from dither._internal.core.sql.syntax import Node, title_in
from dither._internal.errors import InputError
from dither._internal.files import Table, json_cells
from dither._internal.kinds.query.stored.plan import plan_from_stored
from dither._internal.kinds.query.stored.tables import StoredTables
from dither._internal.kinds.query.subtotals import OTHER
from dither._internal.spec import ColumnType

_VALUES = 200  # of a key
_COUNT = "COUNT(*)"


class OfferedKey(Facts):
    name: str
    sql: str
    type: ColumnType
    values: list[Any] = Field(description=f"The first {_VALUES} that the release shows.")


class OfferedFigure(Facts):
    name: str
    sql: str
    needs_all_keys: bool = Field(description="True if its cells do not add up, as with a median.")


class OfferedTable(Facts):
    title: str
    source: str = Field(description="What follows FROM.")
    where: list[str] = Field(description="Tests that a query must repeat.")
    keys: list[OfferedKey]
    figures: list[OfferedFigure]


def menu(request: str, catalog: Catalog, stored: StoredTables) -> list[OfferedTable]:
    """One for each plain SELECT of the release's request."""
    offers = (
        _offer(tree, title_in(tree) or name, catalog, stored)
        for name, tree in sql.parse(request)
        if isinstance(tree, exp.Select) and tree.args.get("from_")
    )
    return [offer for offer in offers if offer]


def _text(node: Node) -> str:
    return str(node.sql("duckdb", comments=False))


def _offer(
    select: exp.Select, title: str | None, catalog: Catalog, stored: StoredTables
) -> OfferedTable | None:
    source = " ".join(map(_text, [select.args["from_"].this, *(select.args.get("joins") or ())]))
    where = [f"({_text(clause.this)})" for clause in [select.args.get("where")] if clause]
    keys, figures = dict[str, str](), dict[str, str]()  # their names, by their SQL
    for item in select.expressions:
        node, calls = item.unalias(), calls_in(item)
        if not calls and node.find(exp.Column) and not node.find(exp.Window):
            keys[_text(node)] = item.alias or (node.name if isinstance(node, exp.Column) else _text(node))
        for call in calls:
            figures.setdefault(_text(call), item.alias if call is node and item.alias else _text(call))
    figures.setdefault(_COUNT, _COUNT)

    def answer(by: Sequence[str], of: Sequence[str]) -> Table | None:
        items = ", ".join(f"{item} AS offered_{i}" for i, item in enumerate([*by, *of]))
        text = f"SELECT {items} FROM {source} WHERE {where[0] if where else 'true'} {'GROUP BY ALL' if by else ''}"
        with suppress(InputError):
            return plan_from_stored(text, catalog, stored).outcome.answers["result"].table(False)
        return None

    def answered(by: Sequence[str], of: Sequence[str]) -> list[str]:
        return (
            list(of)
            if answer(by, of) is not None
            else [each for each in of if answer(by, [each]) is not None]
        )

    given = answered(list(keys), list(figures))
    if not given or (cells := answer(list(keys), given[:1])) is None:
        return None
    adding_up = answered([], given) if keys else given
    return OfferedTable(
        title=title or (f"By {', '.join(keys.values())}" if keys else "Totals"),
        source=source,
        where=where,
        keys=[
            OfferedKey(name=name, sql=text, type=kind, values=_values(json_cells(column)))
            for (text, name), kind, column in zip(keys.items(), cells.types, cells.columns, strict=False)
        ],
        figures=[
            OfferedFigure(name=figures[text], sql=text, needs_all_keys=text not in adding_up)
            for text in given
        ],
    )


def _values(cells: Sequence[Any]) -> list[Any]:
    return [cell for cell in dict.fromkeys(cells) if cell not in (None, OTHER)][:_VALUES]
