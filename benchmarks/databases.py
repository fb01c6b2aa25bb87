"""Synthetic databases and histories at delta 1e-9, with nothing declared.

Run as databases.py [--runs N] [DATABASE...] for some of the distances, which are those of `score_histories`.
"""

import argparse
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from beside_duckdb import quiet
from common import DATA, DITHER, HERE, WORK, Usage, need, on_every_core, scratch, table, timed, tool

import dither

RUNS = 3
DELTA = "1e-9"
PEER_PYTHON = WORK / "database-peers" / "bin" / "python"
# The peer trains for a few CPU minutes. Given CDNOW's longest histories, it makes 28 times too many rows.
PEER_OPTIONS = {"cdnow": ("--epochs", 4, "--longest", 8), "submissions": ("--epochs", 3, "--longest", 20)}
FAULTS = ("orphans", "repeated_keys")
DISTANCES = ("rows", "sizes", "links", "steps", "gaps")


@dataclass(frozen=True)
class Database:
    folder: Path
    suffix: str
    unit: str
    epsilon: float
    order: str
    tables: tuple[str, ...]  # those that have the unit's column
    added: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # with the options of `dither add`
    public: tuple[str, ...] = ()

    @property
    def private(self) -> tuple[str, ...]:
        return (*self.tables, *self.added)

    def file(self, name: str) -> Path:
        return need(self.folder / f"{name}{self.suffix}")


class Link(NamedTuple):
    """A table's rows and the key that names their parent."""

    key: str
    parent: str | None = None
    order: str | None = None
    ignored: tuple[str, ...] = ()  # the ids of other links
    targets: Mapping[str, float] = {}


DATABASES = {
    "OULAD": Database(
        DATA / "oulad",
        ".csv.gz",
        unit="id_student",
        epsilon=2,
        order="submissions.date_submitted",
        tables=("students", "enrolments"),
        added={"submissions": {"via": "id_enrolment=enrolments.id_enrolment"}},
        public=("assessments",),
    ),
    "CDNOW": Database(DATA, ".csv.gz", unit="customer_id", epsilon=1, order="date", tables=("cdnow",)),
}
LINKS = {
    "enrolments": Link("id_student", "students", None, ("id_enrolment",), {"links": 0.03}),
    "submissions": Link(
        "id_enrolment",
        "enrolments",
        "date_submitted",
        ("id_student",),
        {"links": 0.07, "steps": 0.17, "gaps": 0.12},
    ),
    "cdnow": Link("customer_id", order="date", targets={"rows": 0.06, "steps": 0.1, "gaps": 0.04}),
}


@contextmanager
def _project(database: Database) -> Iterator[dither.Project]:
    """A new project, which leaves no record of its spending behind."""
    with scratch() as folder, mock.patch.dict(os.environ, XDG_STATE_HOME=str(folder / "state")):
        project = dither.init(
            [database.file(name) for name in database.tables],
            unit=database.unit,
            public=[database.file(name) for name in database.public],
            epsilon=database.epsilon,
            delta=DELTA,
            project=folder / "project",
            yes=True,
            notify=quiet,
        )
        for name, options in database.added.items():
            project.add(database.file(name), **options, notify=quiet)
        yield project


def synthesise(database: Database, copy: Path, seed: int) -> None:
    """Write a seeded copy as a folder of CSV files."""
    with _project(database) as project:
        plan = project.synth(
            all=True, order=database.order, epsilon=database.epsilon, delta=DELTA, notify=quiet
        )
        plan.release(seed=seed, yes=True, notify=quiet).write(copy)


def _command(database: Database, copy: Path) -> Usage:
    with _project(database) as project:
        options = ("--order", database.order, "--epsilon", database.epsilon, "--delta", DELTA)
        return timed(*DITHER, "synth", "--all", *options, "--project", project.folder, "--yes", "-o", copy)


def _score(database: Database, child: str, copy: Path, baselines: bool = False) -> dict[str, Any]:
    # One scorer imports the other.
    with mock.patch.dict(sys.modules, score_table=tool("score_table")):
        scorer = tool("score_histories")

    link = LINKS[child]

    def both(name: str) -> list[pd.DataFrame]:
        files = database.file(name), copy / f"{name}.csv"
        return [scorer.read(str(file)).drop(columns=list(link.ignored), errors="ignore") for file in files]

    score = scorer.score if baselines else scorer.compare
    return score(both(child), both(link.parent) if link.parent else None, link.key, link.order)


def _run(case: tuple[str, int]) -> dict[str, dict[str, Any]]:
    name, seed = case
    database = DATABASES[name]
    with scratch() as folder:
        synthesise(database, copy := folder / "copy", seed)
        children = (child for child in database.private if child in LINKS)
        return {child: _score(database, child, copy, baselines=seed == 0) for child in children}


def _rows(name: str, runs: Sequence[Mapping[str, Any]]) -> Iterator[list[str]]:
    for child, first in runs[0].items():
        for measure in (each for each in (*DISTANCES, *FAULTS) if each in first):
            scores = [run[child][measure] for run in runs]
            figures = np.mean(scores), max(scores), first["unlinked"][measure], first["resampled"][measure]
            target = 0 if measure in FAULTS else LINKS[child].targets.get(measure)
            show = "{:,.0f}".format if measure in FAULTS else "{:.3f}".format
            yield [
                name,
                f"`{child}`",
                f"`{measure}`",
                *map(show, figures),
                "" if target is None else show(target),
            ]


def main(names: Sequence[str] = tuple(DATABASES), runs: int = RUNS) -> None:
    cases = [(name, seed) for name in names for seed in range(runs)]
    scores = dict(zip(cases, on_every_core(_run, cases), strict=True))
    header = ["Data", "Table", "Measure", "Mean", "Worst run", "Dealt at random", "Resampled", "Target"]
    table(
        header, (row for name in names for row in _rows(name, [scores[name, seed] for seed in range(runs)]))
    )


def _repeated(database: Database, times: int, folder: Path) -> Database:
    """OULAD with each student so many times, under new ids."""
    for name in (*database.private, *database.public):
        real = pd.read_csv(database.file(name), dtype=str, keep_default_na=False)
        ids = real.filter(["id_student", "id_enrolment"]).astype(int)
        repeats = range(1 if name in database.public else times)
        larger = pd.concat(real.assign(**(ids * times + repeat)) for repeat in repeats)
        larger.to_csv(folder / f"{name}{database.suffix}", index=False)
    return replace(database, folder=folder)


def scale(sizes: Sequence[int] = (1, 10)) -> None:
    def row(times: int) -> list[str]:
        with scratch() as folder:
            database = _repeated(DATABASES["OULAD"], times, folder)
            rows = sum(len(pd.read_csv(database.file(name), usecols=[0])) for name in database.private)
            return [f"{times}x", f"{rows:,}", *_command(database, folder / "copy").cells]

    table(["OULAD", "Private rows", "CPU s", "Wall s", "Peak GB"], map(row, sizes))


def _mostlyai(database: Database, child: str, copy: Path) -> Usage:
    link = LINKS[child]
    return timed(
        need(PEER_PYTHON),
        HERE / "peers" / "mostlyai_histories.py",
        database.file(child),
        copy,
        *(["--parents", database.file(link.parent)] if link.parent else []),
        *(f"--drop={column}" for column in link.ignored),
        *("--key", link.key, "--order", link.order, "--categorical", "id_assessment"),
        *("--epsilon", database.epsilon, "--delta", DELTA, *PEER_OPTIONS[child]),
    )


def beside_peer() -> None:
    """One run each. Of OULAD the peer makes two tables, and protects an enrolment rather than a student."""
    need(PEER_PYTHON)

    def row(name: str, child: str, tool_name: str) -> list[str]:
        database = DATABASES[name]
        with scratch() as folder:
            copy = folder / "copy"
            usage = _command(database, copy) if tool_name == "Dither" else _mostlyai(database, child, copy)
            score = _score(database, child, copy)
        distances = (f"{score[measure]:.3f}" if measure in score else "" for measure in DISTANCES)
        return [f"{name}, `{child}`", tool_name, *distances, *usage.cells]

    cases = [("CDNOW", "cdnow"), ("OULAD", "submissions")]
    header = ["Data", "", *(f"`{measure}`" for measure in DISTANCES), "CPU s", "Wall s", "Peak GB"]
    table(header, (row(*case, each) for case in cases for each in ("Dither", "MOSTLY AI")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", nargs="*", metavar="DATABASE", help=", ".join(DATABASES))
    parser.add_argument("--runs", type=int, default=RUNS)
    arguments = parser.parse_args()
    if unknown := set(arguments.databases) - set(DATABASES):
        parser.error(f"unknown databases: {', '.join(sorted(unknown))}")
    main(arguments.databases or tuple(DATABASES), arguments.runs)
