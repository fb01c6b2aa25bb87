"""A population with one of each pattern that the checks look for."""

import numpy as np
import pandas as pd

ROWS = 2500


def orders(seed, n=ROWS):
    """Each seed gives a fresh sample of the same population."""
    rng = np.random.default_rng(seed)
    age = rng.integers(5, 91, n)
    day = np.busday_offset("2025-01-01", rng.integers(0, 250, n))
    placed = pd.to_datetime(day) + pd.to_timedelta(rng.integers(9 * 60, 17 * 60, n), "m")
    birthday = pd.Timestamp("2001-01-01") + pd.to_timedelta(rng.integers(0, 365, n), "D")
    cancelled = rng.random(n) < 0.1
    price, postage = rng.lognormal(3, 1, n).round(2), rng.integers(1, 30, n)
    town = rng.choice(["Ayr", "Wick", "Hull", "York"], n, p=[0.5, 0.3, 0.15, 0.05])
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    return pd.DataFrame(
        {
            "order_id": rng.permutation(n) + 1000,
            "name": ["".join(word) for word in rng.choice(letters, (n, 9))],
            "age": age,
            "income": np.where(age < 18, np.nan, rng.lognormal(10, 0.5, n).round()),
            "town": town,
            "land": np.where(np.isin(town, ["Ayr", "Wick"]), "north", "south"),
            "answer": rng.choice([1, 2, 3, 7, 9], n),
            "placed": placed,
            "shipped": (placed + pd.to_timedelta(rng.integers(60, 5000, n), "m")).where(~cancelled),
            "carrier": np.where(cancelled, None, rng.choice(["post", "van"], n)),
            "due": (pd.to_datetime(day) + pd.Timedelta(days=7)).strftime("%Y%m%d").astype(int),
            "call": rng.integers(0, 24, n) * 100 + rng.integers(0, 60, n),
            "month": birthday.month,
            "day": birthday.day,
            "price": price,
            "postage": postage,
            "total": (price + postage).round(2),
        }
    )


def changed(rows, count, **values):
    """With these values in the first `count` rows."""
    first = np.arange(len(rows)) < count
    return rows.assign(**{name: rows[name].mask(first, value) for name, value in values.items()})


def shuffled(rows, *columns):
    rng = np.random.default_rng(9)
    return rows.assign(**{name: rng.permutation(rows[name].to_numpy()) for name in columns})


def visits(seed, people=400):
    """Many rows for each person, and a few people with very many."""
    rng = np.random.default_rng(seed)
    sizes = np.minimum(rng.pareto(1.2, people) * 4 + 1, 600).astype(int)
    person = np.repeat(np.arange(people), sizes)
    return pd.DataFrame(
        {
            "person": person + 10_000 * seed,
            "born": rng.integers(1930, 2005, people)[person],
            "clinic": np.array([f"clinic {k}" for k in rng.zipf(1.6, people) % 60])[person],
            "cost": (rng.lognormal(4, 1, people)[person] * rng.lognormal(0, 0.3, person.size)).round(2),
            "urgent": rng.random(person.size) < rng.random(people)[person],
        }
    )


def faults(scores):
    return {(each["level"], each["check"], *each["columns"]) for each in scores["findings"]}
