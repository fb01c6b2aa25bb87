"""Plain text for the terminal."""

import math
import re
import shutil
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len

from dither.files import Table
from dither.ledger import Charge
from dither.release import Label
from dither.spec import NUMERIC

NOT_PRIVATE = "NOT PRIVATE: this release used seeded noise, which is for tests only."
_MARGIN = 15


def printable(text: str) -> str:
    """Text from files, with control characters shown rather than obeyed."""
    return re.sub("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda m: repr(m[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def fields(pairs: Iterable[tuple[str, str | Sequence[str]]]) -> str:
    """Headings down the left, and wrapped paragraphs beside them."""
    width = max(60, min(shutil.get_terminal_size((110, 24)).columns, 110))
    lines = []
    for heading, content in pairs:
        for i, paragraph in enumerate([content] if isinstance(content, str) else content):
            lines += textwrap.wrap(
                one_line(paragraph),
                width,
                initial_indent=("" if i else heading).ljust(_MARGIN),
                subsequent_indent=" " * (_MARGIN + 2 * (not isinstance(content, str))),
                break_on_hyphens=False,
            )
    return "\n".join(lines)


def grid(header: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[bool]) -> str:
    cells = [[printable(cell).replace("\n", "\\n") for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])

    def padded(cell: str, width: int, flush_right: bool) -> str:
        space = " " * (width - cell_len(cell))
        return space + cell if flush_right else cell + space

    return "\n".join("  ".join(map(padded, row, widths, right)).rstrip() for row in cells)


def table_text(table: Table) -> str:
    """Numbers in a column share their decimal places: about four significant digits of a typical one."""
    columns = []
    for kind, column in zip(table.types, table.columns, strict=True):
        values: list[Any] = column.tolist()
        form = "{}"
        if kind == "number" and (sizes := sorted(abs(value) for value in values if value)):
            whole = all(size % 1 == 0 for size in sizes)
            form = f"{{:.{0 if whole else min(12, max(0, 3 - math.floor(math.log10(sizes[len(sizes) // 2]))))}f}}"
        columns.append(["" if value is None else form.format(value) for value in values])
    return grid(table.names, list(zip(*columns, strict=True)), [kind in NUMERIC for kind in table.types])


def label_text(label: Label) -> str:
    title = "Planned release" if label.release is None else f"Release {label.release}, {label.date}"
    title += " (charged, but withheld)" * (label.status == "withheld")
    mechanisms = [f"{m.name}, to {m.purpose} ({m.cost})" if m.uses else m.name for m in label.mechanisms]
    body = fields(
        [
            ("Request", label.request),
            ("Protects", label.unit.description),
            ("Guarantee", f"{label.guarantee} ({label.definition})"),
            (
                "Total spent" if label.release else "Total after",
                f"{label.total}, of a budget of {label.budget.loss}",
            ),
            ("In plain words", label.risk.sentence),
            ("Accuracy", [f"{item.column}: {item.description}" for item in label.accuracy]),
            ("Notes", label.notes),
            ("Mechanisms", [*mechanisms, label.accounting]),
            ("Not protected", label.not_protected),
        ]
    )
    return "\n".join([title, *([] if label.private else [NOT_PRIVATE]), "", body])


def plan_text(label: Label, stored: Charge | None) -> str:
    """A planned label, and what running the plan would do to the ledger."""
    if stored:
        verdict = (
            f"Release {stored.release} of {stored.time[:10]} already answers this, so it would cost nothing."
        )
    elif label.budget.loss.covers(label.total.loss):
        left = label.budget.loss - label.total.loss
        verdict = f"It would cost {label.guarantee.loss}, and leave {left.describe(down=True)}."
    else:
        verdict = f"It would cost {label.guarantee.loss}, which is more than is left, so it would be refused."
    return f"{label_text(label)}\n\n{verdict} Nothing has been spent on this preview."
