"""Synthetic copies of raw tables with nothing declared, through the installed command."""

from collections.abc import Iterator

import numpy as np
from common import DATA, DITHER, need, scratch, table, timed, tool

RUNS = 3
FILES = ["adult_train.csv.gz", "acs/national2019.csv.gz", "acs/ma2019.csv.gz"]


def _rows(runs: int) -> Iterator[list[object]]:
    scorer = tool("score_table")
    for file in FILES:
        real, results = scorer.read(str(need(DATA / file))), []
        for _ in range(runs):
            with scratch() as folder:
                budget = ("--epsilon", 1, "--delta", "1e-9", "--project", folder)
                timed(*DITHER, "init", DATA / file, "--row-unit", *budget)
                usage = timed(
                    *DITHER, "synth", (DATA / file).name.split(".")[0], *budget, "-o", folder / "out.csv"
                )
                score = scorer.score(real, scorer.read(str(folder / "out.csv")), ways=2)
                results.append(
                    [score["tv1"], score["tv2"], score["independent_tv2"], usage.cpu, usage.peak_gb]
                )
        one, two, apart, cpu, peak = np.mean(results, axis=0)
        yield [file, f"{one:.3f}", f"{two:.3f}", f"{apart:.3f}", f"{cpu:.1f}", f"{peak:.2f}"]


def main(runs: int = RUNS) -> None:
    table(["Table", "1-way", "2-way", "2-way, columns shuffled apart", "CPU s", "Peak GB"], _rows(runs))
