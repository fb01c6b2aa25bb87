"""Faults in times of day, round amounts, formulas and combinations, each beside a fresh sample that has none."""

import numpy as np
import pandas as pd
import pytest
from support import edit, project_of

from dither._internal.evaluate.clock_times import clock_text, clock_time

from .tables import changed, faults, shuffled

NOT_FIT, CARE = "not fit", "fit with care"
pytestmark = pytest.mark.usefixtures("quick_scores")


def sales(seed, n=3000):
    rng = np.random.default_rng(seed)
    dish, size, paid_off = rng.integers(0, 6, n), rng.integers(0, 6, n), rng.random(n) < 0.04
    food, drink, tip = rng.lognormal(2, 0.5, (3, n)).round(2)
    late_fee = np.where(rng.random(n) < 0.003, 15, 0)
    return pd.DataFrame(
        {
            "time": [f"{s // 3600:02}:{s // 60 % 60:02}:{s % 60:02}" for s in rng.integers(36000, 80000, n)],
            "dish": [f"dish {k}" for k in dish],
            "size": size,
            "price": 10 + (dish + size) % 6 + dish // 3 * 6,
            "status": np.where(paid_off, "paid off", "open"),
            "balance": np.where(paid_off, 0, rng.lognormal(7, 1, n).round(2)),
            "food": food,
            "drink": drink,
            "tip": tip,
            "late_fee": late_fee,
            "bill": (food + drink + tip + late_fee + (rng.random(n) < 0.002)).round(2),
            "income": rng.integers(20, 120, n) * 1000 + (rng.random(n) < 0.15) * rng.integers(0, 1000, n),
            "fare": rng.integers(5, 80, n) / 2 + (rng.random(n) < 0.01) * 0.13,
            "months": rng.integers(0, 40, n),
            "toll": rng.choice([0, 5.76, 10.5], n, p=[0.8, 0.15, 0.05]),
            "zip_code": 98100 + 2 * rng.integers(0, 40, n),
        }
    )


REAL, FRESH = sales(0), sales(1)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return project_of(tmp_path_factory.mktemp("sales"), REAL)


def test_a_fresh_sample_is_fit_and_its_times_are_scored(project):
    scores = project.evaluate("t", FRESH)
    assert scores["findings"] == []
    times = scores["histograms"][0]
    assert (times["column"], times["labels"][0][:4], len(times["labels"])) == ("time", "10:0", 20)


def test_each_planted_fault_is_named(project):
    made = changed(FRESH, 300, months=17, time="03:15:00", fare=FRESH.fare + 0.21)
    made = changed(made, 30, toll=4.74, zip_code=98101)
    made = made.assign(
        income=made.income + np.arange(len(made)) % 997,
        balance=made.balance.replace(0, 12.5),
        bill=shuffled(made, "bill").bill.where(made.index < 150, made.bill),
        # Each two of dish, size and price still go together.
        price=made.price.mask(made.index >= 2600, 10 + (made.price - 9) % 6 + (made.price - 10) // 6 * 6),
    )
    assert faults(project.evaluate("t", made)) == {
        (NOT_FIT, "out_of_range", "time"),
        (CARE, "calendar", "time"),
        (CARE, "pile", "time"),
        (CARE, "pile", "months"),
        (CARE, "wrong_precision", "fare"),
        (CARE, "wrong_precision", "income"),
        (NOT_FIT, "invented_values", "toll"),
        (NOT_FIT, "invented_values", "zip_code"),
        (CARE, "fixed_value", "balance", "status"),
        (CARE, "computed", "bill", "food", "drink", "tip", "late_fee"),
        (CARE, "combination", "dish", "size", "price"),
    }


def test_stand_ins_are_no_times(project):
    made = FRESH[["months", "size"]].assign(time=[f"time_{i:06}" for i in range(len(FRESH))])
    assert (NOT_FIT, "unreadable", "time") in faults(project.evaluate("t", made))


def test_times_of_day_in_their_usual_forms():
    read = [clock_text(clock_time(text)) for text in ("7:05", "7:05 pm", "12:30 AM", "25:00:01.5")]
    assert read == ["07:05:00", "19:05:00", "00:30:00", "25:00:01"]
    assert all(np.isnat(clock_time(text)) for text in ("7:65", "13:00 pm", "705", ""))


def test_a_column_that_is_mostly_other_is_not_fit_and_worse_than_shuffled(project):
    made = changed(FRESH[["dish", "months", "toll"]], 2000, dish="(other)")
    assert faults(project.evaluate("t", made)) >= {(NOT_FIT, "distribution", "dish"), (CARE, "scores")}


def panel(seed, people=300):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"person": np.arange(people).repeat(6), "year": np.tile(np.arange(1984, 1990), people)}
    )
    rows = rows.assign(wage=rng.random(len(rows)), badge=rng.permutation(len(rows)) * 7.5)
    return rows[rng.random(len(rows)) < 0.7].reset_index(drop=True)


def test_a_person_has_each_year_once_and_a_unique_column_is_filled(tmp_path):
    project = project_of(tmp_path, panel(0), unit="person")
    edit(project, lambda document: document["tables"]["t"].update(rules=[{"unique": "badge"}]))
    assert project.evaluate("t", panel(1))["findings"] == []
    scores = project.evaluate("t", changed(shuffled(panel(1), "year"), 10, badge=None))
    assert faults(scores) == {(CARE, "broken_key", "person", "year"), (NOT_FIT, "broken_rule", "badge")}
    assert 'unique = ["person", "year"]' in scores["findings"][1]["message"]
