"""`dither hierarchy`, from files to tables that add up."""

import json

import numpy as np
import pandas as pd
import pytest
from support import assert_neighbours, cli, edit, hierarchy, project_of, run, spent

import dither
from dither import InputError
from dither._internal.audit.replay import Recording
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.hierarchy import plan as planning
from dither._internal.kinds.hierarchy import tables

AREAS = pd.DataFrame(
    {"state": ["01", "01", "01", "02", "02", "10"], "county": ["001", "003", "005", "001", "007", "009"]}
)
DECLARED = {"sex": {"values": ["f", "m"]}, "age": {"bounds": [0, 3]}}
KEYS = ["state", "county", "sex", "age"]


def people(count=3000, seed=0):
    """The last county is empty."""
    rng = np.random.default_rng(seed)
    rows = AREAS.iloc[rng.choice(5, count, p=[0.5, 0.3, 0.1, 0.09, 0.01])].reset_index(drop=True)
    return rows.assign(sex=rng.choice(["f", "m"], count), age=rng.integers(0, 4, count))


def planned(project, **options):
    cost = {} if "rho" in options else {"epsilon": 1}
    defaults = {"levels": "state,county", "by": "sex,age", "geography": AREAS}
    return hierarchy(project, "t", **defaults | cost | options)


def released(project, seed=0, **options):
    told = []
    release = planned(project, **options).release(seed=seed, yes=True, notify=lambda *note: told.append(note))
    return release, told


def leaves(counts):
    return counts[counts.county.notna()]


def assert_adds_up(counts, by=("sex", "age")):
    assert counts["count"].dtype == np.int64
    assert counts["count"].min() >= 0
    depth = counts[["state", "county"]].notna().sum(axis=1)
    for level, keys in enumerate([[], ["state"]]):
        parents, children = (
            counts[depth == d].assign(all=0).groupby(["all", *keys, *by], dropna=False)["count"].sum()
            for d in (level, level + 1)
        )
        pd.testing.assert_series_equal(parents, children)


def nonzero(counts, keys=KEYS):
    return {tuple(row[:-1]): row[-1] for row in leaves(counts)[[*keys, "count"]].to_numpy() if row[-1]}


@pytest.fixture
def project(tmp_path):
    return project_of(tmp_path, people(), DECLARED, epsilon=10**6)


@pytest.fixture(scope="module")
def unspent(tmp_path_factory):
    return project_of(tmp_path_factory.mktemp("unspent"), people(), DECLARED)


@pytest.mark.slow
def test_the_command_after_a_plain_init(tmp_path):
    people().to_csv(tmp_path / "people.csv", index=False)
    AREAS.to_csv(tmp_path / "areas.csv", index=False)
    project = dither.init(tmp_path / "people.csv", row_unit=True, epsilon=3, project=tmp_path)
    command = [
        "hierarchy",
        "people",
        "--levels",
        "State,county",
        "--by",
        "sex,age",
        "--geography",
        "areas.csv",
    ]
    command += ["--epsilon", 3]
    refused = cli(*command, "-o", "areas.csv", cwd=tmp_path)
    assert (refused.returncode, spent(project)) == (2, 0)
    assert "among this command's inputs" in refused.stderr
    assert cli(*command, "-o", "counts.csv", cwd=tmp_path).returncode == 0
    assert cli(*command, "--intervals", cwd=tmp_path).stdout.split()[0].endswith("count,count_low,count_high")
    counts = pd.read_csv(tmp_path / "counts.csv", dtype={"state": str, "county": str})
    assert list(counts) == [*KEYS, "count"]
    assert len(counts) == (1 + 3 + 6) * 8
    assert set(counts.county.dropna()) == set(AREAS.county)
    assert_adds_up(counts)

    again = cli(*command, "-o", "again.csv", "--microdata", "m.csv", "--measurements", "n.json", cwd=tmp_path)
    assert "stored answer" in again.stderr
    assert (tmp_path / "again.csv").read_text() == (tmp_path / "counts.csv").read_text()
    rows = pd.read_csv(tmp_path / "m.csv", dtype={"state": str, "county": str})
    assert rows.value_counts().to_dict() == nonzero(counts)
    assert list(json.loads((tmp_path / "n.json").read_text())[0]) == [*KEYS, "measured", "count", "deviation"]
    assert spent(project) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("declared", "budget", "unit"),
    [(DECLARED, {"rho": 10**5}, None), (DECLARED, {"epsilon": 10**4}, "u"), (None, {"rho": 10**5}, "u")],
)
def test_with_next_to_no_noise_the_counts_are_true(tmp_path, declared, budget, unit):
    rows = people(600).assign(u=np.arange(600) // 3)
    release, _ = released(project_of(tmp_path, rows, declared, unit=unit, **budget), **budget)
    assert_adds_up(release.to_pandas())
    assert nonzero(release.to_pandas()) == rows[KEYS].value_counts().to_dict()
    assert bool(release.label.guarantee.loss.delta) == (not declared)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "epsilon", "invariant", "by"),
    [(0, "1e-6", None, KEYS[2:]), (0, "1", "county", ["age"]), (40, "1e-6", "state", KEYS[2:])],
)
def test_any_data_and_budget_give_tables_that_add_up(tmp_path, count, epsilon, invariant, by):
    project = project_of(
        tmp_path, people(40).assign(u=np.arange(40) // 7), {"sex": DECLARED["sex"]}, unit="u"
    )
    people(40).assign(u=1)[:count].to_parquet(tmp_path / "t.parquet")
    assert_adds_up(released(project, epsilon=epsilon, invariant=invariant, by=by)[0].to_pandas(), by)


def test_without_columns_each_area_has_one_count(project):
    counts = released(project, by=(), epsilon=1000)[0].to_pandas()
    assert_adds_up(counts, ())
    assert (len(counts), counts["count"][0]) == (10, 3000)


@pytest.mark.slow
@pytest.mark.parametrize("shares", [(), "1,400,400"])
def test_missing_and_rare_values_share_an_empty_category(tmp_path, shares):
    rows = people()
    rows.loc[:299, "sex"], rows.loc[300, "sex"] = None, "only me"
    counts = released(project_of(tmp_path, rows), epsilon=20, shares=shares)[0].to_pandas()
    assert set(counts.sex.dropna()) == {"f", "m"}
    assert counts.age.notna().all()
    assert counts[counts.state.isna() & counts.sex.isna()]["count"].sum() == pytest.approx(301, abs=3)
    assert_adds_up(counts)


def test_columns_of_every_type(tmp_path):
    odd = np.arange(3000) % 2
    rows = people().assign(
        yes=odd == 1, day=(np.datetime64("2025-01-01") + odd).astype(object), big=2**62 + odd, x=odd / 4
    )
    by = ["yes", "day", "big", "x"]
    release, _ = released(project_of(tmp_path, rows), by=by, epsilon=1000)
    top = {tuple(row[c] for c in by): row["count"] for row in release.to_dicts()[:16] if row["count"]}
    assert top == rows[by].value_counts().to_dict()


@pytest.mark.slow
def test_only_the_commonest_values_are_kept_when_the_tables_would_be_too_large(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "MAX_COUNTS", 30)
    rows = people().assign(age=np.repeat([1, 2, 3, 4], [400, 1200, 500, 900]))
    release, _ = released(project_of(tmp_path, rows), by="age", epsilon=1000)
    assert {row["age"]: row["count"] for row in release.to_dicts()[:3]} == {2: 1200, 4: 900, None: 900}
    monkeypatch.setattr(planning, "MAX_COUNTS", 40)
    release, _ = released(project_of(tmp_path / "fits", rows, epsilon=1000), by="age", epsilon=1000)
    assert [row["age"] for row in release.to_dicts()[:4]] == [1, 2, 3, 4]


def test_large_units_are_scaled_down_and_the_label_says_so(tmp_path):
    rows = people(9000).assign(u=np.minimum(np.arange(9000) // 2, 4000))
    release, _ = released(project_of(tmp_path, rows, DECLARED, unit="u"))
    assert release.to_pandas()["count"][:8].sum() == pytest.approx(8000, abs=150)
    assert "at most 2 rows" in " ".join(release.label.notes)


# The geography


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(int, str), (str, int), (float, str), (lambda code: str(int(code)), str)],
    ids=["numbers in the table", "numbers in the geography", "floats", "zeros lost"],
)
def test_codes_match_however_they_are_typed(tmp_path, ours, theirs):
    rows = people(200)
    project = project_of(tmp_path, rows.assign(**{level: rows[level].map(ours) for level in AREAS}), DECLARED)
    AREAS.map(theirs).to_csv(tmp_path / "areas.csv", index=False)
    release, told = released(project, geography=tmp_path / "areas.csv", epsilon=1000)
    expected = rows.assign(**{level: rows[level].map(theirs) for level in AREAS})
    assert nonzero(release.to_pandas()) == expected.value_counts().to_dict()
    assert not told


def test_codes_that_differ_only_in_zeros_stay_apart(tmp_path):
    areas = pd.DataFrame({"state": ["a", "a", "=b"], "county": ["1", "01", "it's {}"]})
    project = project_of(tmp_path, {"county": ["1", "01", "01", "it's {}"]})
    counts = released(project, geography=areas, by=(), epsilon=1000)[0].to_pandas()
    assert nonzero(counts, KEYS[:2]) == {("a", "1"): 1, ("a", "01"): 2, ("=b", "it's {}"): 1}


def test_rows_outside_are_left_out_and_only_the_steward_hears(tmp_path):
    rows = people()
    rows.loc[:399, "county"], rows.loc[400:436, "state"] = "999", None
    release, told = released(project_of(tmp_path, rows, DECLARED), epsilon=1000)
    assert release.to_pandas()["count"][:8].sum() == 3000 - 437
    assert [(text[:17], serious) for text, serious in told] == [("437 of 3,000 rows", True)]
    assert "437" not in release.label.to_json().replace(release.label.date, "")


@pytest.mark.slow
def test_the_geographys_contents_name_the_request(project):
    planned(project, shares="2,2,2").release()
    untidy = pd.concat([AREAS[::-1], AREAS]).assign(name="x")
    assert planned(project, geography=untidy, shares=[1, 1, 1], microdata=True).release().reused
    for change in ({"geography": AREAS[:5]}, {"shares": "1,1,2"}, {"invariant": "total"}, {"by": "sex"}):
        assert not project._gate().standing(planned(project, **{"shares": "1,1,1"} | change)._plan).paid


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"geography": AREAS[:0]}, "lists no areas"),
        ({"geography": AREAS.assign(state=[None, *"abcde"])}, "a row with no state: ' > 001'"),
        (
            {"geography": AREAS.rename(columns={"state": "land"}), "levels": "land,county"},
            "cannot tell apart",
        ),
        ({"geography": AREAS[["county"]]}, "no column 'state' in geography"),
        ({"geography": "nowhere.csv"}, "does not exist"),
        ({"levels": "state,countie"}, "Did you mean 'county'"),
        ({"levels": ""}, "1 to 10 levels"),
        ({"by": "sex,county"}, "two columns named 'county'"),
        ({"by": "sx"}, "Did you mean 'sex'"),
        ({"shares": "1,1"}, "takes 3 numbers"),
        ({"shares": "1,0,1"}, "takes 3 numbers"),
        ({"shares": "1,nan,1"}, "takes 3 numbers"),
        ({"shares": "1,1e999,x"}, "takes 3 numbers"),
        ({"invariant": "nation"}, "Choose from: total, state, county"),
        ({"invariant": "county", "by": ()}, "nothing protected"),
        ({"levels": "county", "by": "state", "delta": 0}, "needs a delta above 0"),
    ],
)
def test_bad_requests_cost_nothing(unspent, options, message):
    with pytest.raises(InputError, match=message):
        planned(unspent, **options)
    assert spent(unspent) == 0


def test_what_would_expose_units_or_pass_a_limit_is_refused(tmp_path, monkeypatch):
    rows = people(50).assign(u=range(50), wide=1, wider=1)
    project = project_of(
        tmp_path, rows, {name: {"bounds": [1, 1000]} for name in ("wide", "wider")}, unit="u"
    )
    with pytest.raises(InputError, match="holds a private table"):
        planned(project, geography=tmp_path / "t.parquet")
    with pytest.raises(InputError, match="names units"):
        planned(project, by="u")
    with pytest.raises(InputError, match="which is the limit"):
        planned(project, by="wide,wider,sex")
    monkeypatch.setattr(tables, "MAX_ROWS", 10)
    with pytest.raises(InputError, match="ask again without microdata"):
        planned(project, by=(), epsilon=100, microdata=True).release()
    assert planned(project, by=(), epsilon=100).release().reused


# Privacy and accuracy


def test_one_unit_moves_each_measurement_by_its_sensitivity_at_most(tmp_path):
    rows = people().assign(u=np.arange(3000) // 2)
    project = project_of(tmp_path, rows, {"age": DECLARED["age"]}, unit="u")
    hostile = pd.concat([rows, people(500, seed=1).assign(u=-1, sex=["f", "mine"] * 250)], ignore_index=True)
    moved = assert_neighbours(planned(project, epsilon=5), lambda: hostile.to_parquet(tmp_path / "t.parquet"))
    assert 0.9 < moved <= 1


@pytest.mark.slow
@pytest.mark.parametrize("budget", [{"epsilon": 1}, {"rho": 1}], ids=str)
def test_with_invariants_a_replacement_loses_the_charge_and_no_more(tmp_path, budget):
    rows = people()
    rows.loc[0] = ["01", "001", "f", 0]
    project = project_of(tmp_path, rows, DECLARED, **budget)
    plan = planned(project, invariant="state", **budget)
    before = Recording.of(plan._plan, plan._gate.warehouse, 0)
    rows.loc[0] = ["01", "003", "m", 1]
    rows.to_parquet(tmp_path / "t.parquet")
    assert {finding.kind for finding in before.replay(plan._gate.warehouse).findings} == {"sensitivity"}
    loss = 0
    for old, new in zip(before._tape, Recording.of(plan._plan, plan._gate.warehouse, 0)._tape, strict=True):
        change, noise = np.abs(old.reading - new.reading), old.output.noise
        loss += (
            change.sum() / noise.scale if "epsilon" in budget else (change**2).sum() / (2 * noise.variance)
        )
    assert 0.9 < loss <= 1


@pytest.mark.slow
def test_invariants_are_exact_and_labelled_without_their_figures(project):
    release, told = released(project, invariant="state", epsilon=0.1)
    counts, truth = release.to_pandas(), people().state.value_counts().to_dict()
    assert leaves(counts).groupby("state")["count"].sum().to_dict() == truth | {"10": 0}
    assert release.label.invariants == ["the number of rows of t in each state, and so in every larger area"]
    assert planned(project, invariant="state").label.invariants == release.label.invariants
    assert str(truth["01"]) not in release.label.to_json().replace(release.label.date, "")
    assert [serious for _, serious in told] == [True]


def test_shares_divide_the_budget(project):
    release, _ = released(project, shares="1,1,2")
    costs = [float(step.cost.split()[1]) for step in release.label.mechanisms]
    assert costs == pytest.approx([0.25, 0.25, 0.5])


def test_measurements_are_unbiased_with_the_stated_deviation(tmp_path):
    areas = pd.DataFrame({"state": np.arange(60) // 6, "county": np.arange(60)})
    rng = np.random.default_rng(0)
    rows = areas.sample(9000, replace=True, random_state=0).assign(
        sex=rng.integers(0, 12, 9000), age=rng.integers(0, 15, 9000)
    )
    project = project_of(tmp_path, rows, {"sex": {"bounds": [0, 11]}, "age": {"bounds": [0, 14]}}, rho=1)
    found = released(project, geography=areas, rho=0.1, measurements=True)[0].to_pandas("measurements")
    assert set(found.measured) == {"total", "sex", "age", "sex,age"}
    for title, table in leaves(found).groupby("measured"):
        keys = ["county", *title.split(",")] if title != "total" else ["county"]
        truth = table[keys].merge(rows[keys].value_counts().reset_index(), how="left")["count"].fillna(0)
        errors = (table["count"].to_numpy() - truth) / table.deviation.to_numpy()
        assert abs(errors.mean()) < 4 / len(errors) ** 0.5
        assert abs(errors.std() - 1) < 3 / len(errors) ** 0.5


@pytest.mark.slow
def test_the_top_beats_noise_on_the_leaves_and_margins_hold(tmp_path):
    areas = pd.DataFrame({"state": np.arange(24) // 4, "county": np.arange(24)})
    rows = areas.merge(pd.DataFrame({"age": np.arange(1500) % 30}), how="cross")
    plan = planned(project_of(tmp_path, rows, {"age": {"bounds": [0, 29]}}), geography=areas, by="age")
    outcomes = [run(plan, Meter(plan.cost, SeededSource(seed))) for seed in range(8)]
    counts = np.array([outcome.answers["counts"].with_intervals["count"].data for outcome in outcomes])
    levels = np.split(counts, [30, 7 * 30], axis=1)
    errors = [level - 50 * size for level, size in zip(levels, (24, 4, 1), strict=True)]
    on_leaves_alone = (24 * 1.84) ** 0.5  # the variance of geometric noise at epsilon 1
    assert np.sqrt(np.mean(errors[0] ** 2)) < 0.7 * on_leaves_alone
    for error, expected in zip(errors, plan.label.accuracy, strict=True):
        assert np.mean(np.abs(error) <= expected.margin) > 0.9 > np.mean(np.abs(error) <= expected.margin / 2)


@pytest.mark.slow
def test_an_invariant_limits_what_every_label_promises_and_no_policy_allows_one(project):
    earlier = project.query("SELECT COUNT(*) FROM t", epsilon=0.1).release().label
    exact = released(project, invariant="state", epsilon=0.1)[0].label
    now = project.label(earlier.release)
    assert earlier.risk.best_guess < 1 == now.risk.best_guess and now.invariants == exact.invariants
    assert "exact-invariants" in [finding.id for finding in project.check(data=False).findings]
    (project.folder / "policy.toml").write_text("limits = [{ epsilon = 1000 }]")
    edit(project, lambda document: document["budget"].update(policy="policy.toml"))
    with pytest.raises(dither.BudgetError, match="no policy allows"):
        released(project, invariant="total", epsilon=0.1)


def test_a_geography_that_matches_no_row_costs_nothing(unspent):
    with pytest.raises(InputError, match=r"no row of t matches.*county = 'c001'"):
        planned(unspent, geography=AREAS.assign(county="c" + AREAS.county)).release()
    assert spent(unspent) == 0
