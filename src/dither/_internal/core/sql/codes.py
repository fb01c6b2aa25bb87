"""Tests of a coded column that no row can pass. They are told from the declarations alone."""

from collections.abc import Iterable

from sqlglot import exp

from dither._internal.core.sql.syntax import Node
from dither._internal.errors import InputError
from dither._internal.spec import ProjectSpec, folded

Origin = tuple[str, str]  # a table and its column


def label_advice(spec: ProjectSpec, origins: Iterable[Origin | None], whole: Node) -> str | None:
    """What to write, if a column of codes was compared with one of its labels."""
    words = {folded(each.name) for each in whole.find_all(exp.Literal) if each.is_string}
    for table, title in filter(None, origins):
        declared = spec.tables[table].columns[title]
        for code, label in (declared.labels or {}).items():
            if declared.type != "text" and folded(label) in words:
                return f"{title} holds codes, and not their labels. For {label!r}, write {code}."
    return None


def require_not_missing(spec: ProjectSpec, origin: Origin, values: Iterable[Node]) -> None:
    """A code that is read as no value equals nothing, so its count would be a false 0."""
    table, title = origin
    for value in values:
        if (code := str(value.to_py())) in spec.tables[table].columns[title].missing:
            raise InputError(
                f"{title} = {value.sql()} matches no row, as {code} is read as missing. For the rows with no value, "
                f"write {title} IS NULL."
            )
