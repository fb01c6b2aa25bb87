"""Whole databases, and tables with histories."""

import json
import sqlite3
from contextlib import closing
from datetime import date

import numpy as np
import pandas as pd
import pytest
from support import cli, edit, project_of, spent

import dither
from dither import InputError

from .clinic import clinic_project, make_clinic

REAL = make_clinic()


def frames(tables):
    return {name: tables.to_pandas(name) for name in tables.names} | {"wards": REAL["wards"]}


def in_full(tables):
    """Each visit with its patient, ward and survey."""
    visits = tables["visits"].merge(tables["patients"], on="patient").merge(tables["survey"], how="left")
    visits = visits.merge(tables["wards"], on="ward", suffixes=("", "_of_ward"))
    return visits.assign(day=pd.to_datetime(visits.day), joined=pd.to_datetime(visits.joined))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    project = clinic_project(tmp_path_factory.mktemp("clinic"), REAL)
    release = project.synth(all=True, order="visits.day", epsilon=12, delta="1e-6").release(seed=0)
    release.save_model(project.folder / "model.json")
    return project, release, frames(release)


def assert_it_joins(copy):
    patients, survey, visits, tests = (copy[name] for name in ("patients", "survey", "visits", "tests"))
    assert patients.patient.is_unique and survey.patient.is_unique and visits.visit_id.is_unique
    assert survey.patient.isin(patients.patient).all() and visits.patient.isin(patients.patient).all()
    assert tests.visit_id.isin(visits.visit_id).all() and visits.ward.isin(REAL["wards"].ward).all()
    assert (tests.line == tests.groupby("visit_id").cumcount() + 1).all()


@pytest.mark.slow
def test_one_charge_gives_tables_that_join_and_links_that_hold(made):
    project, release, copy = made
    assert spent(project) == 12 and release.names == ["patients", "survey", "visits", "tests"]
    assert_it_joins(copy)
    for name in release.names:
        assert list(copy[name]) == list(REAL[name])
        assert len(copy[name]) == pytest.approx(len(REAL[name]), rel=0.06)

    def figures(tables):
        visits, patients = in_full(tables), tables["patients"]
        counts = visits.groupby("patient").size().reindex(patients.patient, fill_value=0).to_numpy()
        tests = tables["tests"].merge(visits, on="visit_id")
        return [
            *(counts[patients.frail == frail].mean() / 5 for frail in (True, False)),
            (counts == 0).mean(),
            *(visits.groupby("frail").cost.mean() / 500),
            *(visits.groupby("kind").cost.mean() / 500),  # a public column
            *tests.groupby("frail").high.mean(),  # a grandparent's
            *visits.groupby("smokes").cough.mean(),  # one of a table beside it
        ]

    assert figures(copy) == pytest.approx(figures(REAL), abs=0.06)
    dealt = {
        **REAL,
        "visits": REAL["visits"].assign(patient=REAL["visits"].patient.sample(frac=1).to_numpy()),
    }
    assert figures(dealt) != pytest.approx(figures(REAL), abs=0.06)

    visits = in_full(copy)
    tests = copy["tests"].merge(visits, on="visit_id", suffixes=("_of_test", ""))
    assert (visits.town == visits.town_of_ward).all() and (tests.town == tests.town_of_test).all()
    assert (visits.day >= visits.joined).all()
    assert (pd.to_datetime(tests.ready) - tests.day).dt.days.between(0, 7).all()
    notes = " ".join(release.label.notes)
    assert "day is never before patients.joined" in notes and "town equals patients.town" in notes
    assert "\0" not in json.dumps(release.label.to_dict(), ensure_ascii=False).replace("\\u0000", "\0")


@pytest.mark.slow
def test_histories_keep_their_starts_gaps_and_habits(made):
    def figures(tables):
        visits = in_full(tables).sort_values(["patient", "day"])
        by = visits.groupby("patient")
        gaps, wait = by.day.diff().dt.days.dropna(), (by.day.min() - by.joined.min()).dt.days
        lags = [visits.pressure.corr(by.pressure.shift(lag)) for lag in (1, 3)]
        return np.array(
            [gaps.median() / 50, (gaps > 50).mean(), wait.median() / 100, *lags, (by.age.diff() < 0).mean()]
        )

    copy = made[2]
    assert copy["visits"].groupby("patient").day.apply(lambda days: days.is_monotonic_increasing).all()
    ours, theirs = figures(copy), figures(REAL)
    assert ours[:3] == pytest.approx(theirs[:3], abs=0.1) and ours[5] == 0
    # A chain that knew only the row before would keep the cube of the first correlation at the third.
    assert 0.45 < ours[3] < theirs[3] + 0.05 and ours[4] > ours[3] ** 3 + 0.12


@pytest.mark.slow
def test_a_database_file_has_its_keys_and_the_verdict_is_not_against_it(made):
    project, release, _ = made
    release.write(project.folder / "copy.sqlite")
    with closing(sqlite3.connect(project.folder / "copy.sqlite")) as database:
        declared = {
            (name, key[2])
            for name in release.names
            for key in database.execute(f"PRAGMA foreign_key_list({name})")
        }
        assert database.execute("PRAGMA foreign_key_check").fetchall() == []
    assert declared == {
        ("survey", "patients"),
        ("visits", "patients"),
        ("visits", "wards"),
        ("tests", "visits"),
    }
    scores = project.evaluate(synthetic=project.folder / "copy.sqlite", all=True)
    assert scores["verdict"] != "not fit", scores["findings"]


@pytest.mark.slow
def test_a_saved_model_gives_other_sizes_conditions_and_copies(made):
    model = made[0].folder / "model.json"
    for rows in (7, 9000):
        copy = frames(dither.sample(model, rows=rows))
        assert len(copy["patients"]) == rows
        assert_it_joins(copy)
    assert len(copy["tests"]) == pytest.approx(3 * len(REAL["tests"]), rel=0.08)

    some = frames(dither.sample(model, where="visits.cost > 350", rows=300))
    assert_it_joins(some)
    dearest = some["visits"].groupby("patient").cost.max()
    assert len(some["patients"]) == len(dearest) == 300 and dearest.min() > 350 > some["visits"].cost.min()

    copies = dither.sample(model, copies=2, rows=50)
    assert copies.names[3:5] == ["1/tests", "2/patients"]
    for where, message in (("cost > 1 AND frail", "No table has all"), ("patient = 1", "made up")):
        with pytest.raises(InputError, match=message):
            dither.sample(model, where=where)


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model["tables"].reverse(),
        lambda model: model["tables"][2]["terms"][0].update(given="nothing"),
        lambda model: model["tables"][2]["terms"][0]["counts"][0].pop(),
        lambda model: model["tables"][2]["lookups"][0]["popularity"].pop(),
        lambda model: model["public"].clear(),
        lambda model: model["tables"][3]["inherited"].clear(),
    ],
)
def test_a_damaged_model_is_refused(made, tmp_path, damage):
    content = json.loads((made[0].folder / "model.json").read_text("utf-8"))
    damage(content)
    (tmp_path / "model.json").write_text(json.dumps(content), "utf-8")
    with pytest.raises(InputError, match="not a model that Dither saved"):
        dither.sample(tmp_path / "model.json")


@pytest.mark.slow
def test_the_command_shows_keys_writes_a_folder_and_repeats_for_free(tmp_path):
    tables = {name: rows for name, rows in make_clinic(600).items() if name in ("survey", "visits", "wards")}
    project = clinic_project(tmp_path, tables)  # no table has all the patients
    command = [
        "synth",
        "--all",
        "--order",
        "day",
        "--columns",
        "visits.day,cost",
        "--epsilon",
        20,
        "-o",
        "copy/",
    ]
    first = cli(*command, cwd=tmp_path)
    assert first.returncode == 0 and "survey: key patient" in first.stderr
    survey, visits = (pd.read_csv(tmp_path / "copy" / f"{name}.csv") for name in ("survey", "visits"))
    assert list(visits) == ["visit_id", "patient", "day", "cost"] and survey.patient.is_unique
    assert 0.3 < visits.patient.drop_duplicates().isin(survey.patient).mean() < 0.7
    again = cli(*command, "--rows", 40, cwd=tmp_path)
    assert again.returncode == 0 and spent(project) == 20
    assert pd.read_csv(tmp_path / "copy" / "visits.csv").patient.max() <= 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name one table"),
        ({"table": "visits", "all": True}, "Name one table"),
        ({"all": True, "order": "visits.dya"}, "no column 'visits.dya'"),
        ({"all": True, "order": "visits.day,visits.cost"}, "in order of one column"),
        ({"all": True, "order": "visit_id"}, "is a key"),
        ({"all": True, "drop": "visit_id"}, "joins two tables"),
        ({"all": True, "weight": "cost"}, "--weight and error limits"),
        ({"all": True, "preserve": ["cost,frail"]}, "columns of one table"),
        ({"all": True, "kind": "graph"}, "no option 'all'"),
        ({"table": "visits", "order": "cough"}, "takes a number, a date or a timestamp"),
    ],
)
def test_a_bad_request_costs_nothing(small, options, message):
    before = spent(small)
    with pytest.raises(InputError, match=message):
        small.synth(epsilon=1, **options).release()
    assert spent(small) == before


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return clinic_project(tmp_path_factory.mktemp("small"), make_clinic(200))


@pytest.mark.slow
@pytest.mark.parametrize(("count", "epsilon"), [(3, 1), (200, 0.05), (60, 100)])
def test_too_little_data_or_budget_still_gives_tables_that_join(tmp_path, count, epsilon):
    project = clinic_project(tmp_path, make_clinic(count))
    release = project.synth(all=True, order="visits.day", epsilon=epsilon, rows=20).release(seed=1, yes=True)
    copy = frames(release)
    assert copy["visits"].visit_id.is_unique and copy["tests"].visit_id.isin(copy["visits"].visit_id).all()


@pytest.mark.slow
def test_a_declared_time_gives_a_history_whose_weekly_gaps_and_baskets_stay(tmp_path):
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(2500), rng.integers(1, 9, 2500))
    week = pd.Series(rng.choice([1, 2], person.size, p=[0.8, 0.2])).groupby(person).cumsum().to_numpy()
    day = np.datetime64("2024-01-01") + rng.integers(0, 200, 2500)[person] + 7 * week
    shop = rng.integers(0, 30, person.size)
    for i in np.flatnonzero((rng.random(person.size) < 0.7) & (np.diff(person, prepend=-1) == 0)):
        shop[i] = shop[i - 1]
    rows = {"u": person, "day": day.astype(object), "shop": [f"s{i}" for i in shop]}
    project = project_of(tmp_path, rows, unit="u", time="day")
    copy = project.synth("t", epsilon=8, rows=9000).release(seed=0).to_pandas()
    by = copy.groupby("u")
    gaps = by.day.diff().dt.days.dropna()
    assert (
        len(copy) == 9000
        and gaps.isin([7, 14]).mean() > 0.95
        and (gaps == 7).mean() == pytest.approx(0.8, abs=0.05)
    )
    assert (copy.shop == by.shop.shift())[gaps.index].mean() == pytest.approx(0.71, abs=0.05)


@pytest.mark.slow
def test_references_to_other_private_rows_join_within_a_unit(tmp_path):
    tables = {name: rows for name, rows in make_clinic(600).items() if name != "tests"}
    visits = tables["visits"]
    first = visits.groupby("patient").visit_id.first()
    tables["patients"] = tables["patients"].assign(best=tables["patients"].patient.map(first).astype("Int64"))
    project = clinic_project(tmp_path, tables)
    reference = {"column": "best", "table": "visits", "key": "visit_id", "optional": True}
    edit(
        project, lambda document: document["tables"]["patients"].update(key="patient", references=[reference])
    )
    copy = frames(project.synth(all=True, columns="best,cost", epsilon=50).release(seed=0))
    pointing = copy["patients"].dropna().merge(copy["visits"], left_on="best", right_on="visit_id")
    assert len(pointing) == copy["patients"].best.count() == pytest.approx(len(first), rel=0.1)
    assert (pointing.patient_x == pointing.patient_y).mean() > 0.9


@pytest.mark.slow
def test_a_year_in_a_public_key_orders_careers_and_totals_are_worked_out(tmp_path):
    rng = np.random.default_rng(0)
    debut, seasons = rng.integers(1950, 2010, 3000), rng.integers(1, 7, 3000)
    player = np.repeat(np.arange(3000), seasons)
    games = pd.DataFrame(
        {"player": player, "year": debut[player] + pd.Series(player).groupby(player).cumcount()}
    )
    games["team"] = np.array([f"T{i}" for i in range(12)])[rng.integers(0, 12, 3000)[player]]
    games["goals"] = rng.integers(0, 30, player.size)
    tables = {
        "players": pd.DataFrame(
            {
                "player": np.arange(3000),
                "debut": [date(year, 4, 1 + year % 20) for year in debut],
                "seasons": seasons,
                "career": games.groupby("player").goals.sum(),
            }
        ),
        "games": games,
        "teams": pd.DataFrame(
            [(year, f"T{i}") for year in range(1800, 2030) for i in range(12)], columns=["year", "team"]
        ),
    }
    for name, rows in tables.items():
        rows.to_parquet(tmp_path / f"{name}.parquet", index=False)
    players, *others, teams = (tmp_path / f"{name}.parquet" for name in tables)
    project = dither.init(
        [players, *others], unit="player", public=[teams], epsilon=20, delta="1e-6", project=tmp_path
    )
    release = project.synth(all=True, epsilon=20).release(seed=0)
    players, by = (
        release.to_pandas("players").set_index("player"),
        release.to_pandas("games").groupby("player"),
    )
    assert (players.seasons == by.size()).all() and (players.career == by.goals.sum()).all()
    assert (by.year.min() == players.debut.dt.year).mean() > 0.97 and (
        by.year.diff().dropna() == 1
    ).mean() > 0.97
    assert (by.team.nunique() == 1).mean() > 0.9 and by.size().mean() == pytest.approx(3.5, abs=0.15)


@pytest.mark.slow
def test_unused_public_keys_stay_unused_and_a_copy_that_has_them_is_faulted(tmp_path):
    rng = np.random.default_rng(0)
    ports = pd.DataFrame({"code": [f"P{i:03}" for i in range(900)], "height": rng.integers(0, 3000, 900)})
    trips = pd.DataFrame({"u": np.arange(9000) // 3, "port": rng.choice(ports.code[:15], 9000)})
    project = project_of(tmp_path, trips, unit="u")
    ports.to_parquet(tmp_path / "ports.parquet")
    project.add(tmp_path / "ports.parquet", public=True)
    copy = project.synth(all=True, epsilon=2).release(seed=0).to_pandas()
    assert copy.port.isin(trips.port).mean() > 0.97
    for rows, is_faulted in (
        (copy[copy.port.isin(trips.port)], False),
        (copy.assign(port=rng.choice(ports.code, len(copy))), True),
    ):
        findings = project.evaluate(synthetic={"t": rows}, all=True)["findings"]
        assert any("no real row does" in each["message"] for each in findings) == is_faulted


@pytest.mark.slow
@pytest.mark.parametrize("column", ["when", "size"])
def test_the_largest_numbers_do_not_lose_the_release(tmp_path, column):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"u": np.arange(3000) // 4, "when": rng.random(3000), "size": rng.random(3000)})
    rows[column] = rng.choice([-1.7e308, 1.5, 1.7e308], 3000)
    plan = project_of(tmp_path, rows, unit="u").synth("t", order="when", epsilon=50, rows=10)
    assert len(plan.release(seed=0).to_dicts()) == 10


@pytest.mark.slow
def test_a_count_that_is_only_noise_writes_few_rows(small):
    for seed in range(3):
        release = small.synth(all=True, columns="frail,cough,high", epsilon="1e-5").release(
            seed=seed, yes=True
        )
        assert max(len(release.to_dicts(name)) for name in release.names) < 20_000


@pytest.mark.slow
def test_baskets_survive_where_few_units_have_very_many_rows(tmp_path):
    rng = np.random.default_rng(0)
    owner = np.repeat(np.arange(1200), 12)
    when = np.datetime64("2024-01-01T00:00:00") + np.sort(rng.integers(0, 3 * 10**7, (1200, 12))).ravel()
    baskets = pd.DataFrame({"u": owner, "when": when, "basket_id": np.argsort(np.argsort(when)) + 10**9})
    project = project_of(tmp_path, baskets.loc[baskets.index.repeat(10)], unit="u")
    copy = project.synth("t", order="when", epsilon=2, rows=30_000).release(seed=0, yes=True).to_pandas()
    by = copy.groupby(["u", "basket_id"])
    assert by.size().mean() == pytest.approx(10, rel=0.3) and (by.when.nunique() == 1).mean() > 0.7
