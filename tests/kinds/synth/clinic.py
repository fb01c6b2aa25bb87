"""A made-up clinic: patients, their visits and the tests of each, their cover, a survey of some, and public wards."""

import numpy as np
import pandas as pd

import dither

START, DAYS = np.datetime64("2023-01-01"), 730


def make_clinic(count=3000, seed=0):
    rng = np.random.default_rng(seed)
    frail, town = rng.random(count) < 0.4, rng.choice(["Ayr", "Hull", "Wick"], count)
    joined = rng.integers(0, 600, count)
    patients = pd.DataFrame({"patient": np.arange(count) + 70_000, "frail": frail, "town": town})
    patients["joined"] = (START + joined).astype(object)

    wards = pd.DataFrame({"ward": [f"W{i:02}" for i in range(60)], "town": ["Ayr", "Hull", "Wick"] * 20})
    wards["kind"] = np.where(wards.index < 30, "day", "night")

    owner = np.repeat(np.arange(count), rng.poisson(np.where(frail, 5, 1)))
    day = pd.Series(rng.geometric(1 / 25, owner.size)).groupby(owner).cumsum().to_numpy() + joined[owner]
    owner, day = owner[day < DAYS], day[day < DAYS]
    at_night = rng.random(owner.size) < 0.3
    ward = (
        30 * at_night
        + 3 * rng.integers(0, 10, owner.size)
        + np.searchsorted(["Ayr", "Hull", "Wick"], town[owner])
    )
    visits = pd.DataFrame(
        {
            "visit_id": rng.permutation(owner.size) + 500_000,
            "patient": patients.patient.to_numpy()[owner],
            "day": (START + day).astype(object),
            "ward": wards.ward.to_numpy()[ward],
            "cost": np.rint(100 + 80 * frail[owner] + 200 * at_night + rng.normal(0, 20, owner.size)).astype(
                int
            ),
            "pressure": np.rint(rng.normal(120, 14, count)[owner] + rng.normal(0, 10, owner.size)).astype(
                int
            ),
            "age": rng.integers(20, 80, count)[owner] + (day - joined[owner]) // 90,
        }
    )
    visit = np.repeat(np.arange(owner.size), rng.integers(0, 4, owner.size))
    tests = pd.DataFrame(
        {
            "visit_id": visits.visit_id.to_numpy()[visit],
            "line": pd.Series(visit).groupby(visit).cumcount() + 1,
            "ready": (START + day[visit] + rng.integers(0, 6, visit.size)).astype(object),
            "high": rng.random(visit.size) < np.where(frail[owner[visit]], 0.7, 0.1),
            "town": town[owner[visit]],
        }
    )
    asked = rng.random(count) < 0.5
    smokes = rng.random(count) < 0.5
    survey = pd.DataFrame({"patient": patients.patient, "smokes": smokes})[asked]
    visits["cough"] = rng.random(owner.size) < np.where(smokes[owner], 0.8, 0.1)
    return {"patients": patients, "survey": survey, "visits": visits, "tests": tests, "wards": wards}


def clinic_project(folder, tables, **options):
    for name, rows in tables.items():
        rows.to_parquet(folder / f"{name}.parquet", index=False)
    private = [folder / f"{name}.parquet" for name in ("patients", "survey", "visits") if name in tables]
    project = dither.init(
        private,
        unit="patient",
        public=[folder / "wards.parquet"],
        epsilon=10_000,
        delta="1e-3",
        project=folder,
        yes=True,
        **options,
    )
    if "tests" in tables:
        project.add(folder / "tests.parquet", via="visit_id=visits.visit_id", yes=True)
    return project
