"""Rules that nobody declared: totals, lookups, and cells that are empty for a reason."""

import numpy as np
import pandas as pd
import pytest
from support import project_of

from dither.experimental import audit_replay

TOWNS = [f"town {i}" for i in range(12)]


def households(n=16_000, exceptions=0.0):
    rng = np.random.default_rng(0)
    stray, age, town = rng.random(n) < exceptions, rng.integers(0, 80, n), rng.integers(0, 12, n)
    status = rng.choice(["open", "closed", "void"], n, p=[0.5, 0.3, 0.2])
    price, quantity = rng.lognormal(2, 0.6, n).round(2), rng.integers(1, 9, n)
    rent, food = rng.normal(700, 150, n).round(), rng.normal(300, 90, n).round()
    return pd.DataFrame(
        {
            "age": age,
            "income": np.where((age < 15) & ~stray, np.nan, rng.lognormal(10, 0.5, n).round()),
            "town": np.array(TOWNS)[town],
            "region": np.array(["north", "east", "south"])[np.where(stray, rng.integers(0, 3, n), town % 3)],
            "status": status,
            "score": np.where((status == "void") & ~stray, np.nan, rng.integers(1, 6, n)),
            "price": price,
            "quantity": quantity,
            "total": (price * quantity * np.where(stray, 0.9, 1)).round(2),
            "rent": rent.astype(int),
            "food": food.astype(int),
            "spent": (rent + food + 50 * stray).astype(int),
        }
    )


def broken(rows):
    """The share of rows that break each rule, among those that it is about."""
    return {
        "income": rows.income[rows.age < 15].notna().mean(),
        "region": (
            rows.region != rows.town.map(dict(zip(TOWNS, ["north", "east", "south"] * 4, strict=True)))
        ).mean(),
        "score": rows.score[rows.status == "void"].notna().mean(),
        "total": ((rows.price * rows.quantity - rows.total).abs() > 0.006).mean(),
        "spent": (rows.rent + rows.food != rows.spent).mean(),
    }


def copy_of(folder, rows):
    release = project_of(folder, rows).synth("t", epsilon=2, delta="1e-9").release(seed=0)
    return release.to_pandas().astype({"income": float, "score": float}), " ".join(release.label.notes)


@pytest.mark.slow
def test_rules_are_found_and_hold_without_bending_the_columns(tmp_path):
    real = households()
    made, notes = copy_of(tmp_path, real)
    assert broken(made) == dict.fromkeys(broken(real), 0)
    assert made.income[made.age >= 15].notna().all() and "price times quantity" in notes
    for name in ("income", "score", "total", "spent"):
        assert abs(made[name].mean() - real[name].mean()) < 0.06 * real[name].std(), name
        assert made[name].isna().mean() == pytest.approx(real[name].isna().mean(), abs=0.015), name
    assert made.total.max() < 1.2 * real.total.max()


@pytest.mark.slow
def test_a_strong_link_is_not_taken_for_a_rule(tmp_path):
    made, notes = copy_of(tmp_path, households(exceptions=0.25))
    assert min(broken(made).values()) > 0.08 and "nearly all real rows" not in notes


@pytest.mark.slow
@pytest.mark.parametrize("unit", [None, "u"])
def test_a_hostile_unit_moves_no_test_of_a_rule_by_more_than_is_declared(tmp_path, unit):
    rows = households(1500)[["age", "income", "town", "region", "rent", "food", "spent"]]
    rows["town"] = rows.town.where(np.arange(1500) % 15 > 0, [f"hamlet {i % 7}" for i in range(1500)])
    project = project_of(tmp_path, rows.assign(u=np.arange(1500) // 2) if unit else rows, unit=unit)
    plan = project.synth("t", epsilon=12, method="mst", rows=5)
    purposes = {each.purpose for each in plan.release(seed=0).label.mechanisms}
    assert {"look for rules", "check the links", "count rare values"} <= purposes
    assert not audit_replay(plan, seed=0).findings
