"""Times of day in text, panels, dummies, prefixes and orders, all found with nothing declared."""

import numpy as np
import pandas as pd
import pytest
from support import assert_neighbours, edit, project_of

import dither
from dither._internal.core.bounding.formulas import SPELLINGS, TimeOfDay, TimeSpelling
from dither._internal.core.bounding.records import Records, _Column
from dither._internal.kinds.synth.draft import Draft
from dither._internal.kinds.synth.once_each import key_of, split_at_repeats
from dither._internal.kinds.synth.orders import AtMost, keep_orders
from dither._internal.kinds.synth.recodings import TimeText
from dither._internal.spec import ColumnSpec


def rides(n=8000, exceptions=0.0):
    rng = np.random.default_rng(0)
    stray, level, grade = rng.random(n) < exceptions, rng.integers(0, 3, n), rng.choice(list("ABCD"), n)
    fare, hour = rng.lognormal(2.5, 0.6, n).round(2), rng.choice([8, 12, 19], n, p=[0.2, 0.3, 0.5])
    times = [f"{h:02}:{s // 60:02}:{s % 60:02}" for h, s in zip(hour, rng.integers(0, 3600, n), strict=True)]
    return pd.DataFrame(
        {
            "time": np.where(stray, [f"run {i}" for i in range(n)], times),
            "fare": fare,
            "total": (fare * np.where(stray, 0.9, rng.uniform(1, 1.3, n))).round(2),
            "grade": np.where(stray, rng.choice(list("ABCD"), n), grade),
            "sub_grade": np.char.add(grade, rng.integers(1, 5, n).astype(str)),
            **{
                f"level_{name}": ((level == i) | stray).astype(int)
                for i, name in enumerate(["low", "mid", "top"])
            },
            "driver": [f"name {i}" for i in rng.integers(0, n // 6, n)],
        }
    )


def broken(rows):
    return {
        "time": 1 - rows.time.str.fullmatch(r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d").mean(),
        "fare": (rows.fare > rows.total).mean(),
        "grade": (rows.grade != rows.sub_grade.str[0]).mean(),
        "level": (rows.filter(like="level").sum(axis=1) != 1).mean(),
    }


def released(project, **options):
    return project.synth("t", epsilon=2, delta="1e-9", method="mst", **options).release(seed=0)


@pytest.mark.slow
def test_forms_are_found_and_hold_without_bending_the_columns(tmp_path):
    release = released(project_of(tmp_path, real := rides(), yes=True), max_1way=0.3)
    made = release.to_pandas()
    assert broken(made) == dict.fromkeys(broken(real), 0)
    hours = made.time.str[:2].value_counts(normalize=True)
    assert hours[["08", "12", "19"]].tolist() == pytest.approx([0.2, 0.3, 0.5], abs=0.05)
    for name in ("fare", "total", "level_low", "level_top"):
        assert abs(made[name].mean() - real[name].mean()) < 0.05 * real[name].std(), name
    assert made.driver.str.fullmatch(r"driver_\d{6}").all() and 600 < made.driver.nunique() < 2600
    release.save_model(path := tmp_path / "model.json")
    assert dither.sample(path).to_dicts() == release.to_dicts()


@pytest.mark.slow
def test_forms_that_many_rows_break_are_not_imposed(tmp_path):
    made = released(project_of(tmp_path, rides(exceptions=0.3), yes=True)).to_pandas()
    assert min(broken(made).values()) > 0.1


def panel(units=2000, repeats=False):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 6, units)
    year = np.concatenate([rng.choice(5, size, replace=repeats) for size in sizes]) + 1984
    unit = np.repeat(np.arange(units), sizes)
    return pd.DataFrame({"u": unit, "year": year, "sex": unit % 2, "late": year > 1986})


@pytest.mark.slow
@pytest.mark.parametrize("declared", [False, True])
def test_a_panel_has_each_year_once_and_never_a_blank_one(tmp_path, declared):
    project = project_of(tmp_path, real := panel(), unit="u")
    if declared:
        edit(project, lambda document: document["tables"]["t"].update(rules=[{"unique": ["u", "year"]}]))
    made = released(project).to_pandas()
    assert made.year.notna().all() and not made.duplicated(["u", "year"]).any()
    assert made.u.nunique() == pytest.approx(real.u.nunique(), rel=0.1)
    assert (made.groupby("u").sex.nunique() == 1).all() and (made.late == (made.year > 1986)).mean() > 0.95


def test_years_that_units_repeat_stay_repeated(tmp_path):
    made = released(project_of(tmp_path, panel(repeats=True), unit="u")).to_pandas()
    assert made.duplicated(["u", "year"]).mean() > 0.15


@pytest.mark.slow
def test_a_hostile_unit_moves_no_test_of_a_form_by_more_than_is_declared(tmp_path):
    people = panel(700)
    real = rides(len(people)).drop(columns="driver").assign(u=people.u, year=people.year)
    plan = project_of(tmp_path, real, unit="u").synth("t", epsilon=15, method="mst", rows=5)
    notes = " ".join(plan.release(seed=0).label.notes)
    assert all(
        each in notes for each in ("never repeats", "time of day", "never above", "a 1 in two", "fix grade")
    )
    hostile = real[:200].assign(
        u=-1, time=["25:61", "\u0663:00", "9:05 pm", ""] * 50, fare=1e9, level_low=1, grade="D"
    )
    assert_neighbours(
        plan, lambda: pd.concat([hostile, real]).to_parquet(tmp_path / "t.parquet", index=False)
    )


def test_units_that_repeat_a_value_are_counted_once_each():
    unit, values = np.array([0, 0, 0, 0, 1, 1, 2, 2, 3]), np.array([1, 1, 2, 2, 1, 2, np.nan, np.nan, np.nan])
    counted = Records(unit, {"x": _Column.of_numbers(values)}, None, False).repeating("x")
    assert counted._values.tolist() == [1] and counted.sensitivity == 1


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("09:05:07", 32_707), ("9:05", 32_700), ("12:00 AM", 0), ("12:30pm", 45_000), ("01:00:00 PM", 46_800)],
)
def test_a_time_is_written_as_it_was_read(text, seconds):
    texts = np.array([text, "24:00", "13:00 PM", "9:60", "9:05 ", "9.05"], object)
    assert np.array_equal(TimeOfDay(()).read(texts), [seconds, *[np.nan] * 5], equal_nan=True)
    half, has_seconds, digits = np.unravel_index(int(TimeSpelling(()).read(texts)[0]) - 1, SPELLINGS)
    spelling = {"half": int(half), "seconds": bool(has_seconds), "padded": bool(digits == 2)}
    recoding = TimeText(column="t", declared=ColumnSpec(type="text"), **spelling)
    assert recoding.written({"t": np.array([seconds, np.nan])}).tolist() == [text, None]


def test_orders_hold_in_a_chain_and_nearly_all_values_stay():
    rng = np.random.default_rng(0)
    common = rng.normal(100, 20, 3000)
    values = {name: (common + rng.normal(6 * i, 5, 3000)).astype(int) for i, name in enumerate("abc")}
    made = {name: np.ma.MaskedArray(each.copy(), rng.random(3000) < 0.02) for name, each in values.items()}
    keep_orders([AtMost(column="a", limit="b"), AtMost(column="b", limit="c")], made, rng)
    assert (made["a"] <= made["b"]).all() and (made["b"] <= made["c"]).all()
    for name, column in made.items():
        assert column.mean() == pytest.approx(values[name][~column.mask].mean(), abs=0.1)


def test_a_unit_that_repeats_a_key_is_split_and_loses_nothing():
    day = np.ma.MaskedArray([1, 1, 1, 2, 0, 0, 1], [False] * 4 + [True] * 2 + [False])
    draft = Draft({"day": day, "owner": np.ma.MaskedArray([7] * 6 + [8])}, np.array([0] * 6 + [1]))
    split = split_at_repeats(draft, [["day"]], np.random.default_rng(0))
    rows = pd.DataFrame(
        {"unit": split.unit, "key": key_of([split.columns["day"]]), "owner": split.columns["owner"]}
    )
    assert sorted(np.bincount(split.unit)) == [1, 1, 1, 4] and not rows[rows.key >= 0].duplicated().any()
    assert (rows.groupby("unit").owner.nunique() == 1).all()
