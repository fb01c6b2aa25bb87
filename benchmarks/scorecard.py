"""How often intervals hold the true figure, and how far off the estimates are, beside version 0.1.0."""

import io
import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from common import DATA, HERE, need, released_source, scratch, table, timed
from scorecard_queries import EVEN, LOOSE, REAL, SKEWED

EPSILONS = ("0.2", "1", "5")
QUERY, FIGURE = ["data", "query"], ["data", "query", "column"]


def _runs(source: object, package: str, epsilon: str) -> pd.DataFrame:
    """A row for each figure of each run. An open end is infinitely far, and a missing figure is wholly wrong."""
    with scratch() as folder:
        settings = f"PYTHONPATH={source}", f"XDG_STATE_HOME={folder}"
        usage = timed("env", *settings, sys.executable, HERE / "scorecard_runs.py", package, DATA, epsilon)
    runs = pd.read_csv(io.StringIO(usage.output)).fillna({"low": -np.inf, "high": np.inf})
    size = runs.true.abs().clip(lower=1e-9)
    return runs.assign(
        held=runs.true.between(runs.low - 1e-9 * size, runs.high + 1e-9 * size),
        error=((runs.got - runs.true).abs() / size).fillna(1),
        width=(runs.high - runs.low) / 2 / size,
        open=np.isinf(runs.high - runs.low),
    )


def _scores(runs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    return runs.groupby(by, sort=False).agg(
        {"held": "mean", "error": "median", "width": "median", "open": "mean"}
    )


def _summaries(runs: dict[tuple[str, str], pd.DataFrame]) -> Iterator[list[object]]:
    for kind, names in (("Real", REAL), ("Generated", EVEN | SKEWED)):
        for (version, epsilon), each in runs.items():
            scores = _scores(each[each.data.isin(list(names))], QUERY)
            worst = f"{scores.held.min():.0%}", f"{scores.error.max():.0%}"
            means = f"{scores.held.mean():.1%}", f"{scores.error.median():.1%}", f"{scores.open.mean():.1%}"
            yield [kind, version, epsilon, *worst, f"{(scores.held < 0.875).sum()} of {len(scores)}", *means]


def _beside(now: pd.DataFrame, before: pd.DataFrame, chosen: pd.Index) -> Iterator[list[object]]:
    for key in chosen:
        ours, theirs = now.loc[key], before.loc[key]
        width = "open" if np.isinf(ours.width) else f"{ours.width:.1%}"
        cells = f"{ours.held:.0%}", f"{ours.error:.1%}", width, f"{theirs.held:.0%}", f"{theirs.error:.1%}"
        yield [": ".join(key[:2]) + "".join(f" ({column})" for column in key[2:]), *cells]


def _ratios(now: pd.DataFrame, before: pd.DataFrame) -> Iterator[list[object]]:
    free = {name: name.removesuffix(", bounded") for name in LOOSE}
    ratios = {"Width where nothing is skewed, over that of 0.1.0": (now.width / before.width).loc[list(EVEN)]}
    for version, scores in (("", now), (", in 0.1.0", before)):
        bounded = scores.loc[list(free)].rename(index=free)
        ratios[f"Width with loose bounds, over that with none{version}"] = (
            bounded.width / scores.width
        ).dropna()
        ratios[f"Error with loose bounds, over that with none{version}"] = (
            bounded.error / scores.error
        ).dropna()
    for title, each in ratios.items():
        yield [title, f"{each.max():,.2f}", f"{np.exp(np.log(each).mean()):,.2f}"]


def main() -> None:
    need(DATA / "online_retail.parquet")
    runs = {
        ("This", epsilon): _runs(HERE.parent / "src", "dither._internal.core", epsilon)
        for epsilon in EPSILONS
    }
    with scratch() as folder:
        runs["0.1.0", "1"] = _runs(released_source(folder), "dither._internal", "1")
    header = ["Worst coverage", "Worst error", "Under 88%", "Coverage", "Median error", "Open"]
    table(["Data", "Version", "Epsilon", *header], _summaries(runs))

    header = ["At epsilon 1", "Coverage", "Error", "Half-width", "Coverage in 0.1.0", "Error in 0.1.0"]
    now, before = (_scores(runs[version, "1"], QUERY) for version in ("This", "0.1.0"))
    table(header, _beside(now, before, now.loc[list(REAL)].held.nsmallest(6).index))
    now, before = (_scores(runs[version, "1"], FIGURE) for version in ("This", "0.1.0"))
    table(header, _beside(now, before, now.loc[["retail"]].index))
    table(["At epsilon 1", "Worst", "Geometric mean"], _ratios(now, before))
