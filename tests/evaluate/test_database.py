"""Each check between tables fires on a planted fault, and is quiet on a fresh sample."""

import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import cli, edit, project_of

import dither

from .tables import changed, faults, shuffled

NOT_FIT, CARE = "not fit", "fit with care"
pytestmark = pytest.mark.usefixtures("quick_scores")

SHOPS = pd.DataFrame({"shop_id": range(12), "region": ["north", "south", "east"] * 4})


def shop(seed, people=900):
    """Customers, their orders, and the items of those. Each seed gives a fresh sample."""
    rng = np.random.default_rng(seed)
    region, wealth = rng.integers(0, 3, people), rng.integers(0, 3, people)
    joined = np.datetime64("2024-01-01") + rng.integers(0, 200, people)
    who = np.arange(people).repeat(rng.choice([0, 1, 3, 6], people))
    days = pd.Series(rng.choice([7, 14], who.size)).groupby(who).cumsum().to_numpy()
    order = np.arange(who.size).repeat(rng.integers(1, 3, who.size))
    return {
        "customers": pd.DataFrame(
            {
                "person": range(people),
                "region": SHOPS.region[region].to_numpy(),
                "wealth": wealth,
                "joined": joined,
            }
        ),
        "orders": pd.DataFrame(
            {
                "order_id": range(who.size),
                "person": who,
                "shop_id": region[who] + 3 * rng.integers(0, 3, who.size),
                "placed": joined[who] + days,
                "size": wealth[who] * 2 + rng.integers(0, 2, who.size),
                "points": pd.Series(rng.integers(1, 3, who.size)).groupby(who).cumsum(),
            }
        ),
        "items": pd.DataFrame({"order_id": order, "colour": (order + (rng.random(order.size) < 0.1)) % 4}),
    }


REAL, FRESH = shop(0), shop(1)
KEYS = {
    "customers": {"key": "person"},
    "orders": {
        "key": "order_id",
        "time": "placed",
        "references": [
            {"column": "person", "table": "customers", "key": "person"},
            {"column": "shop_id", "table": "shops", "key": "shop_id"},
        ],
    },
    "items": {"key": []},
    "shops": {"key": "shop_id"},
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    for name, rows in (REAL | {"shops": SHOPS}).items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    files = [folder / "customers.csv", folder / "orders.csv"]
    project = dither.init(files, unit="person", public=[folder / "shops.csv"], epsilon=1, project=folder)
    project.add(folder / "items.csv", via="order_id=orders.order_id")
    edit(project, lambda document: [document["tables"][name].update(keys) for name, keys in KEYS.items()])
    return project


def judged(project, **tables):
    made = {name: rows for name, rows in (FRESH | tables).items() if rows is not None}
    scores = project.evaluate(all=True, synthetic=made)
    assert all(each["message"].startswith(f"{each['table']}: ") for each in scores["findings"])
    assert scores["verdict"] == scores["findings"][0]["level"]
    return {(each["level"], each["table"], each["check"]) for each in scores["findings"]}, scores


def write(tables, path):
    if path.suffix == ".duckdb":
        with duckdb.connect(path) as connection:
            for name, rows in tables.items():
                connection.from_df(rows).create(name)
    elif path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as connection:
            for name, rows in tables.items():
                rows.to_sql(name, connection, index=False)
    else:
        path.mkdir()
        for name, rows in tables.items():
            rows.to_parquet(path / f"{name}.parquet") if name == "items" else rows.to_csv(
                path / f"{name}.csv", index=False
            )
    return path


@pytest.mark.slow
@pytest.mark.parametrize("name", ["copy", "it's.duckdb", "copy.sqlite"])
def test_a_fresh_sample_with_made_up_keys_is_fit_in_every_format(project, tmp_path, name):
    made = {
        table: rows.assign(
            **{key: "synthetic-" + rows[key].astype(str) for key in ("person",) if key in rows}
        )
        for table, rows in FRESH.items()
    }
    scores = project.evaluate(all=True, synthetic=write(made, tmp_path / name))
    assert (scores["verdict"], scores["findings"]) == ("fit", [])
    family = scores["tables"]["orders"]["family"]
    assert list(family["distances"]) == [
        "children",
        "links",
        "siblings",
        "starts",
        "gaps",
        "retention",
        "steps",
    ]
    for key in ("links", "siblings", "gaps", "steps"):
        assert 2 * family["distances"][key] < family["baselines"]["shuffled"][key]
    spans = FRESH["orders"].groupby("person").placed.agg(np.ptp).dt.days
    curve = family["retention"]
    assert curve["synthetic"] == pytest.approx([np.mean(spans > days) for days in curve["after"]])


def test_keys_that_repeat_are_empty_or_join_nothing(project):
    orders = changed(FRESH["orders"], 1, shop_id=99)
    orders.loc[5, "shop_id"] = 9 + orders.shop_id[5] % 3  # a shop that exists, though no real order is there
    found, scores = judged(
        project,
        customers=pd.concat([FRESH["customers"], FRESH["customers"][:1]]),
        orders=orders.assign(person=orders.person.mask(orders.index == 9)),
        items=changed(FRESH["items"], 3, order_id=10**6),
    )
    assert found == {
        (NOT_FIT, "customers", "broken_key"),
        (NOT_FIT, "orders", "broken_key"),
        (NOT_FIT, "orders", "orphans"),
        (NOT_FIT, "items", "orphans"),
    }
    assert len(scores["findings"]) == 4
    assert "order_id joins no row of orders in 3 rows" in scores["tables"]["items"]["findings"][0]["message"]


def test_columns_that_disagree_and_times_before_the_parents(project):
    orders = FRESH["orders"]
    early = orders.placed.mask(orders.person % 10 == 0, orders.placed - pd.Timedelta(days=20))
    found, scores = judged(
        project, orders=changed(orders, 60, shop_id=(orders.shop_id + 1) % 9).assign(placed=early)
    )
    assert found == {(NOT_FIT, "orders", "disagreement"), (CARE, "orders", "order")}
    first, second = (each["message"] for each in scores["findings"])
    assert "shops.region differs from customers.region in 60 rows" in first
    assert "placed is before customers.joined" in second


def test_rows_dealt_out_at_random_score_as_the_shuffled_baseline(project):
    found, scores = judged(
        project, orders=shuffled(FRESH["orders"], "person"), items=shuffled(FRESH["items"], "order_id")
    )
    assert {check for _, table, check in found if table == "orders"} >= {
        "links",
        "siblings",
        "steps",
        "gaps",
        "retention",
    }
    assert {fault for fault in found if fault[1] == "items"} == {(CARE, "items", "siblings")}
    assert any("points never falls" in each["message"] for each in scores["findings"])
    family = scores["tables"]["orders"]["family"]
    assert family["distances"] == pytest.approx(family["baselines"]["shuffled"], abs=0.07)


def test_the_wrong_numbers_of_children(project):
    customers = FRESH["customers"]
    more = FRESH["items"][FRESH["items"].order_id % 20 == 0]
    found, _ = judged(
        project,
        customers=customers[customers.person.isin(FRESH["orders"].person)],
        items=pd.concat([FRESH["items"], more, more]),
    )
    assert found >= {(CARE, "orders", "childless"), (CARE, "items", "children")}
    assert {check for *_, check in found} == {"childless", "children"}


def test_tables_and_keys_that_are_missing(project):
    assert judged(project, items=None)[0] == {(CARE, "items", "missing_tables")}
    assert judged(project, orders=None, items=FRESH["items"][:0])[0] == {
        (NOT_FIT, "orders", "missing_tables"),
        (NOT_FIT, "items", "missing_tables"),
    }
    assert (NOT_FIT, "orders", "missing_columns") in judged(
        project, orders=FRESH["orders"].drop(columns="person")
    )[0]


def test_tables_that_share_a_unit_and_have_no_parent(tmp_path):
    def tables(seed):
        made = shop(seed)
        return {
            "profiles": made["customers"][["person", "wealth"]][::2],
            "orders": made["orders"][["person", "size"]],
        }

    project = dither.init(tables(0), unit="person", epsilon=1, project=tmp_path)
    assert project.evaluate(all=True, synthetic=tables(1))["findings"] == []
    made = tables(1) | {"profiles": shuffled(tables(1)["profiles"], "wealth")}
    assert faults(project.evaluate(all=True, synthetic=made)) == {(CARE, "links", "profiles.wealth", "size")}


def test_one_table_has_histories_by_the_order_given_or_saved(tmp_path, monkeypatch):
    real, fresh = (each["orders"][["person", "placed", "size"]] for each in (REAL, FRESH))
    project = project_of(tmp_path, real, unit="person")
    assert project.evaluate("t", fresh)["family"] is None
    first = fresh.groupby("person").placed.transform("min")
    hasty = fresh.assign(placed=first + (fresh.placed - first) / 7)
    assert (NOT_FIT, "gaps", "placed") in faults(project.evaluate("t", hasty, order="placed"))
    late = fresh.assign(placed=fresh.placed + (first.max() - first) * 3 / 4)
    assert (NOT_FIT, "starts", "placed") in faults(project.evaluate("t", late, order="placed"))

    project.synth("t", epsilon=1, method="mst").release(seed=0)
    saved = SimpleNamespace(_model=json.dumps({"kind": "database", "orders": {"t": "placed"}}))
    monkeypatch.setattr("dither._internal.core.gate.gate.Gate.recall", lambda gate, release: saved)
    scores = project.evaluate("t", fresh)
    assert (scores["family"]["order"], scores["findings"]) == ("placed", [])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"order": "orders.plaecd"}, "orders.placed"),
        ({"order": "person"}, "Several tables"),
        ({"order": "joined"}, "no histories"),
        ({"order": ["placed", "points"]}, "one order"),
        ({"weight": "size"}, "for one table"),
        ({"table": "orders"}, "name only the copy"),
        ({"synthetic": {"other": SHOPS}}, "none of the project's tables"),
        ({"synthetic": __file__}, "a folder with a file for each table"),
    ],
)
def test_bad_requests_are_explained(project, options, words):
    with pytest.raises(dither.InputError, match=words):
        project.evaluate(**{"all": True, "synthetic": FRESH} | options)


@pytest.mark.slow
def test_the_command_leads_with_the_verdict_and_draws_the_histories(project, tmp_path):
    write(
        FRESH | {"items": changed(FRESH["items"].astype({"order_id": str}), 1, order_id="<b>")},
        tmp_path / "copy",
    )
    result = cli(
        "evaluate", "--all", "copy", "--order", "orders.points", "--project", project.folder, cwd=tmp_path
    )
    assert result.returncode == 0 and result.stdout.startswith("Verdict: not fit.")
    assert "gaps in points" in result.stdout
    page = (tmp_path / "evaluation.html").read_text("utf-8")
    assert page.index("Not fit") < page.index("&lt;b&gt;") < page.index("Retention") and "<b>" not in page
