"""Streams as a steward uses them, and their state when it is damaged or restored."""

import hashlib
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support import declare, edit, is_private, project_of, spent

import dither
from dither import BudgetError, InputError, LedgerError
from dither._internal.project.streams import Stream

EXACT = {"rho": 10**6}  # noise far below one half


def visits(users, page="home", x=1.0):
    return pd.DataFrame({"u": [f"user{user}" for user in users], "page": page, "x": x})


def make(folder, unit="u", **budget):
    budget = budget or EXACT
    return project_of(folder, visits([0]), {"x": {"bounds": [-2, 10]}}, unit=unit, **budget)


def opened(project, seed=None, **settings):
    stream = Stream(project, "s")
    cost = EXACT if project.ledger()["budget"]["currency"] == "rho" else {"epsilon": 1}
    stream.plan("t", **{"steps": 4, "max_keys": 2, "max_rows": 3, **cost, **settings}).release(seed=seed)
    return stream


def counts(step, key="page"):
    return {row.get(key): row["count"] for row in step.to_dicts()}


@pytest.mark.slow
def test_totals_match_a_plain_walk_through_the_batches(tmp_path):
    project, rng = make(tmp_path), np.random.default_rng(0)
    declare(project, "t", "page", values=["a", "b", "c", "unused"])
    stream = opened(project, by="page", sums="x", max_rows=5, max_batch_rows=3)
    used, totals = {}, {page: np.zeros(2) for page in ("a", "b", "c", "unused", None)}
    for day in range(4):
        # A unit has one new page a day at most, so that no tie is left for the hash to break.
        users = rng.integers(0, 15, 50)
        pages = np.array(["a", "b", "c", "other"])[(users + day * (users % 3)) % 4]
        batch = visits(users, pages, rng.choice([np.nan, -9, 0.25, 4, 1e300], 50))
        for (user, page), rows in batch.groupby(["u", "page"]):
            own, key = used.setdefault(user, {}), None if page == "other" else page
            if page in own or len(own) < 2:
                kept = min(len(rows), 3, 5 - own.get(page, 0))
                own[page] = own.get(page, 0) + kept
                totals[key] += kept, kept * rows.x.clip(-2, 10).fillna(0).mean()
        rows = stream.add(batch, batch=str(day)).to_dicts()
        assert {row["page"]: row["count"] for row in rows} == {page: n for page, (n, _) in totals.items()}
        assert [row["sum_x"] for row in rows] == pytest.approx([x for _, x in totals.values()], abs=0.7)
    assert max(n for own in used.values() for n in own.values()) == 5


@pytest.mark.slow
def test_a_key_appears_with_its_earlier_rows_and_then_stays(tmp_path):
    stream = opened(make(tmp_path), by="page", min_audience=10)
    first = pd.concat([visits(range(30)), visits([1, 2, 3] * 3, "late"), visits([7] * 500, "alone")])
    assert counts(stream.add(first, batch="1")) == {"home": 30}
    second = pd.concat([visits(range(10, 20), "late"), visits(range(50, 70), None)])
    assert counts(stream.add(second, batch="2")) == {"home": 30, "late": 19, None: 20}
    assert (
        counts(stream.add(None, batch="3"))
        == counts(stream.add(first[:0], batch="4"))
        == counts(stream.step(2))
    )
    assert [row["step"] for row in stream.all_steps().to_dicts()] == [1] + [2] * 3 + [3] * 3 + [4] * 3
    with pytest.raises(BudgetError, match="has ended, after 4 of its 4 steps"):
        stream.add(None, batch="5")
    assert {path.name for path in tmp_path.glob(".dither/streams/1/*/*")} == {"answer.parquet", "step.json"}


@pytest.mark.slow
def test_other_and_missing_values_are_a_group_once_it_clearly_has_rows(tmp_path):
    project = make(tmp_path, epsilon=1)
    declare(project, "t", "page", values=["home"])
    stream = opened(project, seed=0, by="page", max_keys=None, max_rows=1)
    first = pd.concat([visits(range(500)), visits([1, 2], "rare")])
    assert list(counts(stream.add(first, batch="1", seed=0))) == ["home"]
    second = pd.concat([visits(range(100, 400), "help"), visits(range(400, 700), None)])
    assert counts(stream.add(second, batch="2", seed=0)) == pytest.approx({"home": 500, None: 602}, abs=50)
    design, step = stream._opened()[1], stream.step()._table(None, True)
    keys, faint = step.select(["page"]), np.zeros(2)
    assert design._worth_showing(keys, faint, step).tolist() == [True, True]
    assert design._worth_showing(keys, faint, None).tolist() == [True, False]


@pytest.mark.slow
def test_a_key_with_no_new_rows_is_tested_again(tmp_path):
    """Otherwise the step at which a key appears would show that someone had just come to it."""
    stream = opened(make(tmp_path, epsilon=1), seed=0, by="page", max_keys=1, steps=2)
    size = round(stream._opened()[1].selector.thresholds[0])
    first = stream.add(visits(range(200 * size), np.arange(200 * size) // size), batch="1", seed=0)
    assert 0 < len(counts(first)) < len(counts(stream.add(None, batch="2", seed=0))) < 200
    assert not first.label.private


@pytest.mark.slow
def test_one_person_is_one_unit_across_batches_and_spellings(tmp_path):
    project = project_of(tmp_path, {"u": [1], "x": [1]}, unit="u", **EXACT)
    stream = opened(project, max_rows=1)
    assert counts(stream.add(pd.DataFrame({"u": [7, 8], "x": 1}), batch="a")) == {None: 2}
    declare(project, "t", "u", type="text")
    batch = pd.DataFrame({"u": ["007", "8.0", "A@b.org", None], "x": 1})
    assert counts(stream.add(batch, batch="b")) == {None: 3}
    assert counts(stream.add(pd.DataFrame({"u": ["a@B.org"], "x": 1}), batch="c")) == {None: 3}


def test_ids_are_hashed_as_in_streams_that_are_open_already(tmp_path):
    """If the plain form of an id changes, a unit's limits start again. That needs a new format for streams."""
    plain = {"007": "7", "A@b.org": "a@b.org", "e\u0301X": "\u00e9X", "DEADBEEF" * 4: "deadbeef" * 4}
    opened(make(tmp_path)).add(visits(plain).assign(u=list(plain)), batch="1")
    step = tmp_path / ".dither/streams/1/1"
    secret = json.loads((step / "step.json").read_text())["secret"]
    expected = {hashlib.sha256((secret + text).encode()).digest()[:16] for text in plain.values()}
    assert {getattr(unit, "bytes", unit) for unit in pd.read_parquet(step / "usage.parquet").unit} == expected


@pytest.mark.slow
def test_rows_that_reach_their_unit_through_another_table(shop, shop_tables):
    stream, items = Stream(shop.project, "s"), shop_tables["items"]
    stream.plan("items", steps=2, max_rows=1, epsilon=1000).release()
    stream.add(items[::2], batch="even")
    buyers = items.merge(shop_tables["orders"], left_on="order_id", right_on="id").customer.nunique()
    assert counts(stream.add(items[1::2], batch="odd")) == {None: buyers}


@pytest.mark.slow
def test_row_units_and_keys_of_every_type(tmp_path):
    rows = pd.DataFrame(
        {"count": "=1+1\0'", "step": 2**62, "f": -0.0, "b": True, "t": pd.Timestamp("2025-01-01 10:00")},
        range(9),
    ).assign(d=lambda frame: frame.t.dt.date)
    project = project_of(tmp_path, rows, {"d": {"values": ["2025-01-01"]}}, **EXACT)
    stream = opened(project, by=list(rows), max_keys=None, max_rows=None)
    assert not stream._opened()[1].bands
    stream.add(rows, batch="1")
    assert stream.add(rows, batch="2").to_dicts() == [{"_step": 2, **rows.iloc[0], "_count": 18}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"max_keys": None, "max_rows": None}, "Give --max-keys N.*, and --max-rows N"),
        ({"max_rows": 0}, "--max-rows must be a whole number"),
        ({"steps": 10**9}, "--steps must be a whole number from 1 to 10,000"),
        ({"by": "pgae"}, "Did you mean 'page'"),
        ({"by": "u"}, "whom the stream protects"),
        ({"sums": "page"}, "only numbers"),
        ({"sums": "n"}, r"give n bounds = \[low, high\]"),
        ({"delta": 0}, "needs some delta"),
        ({"by": (), "min_audience": 5}, "Declared ones are always shown"),
        ({"by": "n", "steps": 10_000}, "which is the limit"),
    ],
)
def test_requests_that_cannot_work_are_refused(tmp_path, settings, advice):
    project = project_of(tmp_path, visits([0]).assign(n=1), unit="u")
    if "steps" in settings:
        declare(project, "t", "n", values=list(range(5001)))
    with pytest.raises(InputError, match=advice):
        opened(project, **{"by": "page", **settings})
    assert spent(project) == 0


def test_a_unit_with_a_period_is_refused(tmp_path):
    project = project_of(
        tmp_path, visits([0]).assign(at=pd.Timestamp("2025-01-01")), unit="u", time="at", period="day"
    )
    with pytest.raises(InputError, match="no period"):
        opened(project)


@pytest.mark.slow
def test_a_name_is_opened_once(tmp_path):
    project = make(tmp_path, epsilon=5)
    stream = opened(project)
    stream.add(visits(range(5)), batch="1")
    project.raise_budget(epsilon=6, reason="more")
    assert opened(project).status()["taken"] == 1
    for other in ({"steps": 5}, {"epsilon": 2}, {"seed": 1}):
        with pytest.raises(InputError, match="open already, as release 1"):
            opened(project, **other)
    assert spent(project) == 1
    stream.plan("t", steps=5, max_rows=1, epsilon=1).release(fresh=True)
    assert (stream.status()["taken"], Stream(project, 1).status()["taken"], spent(project)) == (0, 1, 2)
    with pytest.raises(InputError, match="opened with a seed"):
        stream.add(None, batch="1", seed=1)


@pytest.mark.slow
def test_a_bad_batch_costs_no_step(tmp_path):
    project = make(tmp_path)
    stream = opened(project, sums="x")
    (tmp_path / "quote.csv").write_text('u,page,x\na,"b,1\nc,d,2\n')
    (tmp_path / "short.csv").write_text("u,page\na,b\n")
    visits([1]).to_csv(tmp_path / "public.csv", index=False)
    project.add(tmp_path / "public.csv", public=True)
    for name in ("quote.csv", "short.csv", "absent.csv", "public.csv"):
        with pytest.raises(InputError, match=name):
            stream.add(tmp_path / name)
    with pytest.raises(InputError, match="needs a short name"):
        stream.add(visits([1]))
    edit(project, lambda document: document["tables"]["t"]["columns"].update(x={"type": "text"}))
    with pytest.raises(InputError, match=r"reads t\.x as number"):
        stream.add(visits([1]), batch="1")
    assert stream.status()["taken"] == 0


@pytest.mark.slow
def test_a_batch_is_never_counted_twice(tmp_path):
    stream, day = opened(make(tmp_path, epsilon=1)), tmp_path / "day.csv"
    visits(range(900)).to_csv(day, index=False)
    first = stream.add(day)
    shutil.copy(day, tmp_path / "copy.csv")
    with pytest.raises(InputError, match=r"is a copy of day\.csv"):
        stream.add(tmp_path / "copy.csv")
    for change in (lambda: None, lambda: visits(range(900))[::-1].to_csv(day, index=False), day.unlink):
        change()
        again = stream.add(day)
        assert again.reused and again.to_dicts(intervals=True) == first.to_dicts(intervals=True)
    assert stream.add(tmp_path / "copy.csv", batch="really again").number == 2


@pytest.mark.slow
def test_state_is_secret_and_is_deleted_at_the_close(tmp_path):
    stream = opened(make(tmp_path), by="page")
    for day in "12":
        stream.add(visits([123456789], "rare page"), batch=day)
    state = list((tmp_path / ".dither" / "streams").rglob("*"))
    assert all(map(is_private, state))
    assert len(pd.read_parquet(tmp_path / ".dither/streams/1/2/usage.parquet")) == 1
    assert not [path for path in state if path.is_file() and b"123456789" in path.read_bytes()]
    stream.close()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"rare page" in path.read_bytes()]
    with pytest.raises(InputError, match="no step 3"):
        stream.step(3)
    assert stream.step(1).to_dicts() == [] and stream.status()["ended"]
    with pytest.raises(BudgetError, match="has ended"):
        stream.add(None, batch="3")


@pytest.mark.slow
@pytest.mark.parametrize("part", [".dither", "dither.ledger"])
def test_an_old_copy_is_refused(tmp_path, part):
    folder = tmp_path / "project"
    stream = opened(make(folder))
    stream.add(visits([1]), batch="1")
    shutil.copytree(folder, tmp_path / "old")
    for day in "23":
        stream.add(visits([2]), batch=day)

    def swap():
        (folder / part).rename(tmp_path / "held")
        (tmp_path / "old" / part).rename(folder / part)
        (tmp_path / "held").rename(tmp_path / "old" / part)

    swap()
    with pytest.raises(LedgerError, match="an old copy"):
        stream.add(visits([3]), batch="2")
    swap()
    assert stream.add(visits([3]), batch="4").number == 4


@pytest.mark.slow
def test_damaged_foreign_and_newer_state_is_refused(tmp_path):
    stream = opened(make(tmp_path))
    for day in "12":
        stream.add(visits([1]), batch=day)
    home = tmp_path / ".dither/streams/1"
    record = json.loads((home / "2/step.json").read_text())
    harms = [(name, b"junk" * 9, "damaged") for name in ("2/usage.parquet", "2/noise.npz", "1/step.json")]
    harms += [
        ("1/cells.parquet", None, "damaged"),
        ("2/step.json", json.dumps(record | {"mark": "another"}).encode(), "not those that the ledger has"),
        ("2/step.json", json.dumps(record | {"format": 2}).encode(), "Upgrade Dither"),
    ]
    for name, content, advice in harms:
        (home / name).rename(tmp_path / "held")
        if content:
            (home / name).write_bytes(content)
        with pytest.raises(dither.DitherError, match=advice):
            stream.add(visits([2]), batch="3")
        (tmp_path / "held").replace(home / name)
    assert counts(stream.add(visits([2]), batch="3")) == {None: 3}
