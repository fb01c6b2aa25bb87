"""How results look at a Python prompt, in a notebook, and in the files that hold several tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dither._internal.core.release import (
    Answer,
    Guarantee,
    Label,
    Release,
    Shown,
    Tables,
    as_html,
    as_text,
    with_labels,
    write_book,
)
from dither._internal.files import printable
from dither._internal.files.write import WORKBOOK
from dither._internal.pages.estimates import answer_text, laid_out, shown_columns
from dither._internal.pages.html import render
from dither._internal.pages.text import fields
from dither._internal.report.label import NOT_PRIVATE, label_text, remarks
from dither._internal.report.label_page import label_html
from dither._internal.report.ledger import loss_of, promise_text

_ROWS = 20  # of each table
_CHARACTERS = 60  # of a cell, which may hold a whole image


as_text.register(Label, label_text)


@as_text.register
def _tables_text(result: Tables) -> str:
    parts = _caption(result)
    for name, title in _titles(result).items():
        parts.append(f"{printable(title)}\n{answer_text(_head(result, name), _CHARACTERS)}")
    if said := remarks(result):
        parts.append(fields(said))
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
    tables = [
        (title, *laid_out(shown_columns(_head(result, name), _CHARACTERS)))
        for name, title in _titles(result).items()
    ]
    return render("notebook_tables.html", paragraphs=_caption(result), tables=tables, remarks=remarks(result))


@with_labels.register(Tables)
def _with_labels(result: Tables, name: str) -> Answer:
    from dither._internal.report.value_labels import with_label_columns  # most releases have no need of this

    return with_label_columns(result, name)


@write_book.register(Tables)
def _write_book(result: Tables, names: list[str], path: Path, private: bool) -> None:
    from dither._internal.report.exports.codebook import Codebook  # most releases have no need of these

    codebook = Codebook.of(result, names, steward_only=private)
    if path.suffix.lower() == WORKBOOK:
        from dither._internal.report.exports.workbook import write_workbook

        write_workbook(codebook, path, private)
    else:
        from dither._internal.report.exports.data_package import write_package

        write_package(codebook, path, private)


def project_html(schema: Mapping[str, Mapping[str, str]], ledger: dict[str, Any]) -> str:
    spent, left = Guarantee(**ledger["spent"]).loss, loss_of(ledger["left"]).describe(down=True)
    standing = f"Releases: {len(ledger['releases']):,}. Spent: {spent}. Left: {left}."
    tables = [
        (name, ("column", "type"), list(columns.items()), (False, False)) for name, columns in schema.items()
    ]
    return render(
        "notebook_tables.html", paragraphs=[promise_text(ledger), standing], tables=tables, remarks=[]
    )


def _head(result: Tables, name: str) -> Answer:
    answer = result._shown(name)
    return Answer(answer.with_intervals.take(slice(_ROWS)), answer.asked)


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
