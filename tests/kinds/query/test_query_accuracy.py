"""Seeded simulations of accuracy and of interval coverage."""

import re

import numpy as np
import pandas as pd
import pytest
from support import declare, edit, project_of, repeat, spent

import dither
from dither import InputError

AGGREGATES = {
    "n": ("COUNT(*)", lambda g: len(g)),
    "s": ("SUM(x)", lambda g: g.x.sum()),
    "a": ("AVG(x)", lambda g: g.x.mean()),
    "v": ("STDDEV(x)", lambda g: g.x.std()),
    "m": ("MEDIAN(x)", lambda g: g.x.median()),
    "d": ("COUNT(DISTINCT x)", lambda g: g.x.nunique()),
    "r": ("SUM(x) / COUNT(*)", lambda g: g.x.mean()),
}


def people(n=6000, groups=4, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"g": rng.choice(list("abcdefghij")[:groups], n), "x": rng.beta(2, 5, n) * 100})


def visits(units=5000, pages=300, seed=0):
    rng = np.random.default_rng(seed)
    unit = np.repeat(np.arange(units), np.ceil(rng.lognormal(1.5, 1, units)).astype(int))
    popularity = 1 / np.arange(1, pages + 1)
    page = rng.choice(pages, unit.size, p=popularity / popularity.sum())
    return pd.DataFrame({"u": unit, "page": page, "x": rng.lognormal(2, 1, unit.size)})


def answer(project, sql, **options):
    return project.query(sql, **{"epsilon": 1} | options).release(seed=0, yes=True)


@pytest.mark.slow
@pytest.mark.parametrize("cost", [{"epsilon": 2, "delta": 0}, {"rho": "0.05"}], ids=["laplace", "gaussian"])
def test_intervals_cover_95_percent(tmp_path, cost):
    frame = people(20_000, 10)
    declared = {"g": {"values": list("abcdefghij")}, "x": {"bounds": [0, 100]}}
    project = project_of(tmp_path, frame, declared, **({"rho": 1} if "rho" in cost else {}))
    columns = ", ".join(f"{sql} AS {name}" for name, (sql, _) in AGGREGATES.items())
    rows = pd.DataFrame(
        row
        for run in repeat(project.query(f"SELECT g, {columns} FROM t GROUP BY g", **cost), 60)
        for row in run
    )
    for name, (_, true_of) in AGGREGATES.items():
        truth = rows.g.map({key: true_of(group) for key, group in frame.groupby("g")})
        low, middle, high = (rows[name + end].astype(float) for end in ("_low", "", "_high"))
        # Of 600 intervals at exactly 95%, fewer than 92.3% cover about once in 500 seeds.
        assert (~(truth < low) & ~(truth > high)).mean() > 0.923, name
        assert (~(truth < (3 * middle + low) / 4) & ~(truth > (3 * middle + high) / 4)).mean() < 0.923, name


def test_intervals_cover_counts_that_only_just_pass_the_threshold(tmp_path):
    sizes = np.repeat(np.arange(8, 16), 600)
    project = project_of(tmp_path, {"k": np.repeat(np.arange(sizes.size), sizes) + 0.5})  # not a sequence
    rows = pd.DataFrame(
        answer(project, "SELECT k, COUNT(*) AS n FROM t GROUP BY k", delta="1e-7").to_dicts(intervals=True)
    )
    truth = sizes[rows.k.astype(int)]
    assert len(rows) > 50
    assert ((rows.n_low <= truth) & (truth <= rows.n_high)).mean() > 0.93
    assert (rows.n - (rows.n_high - rows.n) <= truth).mean() < 0.9  # a symmetric interval would not


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1e9, 0), (-1, 0), (0.1, 2013), (1, -1e7)])
def test_nothing_needs_declaring_at_any_scale(tmp_path, scale, shift):
    frame = people(20_000).assign(x=lambda f: f.x * scale + shift)
    (row,) = answer(
        project_of(tmp_path, frame), "SELECT AVG(x) AS a, MEDIAN(x) AS m, STDDEV(x) AS s FROM t", epsilon=2
    ).to_dicts()
    spread = frame.x.std()
    assert row == pytest.approx({"a": frame.x.mean(), "m": frame.x.median(), "s": spread}, abs=0.08 * spread)


def test_a_quantile_of_equal_values_and_one_other(tmp_path):
    project = project_of(tmp_path, {"i": [40] * 1500 + [99], "x": [0.0] * 1500 + [7.5]})
    assert answer(project, "SELECT MEDIAN(i) AS i, MEDIAN(x) AS x FROM t", epsilon=4).to_dicts() == [
        {"i": 40, "x": 0}
    ]


def test_a_few_huge_units_do_not_drown_the_rest_and_the_label_says_what_was_held_back(tmp_path):
    frame = visits(20_000)
    bots = pd.DataFrame({"u": np.repeat(-np.arange(1, 4), 30_000), "page": 0, "x": 1.0})
    release = answer(
        project_of(tmp_path, pd.concat([frame, bots]), unit="u"),
        "SELECT page::TEXT AS page, COUNT(*) AS n FROM t GROUP BY 1",
        delta="1e-7",
    )
    found, truth = release.to_pandas().astype({"page": int}).set_index("page").n, frame.page.value_counts()
    assert (found / truth - 1)[range(20)].abs().median() < 0.08
    outside = ~frame.page.isin(found.index)
    assert release.label.accuracy[0].held_back == pytest.approx(outside.sum(), rel=0.2)
    low, high = map(int, re.findall(r"(\d+)%", release.label.notes[0]))
    assert low <= 100 * outside.groupby(frame.u).mean().mean() <= high < low + 6


def test_top_k_over_an_unknown_domain(tmp_path):
    frame = visits(20_000)
    release = answer(
        project_of(tmp_path, frame, unit="u"),
        "SELECT page, COUNT(*) AS n FROM t GROUP BY 1 ORDER BY n DESC LIMIT 5",
        delta="1e-7",
    )
    assert [row["page"] for row in release.to_dicts()] == [0, 1, 2, 3, 4]
    assert "shortlist the top groups" in [step.purpose for step in release.label.mechanisms]


def test_set_union_in_rounds_finds_more_than_one_round(tmp_path, monkeypatch):
    plan = project_of(tmp_path, visits(8000, 2000), unit="u").query(
        "SELECT DISTINCT page FROM t", epsilon=3, delta="1e-7"
    )
    in_rounds = np.mean([len(rows) for rows in repeat(plan, 5)])
    monkeypatch.setattr("dither._internal.kinds.query.keys.round_shares", lambda section: [1])
    assert in_rounds > np.mean([len(rows) for rows in repeat(plan, 5)]) > 100


@pytest.mark.slow
def test_a_minimum_audience_holds_back_small_groups(tmp_path):
    frame = pd.DataFrame({"u": np.arange(1300).repeat(3), "g": np.repeat(["big", "mid"], [3000, 900])})
    project = project_of(tmp_path, frame, {"g": {"values": ["big", "mid", "none"]}}, unit="u")
    for audience, expected in ((None, ["big", "mid", "none"]), (100, ["big", "mid"]), (500, ["big"])):
        rows = answer(project, "SELECT g, COUNT(*) FROM t GROUP BY g", min_audience=audience).to_dicts()
        assert [row["g"] for row in rows] == expected


@pytest.mark.slow
def test_a_file_of_queries_has_less_noise_than_separate_charges(tmp_path):
    project = project_of(tmp_path, people())
    queries = [f"SELECT COUNT(*) AS n FROM t WHERE x > {i}" for i in range(40)]
    together = project.query(";".join(queries), epsilon=1, delta="1e-7").release(seed=0)
    alone = answer(project, queries[0], epsilon="0.025")
    assert together.label.accuracy[0].margin < 0.6 * alone.label.accuracy[0].margin
    assert (len(together.names), together.label.guarantee.epsilon) == (40, 1)


def test_measurements_are_shared_between_aggregates(tmp_path):
    project = project_of(tmp_path, people(), {"x": {"bounds": [0, 100]}})
    release = answer(
        project, "SELECT COUNT(x), SUM(x), AVG(x), SUM(x) / COUNT(x) FROM t; SELECT AVG(x) + 1 FROM t"
    )
    assert sum(step.uses for step in release.label.mechanisms if "measure" in step.purpose) == 2


def test_the_preview_matches_the_release_and_margin_finds_the_least_budget(tmp_path):
    project = project_of(tmp_path, people(), {"x": {"bounds": [0, 100]}, "g": {"values": list("abcd")}})
    sql = "SELECT g, SUM(x) AS s FROM t GROUP BY g"
    plan = project.query(sql, margin=500)
    assert float(plan.cost.amount) == pytest.approx(100 * np.log(20) / 500 / 0.88, rel=0.003)
    assert plan.release().label.accuracy[0].margin == pytest.approx(plan.label.accuracy[0].margin, rel=0.01)
    with pytest.raises(InputError, match=r"no margin for AVG\(x\)\. Set unit.population"):
        project.query("SELECT AVG(x) FROM t", margin=1)
    edit(project, lambda document: document["unit"].update(population=6000))
    assert project.query("SELECT AVG(x) FROM t", margin=1).label.accuracy[0].margin == pytest.approx(
        1, rel=0.01
    )


def test_a_hopeless_release_is_announced_before_the_charge(tmp_path):
    def stop(message, serious):
        if serious:
            raise InputError(message)

    project = project_of(tmp_path, visits(3000).assign(code=lambda f: np.arange(len(f))), unit="u")
    with pytest.raises(InputError, match=r"groups too small.*coarser groups"):
        project.query("SELECT code, COUNT(*) FROM t GROUP BY 1", epsilon=1).release(notify=stop)
    with pytest.raises(InputError, match="more than noise"):
        project.query("SELECT AVG(x) FROM t", epsilon="0.001").release(notify=stop)
    assert spent(project) == 0
    project.query("SELECT AVG(x) FROM t", epsilon=1).release(notify=stop)
    edit(project, lambda document: document["unit"].update(population=3000))
    assert "mostly noise" in str(project.query("SELECT AVG(x) FROM t", epsilon="0.001"))


@pytest.mark.slow
def test_a_profile_is_bought_once_and_reused(tmp_path):
    project = project_of(tmp_path, people(20_000))
    grouped, mean = "SELECT g, COUNT(*) AS n FROM t GROUP BY g", "SELECT AVG(x) AS a FROM t"
    assert project.query(mean, epsilon=1).label.accuracy[0].margin is None
    project.profile("t", epsilon=1).release(seed=0)  # which is not private, and so is never reused
    with pytest.raises(InputError, match="needs a delta"):
        project.query(grouped, epsilon=1, delta=0)
    facts = project.profile("t", epsilon=10).release().to_pandas().set_index("fact")
    assert facts.estimate["units"] == pytest.approx(20_000, rel=0.01)
    assert list(facts.value["key"]) == list("abcd")

    assert project.query(mean, epsilon=1).label.accuracy[0].margin < 0.1
    assert [step.purpose for step in answer(project, mean, epsilon="0.2").label.mechanisms] == [
        "measure counts",
        "choose size classes",
        "measure means",
    ]
    assert [row["g"] for row in answer(project, grouped, delta=0).to_dicts()] == list("abcd")
    assert len(answer(project, "SELECT DISTINCT g FROM t", delta=0).to_dicts()) == 4
    assert answer(project, "SELECT DISTINCT g FROM t WHERE g < 'c'").to_dicts() == [{"g": "a"}, {"g": "b"}]
    for test, keys in {
        "g <> 'b' AND x > 0": "acd",
        "upper(g) < 'C'": "ab",
        "g = 'a' OR x > 0": "abcd",
    }.items():
        narrowed = answer(project, grouped.replace("GROUP", f"WHERE {test} GROUP"), delta=0)
        assert [row["g"] for row in narrowed.to_dicts()] == list(keys)
    assert answer(project, grouped.replace("GROUP", "WHERE g > 'z' GROUP")).to_dicts() == []
    edit(project, lambda document: document["tables"]["t"].update(version=2))
    assert project.query(mean, epsilon=1).label.accuracy[0].margin is None


def test_equal_expressions_get_equal_noise(tmp_path):
    project = project_of(tmp_path, people().assign(y=lambda f: -f.x), {"x": {"bounds": [0, 100]}})
    declare(project, "t", "y", bounds=[-100, 0])
    sums = ["SUM(x + x)", "SUM(2 * x)", "SUM(2 * y)", "SUM(x - y)"]
    assert {answer(project, f"SELECT {value} FROM t").label.accuracy[0].margin for value in sums} == {681}


@pytest.mark.slow
def test_flight_counts(shared, tmp_path):
    flights = shared / "data" / "flights" / "flights.parquet"
    project = dither.init(flights, unit="tailnum", epsilon=3, delta=1e-7, project=tmp_path)
    truth = pd.read_parquet(flights).origin.value_counts().to_dict()
    plan = project.query(
        "SELECT origin, COUNT(*) AS n, AVG(dep_delay) AS delay FROM flights GROUP BY origin", epsilon=1
    )
    for rows in repeat(plan, 20):
        assert {row["origin"]: row["n"] for row in rows} == pytest.approx(truth, rel=0.15)
