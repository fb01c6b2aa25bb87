import importlib.util

import numpy as np
import pandas as pd
import pytest
from support import assert_neighbours, project_of, spent

import dither
from dither import InputError


def loans(n=20_000, seed=0):
    rng = np.random.default_rng(seed)
    has_loan, age = rng.random(n) < 0.4, rng.integers(18, 80, n)
    return pd.DataFrame(
        {
            "age": age,
            "job": np.where(age > 65, "retired", rng.choice(["cook", "=clerk", "007"], n)),
            "has_loan": has_loan,
            "amount": np.where(has_loan, rng.lognormal(9, 1, n), np.nan),
            "gain": np.where(rng.random(n) < 0.8, 0, rng.normal(-500, 100, n)),
            "day": (np.datetime64("2024-01-01") + rng.integers(0, 366, n)).astype(object),
            "seen": np.datetime64("2025-06-01T00:00:00", "us") + rng.integers(0, 30 * 86400, n) * 10**6,
            "email": [f"person{i}@example.org" for i in range(n)],
        }
    )


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    real = loans()
    project = project_of(tmp_path_factory.mktemp("loans"), real)
    return real, project, project.synth("t", epsilon=2, delta="1e-9").release(seed=0)


def test_names_and_types_are_kept_and_the_row_count_is_noisy(copied, tmp_path):
    real, project, release = copied
    release.write(tmp_path / "t.parquet")
    assert (
        dither.init(tmp_path / "t.parquet", row_unit=True, epsilon=1, project=tmp_path).schema
        == project.schema
    )
    assert 0 < abs(len(release.to_pandas()) - len(real)) < 200


def test_shapes_spikes_and_links_are_kept(copied):
    real, _, release = copied
    made = release.to_pandas()
    assert (made.gain == 0).mean() == pytest.approx(0.8, abs=0.02)
    assert made.amount.median() == pytest.approx(real.amount.median(), rel=0.1)
    assert (made.amount.notna() == made.has_loan).mean() > 0.98
    assert ((made.age > 65) == (made.job == "retired")).mean() > 0.93
    assert set(made.job) == set(real.job)
    assert (made.day.dt.year == 2024).mean() > 0.9
    assert (made.seen.dt.strftime("%Y-%m") == "2025-06").mean() > 0.9


def test_identifiers_never_pass_through(copied):
    _, _, release = copied
    assert set(release.to_pandas().email) == {"(other)"}
    assert any(note.startswith("email: no value") for note in release.label.notes)


@pytest.mark.parametrize("unit", [None, "u"])
@pytest.mark.parametrize("cost", [{"epsilon": 5}, {"rho": 1}])
def test_a_hostile_unit_moves_nothing_by_more_than_is_declared(tmp_path, unit, cost):
    real = loans(3000).drop(columns="seen").assign(u=np.arange(3000) // 3)
    project = project_of(tmp_path, real, unit=unit, **({"rho": 9} if "rho" in cost else {}))
    rows = 500 if unit else 1
    hostile = real[:rows].assign(
        u=-1, age=2**62 - np.arange(rows), job=[f"new {i}" for i in range(rows)], amount=np.inf, gain=-1e300
    )
    plan = project.synth("t", **cost)
    assert (
        assert_neighbours(plan, lambda: pd.concat([hostile, real]).to_parquet(tmp_path / "t.parquet")) > 0.9
    )


def test_units_with_many_rows_get_made_up_ids(tmp_path):
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(5000), rng.integers(1, 8, 5000))
    real = pd.DataFrame(
        {"u": [f"real {u}" for u in unit], "ward": rng.choice(["a", "b"], unit.size, p=[0.7, 0.3])}
    )
    made = project_of(tmp_path, real, unit="u").synth("t", epsilon=2).release(seed=0).to_pandas()
    assert not set(made.u) & set(real.u)
    assert (len(made), made.u.nunique()) == pytest.approx((len(real), 5000), rel=0.1)
    assert (made.ward == "a").mean() == pytest.approx(0.7, abs=0.02)


def test_declared_domains_hold_and_need_no_delta(tmp_path):
    real = loans(5000)[["age", "job", "has_loan"]]
    with pytest.raises(InputError, match="categories of job"):
        project_of(tmp_path / "a", real, delta=0).synth("t", epsilon=1)
    project = project_of(
        tmp_path / "b", real, {"job": {"values": ["cook", "retired"]}, "age": {"bounds": [30, 70]}}, delta=0
    )
    release = project.synth("t", epsilon=3, rows=777).release(seed=0)
    made = release.to_pandas()
    assert (len(made), made.age.min(), made.age.max()) == (777, 30, 70)
    assert set(made.job.dropna()) == {"cook", "retired"}
    assert release.label.definition == "pure differential privacy"


@pytest.mark.parametrize(
    ("rows", "columns", "epsilon"), [(0, 2, 1), (8, 3, "0.01"), (100, 3, "0.1"), (176, 80, 1), (5, 1, "1e-6")]
)
def test_small_tables_get_a_warning_and_then_a_result(tmp_path, rows, columns, epsilon):
    real = pd.DataFrame(
        np.random.default_rng(0).normal(size=(rows, columns)), columns=[f"c{i}" for i in range(columns)]
    )
    warnings = []
    release = (
        project_of(tmp_path, real)
        .synth("t", epsilon=epsilon)
        .release(seed=0, notify=lambda *w: warnings.append(w))
    )
    assert list(release.to_pandas()) == list(real)
    assert len(release.to_pandas()) < 10_000
    assert [serious for _, serious in warnings] == [True]


@pytest.mark.parametrize("options", [{"rows": 0}, {"rows": 10**12}, {"method": "gan"}, {"table": "nope"}])
def test_bad_requests_cost_nothing(tmp_path, options):
    project = project_of(tmp_path, {"x": [1]})
    with pytest.raises(InputError):
        project.synth(**{"table": "t", "epsilon": 1} | options)
    assert spent(project) == 0


def test_adult(shared, tmp_path):
    spec = importlib.util.spec_from_file_location("score_table", shared / "tools" / "score_table.py")
    scorer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(scorer)
    adult = shared / "data" / "adult_train.csv.gz"
    project = dither.init(adult, row_unit=True, epsilon=1, delta=1e-9, project=tmp_path)
    project.synth("adult_train", epsilon=1).release(seed=0).write(tmp_path / "made.csv")
    score = scorer.score(scorer.read(str(adult)), scorer.read(str(tmp_path / "made.csv")), ways=2)
    assert score["tv2"] < 0.06 < score["independent_tv2"]
