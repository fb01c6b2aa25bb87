import importlib.util
import json

import numpy as np
import pandas as pd
import pytest
from support import assert_neighbours, cli, declare, edit, project_of, spent

import dither
from dither import InputError, WithheldError
from dither._internal.kinds.synth.methods import METHODS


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


@pytest.mark.slow
def test_names_and_types_are_kept_and_the_row_count_is_noisy(copied, tmp_path):
    real, project, release = copied
    release.write(tmp_path / "t.parquet")
    assert (
        dither.init(tmp_path / "t.parquet", row_unit=True, epsilon=1, project=tmp_path).schema
        == project.schema
    )
    assert abs(len(release.to_pandas()) - len(real)) < 200
    # One noisy count can be exact by chance.
    small = project_of(tmp_path / "small", {"a": [1, 2] * 500}, {"a": {"values": [1, 2]}})
    lengths = {len(small.synth("t", epsilon=0.5).release(seed=seed).to_pandas()) for seed in range(4)}
    assert len(lengths) > 1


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


@pytest.mark.slow
def test_identifiers_never_pass_through(copied):
    _, _, release = copied
    emails = release.to_pandas().email
    assert emails.is_unique and emails.str.fullmatch(r"email_\d{6}").all()
    assert any(note.startswith("email: no value") for note in release.label.notes)


@pytest.mark.slow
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
        assert_neighbours(
            plan, lambda: pd.concat([hostile, real]).to_parquet(tmp_path / "t.parquet", index=False)
        )
        > 0.9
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


@pytest.mark.slow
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
        .release(seed=0, notify=lambda *w: warnings.append(w), yes=True)
    )
    assert list(release.to_pandas()) == list(real)
    assert len(release.to_pandas()) < 10_000
    assert {serious for _, serious in warnings} == {True}


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"rows": 0},
        {"rows": True},
        {"rows": 10**12},
        {"method": "gan"},
        {"table": "nope"},
        {"drop": "x"},
        {"target": "y"},
        {"preserve": "x"},
        {"max_1way": float("nan")},
        {"max_2way": 0.1},
        {"method": "mst", "target": "x"},
    ],
)
def test_bad_requests_cost_nothing(tmp_path, options):
    project = project_of(tmp_path, {"x": [1]})
    with pytest.raises(InputError):
        project.synth(**{"table": "t", "epsilon": 1} | options)
    assert spent(project) == 0


def linked(n=20_000, seed=0):
    """Three columns that rise together, and one that is unrelated."""
    rng = np.random.default_rng(seed)
    a = rng.normal(size=n)
    frame = pd.DataFrame(
        {"a": a, "b": a + rng.normal(0, 0.5, n), "c": a + rng.normal(0, 0.5, n), "d": rng.normal(size=n)}
    )
    return (frame * 2 + 6).round().clip(0, 12).astype(int)


LEVELS = {name: {"values": list(range(13))} for name in "abcd"}


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("delta", [0, "1e-9"])
def test_every_method_keeps_columns_and_links_and_invents_none(tmp_path, method, delta):
    real = linked()
    release = (
        project_of(tmp_path, real, LEVELS).synth("t", epsilon=2, delta=delta, method=method).release(seed=0)
    )
    made = release.to_pandas()
    assert made.a.std() == pytest.approx(real.a.std(), rel=0.05)
    kept, invented = (
        made.corr().loc[["a", "a", "b"], ["b", "c", "c"]].to_numpy().diagonal().mean(),
        made.corr().d[:3].abs().max(),
    )
    # A projection leaves a dimension out, which mixes the columns a little.
    # Laplace noise suits few random features.
    assert kept > (0.3 if method == "projection" else 0.55 if (method, delta) == ("merf", 0) else 0.7)
    assert invented < (0.6 if method == "projection" else 0.08)
    release.save_model(tmp_path / "model.json")
    assert dither.sample(tmp_path / "model.json").to_dicts() == release.to_dicts()


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("unit", "delta"), [(None, 0), ("u", "1e-9")])
def test_every_method_on_neighbours(tmp_path, method, unit, delta):
    real = linked(3000).assign(u=np.arange(3000) // 3)
    plan = project_of(tmp_path, real, LEVELS, unit=unit).synth(
        "t",
        epsilon=20,
        delta=delta,
        method=method,
        drop="u",
        max_1way=0.9,
        max_2way=0.9,
        target="a" if method == "aim" else None,
    )
    hostile = real[: 300 if unit else 1].assign(u=-1, a=12, b=0, c=12, d=99)
    assert (
        assert_neighbours(
            plan, lambda: pd.concat([hostile, real]).to_parquet(tmp_path / "t.parquet", index=False)
        )
        > 0.9
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_every_method_survives_noise_alone(tmp_path, method):
    plan = project_of(tmp_path, linked(3), LEVELS).synth("t", epsilon="0.001", method=method)
    assert all(list(plan.release(seed=seed, yes=True).to_pandas()) == list("abcd") for seed in range(3))


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_a_preview_names_the_mechanisms_that_are_used(tmp_path, method):
    plan = project_of(tmp_path, linked(2000), LEVELS).synth("t", epsilon=5, method=method, columns=["a", "b"])
    assert {used.name for used in plan.release(seed=0).label.mechanisms} == set(plan._plan.mechanisms)


@pytest.mark.slow
def test_money_hours_and_codes_keep_their_form(tmp_path):
    rng = np.random.default_rng(0)
    n = 30_000
    real = pd.DataFrame(
        {
            "price": rng.lognormal(3, 1, n).round(2),
            "at": np.datetime64("2025-01-01T00", "us") + rng.integers(0, 5000, n) * 3600 * 10**6,
            "hours": np.where(rng.random(n) < 0.5, 40, rng.integers(1, 99, n)),
            "code": rng.choice([170, 8680, 9920], n),
            "product": [f"P{k:05}" for k in np.minimum(rng.zipf(1.3, n), 99_999)],
        }
    )
    made = (
        project_of(tmp_path, real, {"code": {"category": True}})
        .synth("t", epsilon=3)
        .release(seed=0)
        .to_pandas()
    )
    assert (made.price == made.price.round(2)).all() and (made.price != made.price.round(1)).any()
    assert (made["at"].dt.minute == 0).all()
    assert (made.hours == 40).mean() == pytest.approx(0.505, abs=0.02)
    assert set(made.code) == {170, 8680, 9920}
    assert made["product"].nunique() > 10 and set(made["product"]) <= {*real["product"], "(other)"}


def test_a_rollup_lets_a_link_show_among_many_rare_values(tmp_path):
    rng = np.random.default_rng(0)
    town = rng.integers(0, 400, 6000)
    real = pd.DataFrame({"town": [f"t{k}" for k in town], "north": town % 2 == 0})
    towns = [f"t{k}" for k in range(400)]
    project = project_of(tmp_path, real, {"town": {"values": towns}}, yes=True)

    def agreement():
        made = project.synth("t", epsilon="0.3").release(seed=0).to_pandas()
        return (made.town.isin(towns[::2]) == made.north).mean()

    without = agreement()
    declare(project, "t", "town", rollup={"north": towns[::2], "south": towns[1::2]})
    assert agreement() > 0.97 > 0.85 > without


@pytest.mark.slow
def test_a_target_or_a_preserved_group_is_measured(tmp_path):
    rng = np.random.default_rng(0)
    real = pd.DataFrame(rng.random((8000, 8)) < 0.5, columns=list("abcdefgh"))
    real["h"] = real.a ^ real.b ^ real.c  # no pair or triple shows this
    real["g"] = real.d ^ real.e
    project = project_of(tmp_path, real)

    def made(**options):
        return project.synth("t", epsilon=1, **options).release(seed=0).to_pandas()

    plain, steered = made(), made(preserve=["a,b,c,h", "d,e"], target="g")
    assert (plain.h == plain.a ^ plain.b ^ plain.c).mean() < 0.6
    assert (steered.h == steered.a ^ steered.b ^ steered.c).mean() > 0.95
    assert (steered.g == steered.d ^ steered.e).mean() > 0.95


@pytest.mark.slow
def test_a_group_too_large_to_preserve_is_named_on_the_label(tmp_path):
    real = pd.DataFrame(
        np.random.default_rng(0).integers(0, 30, (20_000, 4)).astype(str), columns=list("abcd")
    )
    rollup = {"rollup": {str(i): [str(i)] for i in range(30)}}  # no coarser view to fall back on
    project = project_of(tmp_path, real, dict.fromkeys("abcd", rollup))
    label = project.synth("t", epsilon=5, preserve="a,b,c,d", rows=10).release(seed=0).label
    assert "no room to measure a, b, c, d together" in " ".join(label.notes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "unit", "epsilon"), [("aim", None, 2), ("copula", None, "0.05"), ("aim", "u", 5)]
)
def test_rules_hold_in_every_row(tmp_path, method, unit, epsilon):
    rng = np.random.default_rng(0)
    n = 12_000
    age, start, town = rng.integers(0, 80, n // 3).repeat(3), rng.integers(0, 300, n), rng.integers(0, 6, n)
    real = pd.DataFrame(
        {
            "u": np.arange(n) // 3,
            "start": (np.datetime64("2025-01-01") + start).astype(object),
            "end": (np.datetime64("2025-01-01") + start + rng.integers(0, 4, n)).astype(object),
            "age": age,
            "licence": (age > 17) & (rng.random(n) < 0.8),
            "town": town,
            "region": np.array(["north", "south"])[town % 2],
        }
    )
    project = project_of(
        tmp_path, real, {"region": {"values": ["north", "south"]}, "town": {"bounds": [0, 5]}}, unit=unit
    )
    rules = [
        {"order": ["start", "end"]},
        {"forbid": {"age": list(range(18)), "licence": [True]}},
        {"fixes": ["town", "region"]},
    ]
    edit(project, lambda document: document["tables"]["t"].update(rules=rules))
    made = project.synth("t", epsilon=epsilon, method=method).release(seed=0).to_pandas()
    assert not (made.start > made.end).any()
    assert not (made.age.isin(range(18)) & made.licence).any()
    assert made.groupby("town").region.nunique().max() == 1
    assert made[["licence", "town", "region"]].notna().all(axis=1).mean() > 0.99
    assert not unit or made.groupby("u").age.nunique().max() == 1


def test_fixed_columns_stay_fixed_and_the_cap_is_corrected_for(tmp_path):
    rng = np.random.default_rng(0)
    chronic = rng.random(20_000) < 0.04
    unit = np.repeat(
        np.arange(20_000), np.where(chronic, rng.integers(33, 49, 20_000), rng.integers(1, 5, 20_000))
    )
    real = pd.DataFrame(
        {"u": unit, "chronic": chronic[unit], "urgent": rng.random(unit.size) < 0.1 + 0.5 * chronic[unit]}
    )
    release = project_of(tmp_path, real, unit="u").synth("t", epsilon="0.5").release(seed=0)
    made, notes = release.to_pandas(), " ".join(release.label.notes)
    by_unit = made.groupby("u")
    assert (by_unit.chronic.nunique().max(), by_unit.urgent.nunique().max()) == (1, 2)
    assert by_unit.size().groupby(by_unit.chronic.first()).mean().tolist() == pytest.approx(
        [2.5, 40], rel=0.2
    )
    assert "share their chronic" in notes and "it is corrected" in notes
    capped = np.average(real.urgent, weights=np.minimum(1, 4 / real.groupby("u").u.transform("size")))
    assert made.urgent.mean() == pytest.approx(real.urgent.mean(), abs=0.03)
    assert capped < real.urgent.mean() - 0.1


@pytest.mark.slow
def test_the_labels_error_bounds_hold(tmp_path):
    real = linked(5000)
    plan, held = project_of(tmp_path, real, LEVELS).synth("t", epsilon="0.5", method="mst"), []
    for seed in range(8):
        release = plan.release(seed=seed)
        made = release.to_pandas().dropna().astype(int)
        for bound, decoder in zip(
            release.label.accuracy, json.loads(release._model)["decoders"], strict=True
        ):
            cell = np.array(decoder["cell"])
            ours, true = (np.bincount(cell[f[bound.column]], minlength=13) / len(f) for f in (made, real))
            held.append(np.abs(ours - true).sum() / 2 / bound.margin)
    assert np.mean(np.array(held) <= 1) > 0.85
    assert np.median(held) > 0.25  # and are not vacuous


@pytest.mark.slow
def test_more_rows_cost_nothing(tmp_path):
    project = project_of(tmp_path, linked(5000), LEVELS)
    options = ("t", "--epsilon", 1, "--method", "mst")
    assert (
        cli(
            "synth", *options, "--rows", 10, "-o", "a.csv", "--save-model", "model.json", cwd=tmp_path
        ).returncode
        == 0
    )
    more = project.synth("t", epsilon=1, method="mst", rows=12_345).release()
    assert (more.reused, len(more.to_pandas()), spent(project)) == (True, 12_345, 1)
    assert cli("sample", "model.json", "--rows", 12_345, "-o", "b.csv", cwd=tmp_path).returncode == 0
    assert pd.read_csv(tmp_path / "b.csv").equals(more.to_pandas())
    assert dither.sample(tmp_path / "model.json", rows=12_345, seed=1).to_dicts() != more.to_dicts()


@pytest.mark.slow
def test_a_saved_model_holds_no_rare_value_and_a_damaged_one_is_refused(copied, tmp_path):
    real, _, release = copied
    path = tmp_path / "model.json"
    release.save_model(path)
    text = path.read_text()
    assert "example.org" not in text
    assert not any(repr(value) in text for value in real.amount.dropna()[:300])
    for change, message in (
        (lambda m: m.update(format=2), "Upgrade"),
        (lambda m: m["decoders"][0]["mass"].pop(), "add up"),
        (lambda m: m["sampler"]["potentials"][0]["values"].pop(), "wrong size"),
        (lambda m: m["decoders"][0]["edges"].reverse(), "out of order"),
        (lambda m: m["decoders"][1]["listed"].__setitem__(0, "\ud800"), "not JSON"),
        (lambda m: m["decoders"].pop(0), "disagree|dependency"),
    ):
        model = json.loads(text)
        change(model)
        path.write_text(json.dumps(model))
        with pytest.raises(InputError, match=message):
            dither.sample(path)


@pytest.mark.slow
def test_a_release_that_misses_its_limits_is_withheld_and_stays_charged(tmp_path):
    project = project_of(tmp_path, linked(), LEVELS)
    passed = project.synth("t", epsilon=1, max_1way=0.05, max_2way=0.1).release(seed=0)
    assert sum("meets the limit" in note for note in passed.label.notes) == 2
    failed = cli("synth", "t", "--epsilon", 1, "--max-2way", 0.001, "-o", "a.csv", cwd=tmp_path)
    assert (failed.returncode, (tmp_path / "a.csv").exists()) == (1, False)
    for again in (project.synth("t", epsilon=1, max_2way=0.001).release, project.recall):
        with pytest.raises(WithheldError, match="charge stays"):
            again()
    assert (spent(project), project.label().status) == (2, "withheld")


def test_spikes_and_steps_stay_within_declared_bounds(tmp_path):
    rng = np.random.default_rng(0)
    real = pd.DataFrame(
        {
            "x": np.where(rng.random(9000) < 0.3, 9999, rng.random(9000) * 100),
            "tiny": rng.random(9000) * 1e-7,
            "at": np.datetime64("2025-01-02T00", "us") + rng.integers(0, 29, 9000) * 86400 * 10**6,
        }
    )
    ends = ["2025-01-01T06:00:00", "2025-01-30T23:59:59"]
    made = (
        project_of(tmp_path, real, {"x": {"bounds": [0, 100]}, "at": {"bounds": ends}})
        .synth("t", epsilon=5)
        .release(seed=0)
        .to_pandas()
    )
    assert (made.x.max(), (made.x == 100).mean()) == pytest.approx((100, 0.3), abs=0.02)
    assert made["at"].between(*ends).all()
    assert made.tiny.mean() == pytest.approx(5e-8, rel=0.05)


def test_thousands_of_categories_are_kept_in_a_small_model(tmp_path):
    codes = np.array([f"{k:05}" for k in range(3000)])
    real = pd.DataFrame({"a": np.tile(codes, 20), "b": np.repeat(codes, 20)})
    release = project_of(tmp_path, real).synth("t", epsilon=50, method="mst").release(seed=0)
    assert len(set(release.to_pandas().a) & set(codes)) > 2900
    assert max(json.loads(release._model)["sampler"]["sizes"]) <= 64


def test_integers_too_large_for_a_double_are_refused_before_the_charge(tmp_path):
    project = project_of(tmp_path, {"x": [10**17]}, {"x": {"bounds": [10**17 + 1, 10**17 + 5]}})
    with pytest.raises(InputError, match="make the column text"):
        project.synth("t", epsilon=1)


@pytest.mark.slow
def test_auto_says_why(tmp_path):
    project = project_of(tmp_path, {f"c{i}": [1] for i in range(160)})
    assert "The method is privsyn, as" in str(project.synth("t", epsilon=1))
    assert "The method is aim, the most" in str(project.synth("t", epsilon=1, columns=["c1", "c2"]))


@pytest.mark.slow
def test_adult(shared, tmp_path):
    spec = importlib.util.spec_from_file_location("score_table", shared / "tools" / "score_table.py")
    scorer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(scorer)
    adult = shared / "data" / "adult_train.csv.gz"
    project = dither.init(adult, row_unit=True, epsilon=1, delta=1e-9, project=tmp_path)
    project.synth("adult_train", epsilon=1).release(seed=0).write(tmp_path / "made.csv")
    score = scorer.score(scorer.read(str(adult)), scorer.read(str(tmp_path / "made.csv")), ways=2)
    assert score["tv2"] < 0.06 < score["independent_tv2"]
