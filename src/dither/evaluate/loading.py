"""Opening a synthetic file beside the real data."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dither.files import (
    Connection,
    Origin,
    Proposal,
    connect,
    load_table,
    propose_schema,
    quote,
    readable,
    scratch_folder,
    unguarded,
)
from dither.relational import Warehouse
from dither.spec import ColumnType, TableSpec, folded


@dataclass(frozen=True)
class Synthetic:
    connection: Connection
    scratch: Path
    _origin: Origin
    _proposal: Proposal

    @property
    def titles(self) -> list[str]:
        return list(self._proposal.columns)

    def type_of(self, title: str) -> ColumnType:
        return self._proposal.columns[title].type

    def twin(self, title: str) -> str | None:
        """Its name for a real column. A .csv file puts an apostrophe before a name that looks like a formula."""
        found = {folded(own.removeprefix("'")): own for own in self.titles}
        return found.get(folded(title.removeprefix("'")))

    def rows(self, wanted: Mapping[str, tuple[str, ColumnType]], ids: bool = False) -> str:
        """A subquery with each wanted name, from the column and in the type given for it. Call this once."""
        proposed = self._proposal.columns
        columns = {own: proposed[own].model_copy(update={"type": kind}) for own, kind in wanted.values()}
        spec = TableSpec(public=True, layout=self._proposal.layout, columns=columns)
        load_table(
            self.connection, self._origin, spec, list(columns), [*columns] * ids, self.scratch, "made_rows"
        )
        values = (
            f"{unguarded(quote(own)) if kind == 'text' else quote(own)} AS {quote(name)}"
            for name, (own, kind) in wanted.items()
        )
        return f"(SELECT {', '.join(values)} FROM made_rows)"


@contextmanager
def opened(warehouse: Warehouse, synthetic: Origin, *others: Origin) -> Iterator[Synthetic]:
    """Its connection can read the `others` too."""
    with (
        scratch_folder(warehouse.work) as scratch,
        connect(scratch, readable(synthetic, *others), warehouse.spec.unit.timezone) as connection,
    ):
        yield Synthetic(connection, scratch, synthetic, propose_schema(synthetic, scratch))
