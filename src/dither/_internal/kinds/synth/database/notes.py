"""What the label says of one table of a database. All of it comes from noisy measurements."""

from collections.abc import Iterator

from dither._internal.core.release import Accuracy, Quality
from dither._internal.kinds.synth.database import names
from dither._internal.kinds.synth.database.learning import Learned
from dither._internal.kinds.synth.database.saved_table import SavedTable
from dither._internal.kinds.synth.quality import summary


def describe(learned: Learned, whole: bool) -> tuple[list[Accuracy], list[str]]:
    """In a `whole` database, every note and column has its table's name before it."""
    table, fitted = learned.table, learned.fitted
    prefix = f"{table.name}."

    def short(title: str) -> str:
        return title.removeprefix(prefix)

    def titled(column: str) -> str:
        return (prefix if whole else "") + names.shown(column)

    ranked = sorted(learned.links.items(), key=lambda each: -each[1].strength - each[1].error)
    grades: dict[tuple[str, str], Quality] = {
        (short(own), given if relation == "same" else "the row before"): link.quality
        for (own, given, relation), link in ranked
        if link.quality
    }
    accuracy = []
    for each in fitted.accuracy if fitted else ():
        links = {titled(other): grade for other, grade in (each.links or {}).items()}
        links |= {given: grade for (own, given), grade in grades.items() if own == names.shown(each.column)}
        accuracy.append(
            each.model_copy(update={"column": titled(each.column), "links": links if each.quality else None})
        )
    across = summary(
        "Links between rows", {f"{own} with {given}": grade for (own, given), grade in grades.items()}
    )
    notes = [*(fitted.notes if fitted else ()), across, *_structure(table)]
    return accuracy, [(f"{table.name}: " if whole else "") + names.shown(note) for note in notes if note]


def _structure(table: SavedTable) -> Iterator[str]:
    outline = table.outline
    if keys := [*outline.ids, *outline.pointers]:
        yield f"{', '.join(keys)} {'is' if len(keys) == 1 else 'are'} made up."
    if table.history:
        yield f"Rows are in order of {outline.order}, with starts, gaps and changes from row to row."
    elif outline.order:
        yield f"Rows are in order of {outline.order}."
    if fixed := [each.name for each in table.decoders if each.fixed and each.name in outline.columns]:
        yield f"Siblings share their {', '.join(fixed)}."
    if table.courses:
        yield f"{', '.join(table.courses)}: each row's value is that of the row before, with a change."
    for title, source in table.inherited.items():
        yield f"{title} equals {source}, as in nearly all real rows."
    for total in table.totals:
        what = f"the sum of {' times '.join(total.factors)} over" if total.factors else "the number of"
        yield f"{outline.parent}.{total.column} is worked out as {what} these rows, as in nearly all real ones."
    for title, first in table.numbered.items():
        yield f"{title} numbers a parent's rows from {first}."
    for lookup in table.lookups:
        columns = " + ".join(lookup.columns)
        agrees = f", with the {' and '.join(lookup.matches)} of the row above" if lookup.matches else ""
        yield f"{columns} refers to a row of the public {lookup.table}{agrees}."
        if lookup.copies:
            yield f"That row gives {', '.join(lookup.copies)}, as in nearly all real rows."
    for title, pointer in outline.pointers.items():
        yield f"{title} refers to a row of {pointer.table} at random, of the same unit where there is one."
