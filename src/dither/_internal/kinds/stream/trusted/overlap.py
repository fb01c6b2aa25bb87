"""Telling whether a stream's batch repeats the rows of an earlier one. This is for the steward only.

Each step keeps the hashes of a sample of its rows. A row that is repeated within a batch is hashed with its count,
so that a batch holds another only if it has each row as often.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dither._internal.files import Connection
from dither._internal.spec import TableSpec

SAMPLE = "sample.npy"

_SAMPLED = 500
_FEWEST = 10  # so few rows can all recur by chance
_TIMED, _UNTIMED = 0.1, 0.95  # the share of an earlier batch's rows that is not put down to chance


@dataclass(frozen=True)
class BatchRows:
    _hashes: NDArray[np.uint64] = field(repr=False)  # sorted
    _chance: float

    @classmethod
    def of(cls, connection: Connection, marked: str, table: TableSpec) -> "BatchRows":
        counted = f"(SELECT digest, count(*) AS n FROM {marked} GROUP BY digest)"
        sql = f"SELECT hash(hash(digest, copy)) AS h FROM (SELECT digest, unnest(range(n)) AS copy FROM {counted})"
        has_time = table.time or any(column.type == "timestamp" for column in table.columns.values())
        return cls(np.sort(connection.execute(sql).fetchnumpy()["h"]), _TIMED if has_time else _UNTIMED)

    def repeats(self, step: Path) -> bool:
        """Whether it has the rows of the step with this folder. Format 1 began without samples."""
        if not (self._hashes.size and (step / SAMPLE).exists()):
            return False
        sample = np.load(step / SAMPLE)
        nearest = self._hashes[np.minimum(np.searchsorted(self._hashes, sample), self._hashes.size - 1)]
        return bool((nearest == sample).sum() >= max(self._chance * sample.size, _FEWEST))

    def save(self, step: Path) -> None:
        np.save(step / SAMPLE, self._hashes[:_SAMPLED])
