"""Which of a label's notes and accuracy entries are about which of a release's tables."""

from collections.abc import Sequence

from dither._internal.core.release import Accuracy, Label


def split_note(note: str, names: Sequence[str]) -> tuple[list[str], str]:
    """The tables that a note starts by naming, and the rest of it. A note that names none is about them all."""
    head, _, rest = note.partition(": ")
    named = head.split(", ")
    return (named, rest) if len(names) > 1 and rest and set(named) <= set(names) else ([], note)


def accuracy_by_column(label: Label, name: str, names: Sequence[str]) -> dict[str, Accuracy]:
    """The entries for one table. A query with several titles them `table.column`."""
    if len(names) == 1 or label.kind != "query":
        return {entry.column: entry for entry in label.accuracy} if name == names[0] else {}
    prefix = f"{name}."
    return {
        entry.column.removeprefix(prefix): entry
        for entry in label.accuracy
        if entry.column.startswith(prefix)
    }
