"""Using a saved model: rows that meet a condition, copies that show the noise, and the label's grades."""

import json

import numpy as np
import pandas as pd
import pytest
from support import cli, edit, project_of

import dither
from dither import InputError

N = 6000


def people(seed=0, n=N):
    rng = np.random.default_rng(seed)
    region = rng.choice(["north", "south", "isles"], n, p=[0.3, 0.66, 0.04])
    age = rng.integers(18, 80, n)
    pay = 300 + 200 * (region == "north") + 4 * age + rng.normal(0, 100, n)
    return pd.DataFrame({"id": np.arange(n) + 1, "region": region, "age": age, "pay": pay.round()})


def saved(folder, rows, epsilon=2, seed=0, rules=(), **options):
    project = project_of(folder, rows, unit=options.pop("unit", None), yes=True)
    edit(project, lambda document: document["tables"]["t"].update(rules=list(rules)))
    release = project.synth("t", epsilon=epsilon, delta="1e-9", **options).release(seed=seed)
    release.save_model(folder / "model.json")
    return folder / "model.json", release


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("people"), people())


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("dither._internal.kinds.synth.conditions._BATCH_CELLS", 60_000)
    monkeypatch.setattr("dither._internal.kinds.synth.conditions._MOST_CELLS", 2_000_000)


def test_rows_that_meet_a_condition_are_as_in_a_large_copy(made):
    model, _ = made
    everyone = dither.sample(model, rows=100_000).to_pandas()
    expected = everyone[(everyone.region == "north") & (everyone.age >= 60)]
    drawn = dither.sample(model, where="REGION = 'north' AND age >= 60", rows=5000).to_pandas()
    assert len(drawn) == 5000 and drawn.id.is_unique and list(drawn) == list(everyone)
    assert set(drawn.region) == {"north"} and drawn.age.min() == 60
    assert drawn.pay.mean() == pytest.approx(expected.pay.mean(), abs=8) != everyone.pay.mean()


def test_by_default_there_are_as_many_as_in_the_real_table(made):
    drawn = dither.sample(made[0], where="region LIKE 'isl%'").to_pandas()
    assert len(drawn) == pytest.approx(0.04 * N, rel=0.25)
    assert drawn.equals(dither.sample(made[0], where="region LIKE 'isl%'").to_pandas())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "regoin = 'north'"}, "region"),
        ({"where": "region = 'North'"}, "None of"),
        ({"where": "'region' = 'north'"}, "names no column"),
        ({"where": "region ="}, "one SQL expression"),
        ({"where": "age > 1; DROP TABLE t"}, "one SQL expression"),
        ({"where": "age IN (SELECT 1 FROM read_csv('x'))"}, "simple functions"),
        ({"where": "region + 1 > 2"}, "cannot be worked out"),
        ({"where": "id < 5"}, "made up"),
        ({"where": "region = 'isles' AND age = 30", "rows": 50_000}, "Ask for at most"),
        ({"copies": 0}, "number of copies"),
        ({"copies": 1000, "rows": 1_000_000}, "fewer copies"),
    ],
)
def test_a_bad_request_says_why(made, options, message):
    with pytest.raises(InputError, match=message):
        dither.sample(made[0], **options)


def test_units_rules_and_weights_hold_among_chosen_rows(tmp_path):
    rows = people(n=9000).assign(person=np.arange(9000) // 3, weight=50.0).drop(columns="id")
    rows = rows.assign(region=rows.groupby("person").region.transform("first"), yearly=rows.pay * 52)
    rules = [{"column": "yearly", "equals": "pay * 52"}, {"unique": ["person", "age"]}]
    model, _ = saved(tmp_path, rows, 8, rules=rules, unit="person", weight="weight", method="mst")
    drawn = dither.sample(model, where="region = 'north' AND yearly > 0", rows=12_000).to_pandas()
    assert len(drawn) == 12_000 and (drawn.yearly == drawn.pay * 52).all() and set(drawn.region) == {"north"}
    assert not drawn.duplicated(["person", "age"]).any() and drawn.groupby("person").size().max() == 3
    assert drawn.weight.sum() == pytest.approx(50 * (rows.region == "north").sum(), rel=0.1)


def slope(rows):
    x, y = rows.age - rows.age.mean(), rows.pay - rows.pay.mean()
    estimate = (x * y).sum() / (x**2).sum()
    return estimate, (y - estimate * x).var() / (x**2).sum()


@pytest.mark.slow
def test_combined_intervals_hold_where_those_of_one_copy_do_not(tmp_path):
    alone, together = [], []
    for seed in range(6):
        (tmp_path / str(seed)).mkdir()
        model, release = saved(tmp_path / str(seed), people(seed).drop(columns="id"), 1, seed, method="mst")
        estimate, variance = slope(release.to_pandas())
        alone.append(abs(estimate - 4) < 1.96 * variance**0.5)
        copies = dither.sample(model, copies=15)
        combined = dither.combine(
            *zip(*(slope(copies.to_pandas(name)) for name in copies.names), strict=True)
        )
        together.append(combined.low < 4 < combined.high < combined.low + 8)
    assert sum(together) >= 5 > 3 >= sum(alone)


def test_copies_differ_less_with_less_noise(tmp_path):
    spreads = []
    for epsilon in ("0.15", 30):
        (tmp_path / str(epsilon)).mkdir()
        copies = dither.sample(saved(tmp_path / str(epsilon), people()[["region"]], epsilon)[0], copies=60)
        spreads.append(np.std([(copies.to_pandas(name).region == "north").mean() for name in copies.names]))
    sampling = (0.3 * 0.7 / N) ** 0.5
    assert 1.1 * sampling < spreads[1] < 1.8 * sampling < spreads[0]


def test_the_command_writes_a_file_for_each_copy(made, tmp_path):
    arguments = ("sample", made[0], "--copies", 2, "--rows", 300, "--where", "age < 30")
    assert cli(*arguments, "-o", "young.csv", cwd=tmp_path).returncode == 0
    first, second = (pd.read_csv(tmp_path / f"young_{number}.csv") for number in (1, 2))
    assert len(first) == len(second) == 300 and first.age.max() < 30 and not first.equals(second)


def test_a_model_that_does_not_know_its_errors_gives_no_copies(made, tmp_path):
    content = json.loads(made[0].read_text())
    for change, message in (
        ({"doubt": None}, "default method"),
        ({"doubt": {**content["doubt"], "leaves": []}}, "disagree"),
    ):
        (tmp_path / "model.json").write_text(json.dumps(content | change))
        with pytest.raises(InputError, match=message):
            dither.sample(tmp_path / "model.json", copies=2)


def test_the_combining_rule():
    found = dither.combine([1, 1.2, 0.8, 1.4, 0.6], [0.04] * 5)
    assert (found.estimate, found.std_error**2, found.degrees_of_freedom) == pytest.approx((1, 0.08, 16 / 9))
    alike = dither.combine([[1, 5]] * 21, [[0.04, 1]] * 21, level=0.9)
    assert alike.high - [1, 5] == pytest.approx(np.array([0.2, 1]) * 2.015, rel=1e-3)  # 5 degrees of freedom
    for estimates, variances in (
        ([1], [1]),
        ([1, 2], [1]),
        ([1, np.nan], [1, 1]),
        ([1, 2], [1, -1]),
        ("ab", "cd"),
    ):
        with pytest.raises(InputError):
            dither.combine(estimates, variances)


def test_the_label_grades_columns_and_links(tmp_path):
    rng = np.random.default_rng(1)
    rows = people(n=12_000).assign(code=[f"c{max(value, 0)}" for value in rng.integers(-400, 900, 12_000)])
    rows["band"] = np.array(list("abcdef"))[rng.integers(0, 6, 12_000)]
    rows["echo"] = np.where(
        rng.random(12_000) < 0.6, rows.band.map(dict(zip("abcdef", "ccaaea", strict=True))), "e"
    )
    labels = {}
    for method in ("aim", "projection"):
        (tmp_path / method).mkdir()
        label = saved(tmp_path / method, rows, 3, method=method)[1].label
        labels[method] = {each.column: each for each in label.accuracy}
    grades = {name: each.quality for name, each in labels["aim"].items()}
    assert grades == dict.fromkeys(["region", "age", "pay", "band", "echo"], "good") | {
        "id": None,
        "code": "lost",
    }
    assert labels["aim"]["band"].links == {"echo": "good"} and labels["aim"]["pay"].links["region"] == "good"
    assert labels["projection"]["echo"].links["band"] == "lost"  # a correlation cannot hold it
    assert any(note.startswith("Columns: 1 lost (code); 5 good") for note in label.notes)
