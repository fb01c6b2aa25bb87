"""Whether the rows that a release read are still the same.

A table's `ownership.census.Contents` take a pass over it, so they are remembered for as long as the file system says
that none of its files has been written. They are the steward's secret: anyone who had them could test a guess.
"""

import json
import os
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dither._internal.atomic import write_text
from dither._internal.core.gate.fingerprints import declarations, digest
from dither._internal.core.ownership import Reads
from dither._internal.core.ownership.census import comparable, digested_columns
from dither._internal.core.ownership.loader import parents_first
from dither._internal.core.ownership.warehouse import Checked, Warehouse
from dither._internal.errors import InputError
from dither._internal.files import private_folder

Contents = Mapping[str, str]
"""By table."""

_SECOND = 10**9
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND  # of a file system's clock


@dataclass(frozen=True)
class ContentsCache:
    warehouse: Warehouse
    folder: Path

    def current(self, reads: Reads) -> Contents:
        states = self._states(reads)
        known = {name: self._recall(name, state) for name, state in states.items()}
        found = {name: contents for name, contents in known.items() if contents}
        if len(found) < len(known):
            read = self.warehouse.contents({name: reads.get(name, ()) for name in known if name not in found})
            self._remember(states, read)
            found |= read
        return found

    def change_since(self, then: Contents | None, tables: Collection[str]) -> str | None:
        """`difference`, where what was read of these tables is known only from the contents that it had."""
        spec = self.warehouse.spec
        reads = {
            name: digested_columns((then or {}).get(name, "")) or spec.tables[name].columns
            for name in parents_first(spec, tables)
        }
        return difference(then, self.current(reads))

    @contextmanager
    def checking(self, reads: Reads) -> Iterator[Checked]:
        """`Warehouse.check`, which finds the contents on its way."""
        states = self._states(reads)
        with self.warehouse.check(reads) as checked:
            self._remember(states, checked.contents)
            yield checked

    def _states(self, tables: Collection[str]) -> dict[str, str | None]:
        """Taken before the files are read. None where a later change might not show in it."""
        states: dict[str, str | None] = {}
        for name in parents_first(self.warehouse.spec, tables):
            files = self.warehouse.file_states(name)
            facts = [(path, s.st_ino, s.st_size, s.st_mtime_ns, _changed(path, s)) for path, s in files or ()]
            settled = facts and all(_is_settled(max(written, changed)) for *_, written, changed in facts)
            states[name] = digest(facts) if settled else None
        return states

    def _file(self, table: str) -> Path:
        spec, days = self.warehouse.spec, self.warehouse.days
        return self.folder / digest(
            [declarations(spec, [table], set()), table, str(days), spec.unit.timezone]
        )

    def _recall(self, table: str, state: str | None) -> str | None:
        with suppress(OSError, ValueError):
            then, contents = json.loads(self._file(table).read_bytes())
            if state == then and comparable(contents):
                return str(contents)
        return None

    def _remember(self, states: Mapping[str, str | None], contents: Contents) -> None:
        for name in contents:
            if states.get(name) and self._recall(name, states[name]) != contents[name]:
                with suppress(OSError, InputError):
                    private_folder(self.folder)
                    write_text(self._file(name), json.dumps([states[name], contents[name]]), private=True)


def _changed(path: str, status: os.stat_result) -> int:
    """When the file last changed in any way, which shows even if its time of writing was set back."""
    if sys.platform == "win32":
        from dither._internal.windows import change_time_ns

        try:
            return change_time_ns(Path(path))
        except OSError:  # for reading to report
            return time.time_ns()
    else:
        return status.st_ctime_ns


def _is_settled(changed: int) -> bool:
    """A file that is written again within one tick keeps its times."""
    return time.time_ns() - changed > (_FINE_TICK if changed % (_SECOND // 100) else _COARSE_TICK)


def difference(then: Contents | None, now: Contents) -> str | None:
    """What to say of the rows that a release read, unless they are the same."""
    if then is None or not all(map(comparable, then.values())):
        return "it was made by another version, so Dither cannot tell whether the data has changed since"
    changed = [name for name in now if then.get(name) != now[name]]
    return f"the rows of {' and '.join(changed)} have changed since" if changed else None
