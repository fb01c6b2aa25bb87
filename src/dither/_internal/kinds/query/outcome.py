"""From released tables to the statements' answers. Nothing here sees private data."""

from collections.abc import Mapping, Sequence

from dither._internal.core.release import Accuracy, Answer, Outcome
from dither._internal.files import notepad
from dither._internal.kinds.query import label_notes
from dither._internal.kinds.query.answers import row_wise_answer
from dither._internal.kinds.query.composed import composed_answer
from dither._internal.kinds.query.preview import column_title
from dither._internal.kinds.query.released import ReleasedTable
from dither._internal.kinds.query.statement import Composed, Statement
from dither._internal.spec import weight_note


def outcome_of(
    statements: Sequence[Statement],
    released: Mapping[str, ReleasedTable],
    notes: Sequence[str],
    weight: str | None,
) -> Outcome:
    """`notes` are those of the measurements."""
    answers, accuracy, notes, several = (
        dict[str, Answer](),
        list[Accuracy](),
        list(notes),
        len(statements) > 1,
    )
    for statement in statements:
        answers[statement.name], columns, own = _answer(statement, released)
        notes += [f"{statement.name}: {note}" if several else note for note in own]
        accuracy += [
            column.model_copy(update={"column": column_title(statement, column.column, several)})
            for column in columns
        ]
    if accuracy:
        notes.append(weight_note(weight) if weight else label_notes.INTERVALS)
    if any(column.clipped is not None for column in accuracy):
        notes.append(label_notes.ASSUMPTION)
    return Outcome(answers, accuracy, list(dict.fromkeys(notes)))


def _answer(
    statement: Statement, released: Mapping[str, ReleasedTable]
) -> tuple[Answer, list[Accuracy], list[str]]:
    """With the accuracy of each estimate, and any notes."""
    if isinstance(statement.result, Composed):
        return composed_answer(statement.columns, statement.result, released)
    with notepad() as connection:
        return *row_wise_answer(
            connection, statement.columns, statement.result, released[statement.result.table]
        ), []
