"""Opening a table that no project declares, such as synthetic rows, in the types that its columns should have."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dither._internal.files.database import Connection, connect, quote
from dither._internal.files.escaping import printable, unguarded
from dither._internal.files.read.frames import frame
from dither._internal.files.read.origins import Files, Origin, readable
from dither._internal.files.read.schema import Proposal, propose_schema
from dither._internal.files.read.typed_columns import cell_notes, type_table
from dither._internal.files.scratch import scratch_folder
from dither._internal.files.variable_names import spss_name, stata_name
from dither._internal.spec import ColumnSpec, ColumnType, Layout, TableSpec, folded


@dataclass(frozen=True)
class Foreign:
    connection: Connection
    scratch: Path
    _origin: Origin
    _proposal: Proposal
    misfits: dict[str, int] = field(default_factory=dict)  # by column, the cells that `rows` read as missing

    @property
    def titles(self) -> list[str]:
        return list(self._proposal.columns)

    def type_of(self, title: str) -> ColumnType:
        return self._proposal.columns[title].type

    def twin(self, title: str) -> str | None:
        """Its name for a real column. A .csv file spells out control characters, and guards against formulas.

        Stata and SPSS allow only some names.
        """
        found = {folded(printable(own).removeprefix("'")): own for own in self.titles}
        spellings = (printable(title).removeprefix("'"), stata_name(title), spss_name(title))
        return next((found[folded(each)] for each in spellings if folded(each) in found), None)

    def rows(
        self,
        wanted: Mapping[str, tuple[str, ColumnType]],
        ids: bool = False,
        like: Mapping[str, ColumnSpec] | None = None,
    ) -> str:
        """A subquery with each wanted name, from the column and in the type given for it. Call this once.

        The real columns that it is `like` say which cells stand for no value.
        """
        columns = {
            own: _read_as(self._proposal.columns[own], kind, (like or {}).get(name))
            for name, (own, kind) in wanted.items()
        }
        spec = TableSpec(public=True, layout=self._proposal.layout, columns=columns)
        _, stats = type_table(
            self.connection,
            self._origin,
            spec,
            list(columns),
            ([*columns] if ids else []),
            self.scratch,
            "made_rows",
        )
        cell_notes(self._origin.name, spec, columns, stats)  # which refuses a cell that is too long
        self.misfits.update(
            (own, column_stats.misfits) for own, column_stats in zip(columns, stats, strict=True)
        )
        values = (
            f"{unguarded(quote(own)) if kind == 'text' else quote(own)} AS {quote(name)}"
            for name, (own, kind) in wanted.items()
        )
        return f"(SELECT {', '.join(values)} FROM made_rows)"


def _read_as(proposed: ColumnSpec, kind: ColumnType, real: ColumnSpec | None) -> ColumnSpec:
    if real is None:
        return proposed.model_copy(update={"type": kind})
    # Where a few bad cells made a column look like text, nothing was learned of how it is written.
    written = real if proposed.type == "text" else proposed
    missing = real.missing if kind == "text" else (*real.missing, *proposed.missing)
    coding = {"category": real.category, "keep_missing": real.keep_missing, "labels": None}
    return written.model_copy(update={"type": kind, "missing": missing, **coding})


@contextmanager
def opened(
    origin: Origin, work: Path, timezone: str | None, *others: Origin, multiline: bool = False
) -> Iterator[Foreign]:
    """Its connection can read the `others` too. Quoted text may look like further rows if it is `multiline`."""
    given = Layout(multiline=True) if multiline else None
    with scratch_folder(work) as scratch, connect(scratch, readable(origin, *others), timezone) as connection:
        yield Foreign(connection, scratch, origin, propose_schema(origin, scratch, given))


def origin_of(source: Any, name: str | None = None) -> Origin:
    """A path, or a table in memory."""
    if not isinstance(source, str | os.PathLike):
        return frame(name or "data", source)
    # A link is kept, as it may later be pointed at newer data.
    return Files(Path(os.path.abspath(Path(source).expanduser())))  # noqa: PTH100
