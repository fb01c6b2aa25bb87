"""What `dither profile` bought, read back from its releases. Released figures are public."""

from dataclasses import dataclass, field

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.sql.scalars import Scalar
from dither._internal.files import SQL_TYPES, Table, column_of, connect

COLUMNS = ("column", "fact", "value", "estimate")


@dataclass(frozen=True)
class Range:
    low: float
    centre: float
    high: float
    deviation: float  # of the noise in the histogram that these came from


@dataclass
class Profile:
    units: float = 0
    rows_per_unit: float = 1  # a limit that few units pass
    ranges: dict[str, Range] = field(default_factory=dict)
    found: dict[str, dict[str | None, float]] = field(default_factory=dict)  # keys as text, and their weights

    def learn(self, released: Table, version: str, share: float = 1) -> None:
        """Add a profile's table, unless it was of another version of the data. Later ones replace earlier.

        `share` is how much of what was profiled is now to be read.
        """
        facts: dict[str | None, dict[str, float]] = {}
        keys: dict[str, dict[str | None, float]] = {}
        rows = released.rows()
        if any(fact == "version" and (value or "") != version for _, fact, value, _ in rows):
            return
        for column, fact, value, estimate in rows:
            if fact == "key":
                keys.setdefault(column, {})[value] = estimate
            elif estimate is not None:
                facts.setdefault(column, {})[fact] = estimate
        whole = facts.pop(None)
        self.units, self.rows_per_unit = share * whole["units"], whole["rows per unit, at most"]
        self.found |= keys
        for column, seen in facts.items():
            self.ranges[column or ""] = Range(seen["low"], seen["centre"], seen["high"], seen["noise"])

    def keys(self, column: str, key: Scalar) -> tuple[Table, Floats] | None:
        """The keys found in this column that the query's tests of it let through, and their weights."""
        if column not in self.found:
            return None
        texts = list(self.found[column])
        written = column_of([text or "" for text in texts], "text", [text is None for text in texts])
        weights = column_of(list(self.found[column].values()), "number")
        with (
            connect() as connection,
            Table(("t", "w"), ("text", "number"), (written, weights)).as_sql(connection) as rows,
        ):
            typed = Table.from_sql(
                connection,
                f"""
                SELECT {key.sql} AS k0, max(w) AS w
                FROM (SELECT TRY_CAST(t AS {SQL_TYPES[key.facts.type]}) AS {key.sql}, w FROM {rows})
                WHERE ({") AND (".join(key.facts.tests) or "true"}) GROUP BY ALL ORDER BY k0
                """,
            )
        return (typed.select(["k0"]), np.asarray(typed["w"].data)) if len(typed) else None
