"""Attribution reports: credit against an obvious reference, neighbours, time, and refusals."""

import csv
from collections import Counter
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from support import ExactMeter, assert_neighbours, cli, declare, run, spent

import dither
from dither import InputError
from dither._internal.core.bounding import Vectors
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.attribution.trusted.credit import Touches

START = datetime(2026, 3, 1)
MODELS = ["last-touch", "first-touch", "linear", "time-decay"]


def write(folder, ads, sales):
    pd.DataFrame(ads).to_parquet(folder / "ads.parquet")
    pd.DataFrame(sales).to_parquet(folder / "sales.parquet")


def project_with(folder, ads, sales, **options):
    write(folder, ads, sales)
    budget = {} if "rho" in options else {"epsilon": 1000, "delta": "1e-4"}
    files = [folder / "ads.parquet", folder / "sales.parquet"]
    return dither.init(files, unit="user", project=folder, **budget, **options)


def logs(users=300, seed=0):
    """Times fall on a coarse grid, so that ties and touches exactly at the lookback are common."""
    rng, n, m = np.random.default_rng(seed), 8 * users, 2 * users

    def times(size):
        return pd.Series(START + pd.to_timedelta(rng.integers(0, 40, size) * 12, "h")).mask(
            rng.random(size) < 0.03
        )

    ads = {
        "user": rng.integers(0, users, n),
        "campaign": rng.choice(["a", "b", "it's", None], n),
        "event": rng.choice(["View", "Click"], n, p=[0.8, 0.2]),
        "at": times(n),
    }
    sales = {
        "user": rng.integers(users // 10, users + users // 10, m),
        "amount": np.where(rng.random(m) < 0.1, np.nan, rng.integers(-5, 40, m)),
        "at": times(m),
    }
    return pd.DataFrame(ads), pd.DataFrame(sales)


def obvious(ads, sales, model, lookback, views=None, half_life=timedelta(2)):
    """Conversions and value by campaign, one conversion at a time. `views` is their lookback beside clicks."""
    conversions, value, own = Counter(), Counter(), {}
    for touch in ads.dropna(subset="at").itertuples():
        own.setdefault(touch.user, []).append(touch)
    for sale in sales.dropna(subset="at").itertuples():
        before = [t for t in own.get(sale.user, ()) if t.at <= sale.at]
        touches = [t for t in before if sale.at - t.at <= lookback]
        if views is not None:
            clicks = [t for t in touches if t.event == "Click"]
            touches = clicks or [t for t in before if t.event == "View" and sale.at - t.at <= views]
        if touches and model.endswith("touch"):
            moment = (max if model == "last-touch" else min)(t.at for t in touches)
            touches = [t for t in touches if t.at == moment]
        weights = [0.5 ** ((sale.at - t.at) / half_life) if model == "time-decay" else 1 for t in touches]
        for touch, weight in zip(touches, weights, strict=True):
            key = None if pd.isna(touch.campaign) else touch.campaign
            conversions[key] += weight / sum(weights)
            value[key] += np.nan_to_num(sale.amount) * weight / sum(weights)
    return conversions, value


def rows_of(outcome):
    table = outcome.answers["result"].with_intervals
    return [dict(zip(table.names, row, strict=True)) for row in table.rows()]


def exact(plan, column="conversions", key="campaign"):
    return {row.get(key): row[column] for row in rows_of(run(plan, ExactMeter(plan.cost)))}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return project_with(tmp_path_factory.mktemp("ads"), *logs())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "views"),
    [*((model, None) for model in MODELS), ("last-touch", "1d"), ("time-decay", "5d"), ("linear", "none")],
)
def test_credit_agrees_with_the_obvious_way(project, model, views):
    options = {"half_life": "48h"} if model == "time-decay" else {}
    options |= {"click": "event=click", "view_lookback": views} if views else {}
    plan = project.attribute(
        "ads", "sales", by="campaign", model=model, lookback="3d", value="amount", epsilon=1, **options
    )
    limit = views and timedelta({"1d": 1, "5d": 5, "none": -1}[views])
    conversions, value = obvious(*logs(), model, timedelta(3), limit)
    rows = rows_of(run(plan, ExactMeter(plan.cost)))
    rounding = 0.501 if model.endswith("touch") else 0.01
    assert {row["campaign"]: row["conversions"] for row in rows} == pytest.approx(conversions, abs=rounding)
    assert {row["campaign"]: row["value"] for row in rows} == pytest.approx(value, abs=0.1)


def test_exposure_and_unattributed_conversions(project):
    ads, sales = (log.dropna(subset="at") for log in logs())
    wanted = "impressions,clicks,reach,frequency"
    plan = project.attribute("ads", "sales", by="campaign", click="event=click", measures=wanted, epsilon=1)
    rows = rows_of(run(plan, ExactMeter(plan.cost)))
    assert len(rows) == 4
    for row in rows:
        own = ads[ads["campaign"].fillna("") == (row["campaign"] or "")]
        seen = own[own["event"] == "View"]
        assert (row["impressions"], row["clicks"]) == (len(seen), len(own) - len(seen))
        assert row["reach"] == seen["user"].nunique()
        assert row["frequency"] == pytest.approx(len(seen) / row["reach"], abs=1e-3)
    plan = project.attribute("ads", "sales", lookback="1d", measures=["unattributed"], epsilon=1)
    (total,) = rows_of(run(plan, ExactMeter(plan.cost)))
    credited = round(sum(obvious(ads, sales, "linear", timedelta(1))[0].values()))
    assert (total["conversions"], total["unattributed"]) == (credited, len(sales) - credited)


def everyone(**columns):
    """The same rows for each of 40 users."""
    one = pd.DataFrame(columns)
    return pd.concat([one.assign(user=user) for user in range(40)], ignore_index=True)


def test_a_flagged_impression_is_a_click_and_an_impression(tmp_path):
    ads = everyone(campaign=["a", "b"], clicked=[True, False], at=[START, START + timedelta(hours=5)])
    project = project_with(tmp_path, ads, everyone(at=[START + timedelta(hours=6)]))
    plan = project.attribute(
        "ads", "sales", by="campaign", click="clicked", measures="impressions", epsilon=1
    )
    assert (exact(plan), exact(plan, "impressions")) == ({"a": 40, "b": 0}, {"a": 40, "b": 40})


@pytest.mark.parametrize("dated", ["ads", "sales"])
def test_beside_dates_the_same_day_counts_and_the_lookback_is_in_days(tmp_path, dated):
    seen = [datetime(2026, 3, day, hour) for day, hour in ((2, 23), (3, 1), (10, 23), (11, 1))]
    bought = [datetime(2026, 3, 10, 9)]
    seen, bought = ([t.date() for t in seen], bought) if dated == "ads" else (seen, [date(2026, 3, 10)])
    ads = everyone(campaign=["too old", "a week", "that day", "after"], at=seen)
    project = project_with(tmp_path, ads, everyone(at=bought))
    plan = project.attribute("ads", "sales", by="campaign", model="linear", epsilon=1)
    assert exact(plan) == pytest.approx({"too old": 0, "a week": 20, "that day": 20, "after": 0}, abs=0.01)
    with pytest.raises(InputError, match="whole days"):
        project.attribute("ads", "sales", lookback="12h", epsilon=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "covers", "credited"),
    [
        ({}, None, 80),
        ({"time": "at"}, "2026-02-22..2026-03-31", 80),
        ({"time": "at", "period": "month"}, "2026-03", 40),
    ],
)
def test_during_counts_conversions_and_looks_back_within_the_unit(tmp_path, options, covers, credited):
    days = lambda *offsets: [START + timedelta(offset, hours=1) for offset in offsets]  # noqa: E731
    project = project_with(tmp_path, everyone(at=days(-2, 20)), everyone(at=days(-1, 1, 21, 31)), **options)
    plan = project.attribute("ads", "sales", measures="impressions", during="2026-03", epsilon=1)
    (row,) = rows_of(run(plan, ExactMeter(plan.cost)))
    assert (row["conversions"], row["impressions"], plan.label.covers) == (credited, 40, covers)
    assert any("same month" in note for note in plan.label.notes) == ("period" in options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("during", "reach"),
    [("2026-03", {"ended": None, "new": 40}), ("2026-03-02", {"ended": None, "new": None})],
)
def test_asking_for_reach_drops_no_credit(tmp_path, during, reach):
    ads = everyone(campaign=["ended", "new"], at=[START - timedelta(1), START + timedelta(20)])
    project = project_with(tmp_path, ads, everyone(at=[START + timedelta(1)]))
    plan = project.attribute("ads", "sales", by="campaign", measures="reach", during=during, epsilon=1)
    assert (exact(plan), exact(plan, "reach")) == ({"ended": 40, "new": 0}, reach)


def shares(lanes, times, conversions, half_life):
    touches = Touches(lanes, times)
    start, stop = touches.between(*conversions)
    found = stop > start
    return touches.share(start[found], stop[found], [np.ones(found.sum())], half_life)[0]


def test_a_units_credit_is_the_same_to_the_bit_whoever_else_is_there():
    rng = np.random.default_rng(0)
    lanes = np.repeat([0, 1, 2], [3001, 700, 13])
    times = np.concatenate([np.sort(rng.integers(0, 10**6, n)) for n in np.bincount(lanes)])
    who, when = np.repeat([0, 1, 2], 200), rng.integers(0, 10**6, 600)
    together = shares(lanes, times, (who, when - 400_000, when), 1e4)
    ours = who == 1
    alone = shares(lanes[lanes == 1], times[lanes == 1], (who[ours], when[ours] - 400_000, when[ours]), 1e4)
    assert np.array_equal(together[lanes == 1], alone) and alone.sum() == pytest.approx(
        np.sum(when[ours] >= times[3001])
    )


@pytest.mark.slow
def test_billions_of_pairs_are_never_listed():
    n = 60_000
    lane, times = np.zeros(n, np.int64), np.arange(n)
    linear = shares(lane, times, (lane, lane, lane + n), np.inf)
    assert linear == pytest.approx(np.ones(n))
    steep = shares(lane, times * 10**9, (lane, lane, times * 10**9), 1.0)  # weights far below any double
    assert steep == pytest.approx(np.ones(n))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["last-touch", "time-decay"])
def test_one_enormous_unit_moves_no_more_than_its_bound(tmp_path, model, monkeypatch):
    ads, sales = logs()
    project = project_with(tmp_path, ads, sales)
    plan = project.attribute("ads", "sales", by="campaign", model=model, value="amount", epsilon=20)
    many = np.random.default_rng(1).integers(len(sales), size=20_000)

    def add():
        more = ads.iloc[many].assign(user=-1), sales.iloc[many].assign(user=-1, amount=1e300)
        write(
            tmp_path,
            *(
                pd.concat(pair).sample(frac=1, random_state=0)
                for pair in zip((ads, sales), more, strict=True)
            ),
        )

    assert 0.9 < assert_neighbours(plan, add) <= 1
    if model == "last-touch":
        write(tmp_path, ads, sales)
        honest = Vectors.bounded

        def understated(*arguments):
            bounded = honest(*arguments)
            return type(bounded)(2 * bounded._values, bounded.sensitivity, bounded.norm, bounded.step)

        monkeypatch.setattr(Vectors, "bounded", understated)
        with pytest.raises(AssertionError, match="sensitivity"):
            assert_neighbours(plan, add)


def test_the_order_of_rows_changes_nothing(tmp_path):
    ads, sales = logs()
    plan = project_with(tmp_path, ads, sales).attribute(
        "ads", "sales", by="campaign,event", model="time-decay", value="amount", epsilon=20
    )
    assert assert_neighbours(plan, lambda: write(tmp_path, ads[::-1], sales[::-1])) == 0


def test_a_split_column_is_clipped_once_it_is_credited(tmp_path):
    ads, sales = logs()
    project = project_with(
        tmp_path, ads, sales.rename(columns={"amount": "value"}), rho=100, split={"value": 10}
    )
    outcome = run(
        plan := project.attribute("ads", "sales", value="value", rho=1),
        meter := Meter(plan.cost, SeededSource(0)),
    )
    assert "measure sums" in (purposes := {step.purpose for step in meter.steps})
    assert "measure split sums" not in purposes and rows_of(outcome)


@pytest.mark.slow
def test_a_campaign_with_few_conversions_is_shown_and_intervals_hold(tmp_path):
    users = np.arange(6000)
    ads = {"user": users, "campaign": np.where(users < 3000, "big", "small"), "at": START}
    project = project_with(tmp_path, ads, {"user": users[2000:3010], "at": START + timedelta(hours=1)})
    plan = project.attribute("ads", "sales", by="campaign", epsilon=1, delta="1e-9")
    rows = [row for seed in range(8) for row in rows_of(run(plan, Meter(plan.cost, SeededSource(seed))))]
    truths = [{"big": 1000, "small": 10}[row["campaign"]] for row in rows]
    held = [r["conversions_low"] <= t <= r["conversions_high"] for r, t in zip(rows, truths, strict=True)]
    errors = [abs(row["conversions"] - truth) for row, truth in zip(rows, truths, strict=True)]
    assert len(rows) == 16 and sum(held) >= 14 and 0.3 < np.mean(errors) < 5


@pytest.mark.parametrize("buyers", [100, 3000])
def test_every_mailing_that_everybody_got_is_shown_with_its_reach(tmp_path, buyers):
    """Their times are the same for all, and only the last earns credit."""
    users, days = np.arange(3000), np.repeat(np.arange(5), 3000)
    ads = {"user": np.tile(users, 5), "campaign": days, "at": START + pd.to_timedelta(days, "D")}
    project = project_with(tmp_path, ads, {"user": users[:buyers], "at": START + timedelta(5)})
    plan = project.attribute("ads", "sales", by="campaign", measures="reach", epsilon=1, delta="1e-9")
    rows = rows_of(run(plan, Meter(plan.cost, SeededSource(0))))
    assert [row["reach"] for row in rows] == pytest.approx([3000] * 5, rel=0.1)
    assert [row["conversions"] for row in rows] == pytest.approx([0, 0, 0, 0, buyers], abs=60)


def test_declared_groups_all_appear_and_need_no_delta(tmp_path):
    project = project_with(tmp_path, *logs())
    with pytest.raises(InputError, match="needs a delta"):
        project.attribute("ads", "sales", by="campaign", epsilon=1, delta=0)
    declare(project, "ads", "campaign", values=["a", "unused"])
    write(tmp_path, logs()[0][:0], logs()[1])
    told = []
    plan = project.attribute("ads", "sales", by="campaign", measures="reach", epsilon=1, delta=0)
    release = plan.release(notify=lambda text, serious: told.append(text), yes=True)
    assert [row["campaign"] for row in release.to_dicts()] == ["a", "unused"]
    assert any("No user is in both" in text for text in told)
    assert "in both" not in release.label.to_json()


@pytest.mark.parametrize(("bid", "most"), [(1.5, 5), (1, 10**6)])
def test_bounds_that_list_no_groups_leave_them_to_be_found(tmp_path, bid, most):
    ads, sales = logs()
    project = project_with(tmp_path, ads.assign(bid=bid), sales)
    declare(project, "ads", "bid", bounds=[0, most])
    with pytest.raises(InputError, match="values of 'bid'"):
        project.attribute("ads", "sales", by="bid", epsilon=1, delta=0)
    assert project.attribute("ads", "sales", by="bid", epsilon=1)._plan.audiences


ODD = [[["campaign"]], {"a": 1}, 7.5, True, "x" * 2000, "\ud800", "\0", "'\"; --"]
OPTIONS = ["by", "model", "lookback", "measures", "value", "click", "view_lookback", "half_life"]


@pytest.mark.parametrize(
    "name", ["impressions", "conversions", *OPTIONS, "impression_time", "epsilon", "during"]
)
def test_any_json_value_gets_a_clear_refusal(project, name):
    for value in ODD:
        if (name, value) != ("epsilon", 7.5):
            with pytest.raises(InputError) as refusal:
                project.attribute(**{"impressions": "ads", "conversions": "sales", "epsilon": 1, name: value})
            assert len(str(refusal.value).encode(errors="replace")) < 400
    assert spent(project) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conversions": "ads"}, "two different tables"),
        ({"by": "user"}, "would belong to one user"),
        ({"by": "amount"}, "no column 'amount' in ads"),
        ({"model": "last"}, "last-touch"),
        ({"lookback": "7"}, "with its unit"),
        ({"lookback": "9999d"}, "3,660 days"),
        ({"half_life": "1d"}, "no meaning"),
        ({"model": "time-decay", "half_life": "0d"}, "a second or more"),
        ({"view_lookback": "1d"}, "--click"),
        ({"click": "event"}, "boolean or integer"),
        ({"measures": "value"}, "--value"),
        ({"measures": "clicks"}, "--click"),
        ({"measures": "unattributed", "by": "campaign"}, "without --by"),
        ({"conversion_time": "amount"}, "date or timestamp"),
    ],
)
def test_refusals_say_what_to_do(project, options, message):
    with pytest.raises(InputError, match=message):
        project.attribute(**{"impressions": "ads", "conversions": "sales", "epsilon": 1, **options})


def test_planning_reads_no_rows_and_asks_which_time(shop):
    shop.write({"returns": pd.DataFrame({"customer": [1, 2], "at": START})})
    shop.project.add(shop.folder / "returns.parquet", unit="customer")
    for path in shop.folder.glob("*.parquet"):
        path.write_bytes(b"damaged")
    for table, message in (
        ("orders", "day, placed. Name one"),
        ("customers", "no date"),
        ("products", "public"),
    ):
        with pytest.raises(InputError, match=message):
            shop.project.attribute(table, "returns", epsilon=1)
    plan = shop.project.attribute("orders", "returns", by="country", impression_time="DAY", epsilon=1)
    assert "conversions: Within about" in str(plan)
    assert "Within" in str(shop.project.match("orders", [1], epsilon=1))


@pytest.mark.slow
def test_the_command_on_plain_files_with_emails(tmp_path):
    title = 'camp"aign -- name: x'
    with (tmp_path / "ads.csv").open("w", newline="") as file:
        rows = ([f"u{i}@example.com", "=a" if i % 4 else "b", "2026-03-01 10:00"] for i in range(400))
        csv.writer(file).writerows([["email", title, "seen"], *rows])
    (tmp_path / "sales.csv").write_text(
        "Email,day\n" + "".join(f" U{i}@Example.COM ,2026-03-05\n" for i in range(200))
    )
    project = dither.init(
        [tmp_path / "ads.csv", tmp_path / "sales.csv"], unit="email", epsilon=1000, project=tmp_path
    )
    options = (
        "--by",
        title,
        "--model",
        "last-touch",
        "--lookback",
        "7d",
        "--epsilon",
        500,
        "-o",
        "out.parquet",
    )
    done = cli("attribute", "ads", "sales", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert pd.read_parquet(tmp_path / "out.parquet").to_dict("list") == {
        title: ["=a", "b"],
        "conversions": [150, 50],
    }
    assert project.attribute("ADS", "sales", by=[title], lookback="1 week", epsilon=500).release().reused
    assert not project.attribute("ads", "sales", by=[title], lookback="8d", epsilon=500).release().reused
