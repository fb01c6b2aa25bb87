"""Keys, dates, durations and rules in whole copies."""

import json

import numpy as np
import pandas as pd
import pytest
from support import assert_neighbours, edit, project_of, spent

import dither
from dither import InputError


def orders(n=12_000):
    """Orders come on weekdays in office hours, and ship within three days."""
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2025-01-01", "2025-12-31")[rng.integers(0, 261, n)]
    ordered = days + pd.to_timedelta(rng.integers(9, 17, n), "h")
    return pd.DataFrame(
        {
            "number": rng.permutation(n) + 500_000,
            "ordered": ordered,
            "shipped": ordered + pd.to_timedelta(rng.integers(1, 73, n), "h"),
            "stamp": ordered.strftime("%Y%m%d").astype(int),
            "called": rng.integers(6, 24, n) * 100 + rng.integers(0, 60, n),
            "Full Name": np.where(rng.random(n) < 0.25, None, [f"person {i}" for i in range(n)]),
        }
    )


def with_rules(project, *rules):
    edit(project, lambda document: document["tables"]["t"].update(rules=list(rules)))
    return project


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    project = project_of(tmp_path_factory.mktemp("orders"), orders())
    release = project.synth("t", epsilon=1, delta="1e-9", method="mst", max_1way=0.2).release(seed=0)
    return release, release.to_pandas()


def test_a_key_is_unique_and_in_its_range_and_names_get_stand_ins(copied):
    release, made = copied
    assert made.number.is_unique and made.number.between(497_000, 515_000).all()
    names = made["Full Name"]
    assert names.dropna().is_unique and names.dropna().str.fullmatch(r"full_name_\d{6}").all()
    assert names.isna().mean() == pytest.approx(0.25, abs=0.03)
    assert json.loads(release._model)["sampler"]["sizes"][0] == 1  # so no link of the key is measured


def test_numbers_that_spell_dates_and_times_stay_valid(copied):
    _, made = copied
    assert (made.stamp == made.ordered.dt.strftime("%Y%m%d").astype(int)).all()
    assert (made.called % 100).max() == 59 and made.called.max() < 2400
    assert (made.called % 100).mean() == pytest.approx(29.5, abs=2)


def test_weekdays_hours_and_durations_survive(copied):
    _, made = copied
    assert set(made.ordered.dt.day_of_week) == set(range(5))
    assert set(made.ordered.dt.hour) == set(range(9, 17))
    hours = (made.shipped - made.ordered) / pd.Timedelta(hours=1)
    assert hours.median() == pytest.approx(36, abs=3) and hours.between(1, 80).all()


def test_a_saved_model_gives_the_same_forms_and_a_damaged_one_is_refused(copied, tmp_path):
    release, _ = copied
    release.save_model(path := tmp_path / "model.json")
    assert dither.sample(path).to_dicts() == release.to_dicts()
    assert dither.sample(path, rows=30_000).to_pandas().number.is_unique
    assert [bound.column for bound in release.label.accuracy] == list(orders(1))
    path.write_text(path.read_text().replace('"start":"ordered"', '"start":"nothing"'))
    with pytest.raises(InputError, match="no variable"):
        dither.sample(path)


@pytest.mark.slow
@pytest.mark.parametrize("unit", [None, "u"])
def test_a_hostile_unit_moves_no_test_of_structure_by_more_than_is_declared(tmp_path, unit):
    real = orders(3000).assign(u=np.arange(3000) // 3)
    plan = project_of(tmp_path, real, unit=unit).synth("t", epsilon=10, method="copula", rows=10)
    hostile = real[: 200 if unit else 1].assign(
        u=-1, stamp=20_250_230, called=-(2**62), ordered=real.ordered[0]
    )
    hostile.loc[::2, "shipped"] = pd.Timestamp("1700-01-01")
    purposes = {used.purpose for used in plan.release(seed=0).label.mechanisms}
    assert {
        "see which columns are identifiers",
        "see which numbers are dates or times",
        "look for durations",
    } <= purposes
    assert (
        assert_neighbours(
            plan, lambda: pd.concat([hostile, real]).to_parquet(tmp_path / "t.parquet", index=False)
        )
        > 0.9
    )


def test_days_go_with_their_months_and_unrelated_times_stay_apart(tmp_path):
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2023-01-01", "2023-12-31")[rng.integers(0, 260, 8000)]
    born = pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(0, 15_000, 8000), "D")
    real = pd.DataFrame({"year": days.year, "month": days.month, "day": days.day, "born": born.date})
    real["seen"] = rng.permutation(days.date)
    release = project_of(tmp_path, real).synth("t", epsilon=2, method="copula").release(seed=0)
    dates = pd.to_datetime(release.to_pandas()[["year", "month", "day"]])  # raises on 30 February
    assert set(dates.dt.day_of_week) == set(range(5))
    assert "distance" not in " ".join(release.label.notes)


def test_keys_of_rows_and_of_units_and_the_share_of_rare_values(tmp_path):
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(5000), np.where(rng.random(5000) < 0.05, 40, 2))
    heavy = np.bincount(unit)[unit] > 2
    real = pd.DataFrame(
        {
            "u": unit,
            "id_visit": np.arange(unit.size) * 3 + 10**6,
            "email": [f"{u}@example.org" for u in unit],
            "item": np.where(heavy, rng.integers(0, 2000, unit.size).astype(str), "common"),
        }
    )
    release = project_of(tmp_path, real, unit="u").synth("t", epsilon=2, method="mst").release(seed=0)
    made = release.to_pandas()
    assert made.id_visit.is_unique and made.id_visit.between(0.98e6, 1.08e6).all()
    assert made.email.nunique() == made.u.nunique() == len(made[["u", "email"]].drop_duplicates())
    note = next(note for note in release.label.notes if note.startswith("item"))
    assert int(note.split("about ")[1].split("%")[0]) == pytest.approx(
        100 * (made.item != "common").mean(), abs=2
    )


def test_cells_that_are_empty_together_stay_so(tmp_path):
    rng = np.random.default_rng(0)
    real = pd.DataFrame(rng.normal(size=(8000, 4)), columns=["left", "landed", "delay", "fare"])
    fate = rng.choice(["flew", "diverted", "cancelled"], 8000, p=[0.8, 0.08, 0.12])
    real.loc[fate != "flew", ["landed", "delay"]] = np.nan
    real.loc[fate == "cancelled", "left"] = np.nan
    plan = project_of(tmp_path, real).synth("t", epsilon=2, method="copula")
    shares = plan.release(seed=0).to_pandas().isna().value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx(real.isna().value_counts(normalize=True).to_dict(), abs=0.015)
    odd = real[:1].assign(left=1.0, landed=np.nan, delay=1.0, fare=np.nan)
    assert_neighbours(plan, lambda: pd.concat([odd, real]).to_parquet(tmp_path / "t.parquet", index=False))


def sales(n=6000):
    rng = np.random.default_rng(0)
    price, quantity = rng.lognormal(3, 1, n).round(2), rng.integers(1, 6, n)
    return pd.DataFrame(
        {
            "u": np.arange(n) // 3,
            "slot": np.arange(n) % 3 + rng.integers(0, 5, n) * 3,
            "ticket": rng.choice(3 * n, n, replace=False),
            "price": price,
            "dearest": price + rng.integers(0, 100, n) / 100,
            "quantity": quantity,
            "total": price * quantity,
            "large": price * quantity > 100,
        }
    )


def test_declared_rules_hold_without_bending_the_columns(tmp_path):
    project = with_rules(
        project_of(tmp_path, real := sales(), unit="u"),
        {"unique": "ticket"},
        {"unique": ["u", "slot"]},
        {"order": ["price", "dearest"]},
        {"column": "total", "equals": "price * quantity"},
        {"column": "large", "equals": "total > 100"},
    )
    made = project.synth("t", epsilon=5, method="mst").release(seed=0).to_pandas()
    assert list(made) == list(real) and made.notna().all(axis=None)
    assert made.ticket.is_unique and not made.duplicated(["u", "slot"]).any()
    assert (made.total == (made.price * made.quantity).round(2)).all() and (
        made.large == (made.total > 100)
    ).all()
    gap = made.dearest - made.price
    assert gap.between(0, 1.2).all() and gap.mean() == pytest.approx(0.5, abs=0.05)
    assert made.price.median() == pytest.approx(real.price.median(), rel=0.1)
    made.assign(ticket=made.ticket // 9, large=~made.large).to_parquet(tmp_path / "broken.parquet")
    findings = project.evaluate("t", tmp_path / "broken.parquet")["findings"]
    assert {each["columns"][0] for each in findings if each["check"] == "broken_rule"} == {"ticket", "large"}


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([{"column": "total", "equals": "price *"}], "one SQL expression"),
        ([{"column": "total", "equals": "price + (SELECT 1)"}], "simple functions"),
        ([{"column": "total", "equals": "price + random()"}], "simple functions"),
        ([{"column": "total", "equals": "cost"}], "not among the columns"),
        ([{"column": "total", "equals": "total + 1"}], "names total itself"),
        ([{"equals": "price"}], "given by others"),
        ([{"order": ["price", "price"]}], "names price twice"),
        ([{"column": "total", "equals": "year(price)"}], "cannot be worked out"),
        ([{"column": "total"}], "given by others"),
        (
            [{"column": "total", "equals": "price"}, {"column": "price", "equals": "total"}],
            "later expressions",
        ),
        ([{"column": "total", "equals": "price"}, {"order": ["total", "dearest"]}], "later expressions"),
        ([{"unique": "u"}], "made up"),
    ],
)
def test_a_bad_rule_costs_nothing(tmp_path, rules, message):
    project = project_of(tmp_path, sales(30), unit="u")
    with pytest.raises(InputError, match=message):
        with_rules(project, *rules).synth("t", epsilon=1)
    assert spent(with_rules(project)) == 0
