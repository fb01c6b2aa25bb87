"""Made-up data for the demo. Nobody in it exists, so ordinary randomness will do."""

import numpy as np

from dither._internal.files import Table, column_of
from dither._internal.spec import ColumnType

_PATIENTS = 30_000
_REGIONS = {"North": 0.34, "South": 0.27, "East": 0.21, "West": 0.13, "Islands": 0.0498, "Lighthouse": 0.0002}
_CLINICS = np.array(["paediatrics", "general", "orthopaedics", "cardiology"], object)


def clinic_visits() -> Table:
    generator = np.random.default_rng(0)
    region = generator.choice(len(_REGIONS), _PATIENTS, p=list(_REGIONS.values()))
    age = np.clip(generator.normal(38 + 4 * region, 20), 0, 99).astype(int)
    patient = generator.permutation(np.repeat(np.arange(_PATIENTS), generator.geometric(0.6 - age / 300)))
    region, age = region[patient], age[patient]
    clinic = np.where(age < 16, 0, 1 + np.digitize(age + generator.normal(0, 20, age.size), [55, 75]))
    columns: dict[str, tuple[ColumnType, np.ndarray]] = {
        "patient": ("integer", 100_000 + patient),
        "region": ("text", np.array(list(_REGIONS), object)[region]),
        "age": ("integer", age),
        "day": ("date", np.datetime64("2025-01-01") + generator.integers(0, 365, age.size)),
        "clinic": ("text", _CLINICS[clinic]),
        "cost": ("number", generator.lognormal(4 + 0.45 * clinic, 0.5).round(2)),
        "admitted": ("boolean", generator.random(age.size) < 0.03 + 0.08 * clinic),
    }
    types = tuple(kind for kind, _ in columns.values())
    return Table(tuple(columns), types, tuple(column_of(values, kind) for kind, values in columns.values()))
