"""Comparisons as a user makes them: figures, groups, refusals, the label and the command."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_neighbours, cli, declare, edit, project_of, spent

from dither import InputError

COLUMNS = ["group", "units", "mean", "difference", "difference_low", "difference_high", "p_value"]
NOISELESS = 10**4


def visits(units=3000):
    """Arms a and b, of which b spends 2 more on each visit; a tiny arm; and units with no arm."""
    rng = np.random.default_rng(0)
    arms = rng.choice(["a", "b", None], units, p=[0.45, 0.45, 0.1])
    arms[:3] = "tiny"
    user = np.repeat(np.arange(units), rng.integers(1, 5, units))
    spend = rng.normal(3, 5, user.size) + 2 * (arms[user] == "b")
    return pd.DataFrame(
        {
            "user": user - 500,
            "arm": arms[user],
            "spend": np.where(rng.random(user.size) < 0.2, np.nan, spend),
            "page views": rng.integers(1, 9, user.size),
            "device": rng.choice(["phone", "desk"], user.size),
        }
    )


ROWS = visits()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return project_of(tmp_path_factory.mktemp("visits"), ROWS, unit="user", epsilon=10**6, delta="1e-2")


def compared(project, *arguments, epsilon=NOISELESS, **options):
    release = project.compare("t", *arguments, epsilon=epsilon, **options).release(seed=0, yes=True)
    return {row["group"]: row for row in release.to_dicts()}, " ".join(release.label.notes)


@pytest.mark.parametrize(
    ("options", "figure"),
    [
        ({}, lambda rows: rows.size()),
        ({"value": "spend"}, lambda rows: rows.spend.sum(min_count=1)),
        ({"value": "spend", "statistic": "mean"}, lambda rows: rows.spend.mean()),
        ({"value": "spend > 9", "statistic": "rate"}, lambda rows: 1.0 * (rows.spend.max().dropna() > 9)),
        ({"value": "coalesce(spend, 0)", "cap": 10}, lambda rows: rows.spend.sum().clip(upper=10)),
        ({"value": "page views"}, lambda rows: rows["page views"].sum()),
        ({"value": "max(spend) - min(spend)"}, lambda rows: rows.spend.max() - rows.spend.min()),
    ],
)
def test_without_noise_it_is_welchs_test(project, options, figure):
    found, _ = compared(project, "arm", **options)
    a, b = (figure(ROWS[ROWS.arm == arm].groupby("user")).dropna() for arm in "ab")
    welch = stats.ttest_ind(b, a, equal_var=False)
    low, high = welch.confidence_interval()
    close = 0.03 * (high - low)
    assert (found["a"]["units"], found["b"]["units"]) == (a.size, b.size)
    assert [found[arm]["mean"] for arm in "ab"] == pytest.approx([a.mean(), b.mean()], abs=close / 10)
    assert [found["b"][name] for name in COLUMNS[3:6]] == pytest.approx(
        [(low + high) / 2, low, high], abs=close
    )
    assert found["b"]["p_value"] == pytest.approx(welch.pvalue, abs=0.02)
    assert [found["a"][name] for name in COLUMNS[3:]] == [None] * 4


def test_a_ratio_has_the_unit_as_its_cluster(project):
    found, notes = compared(project, "arm", "spend", per="page views")
    ratios, variance = {}, 0
    for arm in "ab":
        sums = ROWS[ROWS.arm == arm].groupby("user")[["spend", "page views"]].sum()
        over, under = sums.spend, sums["page views"]
        ratios[arm] = over.sum() / under.sum()
        variance += ((over - ratios[arm] * under) ** 2).sum() / under.sum() ** 2
    assert [found[arm]["mean"] for arm in "ab"] == pytest.approx(list(ratios.values()), rel=1e-3)
    assert found["b"]["difference_high"] - found["b"]["difference"] == pytest.approx(
        1.96 * variance**0.5, rel=0.05
    )
    assert "ratio of two totals" in notes
    by_row, _ = compared(project, "arm", "spend", statistic="ratio")
    assert by_row["b"]["mean"] == pytest.approx(ROWS[ROWS.arm == "b"].spend.mean(), rel=1e-3)


def test_a_unit_in_two_groups_has_a_figure_in_each(project):
    found, notes = compared(project, "device", "spend")
    truth = ROWS.groupby(["device", "user"]).spend.sum(min_count=1).groupby("device").agg(["count", "mean"])
    for device, (units, mean) in truth.iterrows():
        assert (found[device]["units"], found[device]["mean"]) == (units, pytest.approx(mean, abs=0.01))
    assert "has a figure in each" in notes


@pytest.mark.parametrize(
    ("by", "groups"),
    [
        ("hash(user) % 2", [0, 1]),
        ("user % 2", [-1, 0, 1]),
        ("user > 1000", [False, True]),
        ("arm = 'b'", [False, True, None]),
        ("CASE WHEN user < 900 THEN 'old' ELSE 'new' END", ["new", "old"]),
    ],
)
def test_groups_that_follow_from_the_expression_need_no_delta(project, by, groups):
    assert not project.compare("t", by, epsilon=1).cost.delta
    assert list(compared(project, by, epsilon=2, delta=0)[0]) == groups


def test_found_groups_hold_back_the_tiny_one_and_say_the_caps(project):
    found, notes = compared(project, "arm", "spend", epsilon=1, control="b")
    assert list(found) == ["a", "b", None]
    assert found["a"]["difference_low"] < -4.3 < found["a"]["difference_high"] < 0
    assert found["a"]["p_value"] < 0.001 and found["b"]["difference"] is None
    assert all(words in notes for words in ("compares capped means", "at most", "held back", "Bonferroni"))


def test_declared_groups_all_get_a_row(tmp_path):
    project = project_of(tmp_path, ROWS, {"arm": {"values": ["unused", "b", "a"]}}, unit="user", delta=0)
    found, notes = compared(project, "arm", "spend", epsilon=1)
    assert list(found) == ["a", "b", "unused", None]
    assert found["unused"]["units"] < 30 and found["unused"]["mean"] is None
    assert "for a mean: the group unused" in notes
    exact, _ = compared(project, "arm", epsilon=900)
    assert exact[None]["units"] == ROWS[~ROWS.arm.isin(["a", "b"])].user.nunique()


def test_a_filter_can_list_the_groups(project):
    found, _ = compared(project, "arm", "spend", where="arm IN ('a', 'b') AND device = 'desk'", delta=0)
    desks = ROWS[(ROWS.arm == "b") & (ROWS.device == "desk")].groupby("user").spend.sum(min_count=1)
    assert list(found) == ["a", "b"] and found["b"]["mean"] == pytest.approx(desks.mean(), abs=0.01)


def test_groups_from_another_table(shop):
    by = "(SELECT max(segment) FROM customers c WHERE c.customer = orders.customer)"
    found = shop.project.compare("orders", by, epsilon=100).release(seed=0).to_dicts()
    truth = shop.truth(
        "SELECT segment, count(*) / count(DISTINCT customer) FROM orders JOIN customers USING (customer) GROUP BY 1"
    )
    assert {row["group"]: row["mean"] for row in found[:2]} == pytest.approx(dict(truth), rel=0.05)


@pytest.mark.parametrize("control", ["B", "tiny"])
def test_no_other_group_stands_in_for_a_missing_control(project, control):
    before = spent(project)
    with pytest.raises(InputError, match="control group is missing or too small"):
        project.compare("t", "arm", "spend", control=control, epsilon=1).release()
    assert spent(project) == before
    found, notes = compared(project, "arm", "spend", control=control, epsilon=1)
    assert found["a"]["mean"] and found[control]["mean"] is None
    assert {row["p_value"] for row in found.values()} == {None} and "no differences" in notes


@pytest.mark.parametrize(
    "options", [{"by": "arm"}, {"by": "user % 2"}, {"by": "user % 2", "per": "spend"}], ids=str
)
def test_with_no_units_there_are_no_figures(project, options):
    found, notes = compared(project, value="spend", where="spend > 1000", epsilon=1, **options)
    assert all(row["mean"] is None for row in found.values()) and "too few" in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "user"}, "each group would be one user"),
        ({"by": "'arm'"}, "same on every row"),
        ({"by": "arms"}, "Did you mean 'arm'"),
        ({"by": "arm FROM t"}, "one column or expression"),
        ({"by": "arm; SELECT 1"}, "one column or expression"),
        ({"by": "[arm, device]"}, "a group is one value"),
        ({"by": "max(arm)"}, "about one row"),
        ({"by": "spend > (SELECT avg(spend) FROM t)"}, "aggregates across units"),
        ({"by": 3}, "as text"),
        ({"delta": 0}, "needs a delta above 0"),
        ({"value": "device"}, "needs a number or a condition"),
        ({"value": "sum(spend) + user"}, "must be inside one"),
        ({"value": "sum(spend)", "statistic": "mean"}, "already a figure"),
        ({"statistic": "rate"}, "Give --value"),
        ({"value": "spend", "statistic": "mean", "per": "spend"}, "denominator of a ratio"),
        ({"value": "spend", "per": "spend", "cap": 5}, "does not go with a ratio"),
        ({"cap": float("nan")}, "must be a number"),
        ({"cap": -1}, "the same figure"),
        ({"by": "user % 2", "control": 2}, "none of the groups"),
        ({"by": "user % 2", "control": 0.6}, "none of the groups"),
        ({"by": "user // 1000", "control": "a"}, "of type integer"),
    ],
    ids=str,
)
def test_bad_requests(project, options, message):
    with pytest.raises(InputError, match=message):
        project.compare("t", **({"by": "arm", "epsilon": 1} | options))


def test_a_dry_run_gives_the_smallest_effect_from_public_facts(tmp_path):
    project = project_of(tmp_path, ROWS, unit="user")

    def expected(**options):
        plan = project.compare(
            "t", "hash(user) % 2", epsilon=1, **({"value": "spend", "statistic": "mean"} | options)
        )
        return plan.label.accuracy[0], plan

    vague, _ = expected()
    assert vague.margin is None and "times the standard deviation" in vague.description
    edit(project, lambda document: document["unit"].update(population=3000))
    rate, plan = expected(value='"page views" > 6', statistic="rate")
    assert rate.margin == pytest.approx(plan.release(seed=0).label.accuracy[-1].margin, rel=0.1)
    declare(project, "t", "page views", bounds=[-100, 100])
    bounded, _ = expected(value="page views")
    project.profile("t", columns=["spend"], epsilon=1).release()
    profiled, plan = expected()
    assert bounded.margin == pytest.approx(1.96 * 100 * (2 / 1500) ** 0.5, rel=0.2)
    assert 0.5 < profiled.margin / plan.release(seed=0).label.accuracy[-1].margin < 10


def test_a_profiles_groups_need_no_delta(tmp_path):
    project = project_of(tmp_path, ROWS, unit="user")
    project.profile("t", columns=["arm"], epsilon=2).release()
    assert list(compared(project, "arm", "spend", epsilon=1, delta=0)[0]) == ["a", "b", None]


@pytest.mark.parametrize("by", ["arm", "device"])
def test_a_rho_budget_and_a_neighbour_in_every_group(tmp_path, by):
    project = project_of(tmp_path, ROWS, unit="user", rho=10)
    assert len(compared(project, by, "spend", epsilon=None, rho=0.05)[0]) > 1
    extra = pd.DataFrame({"user": 9999, "arm": ["a", "b", None], "spend": [1e300, -9.5, 40], "page views": 1})
    neighbour = pd.concat([ROWS, extra.assign(device=["phone", "desk", "phone"])])
    plan = project.compare("t", by, "spend", rho=0.05)
    assert 0.9 < assert_neighbours(plan, lambda: neighbour.to_parquet(tmp_path / "t.parquet")) <= 1


def test_many_groups_for_each_unit_get_gaussian_noise(tmp_path):
    rows = {"user": np.arange(60_000) // 30, "day": np.arange(60_000) % 30, "x": np.arange(60_000) % 7}
    release = project_of(tmp_path, rows, unit="user").compare("t", "day % 30", "x", epsilon=2).release(seed=0)
    assert release.label.mechanisms[-1].name == "discrete Gaussian"
    assert np.median(release.to_pandas().units) == pytest.approx(2000, rel=0.05)


@pytest.mark.slow
def test_the_command(tmp_path):
    project = project_of(tmp_path, ROWS.replace({"b": "<b>=1"}), unit="user")
    request = ("compare", "t", "--by", "arm", "--value", "spend", "--control", "<b>=1", "--epsilon", 1)

    def run(*more):
        done = cli(*more, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done

    assert "smallest effect" in run(*request, "--dry-run").stdout and not spent(project)
    first = run(*request)
    assert next(csv.reader(io.StringIO(first.stdout))) == COLUMNS and "capped means" in first.stderr
    again = json.loads(run(*request, "--json", "-o", "out.csv").stdout)
    assert again["reused"] and (tmp_path / "out.csv").read_text() == first.stdout and spent(project) == 1
    for suffix in ("html", "yaml"):
        project.write_label(tmp_path / f"label.{suffix}")
        assert "compare" in (tmp_path / f"label.{suffix}").read_text()
    assert "<b>=1" not in (tmp_path / "label.html").read_text()
    assert not project.compare("t", "arm", "spend", control="a", epsilon=1).release().reused
