"""What was stored in each format version still opens, and a newer one is refused and left as it is."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import cli

import dither
from dither import BudgetError, DitherError, StaleError
from dither._internal.core.release import read_label
from dither._internal.spec.project import FORMAT

VERSIONS = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*"))


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def home(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_there_is_a_fixture_of_todays_format():
    assert VERSIONS[-1].name == f"format-{FORMAT}"


def test_a_project_with_its_answers_and_its_stream(home):
    project = dither.open(home / "whole")
    assert (project.ledger()["spent"]["epsilon"], project.verify()["problems"]) == (20, [])
    with pytest.raises(StaleError, match=r"cannot tell.*dither export 1"):
        project.query("SELECT ward, COUNT(*) AS n FROM visits GROUP BY 1", epsilon=5).release()
    assert cli("export", 1, "-o", home / "again.csv", cwd=project.folder).returncode == 0
    assert (home / "again.csv").read_text() == (home / "answer.csv").read_text()
    assert [analyst["name"] for analyst in project.ledger()["analysts"]] == ["gone", "analyst"]
    assert len(project.recall(2).to_dicts()) == 20
    assert project.stream("running").add(None, batch="next").number == 2
    assert project.query("SELECT AVG(cost) FROM visits", epsilon=10).release().label.total.epsilon == 30


def test_a_stream_that_never_measured_dropped_rows_keeps_its_noise_and_has_open_ends(home):
    project = dither.open(home / "whole")
    stream = project.stream("running")
    stream.add(home / "whole" / "visits.csv", batch="again")
    design = stream._opened()[1]
    assert [str(counter.rho) for counter in [*design.counters, *design.band_counters]] == [
        "11991033/16777216"
    ]
    rows = stream.all_steps().to_dicts(intervals=True)
    assert [(row["count_low"] < row["count"], row["count_high"]) for row in rows] == [(True, None)] * 2
    again = stream.plan("visits", steps=3, max_rows=2, epsilon=stream.label.guarantee.epsilon).release()
    assert again.reused and project.ledger()["spent"]["epsilon"] == 20


def test_a_project_with_periods_and_an_approval(home):
    project = dither.open(home / "daily")
    with pytest.raises(BudgetError, match="reserved for daily"):
        project.query("SELECT COUNT(*) FROM visits", epsilon=19, during="2025-01-02").release()
    (project.folder / "ready" / "2025-01-02").touch()
    assert [step.status for step in project.run()] == ["done", "released", "waiting"]
    assert project.ledger()["person"]["epsilon"] == 3


def test_a_label_and_a_model(home):
    label = read_label(json.loads((home / "label.json").read_text(encoding="utf-8")))
    today = dither.open(home / "whole").label(1)  # whose risk is worked out anew
    assert (label.risk.best_guess, label.model_copy(update={"risk": today.risk})) == (
        today.risk.best_guess,
        today,
    )
    assert [list(row) for row in dither.sample(home / "model.json", rows=2).to_dicts()] == [
        ["who", "day", "ward", "cost"]
    ] * 2


def test_models_of_other_kinds(home):
    for name, columns in {
        "sequences": ["who", "day", "ward"],
        "movement": ["who", "step", "lat", "lon"],
        "communities": ["a", "b"],
        "kronecker": ["a", "b"],
        "images": ["x", "y"],
    }.items():
        assert list(dither.sample(home / f"{name}.json").to_dicts()[0]) == columns
    assert dither.predict(home / "fit.json", home / "whole" / "visits.csv").to_dicts()[0]["ward"] in "ab"
    assert dither.open(home / "graph").recall(1).to_dicts()


@pytest.mark.slow
def test_a_checkpoint(home):
    project = dither.open(home / "paused")
    release = project.synth("dots", method="vae", epsilon=20, epochs=1, rows=2).release()
    assert (release.label.release, release.label.total.epsilon, len(release.to_dicts())) == (1, 20, 2)


READERS = {
    "whole/dither.toml": lambda home: dither.open(home / "whole"),
    "whole/dither.ledger": lambda home: dither.open(home / "whole"),
    "whole/.dither/answers/1/index.json": lambda home: dither.open(home / "whole").recall(1),
    "whole/.dither/streams/3/1/step.json": lambda home: dither.open(home / "whole").stream("running").step(),
    "label.json": lambda home: read_label(json.loads((home / "label.json").read_text(encoding="utf-8"))),
    "model.json": lambda home: dither.sample(home / "model.json"),
}


@pytest.mark.parametrize("name", READERS)
def test_a_newer_format_is_refused(home, name):
    path = home / name
    if path.suffix == ".ledger":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        path.write_bytes(re.sub(rb'(format"?\s*[:=]\s*)\d+', rb"\g<1>99", path.read_bytes(), count=1))
    before = path.read_bytes()
    with pytest.raises(DitherError, match=r"format 99.*Upgrade Dither"):
        READERS[name](home)
    assert path.read_bytes() == before
