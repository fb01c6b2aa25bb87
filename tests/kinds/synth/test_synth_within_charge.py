"""Tables on which one step could take what a later one needs, which would lose a paid release."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from support import project_of

from dither._internal.core.mechanisms import PreviewMeter
from dither._internal.kinds.synth.table_fit import TableFit
from dither._internal.spec import Loss

RNG = np.random.default_rng(0)


class Reached(Exception):
    pass


def share_left_for_the_model(monkeypatch, project, **options):
    def stop(self, task):
        raise Reached(float(task.budget / task.meter.conversion[0]))

    monkeypatch.setattr(TableFit, "_learn", stop)
    with pytest.raises(Reached) as reached:
        project.synth("t", delta="1e-6", **options).release(seed=0, yes=True)
    return reached.value.args[0]


def prices(rows, common, rare, share):
    values = (RNG.choice(RNG.uniform(1, 900, count).round(2), rows) for count in (common, rare))
    return np.where(RNG.random(rows) < share, *values)


def test_columns_with_many_codes_do_not_overdraw_delta(tmp_path, monkeypatch):
    rows = pd.DataFrame({name: prices(40_000, 12, 400, 0.75) for name in "abc"})
    project = project_of(tmp_path, rows.assign(u=rows.index // 8), unit="u")
    assert share_left_for_the_model(monkeypatch, project, epsilon=4) > 0.1


def test_codes_leave_identifiers_their_share(tmp_path, monkeypatch):
    rows = pd.DataFrame({f"{name}_id": RNG.permutation(20_000) * 37 + 10**6 for name in "abcdef"})
    project = project_of(tmp_path, rows.assign(p=prices(20_000, 6, 100, 0.85), u=rows.index // 5), unit="u")
    assert share_left_for_the_model(monkeypatch, project, epsilon=0.3) > 0.02


def test_many_times_leave_the_model_and_its_check_their_shares(tmp_path, monkeypatch):
    start = np.datetime64("2020-01-01T00:00:00") + RNG.integers(0, 10**8, 12_000)
    rows = pd.DataFrame({f"t{i}": start + RNG.integers(0, 90_000, start.size) * i for i in range(16)})
    for i in range(4):
        rows[f"s{i}"] = [f"c{code}" for code in np.minimum(RNG.zipf(1.4, start.size), 500)]
    project = project_of(tmp_path, rows.assign(u=rows.index // 6), unit="u")
    assert share_left_for_the_model(monkeypatch, project, epsilon=3, max_1way=0.9) > 0.01


def test_a_limited_meter_gives_back_what_it_held():
    meter = PreviewMeter(Loss("rho", Fraction(1), Fraction(1, 8)))
    with meter.limited(0.25, of_delta=0.5):
        assert meter.left == Loss("rho", Fraction(1, 4), Fraction(1, 16))
    assert meter.left == Loss("rho", Fraction(1), Fraction(1, 8))
