"""On-device budgeting: the draft's cases, what they leave out, and the noisy sums."""

import json
import random
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_neighbours, cli, on_device, project_of, run, spent

import dither
from dither import InputError
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.attribution.browser.options import (
    ConversionOptions,
    ImpressionOptions,
    Limits,
    Rejected,
)
from dither._internal.kinds.attribution.browser.settings import read_settings
from dither._internal.kinds.attribution.trusted import events as event_logs
from dither._internal.kinds.attribution.trusted.device import DAY, Device, fair_shares


def read(path):
    def uncommented(pairs):
        return {key: value for key, value in pairs if key != "$comment"}

    return json.loads(path.read_text("utf-8"), object_pairs_hook=uncommented)


def call(device, event):
    """What the draft's cases expect of an event: a histogram, the name of an error, or nothing."""
    now, parties = event["seconds"], (event.get("site"), event.get("intermediarySite"))
    try:
        match event["event"]:
            case "saveImpression":
                device.save_impression(now, *parties, ImpressionOptions(**event["options"]))
            case "measureConversion":
                options = ConversionOptions(**event["options"])
                histogram = device.measure_conversion(now, *parties, options)
                return [histogram.get(index, 0) for index in range(options.histogram_size)]
            case "clearImpressionsForSite":
                device.clear_impressions(event["site"])
            case "clearBrowsingHistoryForAttribution":
                device.clear_history(now, event["sites"], event["forgetVisits"])
            case "enableAPI" | "disableAPI":
                device.enabled = event["event"] == "enableAPI"
    except Rejected as error:
        return error.name
    return None


@pytest.fixture(scope="module")
def cases(shared):
    found = {
        path.stem: read(path) for path in (shared / "reference/w3c-attribution/e2e-tests").glob("*.json")
    }
    return Limits(**found.pop("CONFIG")), {name: case["events"] for name, case in found.items()}


def test_every_case_of_the_draft(cases):
    limits, logs = cases
    checked = Counter()
    for name, events in logs.items():
        device = Device(limits, pytest.fail)
        for event in events:
            expected = event.get("expected", event.get("expectedError"))
            assert call(device, event) == (expected["name"] if isinstance(expected, dict) else expected), (
                name,
                event,
            )
            checked[type(expected)] += 1
    assert (len(logs), checked[list], checked[str] + checked[dict]) == (26, 68, 34)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_the_cases_as_one_shuffled_log(cases, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("dither._internal.files.read.support.MANY", 1)  # some options are in one case only
    limits, logs = cases
    rows = [{"browser": name, **event} for name, events in logs.items() for event in events]
    rows = [{key: value for key, value in row.items() if not key.startswith("expected")} for row in rows]
    random.Random(0).shuffle(rows)
    path = tmp_path / f"log.{suffix}"
    if suffix == "csv":
        pd.json_normalize(rows).rename(columns=lambda name: name.removeprefix("options.")).to_csv(
            path, index=False
        )
    else:
        path.write_text("\n".join(map(json.dumps, rows)))
    warehouse = dither.init(path, unit="browser", epsilon=1, project=tmp_path)._gate().warehouse
    log, columns = event_logs.EventLog.of(warehouse.spec, "log"), list(warehouse.spec.tables["log"].columns)
    with warehouse.check({"log": columns}) as checked:
        browsers = checked.data.units("log", columns).trusted_rows()
    assert len(browsers) == 26
    for own in browsers:
        reports = [
            r.histogram for r in log.play(own, Device(limits, pytest.fail), limits) if not isinstance(r, str)
        ]
        expected = [e["expected"] for e in logs[own[0]["browser"]] if isinstance(e.get("expected"), list)]
        assert reports == [{i: value for i, value in enumerate(each) if value} for each in expected]


class Browser(Device):
    def __init__(self, **limits):
        super().__init__(Limits(epochStart=0.5, **limits), random.Random(0).random)

    def see(self, site, index=0, now=1, **options):
        self.save_impression(now, f"{site}.example", None, ImpressionOptions(histogramIndex=index, **options))

    def buy(self, site, *publishers, now=2, **options):
        sites = [f"{publisher}.example" for publisher in publishers]
        given = {"histogramSize": 3, "lookbackDays": 1, "impressionSites": sites, **options}
        return self.measure_conversion(now, f"{site}.example", None, ConversionOptions(**given))


def test_eight_advertisers_use_up_the_global_budget_until_the_next_epoch():
    browser = Browser()
    for i in range(9):
        browser.see(f"news{i}")
    assert [browser.buy(f"shop{i}", f"news{i}") for i in range(9)] == [{0: 1}] * 8 + [{}]
    browser.see("news8", now=7 * DAY)
    assert browser.buy("shop8", "news8", now=7 * DAY + 1) == {0: 1}


def test_a_site_that_wins_no_credit_still_pays_its_quota():
    browser = Browser()
    browser.see("loser", 1)
    for i in range(4):
        browser.see(f"winner{i}", priority=1)
        assert browser.buy(f"shop{i}", f"winner{i}", "loser") == {0: 1}
    assert browser.buy("shop4", "loser") == {}
    assert browser.buy("shop4", "winner0") == {0: 1}


def test_when_one_budget_cannot_pay_none_does():
    browser = Browser(globalPrivacyBudgetPerEpoch=3_000_000, impressionSiteQuotaPerEpoch=1_000_000)
    for site in "abc":
        browser.see(site)
    assert browser.buy("other", "a") == {0: 1}
    assert [browser.buy("shop", "a", "b") for _ in range(5)] == [{}] * 5
    assert [browser.buy("shop", site) for site in "bc"] == [{0: 1}] * 2


def test_forgetting_history_does_not_refill_this_epoch():
    browser = Browser()
    browser.clear_history(0, [], forget_visits=True)
    browser.see("news")
    assert browser.buy("shop") == {}
    browser.see("news", now=7 * DAY)
    assert browser.buy("shop", now=7 * DAY + 1) == {0: 1}


def test_fractional_credit_keeps_the_total_and_is_unbiased():
    draws, credit, runs = random.Random(0), (0.5, 3, 1.25, 2, 0.25), 3000
    shares, wanted = (
        np.array([fair_shares(4, credit, draws.random) for _ in range(runs)]),
        4 * np.array(credit) / 7,
    )
    assert (shares.sum(axis=1) == 4).all() and (np.abs(shares - wanted) < 1).all()
    error = 4 * 0.5 / np.sqrt(runs)  # a false alarm in under 1 of 1,000 seeds
    assert np.abs(shares.mean(axis=0) - wanted).max() < error
    skewed = np.array([fair_shares(4, credit, lambda: draws.random() ** 1.5) for _ in range(runs // 3)])
    assert np.abs(skewed.mean(axis=0) - wanted).max() > 2 * error
    browser = Browser()
    for index in range(3):
        browser.see("news", index, now=index)
    assert sorted(browser.buy("shop", value=4, maxValue=4, credit=[1, 1, 1]).values()) == [1, 1, 2]


def test_sites_are_registrable_domains():
    limits = Limits(publicSuffixes=["co.uk"])
    names = ["WWW.Shop.example.", "a.shop.co.uk", "bücher.example"]
    assert list(map(limits.site, names)) == ["shop.example", "shop.co.uk", "xn--bcher-kva.example"]
    for name in ("co.uk", "10.0.0.1", "a..example", "a.localhost", "a." * 500 + "example", "\ud800.example"):
        with pytest.raises(Rejected):
            limits.site(name)


def journeys(browsers, weeks=1, **conversion):
    """Each browser sees an ad and converts an hour later, once a week."""
    return pd.DataFrame(
        {
            "browser": browser,
            "at": np.datetime64("2026-03-02T09:00:00") + np.timedelta64(168 * week + hour, "h"),
            "event": event,
            "site": site,
            "histogram_index": browser % 2,
            "histogram_size": 2,
            "lookback_days": 1,
            **conversion,
        }
        for browser in browsers
        for week in range(weeks)
        for hour, event, site in (
            (0, "saveImpression", "news.example"),
            (1, "measureConversion", "www.shop.example"),
        )
    )


def settings(folder, text="histogramSize = 2"):
    (folder / "browsers.toml").write_text(f'[[queries]]\nsite = "shop.example"\n{text}\n')
    return folder / "browsers.toml"


@pytest.mark.slow
@pytest.mark.parametrize("cost", [{"epsilon": 3}, {"rho": 4.5}])
def test_the_charge_caps_a_browser_over_all_epochs(tmp_path, cost):
    project = project_of(
        tmp_path, journeys(range(4)), unit="browser", **({"rho": 100} if "rho" in cost else {})
    )
    plan = on_device(project, "t", settings(tmp_path), **cost)

    def add(weeks):
        return lambda: pd.concat([journeys([-1], weeks), journeys(range(4))]).to_parquet(
            tmp_path / "t.parquet"
        )

    assert assert_neighbours(plan, add(50)) == pytest.approx(1, abs=1e-6)
    add(0)()
    assert assert_neighbours(plan, add(2)) == pytest.approx(1 / 3, abs=1e-6)
    assert plan.release().label.guarantee.delta == (1e-9 if "rho" in cost else 0)


def test_the_noise_has_the_scale_that_the_budgets_assume(tmp_path):
    project = project_of(tmp_path, journeys(range(2)), unit="browser")
    file = settings(tmp_path, "histogramSize = 5000\nepsilon = 0.5\nmaxValue = 100")
    rows = pd.DataFrame(on_device(project, "t", file, epsilon=7).release(seed=0).to_dicts(intervals=True))
    fits = [
        stats.kstest(rows["value"], stats.laplace(scale=scale).cdf).pvalue > 0.001
        for scale in (320, 400, 500)
    ]
    assert fits == [False, True, False]
    assert 0.94 < ((rows["value_low"] <= 0) & (rows["value_high"] >= 0)).mean() < 0.96


def test_only_the_first_events_of_a_browser_are_played(tmp_path, monkeypatch):
    monkeypatch.setattr(event_logs, "MAX_EVENTS", 4)
    project, told = project_of(tmp_path, journeys(range(2), 5), unit="browser"), []
    on_device(project, "t", settings(tmp_path), epsilon=1).release(notify=lambda text, _: told.append(text))
    assert any("of 20 events tried, 12 have over 4 earlier events" in text for text in told)


@pytest.mark.slow
def test_the_command_states_the_promise(tmp_path):
    log = pd.concat([journeys(range(600), value=3, max_value=4), journeys([600], value=9, max_value=4)])
    project = project_of(tmp_path, log, unit="browser", time="at")
    settings(tmp_path, "histogramSize = 2\nmaxValue = 4")
    done = cli(
        "attribute", "t", "--on-device", "browsers.toml", "--epsilon", 2, "--during", "2026-03", cwd=tmp_path
    )
    header, *rows = (line.split(",") for line in done.stdout.split())
    assert header == ["query", "index", "value"], done.stderr
    assert [row[:2] for row in rows] == [["shop.example", "0"], ["shop.example", "1"]]
    assert all(700 < int(row[2]) < 1100 for row in rows) and spent(project) == 2
    assert "1 have a RangeError in value" in done.stderr and "RangeError" not in project.label().to_json()
    notes = " ".join(project.label().notes)
    for said in (
        "epsilon 1 for each conversion site, 8 for all",
        "epsilon 48 over the 6 epochs",
        "cost epsilon 2",
    ):
        assert said in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "histogramSize"),
        ("histogramSize = ", "TOML or JSON"),
        ("histogramSize = 2\nmax_value = 3", "max_value"),
        ("histogramSize = 20000", "maxHistogramSize"),
        ("histogramSize = 2\nepsilon = nan", "epsilon"),
        ('histogramSize = 2\n[[queries]]\nsite = "shop.example"\nhistogramSize = 2\nname = "b"', "used once"),
        ('histogramSize = 2\n[[queries]]\nsite = "shop.co.uk"\nhistogramSize = 2', "publicSuffixes"),
    ],
)
def test_bad_settings_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_settings(settings(tmp_path, text))


def test_refusals_cost_nothing(tmp_path):
    file, log = settings(tmp_path), journeys(range(2))
    for name, frame, options, epsilon, message in (
        ("cheap", log, {}, 0.4, "--epsilon 0.5 or more"),
        ("other", log.drop(columns="event"), {}, 1, "no column event"),
        ("daily", log, {"time": "at", "period": "day"}, 1, "no period"),
    ):
        project = project_of(tmp_path / name, frame, unit="browser", **options)
        with pytest.raises(InputError, match=message):
            on_device(project, "t", file, epsilon=epsilon)
        assert spent(project) == 0


def test_whether_a_report_is_at_risk_follows_from_conversions_alone_and_misses_none():
    draws = random.Random(0)
    for _ in range(60):
        seeing, blind = Browser(), Browser()
        ample = Browser(
            **dict.fromkeys(
                ["perSitePrivacyBudget", "globalPrivacyBudgetPerEpoch", "impressionSiteQuotaPerEpoch"], 10**9
            )
        )
        for now in sorted(draws.sample(range(60 * DAY), 12)):
            for browser in (seeing, ample):
                browser.see("news", now % 3, now=now)
            site, options = draws.choice("ab"), {"now": now + 1, "lookbackDays": draws.choice([1, 9])}
            sent, _, wanted = (browser.buy(site, **options) for browser in (seeing, blind, ample))
            assert seeing.at_risk == blind.at_risk
            assert sent == wanted or seeing.at_risk


def intervals(plan, runs):
    outcomes = (run(plan, Meter(plan.cost, SeededSource(seed))) for seed in range(runs))
    rows = [row for outcome in outcomes for row in outcome.answers["result"].with_intervals.rows()]
    return pd.DataFrame(rows, columns=["query", "index", "value", "low", "high"]).astype({"high": float})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("repeats", "weeks", "epsilon", "complete"),
    [(1, 2, 1, True), (1, 4, 1, False), (4, 1, 4, False)],
    ids=["none held back", "by the charge", "by a site's budget"],
)
def test_intervals_hold_what_was_earned_whatever_is_held_back(tmp_path, repeats, weeks, epsilon, complete):
    weekly = journeys(range(80), weeks)
    weekly["at"] += (weekly["at"] - weekly["at"].min()).dt.days * np.timedelta64(1, "D")  # a fortnight apart
    project = project_of(tmp_path, pd.concat([weekly] * repeats), unit="browser")
    plan = on_device(project, "t", settings(tmp_path), epsilon=epsilon)
    rows, truth, (margin,) = intervals(plan, 20), 40 * repeats * weeks, plan._plan.margins
    assert ((rows.low <= truth) & ~(rows.high < truth)).mean() >= 0.9
    assert (rows.high.notna().mean() >= 0.9) == complete
    assert ((abs(rows.value - truth) <= margin).mean() >= 0.9) == complete  # noise alone would not do


def test_a_browser_at_risk_pays_for_its_signal_from_its_own_allowance(tmp_path):
    project = project_of(tmp_path, journeys(range(4)), unit="browser")
    crowded = pd.concat([journeys(range(4)), *[journeys([-1])] * 3])
    plan = on_device(project, "t", settings(tmp_path), epsilon=3)
    assert 0.5 < assert_neighbours(plan, lambda: crowded.to_parquet(tmp_path / "t.parquet")) <= 1
