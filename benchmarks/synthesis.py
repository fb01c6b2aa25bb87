"""Synthetic tables at delta 1e-9, as whole processes. Figures are means of three runs."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import tomlkit
from common import DATA, DITHER, HERE, WORK, Usage, need, scratch, table, timed, tool

RUNS = 3
PEER_PYTHON = WORK / "synth-peers" / "bin" / "python"
CODED, DOMAIN = DATA / "adult_coded.csv.gz", DATA / "adult_coded_domain.json"
ADULT = DATA / "adult_train.csv.gz"
METHODS = ["aim", "mst", "privbayes", "privsyn", "mwem", "merf", "copula", "projection"]


def _dither(file: Path, epsilon: float, method: str, out: Path) -> Usage:
    name, budget = file.name.split(".")[0], ("--epsilon", epsilon, "--delta", "1e-9", "--project", out.parent)
    timed(*DITHER, "init", file, "--row-unit", *budget)
    if file == CODED:
        project = tomlkit.parse((out.parent / "dither.toml").read_text())
        for column, size in json.loads(DOMAIN.read_text()).items():
            project["tables"][name]["columns"][column]["values"] = list(range(size))
        (out.parent / "dither.toml").write_text(tomlkit.dumps(project))
    return timed(*DITHER, "synth", name, *budget, "--method", method, "-o", out)


def _dpmm(epsilon: float, out: Path) -> Usage:
    return timed(need(PEER_PYTHON), HERE / "peers" / "dpmm_aim.py", CODED, DOMAIN, epsilon, out)


def _coded_scores(out: Path) -> list[float]:
    real, made = pd.read_csv(CODED), pd.read_csv(out)
    auc = float(timed(need(PEER_PYTHON), HERE / "peers" / "auc.py", CODED, out).output)
    return [_distance(real, made, 1), _distance(real, made, 2), auc]


def _raw_scores(file: Path, out: Path) -> list[float]:
    scorer = tool("score_table")
    real = scorer.read(str(file))
    score = scorer.score(real, scorer.read(str(out)), exact=False, ways=2)
    return [score["tv1"], score["tv2"], score["independent_tv2"]]


def _means(file: Path, make: Callable[[Path], Usage]) -> list[str]:
    need(file)
    results = []
    for _ in range(RUNS):
        with scratch() as folder:
            usage = make(out := folder / "out.csv")
            scores = _coded_scores(out) if file == CODED else _raw_scores(file, out)
        results.append([*scores, usage.cpu, 1000 * usage.peak_gb])
    return [
        f"{mean:.{places}f}" for mean, places in zip(np.mean(results, axis=0), (4, 4, 3, 1, 0), strict=True)
    ]


def _distance(real: pd.DataFrame, made: pd.DataFrame, ways: int) -> float:
    """The mean total variation distance over all marginals of so many columns, with a cell for each value."""

    def shares(table: pd.DataFrame, columns: tuple[str, ...]) -> pd.Series:
        return table.value_counts(list(columns), normalize=True)

    marginals = combinations(real.columns, ways)
    return np.mean(
        [shares(real, each).sub(shares(made, each), fill_value=0).abs().sum() / 2 for each in marginals]
    )


def beside_aim() -> None:
    def rows() -> Iterator[list[object]]:
        for epsilon in (1, 0.1):
            yield ["Dither", epsilon, *_means(CODED, partial(_dither, CODED, epsilon, "auto"))]
            yield ["dpmm AIM", epsilon, *_means(CODED, partial(_dpmm, epsilon))]

    table(["", "Epsilon", "1-way", "2-way", "AUC", "CPU s", "Peak MB"], rows())


def raw() -> None:
    rows = ([method, *_means(ADULT, partial(_dither, ADULT, 1, method))] for method in METHODS)
    table(["Method", "1-way", "2-way", "2-way, shuffled apart", "CPU s", "Peak MB"], rows)


def _generated(rows: int, columns: int) -> pd.DataFrame:
    """Each column follows an earlier one; a third are categories, a third integers and a third money."""
    generator, hidden, frame = np.random.default_rng(0), [], {}
    for i in range(columns):
        base = hidden[generator.integers(i)] if i else 0
        hidden.append(0.8 * base + 0.6 * generator.standard_normal(rows, np.float32))
        steps = np.clip(2 * hidden[i] + 6, 0, 11).astype(int)
        kinds = (
            pd.Categorical.from_codes(steps, list("abcdefghijkl")),
            (40 + 10 * hidden[i]).astype(int),
            np.exp(3.0 + hidden[i].astype(float)).round(2),
        )
        frame[f"c{i}"] = kinds[i % 3]
    return pd.DataFrame(frame)


def scale() -> None:
    def rows() -> Iterator[list[object]]:
        for columns in (30, 100):
            with scratch() as folder:
                _generated(10**6, columns).to_parquet(folder / "t.parquet")
                usage = _dither(folder / "t.parquet", 1, "auto", folder / "out.parquet")
            yield [f"1,000,000 x {columns}", f"{usage.cpu:.0f}", f"{usage.wall:.0f}", f"{usage.peak_gb:.2f}"]

    table(["Rows x columns", "CPU s", "Wall s", "Peak GB"], rows())
