"""How results look at a Python prompt, and in a notebook."""

from collections.abc import Mapping
from typing import Any

from dither._internal.core.release import Guarantee, Label, Release, Shown, Tables, as_html, as_text
from dither._internal.files import printable
from dither._internal.pages.html import render
from dither._internal.pages.text import table_cells, table_text
from dither._internal.report.label import NOT_PRIVATE, label_text
from dither._internal.report.label_page import label_html
from dither._internal.report.ledger import loss_of, promise_text
from dither._internal.spec import NUMERIC

_ROWS = 20  # of each table
_CHARACTERS = 60  # of a cell, which may hold a whole image


as_text.register(Label, label_text)


@as_text.register
def _tables_text(result: Tables) -> str:
    parts = _caption(result)
    for name, title in _titles(result).items():
        head = result._table(name, False).take(slice(_ROWS))
        parts.append(f"{printable(title)}\n{table_text(head, _CHARACTERS)}")
    return "\n\n".join(parts)


@as_text.register
def _advice_text(result: Shown) -> str:
    from dither._internal.report import advice, schedule  # a release has no need of these

    return (advice.TEXTS | schedule.TEXTS)[type(result)](result)


@as_html.register
def _label_html(result: Label) -> str:
    return render("notebook_label.html", page=label_html(result))


@as_html.register
def _tables_html(result: Tables) -> str:
    tables = []
    for name, title in _titles(result).items():
        head = result._table(name, False).take(slice(_ROWS))
        tables.append(
            (title, head.names, table_cells(head, _CHARACTERS), [kind in NUMERIC for kind in head.types])
        )
    return render("notebook_tables.html", paragraphs=_caption(result), tables=tables)


def project_html(schema: Mapping[str, Mapping[str, str]], ledger: dict[str, Any]) -> str:
    spent, left = Guarantee(**ledger["spent"]).loss, loss_of(ledger["left"]).describe(down=True)
    standing = f"Releases: {len(ledger['releases']):,}. Spent: {spent}. Left: {left}."
    tables = [
        (name, ("column", "type"), list(columns.items()), (False, False)) for name, columns in schema.items()
    ]
    return render("notebook_tables.html", paragraphs=[promise_text(ledger), standing], tables=tables)


def _caption(result: Tables) -> list[str]:
    if not isinstance(result, Release):
        return []
    label = result.label
    total = (
        f"{label.horizon.total.loss} for each {label.unit.name} overall"
        if label.horizon
        else label.total.loss
    )
    stored = f", stored on {label.date!s:.10}" if result.reused else ""
    heading = printable(f"{result._heading}{stored}: {label.guarantee.loss}. All releases so far: {total}.")
    return [heading] if label.private else [heading, NOT_PRIVATE]


def _titles(result: Tables) -> dict[str, str]:
    sizes = {name: len(result._table(name, False)) for name in result.names}
    return {
        name: f"{name}: the first {_ROWS} of {rows:,} rows"
        if rows > _ROWS
        else f"{name}: {rows} {'row' if rows == 1 else 'rows'}"
        for name, rows in sizes.items()
    }
