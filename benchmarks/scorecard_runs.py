"""Seeded answers to the scorecard's queries, beside the truth: scorecard_runs.py PACKAGE DATA EPSILON [SET...]

It is a process of its own, so that it can run on another version's source. PACKAGE holds that version's mechanisms.
"""

import logging
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import tomlkit
from scorecard_queries import SETS, DataSet

import dither

RUNS = 20


def _answers(plan: Any, package: str) -> Iterator[pd.DataFrame]:
    """The runs share one pass over the data, and are outside the ledger."""
    meter, source = (
        import_module(f"{package}.mechanisms").Meter,
        import_module(f"{package}.noise").SeededSource,
    )
    with plan._gate.warehouse.check(plan._plan.reads) as checked, np.errstate(all="ignore"):
        group, kept = checked.data.grouped, []

        def grouped(*arguments: Any) -> Any:
            kept.append(kept[0] if kept else group(*arguments))
            return kept[0]

        checked.data.grouped = grouped
        for seed in range(RUNS):
            outcome = plan._plan.run(checked.data, meter(plan.cost, source(seed)), lambda *_: None)
            table = outcome.answers["result"].with_intervals
            yield pd.DataFrame(table.rows(), columns=table.names)


def _figures(
    data: DataSet, files: list[Path], shared: Path, package: str, epsilon: str
) -> Iterator[dict[str, Any]]:
    public = [shared / file for file in data.public]
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as plain:
        project = dither.init(
            files,
            unit=data.unit,
            row_unit=not data.unit,
            public=public,
            epsilon=10,
            delta="1e-5",
            project=folder,
        )
        settings = tomlkit.parse(Path(folder, "dither.toml").read_text())
        for column, bounds in data.bounds.items():
            settings["tables"][files[0].name.split(".")[0]]["columns"][column]["bounds"] = bounds
        Path(folder, "dither.toml").write_text(tomlkit.dumps(settings))
        for file, via in data.via.items():
            project.add(shared / file, via=via)
        for file in [*files, *public, *(shared / file for file in data.via)]:
            owned = f"WHERE {data.unit} NOTNULL" if data.unit and file in files else ""
            reader = f"read_csv('{file}', sample_size = -1)" if file.suffix == ".gz" else f"'{file}'"
            plain.execute(f"CREATE VIEW {file.name.split('.')[0]} AS FROM {reader} {owned}")
        for title, sql in data.queries.items():
            result = plain.execute(sql.partition(" LIMIT ")[0])
            names = [column[0] for column in result.description]
            keyed = names[0] == "k"
            truth = {row[0] if keyed else None: row for row in result.fetchall()}
            for answer in _answers(project.query(sql, epsilon=epsilon, delta="1e-7"), package):
                for row in answer.astype(object).where(answer.notna(), None).to_dict("records"):
                    for name, true in zip(names, truth.get(row.get("k"), ()), strict=False):
                        if name != "k" and true is not None:
                            ends = {end: row[f"{name}_{end}"] for end in ("low", "high")}
                            yield {
                                "query": title,
                                "column": name,
                                "true": float(true),
                                "got": row[name],
                                **ends,
                            }


def main(package: str, shared: str, epsilon: str, *names: str) -> None:
    logging.getLogger("dither").setLevel(logging.ERROR)
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for name in names or SETS:
            data = SETS[name]
            files = [Path(shared, file) for file in data.files] or [Path(folder, "t.parquet")]
            if data.make:
                data.make(np.random.default_rng(0)).to_parquet(files[0])
            found += [{"data": name, **row} for row in _figures(data, files, Path(shared), package, epsilon)]
    pd.DataFrame(found).to_csv(sys.stdout, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
