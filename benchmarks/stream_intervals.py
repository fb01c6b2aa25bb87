"""How often a stream's intervals hold plain SQL's totals, on real rows in monthly batches, as its limits tighten."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
import tomlkit
from common import DATA, need, scratch, table

import dither
from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.continual import Counters
from dither._internal.core.noise import SeededSource
from dither._internal.files import Table
from dither._internal.files.read.foreign import origin_of
from dither._internal.kinds.stream.design import Design
from dither._internal.kinds.stream.dropped import SHARES
from dither._internal.kinds.stream.trusted.history import History
from dither._internal.kinds.stream.trusted.steps import Batch
from dither._internal.spec import Loss

RUNS = 20


@dataclass(frozen=True)
class Case:
    data: str
    by: str | None
    limits: tuple[int, int]  # keys and rows
    summed: str | None = None
    declared: bool = True


CASES = [
    *(Case("flights", None, (1, rows)) for rows in (600, 400, 300, 200, 50)),
    *(Case("flights", "carrier", (2, rows)) for rows in (600, 300, 200, 50)),
    Case("flights", "origin", (3, 100), "distance"),
    Case("flights", "origin", (1, 600), "dep_delay"),
    Case("flights", "dest", (10, 20), declared=False),
    *(Case("retail", None, (1, rows)) for rows in (2000, 500, 100)),
    Case("retail", "Country", (1, 200)),
    *(Case("cdnow", None, (1, rows), "dollars") for rows in (100, 30, 10, 2)),
    Case("cdnow", "month", (6, 3)),
]
BOUNDS = {"distance": [0, 5000], "dep_delay": [-50, 1400], "dollars": [0, 1300]}


def _rows(name: str) -> pd.DataFrame:
    """With a `unit`, and a `month` that is its batch."""
    if name == "flights":
        rows = pd.read_parquet(need(DATA / "flights" / "flights.parquet")).rename(columns={"tailnum": "unit"})
    elif name == "retail":
        rows = pd.read_parquet(need(DATA / "online_retail.parquet")).rename(columns={"CustomerID": "unit"})
        rows["month"] = rows.InvoiceDate.dt.strftime("%Y%m").astype(int)
    else:
        rows = pd.read_csv(need(DATA / "cdnow.csv.gz"))
        rows.columns = ["unit", "date", "cds", "dollars"]
        rows["month"] = rows.date.astype(str).str.replace("-", "").str[:6].astype(int)
    return rows.dropna(subset="unit")


class Repeated:
    """Takes each step many times over, with the stream's design and with one that spends nothing on dropped rows."""

    def __init__(self, design: Design) -> None:
        self.steps, self.finds_keys, self.tally = design.steps, design.finds_keys, design.tally
        whole = str(Fraction(design.rho) / (1 - sum(SHARES)))
        plain = design.model_copy(update={"rho": whole, "bands": (), "band_rhos": ()})
        ample = Loss("rho", Fraction(10**30), Fraction(1, 2))
        self.runs: list[tuple[Design, Counters, list[Table]]] = [
            (each, Counters(Meter(ample, SeededSource(seed))), [])
            for each in (design, Design.read(plain.to_json()))
            for seed in range(RUNS)
        ]

    def measure(self, history: History, counters: Counters, step: int, before: Table | None) -> Table:
        if not self.finds_keys:  # every run then asks for the same totals
            totals = history.totals(self.runs[0][0]._first_keys())
            history.totals = lambda _: totals
        bands = history.dropped()
        history.dropped = lambda: bands
        for design, own, answers in self.runs:
            answers.append(design.measure(history, own, step, answers[-1] if answers else None))
        return self.runs[0][2][-1]

    def frame(self) -> pd.DataFrame:
        return pd.concat(
            pd.DataFrame(answer.rows(), columns=answer.names).assign(allows=bool(design.bands))
            for design, _, answers in self.runs
            for answer in answers
            if len(answer)
        )


def _answers(case: Case, rows: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Every step of every run, and the rows that the limits dropped."""
    notes: list[str] = []
    with scratch() as folder:
        rows.to_parquet(folder / "t.parquet")
        quiet: Any = lambda text, *_: notes.append(text)  # noqa: E731
        project = dither.init(folder / "t.parquet", unit="unit", epsilon=1, project=folder, notify=quiet)
        settings = tomlkit.parse((folder / "dither.toml").read_text())
        columns = settings["tables"]["t"]["columns"]
        if case.by and case.declared:
            columns[case.by]["values"] = sorted(rows[case.by].unique().tolist())
        if case.summed:
            columns[case.summed]["bounds"] = BOUNDS[case.summed]
        (folder / "dither.toml").write_text(tomlkit.dumps(settings))
        stream, (keys, most) = project.stream("s"), case.limits
        options = {"by": case.by or (), "sums": case.summed or (), "max_keys": keys, "max_rows": most}
        stream.plan("t", steps=rows.month.nunique(), epsilon=1, **options).release(notify=quiet)
        reservation, design = stream._opened()
        repeated = Repeated(design)
        for month, batch in rows.groupby("month"):
            reservation.take(
                repeated, Batch(str(month), origin_of(batch, "batch"), True), None, lambda *a, **_: quiet(*a)
            )
    return repeated.frame(), sum(int(note.split()[0].replace(",", "")) for note in notes if "limits" in note)


def _scores(case: Case) -> Iterator[list[object]]:
    keys, sums = [case.by] if case.by else [], [case.summed] if case.summed else []
    rows = _rows(case.data)[list(dict.fromkeys(["unit", "month", *keys, *sums]))]
    answers, lost = _answers(case, rows)
    steps, group = rows.month.rank(method="dense").astype(int), rows[case.by] if case.by else rows.month * 0
    for name, values in {
        "count": rows.month * 0 + 1,
        **{f"sum_{title}": rows[title] for title in sums},
    }.items():
        totals = values.groupby([steps, group]).sum().unstack(fill_value=0).cumsum().stack()
        places = pd.MultiIndex.from_arrays([answers.step, answers[case.by] if case.by else answers.step * 0])
        truth = totals.reindex(places).fillna(0).to_numpy(float)
        low, high = (answers[f"{name}_{end}"].to_numpy(float) for end in ("low", "high"))
        held, width, allows = ~(truth < low) & ~(truth > high), high - low, answers.allows.to_numpy()
        ratio = np.nan_to_num(width[allows], nan=np.inf).tolist() / np.median(width[~allows])
        error = np.abs(answers[name].to_numpy(float) - truth) / np.maximum(np.abs(truth), 1)
        yield [
            f"{case.data}: {name}" + (f" by {case.by}" if case.by else ""),
            *case.limits,
            f"{lost / len(rows):.1%}",
            f"{np.median(error[~allows]):.0%} / {np.median(error[allows]):.0%}",
            f"{held[~allows].mean():.0%}",
            f"{held[allows].mean():.0%}",
            f"{held[allows & (answers.step == steps.max())].mean():.0%}",
            f"{np.isnan(width[allows]).mean():.0%}",
            f"{np.median(ratio):.2f}",
        ]


def main() -> None:
    header = [
        "Totals",
        "Keys",
        "Rows",
        "Dropped",
        "Error",
        "Noise alone holds",
        "Holds",
        "At the last step",
        "Open",
        "Width",
    ]
    table(header, (row for case in CASES for row in _scores(case)))


if __name__ == "__main__":
    main()
