"""The forms in which the methods of a project take their arguments."""

import os
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

from dither._internal.spec.project import ProjectSpec
from dither._internal.spec.section import folded

PathLike = str | os.PathLike[str]
TableSource = Any
"""The path of a file or folder, a pattern of paths, a pandas, Polars or Arrow table, or what Spark reads."""

During = str | date | None
"""A day, week, month or year, or a range of them: `2026-03-14`, `2026-W11`, `2026-01..2026-03`."""

Names = str | Sequence[str]
"""One column, several with commas between them, or a list of either."""


def listed(given: Any) -> list[Any]:
    """One name or amount by itself is a list of one, and not of its letters."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def column_names(given: Names, spec: ProjectSpec) -> list[str]:
    """Commas separate names, except in one that a column really has."""
    known = {folded(title) for table in spec.tables.values() for title in table.columns}
    names: list[str] = []
    for text in map(str, listed(given)):
        names += [text] if folded(text) in known else filter(str.strip, text.split(","))
    return names
