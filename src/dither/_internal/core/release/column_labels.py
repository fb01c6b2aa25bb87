"""The words that the project file gives to columns and their codes. Like all of that file, they are public."""

from collections.abc import Iterable, Sequence

from dither._internal.core.ownership import Reads
from dither._internal.core.release.label import Labelled
from dither._internal.spec import ProjectSpec, folded


def labelled_columns(reads: Reads, spec: ProjectSpec) -> list[Labelled]:
    return [
        Labelled(
            table=table,
            column=name,
            label=column.label,
            labels=column.labels or {},
            missing=list(column.missing),
            category=column.category,
        )
        for table, read in reads.items()
        for name, column in spec.tables[table].columns.items()
        if name in read and (column.label or column.labels)
    ]


def find_labelled(known: Iterable[Labelled], tables: Sequence[str] | None, column: str) -> Labelled | None:
    """Among these tables, or all. None unless it is plain which column is meant."""
    found = [
        each
        for each in known
        if folded(each.column) == folded(column)
        and (tables is None or folded(each.table) in map(folded, tables))
    ]
    return found[0] if len(found) == 1 else None
