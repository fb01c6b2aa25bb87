"""Which columns some SQL could reach, so that no others need be read from the files."""

from collections.abc import Iterable, Sequence

from sqlglot import exp

from dither._internal.core.sql.syntax import Node
from dither._internal.spec import ProjectSpec


def columns_reached(spec: ProjectSpec, tables: Iterable[str], nodes: Sequence[Node]) -> dict[str, list[str]]:
    """By table: those that it names anywhere, or all after a star or the like."""
    parts = [part for node in nodes for part in node.walk()]
    named = {part.name.casefold() for part in parts if isinstance(part, exp.Identifier)}
    everything = any(
        (isinstance(part, exp.Star) and not isinstance(part.parent, exp.Count))
        or isinstance(part, exp.Pivot)
        or (isinstance(part, exp.Join) and part.method)
        or (isinstance(part, exp.TableAlias) and part.columns)
        for part in parts
    )
    return {
        table: [name for name in spec.tables[table].columns if everything or name.casefold() in named]
        for table in tables
    }
