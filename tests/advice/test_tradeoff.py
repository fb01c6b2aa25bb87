"""Error against cost, for free."""

import json

import numpy as np
import pandas as pd
import pytest
from support import cli, declare, project_of, repeat, spent

from dither import InputError
from dither._internal.report.advice import tradeoff_text

GROUPED = "SELECT g, COUNT(*) AS n, AVG(x) AS mean FROM t GROUP BY g"


@pytest.fixture
def project(tmp_path):
    rng = np.random.default_rng(0)
    rows = {
        "who": np.arange(6000) // 2,
        "g": rng.choice(list("abcdefghij"), 6000),
        "x": rng.normal(50, 9, 6000),
    }
    return project_of(tmp_path, rows, unit="who", epsilon=10, delta="1e-6")


def test_public_facts_give_the_dry_runs_margins_without_the_data(project):
    sql = 'SELECT COUNT(DISTINCT who) AS "$\\x$" FROM t'
    (project.folder / "t.parquet").unlink()
    result = cli(
        "tradeoff", sql, "--epsilon", 11, "--epsilon", 0.1, "--json", "-o", "t.svg", cwd=project.folder
    )
    cheap, dear = json.loads(result.stdout)["points"]
    assert cheap["margins"] == {"$\\x$": project.query(sql, epsilon=0.1).label.accuracy[0].margin}
    assert (cheap["allowed"], dear["allowed"], cheap["best_guess"] < 0.53 < dear["best_guess"]) == (
        True,
        False,
        True,
    )
    assert ((project.folder / "t.svg").exists(), spent(project)) == (True, 0)


def test_a_profile_turns_multiples_into_figures(project):
    before = project.tradeoff(GROUPED, epsilon=1)
    assert before.scales["n"] == "times the rows one who may add"
    assert "n (see notes)" in tradeoff_text(before)
    project.profile("t", epsilon=2).release()
    after = project.tradeoff(GROUPED)
    margins = [point.margins["n"] for point in after.points]
    assert (after.scales, "profile" in after.source, margins) == ({}, True, sorted(margins, reverse=True))
    assert 8 in [point.cost.epsilon for point in after.points]


@pytest.mark.slow
def test_a_rehearsal_predicts_real_errors_without_the_data(project):
    declare(project, "t", "g", values=list("abcdefghij"))
    truth = project.folder / "t.parquet"
    exact = dict(pd.read_parquet(truth).groupby("g").x.mean())
    real = [
        abs(row["mean"] - exact[row["g"]])
        for rows in repeat(project.query(GROUPED, epsilon=0.5), 10)
        for row in rows
    ]
    project.synth("t", epsilon=5, method="mst").release()
    truth.unlink()
    view = project.tradeoff(GROUPED, epsilon=0.5)
    (point,) = view.points
    assert 0.4 < point.margins["mean"] / np.quantile(real, 0.95) < 4
    assert ("release 1" in view.source, point.groups_shown, spent(project)) == (True, 1, 5)
    with pytest.raises(InputError, match="Select every column"):
        project.tradeoff("SELECT COUNT(*) FROM t GROUP BY g", epsilon=1, release=1)


def test_a_copy_that_lacks_a_column_is_passed_over(project):
    project.synth("t", epsilon=1, columns=["who", "g"], method="mst").release()
    assert project.tradeoff(GROUPED, epsilon=1).source == "public facts"
    with pytest.raises(InputError, match="Release 1 lacks"):
        project.tradeoff(GROUPED, epsilon=1, release=1)


def test_bad_requests(project):
    project.synth("t", epsilon=1, columns=["who", "g"], method="mst").release(seed=1)
    for sql, options in [
        (GROUPED, {"release": 1}),  # seeded rows are not public
        (GROUPED, {"rho": 1}),
        (GROUPED, {"epsilon": "nan"}),
        (GROUPED, {"epsilon": range(1, 99)}),
        ("SELECT DISTINCT g FROM t", {}),
        ("SELECT MEDIAN(x) FROM t", {}),
    ]:
        with pytest.raises(InputError):
            project.tradeoff(sql, **options)
