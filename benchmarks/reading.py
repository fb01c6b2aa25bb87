"""How the time to read a table grows with its files and its columns."""

from pathlib import Path

import numpy as np
import pandas as pd
from common import DITHER, scratch, table, timed

FILES = (100, 1000, 3000)
ROWS_IN_A_FILE = 20
COLUMNS, ROWS = 2000, 1000
WRITERS = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "parquet": lambda rows, path: rows.to_parquet(path),
}


def init(source: Path, *unit: str) -> float:
    return timed(*DITHER, "init", source, *unit, "--epsilon", 1, "--yes", "--project", source.parent).cpu


def many_files(suffix: str, count: int) -> list[object]:
    with scratch() as folder:
        (folder / "t").mkdir()
        for i in range(count):
            ids = np.arange(ROWS_IN_A_FILE) + i * ROWS_IN_A_FILE
            WRITERS[suffix](pd.DataFrame({"id": ids, "x": ids % 7}), folder / "t" / f"{i}.{suffix}")
        started = init(folder / "t", "--unit", "id")
        query = timed(*DITHER, "query", "SELECT COUNT(*) FROM t", "--epsilon", 1, "--project", folder)
    return [suffix, f"{count:,}", f"{started:.1f}", f"{query.cpu:.1f}"]


def many_columns(kind: str) -> list[object]:
    rng = np.random.default_rng(0)
    makers = {
        "integers": lambda: rng.integers(0, 100, ROWS),
        "decimals": lambda: rng.normal(50, 10, ROWS).round(2),
        "words": lambda: rng.choice(["north", "south", "east", "west"], ROWS),
        "yes and no": lambda: rng.choice(["yes", "no"], ROWS),
        "dates": lambda: np.datetime64("2026-01-01") + rng.integers(0, 365, ROWS),
    }
    chosen = list(makers.values()) if kind == "mixed" else [makers[kind]]
    rows = pd.DataFrame({f"c{i}": chosen[i % len(chosen)]() for i in range(COLUMNS)})
    with scratch() as folder:
        rows.to_csv(folder / "t.csv", index=False)
        return [kind, f"{init(folder / 't.csv', '--row-unit'):.1f}"]


def main() -> None:
    table(
        ["Format", "Files", "`init`, CPU s", "Query, CPU s"],
        (many_files(suffix, count) for suffix in WRITERS for count in FILES),
    )
    table(
        [f"{COLUMNS:,} columns of {ROWS:,} rows", "`init`, CPU s"],
        map(many_columns, ("integers", "decimals", "words", "yes and no", "dates", "mixed")),
    )
