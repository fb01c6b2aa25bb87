"""Made-up trips, and projects of them."""

import numpy as np
import pandas as pd

import dither

HOME, WORK, SHOP = np.array([[10.70, 59.90], [10.80, 59.95], [10.72, 59.96]])


def commutes(people=400, seed=0, shift=0):
    """Each makes two trips of 20 points, a minute apart: from home to work by way of the shop, and straight back."""
    rng, turn = np.random.default_rng(seed), np.linspace(0, 2, 20)
    ways = [np.array([HOME, SHOP, WORK]), np.array([WORK, (HOME + WORK) / 2, HOME])]
    paths = np.array([np.transpose([np.interp(turn, range(3), axis) for axis in way.T]) for way in ways])
    lon, lat = (np.tile(paths, (people, 1, 1)) + rng.normal(0, 0.002, (2 * people, 1, 2))).reshape(-1, 2).T
    trip, step = np.divmod(np.arange(40 * people), 20)
    start = 86_400 * rng.integers(0, 20, 2 * people) + 3600 * np.tile([8, 17], people)
    return pd.DataFrame(
        {
            "person": trip // 2,
            "trip": trip % 2,
            "time": np.datetime64("2026-03-01T00:00:00") + start[trip] + 60 * step,
            "lat": lat,
            "lon": (lon + shift + 180) % 360 - 180,
        }
    )


def clicks(people=1500):
    """What follows b depends on what came before it."""
    routes = np.random.default_rng(0).choice(["a b c", "d b e", "a b c a b c", "f"], people)
    return pd.DataFrame({"person": range(people), "sequence": routes})


def trips_project(folder, frame, **budget):
    budget = budget or {"epsilon": 10_000, "delta": "1e-3"}
    folder.mkdir(exist_ok=True)
    frame.to_parquet(folder / "t.parquet")
    return dither.init(folder / "t.parquet", unit="person", project=folder, notify=lambda *_: None, **budget)
