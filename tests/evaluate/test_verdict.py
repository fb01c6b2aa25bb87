"""Each check fires on a planted fault, and is quiet without it."""

import numpy as np
import pandas as pd
import pytest
from support import cli, edit, project_of

from .tables import ROWS, changed, faults, orders, shuffled, visits

NOT_FIT, CARE = "not fit", "fit with care"
REAL, FRESH = orders(0), orders(1)
pytestmark = pytest.mark.usefixtures("quick_scores")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return project_of(tmp_path_factory.mktemp("orders"), REAL, {"due": {"type": "integer"}})


def test_fresh_samples_of_any_size_are_fit(project):
    for seed, rows in ((1, ROWS), (2, 150), (3, 4 * ROWS)):
        scores = project.evaluate("t", orders(seed, rows))
        assert (scores["verdict"], scores["findings"]) == ("fit", [])


def test_stand_ins_and_ids_that_are_left_out_are_no_faults(project):
    numbers = np.arange(ROWS)
    for made in (
        FRESH.assign(name=[f"name_{i:06}" for i in numbers], order_id=numbers + 9_000_000),
        FRESH.assign(order_id=[f"order_id_{i:06}" for i in numbers]).drop(columns="name"),
    ):
        scores = project.evaluate("t", made)
        assert (scores["verdict"], scores["findings"]) == ("fit", [])
        assert {column for note in scores["notes"] for column in note["columns"]} >= {"name", "order_id"}
        assert "name" not in [each["column"] for each in scores["histograms"]]


@pytest.mark.slow
def test_an_honest_copy_is_fit(tmp_path):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 81, 8000)
    real = {"age": age, "retired": age + rng.normal(0, 8, 8000) > 62, "job": rng.choice(list("abcd"), 8000)}
    project = project_of(tmp_path, real, {"age": {"bounds": [18, 80]}})
    made = project.synth("t", epsilon=1, method="mst").release(seed=0).to_pandas()
    scores = project.evaluate("t", made, risk=True)
    assert (scores["verdict"], scores["findings"]) == ("fit", [])
    assert scores["risk"]["guarantee"] is None  # as the noise was seeded


# Faults in different columns are planted together, and nothing else may be reported.
PLANTED = {
    "impossible values": (
        lambda rows: changed(rows, 1, age=780, due=20250230, call=1775, income=-40_000, month=2, day=30),
        {
            (NOT_FIT, "out_of_range", "age"),
            (NOT_FIT, "invalid_date", "due"),
            (NOT_FIT, "invalid_time", "call"),
            (NOT_FIT, "wrong_sign", "income"),
            (NOT_FIT, "invalid_date", "month", "day"),
        },
    ),
    "invented values": (
        lambda rows: changed(
            rows.astype({"postage": str}), 60, answer=5, land="Mars", order_id=1000, postage="2.5"
        ),
        {
            (NOT_FIT, "invented_values", "answer"),
            (NOT_FIT, "invented_values", "land"),
            (NOT_FIT, "broken_key", "order_id"),
            (NOT_FIT, "unreadable", "postage"),
        },
    ),
    "lost values": (
        lambda rows: rows.assign(
            town=rows.town.replace("York", "Hull"),
            answer=None,
            name="(other)",
            income=rows.income.fillna(9000),
        ),
        {
            (CARE, "lost_values", "town"),
            (NOT_FIT, "lost_column", "answer"),
            (NOT_FIT, "lost_column", "name"),
            (CARE, "empty_cells", "income"),
            (CARE, "pile", "income"),
            (CARE, "empty_together", "income", "age"),
        },
    ),
    "broken patterns": (
        lambda rows: pd.concat([shuffled(rows[:500], "shipped", "income", "total", "land"), rows[500:]]),
        {
            (CARE, "order", "placed", "shipped"),
            (CARE, "empty_together", "carrier", "shipped"),
            (CARE, "order", "price", "total"),
            (CARE, "empty_together", "income", "age"),
            (CARE, "computed", "total", "price", "postage"),
            (CARE, "combination", "town", "land"),
        },
    ),
    "times and precision": (
        lambda rows: changed(rows, 90, due=20250607, price=rows.price + 0.00123, total=rows.total + 0.00123),
        {(CARE, "calendar", "due"), (CARE, "wrong_precision", "price"), (CARE, "wrong_precision", "total")},
    ),
    "a few new values": (
        lambda rows: changed(rows, 5, land="Mars", age=150),
        {(CARE, "invented_values", "land"), (CARE, "out_of_range", "age")},
    ),
    "a few rows": (lambda rows: rows[:20], {(CARE, "few_rows")}),
    "an invented link": (
        lambda rows: rows.assign(answer=np.sort(rows.answer)[rows.call.argsort().argsort()]),
        {(CARE, "links", "answer", "call")},
    ),
    "shape": (
        lambda rows: changed(rows, 900, answer=1).drop(columns="call"),
        {(CARE, "distribution", "answer"), (CARE, "missing_columns", "call")},
    ),
    "real names": (lambda rows: changed(rows, 40, name=REAL.name), {(NOT_FIT, "copied_identifiers", "name")}),
    "a few real rows": (
        lambda rows: pd.concat([rows, REAL[:20].assign(name=None, order_id=None)]),
        {(NOT_FIT, "copied_rows")},
    ),
    "real rows with one column changed": (
        lambda rows: shuffled(REAL, "call").assign(name=rows.name),
        {(NOT_FIT, "copied_rows")},
    ),
}


@pytest.mark.parametrize("name", PLANTED)
def test_planted_faults_are_found_and_nothing_else(project, name):
    plant, expected = PLANTED[name]
    scores = project.evaluate("t", plant(FRESH))
    assert faults(scores) == expected
    levels = [finding["level"] for finding in scores["findings"]]
    assert scores["verdict"] == levels[0] and levels == sorted(levels, key=[NOT_FIT, CARE].index)


def test_stand_ins_are_a_loss_only_for_categories(tmp_path):
    rng = np.random.default_rng(0)
    real = pd.DataFrame(
        {name: rng.integers(0, size, 3000) for name, size in (("diag_1", 300), ("ward", 8), ("x", 5))}
    )
    real = real.assign(diag_1="diag_1_" + real.diag_1.astype(str), ward="w" + real.ward.astype(str))
    made = real.assign(**{name: [f"{name}_{i % 300:06}" for i in range(3000)] for name in ("diag_1", "ward")})
    made = made.assign(x=rng.integers(0, 5, 3000))
    assert faults(project_of(tmp_path, real, yes=True).evaluate("t", made)) == {
        (NOT_FIT, "lost_column", "ward")
    }


def test_a_tail_that_is_too_heavy_shows_in_the_mean(project):
    top = FRESH.price > FRESH.price.quantile(0.95)
    made = FRESH.assign(price=FRESH.price.mask(top, REAL.price.max())).drop(columns="total")
    assert any("price averages" in each["message"] for each in project.evaluate("t", made)["findings"])


def test_weekdays_and_hours_that_never_occur(project):
    made = changed(FRESH, 100, placed=pd.Timestamp("2025-01-04 03:00"))
    words = [finding["message"] for finding in project.evaluate("t", made)["findings"]]
    assert len(words) == 2 and "on a Saturday in 100 rows (4%)" in words[0] and "03:00" in words[1]


def test_real_rows_with_their_numbers_nudged(tmp_path):
    rng = np.random.default_rng(0)
    real = pd.DataFrame(rng.normal(size=(1000, 6)), columns=list("abcdef"))
    (finding,) = project_of(tmp_path, real).evaluate("t", real + rng.normal(0, 0.01, real.shape))["findings"]
    assert finding["check"] == "copied_rows" and "small changes" in finding["message"]


@pytest.mark.parametrize(
    ("made", "check", "words"),
    [
        (
            changed(FRESH, 30, age=780),
            "out_of_range",
            "age is out of range in 30 rows (1.2%), and reaches 780",
        ),
        (FRESH[["age", "town", "answer"]], "missing_columns", "lacks 12 of the real table's columns"),
        (REAL.sample(frac=1, random_state=0), "copied_rows", "The copy is the real table"),
    ],
)
def test_the_worst_thing_is_the_first_thing_said(project, made, check, words):
    scores = project.evaluate("t", made)
    first = scores["findings"][0]
    assert (scores["verdict"], first["check"]) == (NOT_FIT, check) and words in first["message"]


def test_a_column_that_is_all_other_is_the_worst_and_not_the_best(tmp_path):
    real = visits(0).assign(InvoiceNo=lambda rows: [f"C{i // 3}" for i in range(len(rows))])
    scores = project_of(tmp_path, real, unit="person").evaluate("t", visits(1).assign(InvoiceNo="(other)"))
    assert faults(scores) == {(NOT_FIT, "lost_column", "InvoiceNo")}
    assert scores["histograms"][-1]["distance"] == pytest.approx(1)


def test_shuffled_columns_score_as_the_shuffled_baseline_and_a_resample_as_the_other(project):
    scores = project.evaluate("t", shuffled(orders(1, 4 * ROWS), *REAL.columns))
    assert any("shuffled apart" in finding["message"] for finding in scores["findings"])
    real = REAL.drop(columns=["order_id", "name"])
    scores = project.evaluate("t", real.sample(1000, replace=True, random_state=0))
    for key in ("one_way", "two_way", "three_way"):
        assert scores["distances"][key] == pytest.approx(scores["baselines"]["resampled"][key], rel=0.15)
    scores = project.evaluate(
        "t", shuffled(pd.concat([real[["town", "land", "carrier"]]] * 4), "town", "land")
    )
    for key in ("one_way", "two_way", "three_way"):
        assert scores["distances"][key] == pytest.approx(scores["baselines"]["shuffled"][key], abs=0.015)


def test_declarations_are_held_to(tmp_path):
    columns = ["age", "town", "land", "placed", "shipped"]
    declared = {"age": {"bounds": [0, 100]}, "town": {"values": ["Ayr", "Wick", "Hull", "York", "Rye"]}}
    project = project_of(tmp_path, REAL[columns], declared)
    rules = [
        {"order": ["placed", "shipped"]},
        {"fixes": ["town", "land"]},
        {"forbid": {"town": ["Rye"], "age": [5]}},
    ]
    edit(project, lambda document: document["tables"]["t"].update(rules=rules))
    assert project.evaluate("t", changed(FRESH[columns], 1, town="Rye", age=95))["findings"] == []
    made = FRESH[columns].copy()
    made.loc[0, ["town", "land"]] = "Ayr", "south"
    made.loc[1, "shipped"] = made.placed[1] - pd.Timedelta(hours=1)
    made.loc[2, ["town", "age"]] = "Rye", 5
    made.loc[3, ["town", "age"]] = "Oban", 101
    scores = project.evaluate("t", made)
    assert {fault[1:] for fault in faults(scores)} == {
        ("broken_rule", "placed", "shipped"),
        ("broken_rule", "town", "land"),
        ("broken_rule", "town", "age"),
        ("invented_values", "town"),
        ("out_of_range", "age"),
    }
    assert all(each["level"] == NOT_FIT and "in 1 row" in each["message"] for each in scores["findings"])


def test_declared_keys_and_expressions_are_held_to(tmp_path):
    columns = ["order_id", "placed", "price", "postage", "total"]
    project = project_of(tmp_path, REAL[columns])
    rules = [
        {"unique": "order_id"},
        {"unique": ["placed", "price"]},
        {"column": "total", "equals": "price + postage"},
    ]
    edit(project, lambda document: document["tables"]["t"].update(rules=rules))
    assert project.evaluate("t", FRESH[columns])["findings"] == []
    scores = project.evaluate("t", pd.concat([FRESH, FRESH[:1].assign(total=50)])[columns])
    assert faults(scores) == {
        (NOT_FIT, "broken_rule", "order_id"),
        (NOT_FIT, "broken_rule", "placed", "price"),
        (NOT_FIT, "broken_rule", "total", "price", "postage"),
    }
    assert all("in 1 row" in finding["message"] for finding in scores["findings"])


def test_heavy_tails_and_rare_values_of_a_fresh_sample_are_no_faults(tmp_path):
    def sample(seed):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(
            {
                **{f"wealth{i}": rng.pareto(0.8, 800).round(2) for i in range(3)},
                **{f"return{i}": rng.standard_t(2, 800) for i in range(3)},
                **{f"children{i}": rng.poisson(0.7, 800) for i in range(3)},
                "trade": [f"trade {k}" for k in rng.zipf(1.5, 800)],
                "rare": np.where(rng.random(800) < 0.004, rng.random(800), np.nan),
            }
        )

    project = project_of(tmp_path, sample(0))
    assert [project.evaluate("t", sample(seed))["findings"] for seed in range(1, 5)] == [[]] * 4
    assert (
        project.evaluate("t", sample(1).assign(children0=sample(1).children0.clip(upper=2)))["findings"] == []
    )
    wild = changed(sample(1), 1, wealth0=9.2e18)
    assert faults(project.evaluate("t", wild)) == {(NOT_FIT, "out_of_range", "wealth0")}


def test_many_rows_for_each_unit(tmp_path):
    project = project_of(tmp_path, visits(0), unit="person")
    assert [project.evaluate("t", visits(seed))["findings"] for seed in (1, 2, 3)] == [[]] * 3
    made = visits(1)
    assert faults(project.evaluate("t", shuffled(made, "born"))) >= {(CARE, "fixed_within_unit", "born")}
    assert (CARE, "units", "person") in faults(project.evaluate("t", made.assign(person=range(len(made)))))
    assert (NOT_FIT, "broken_key", "person") in faults(project.evaluate("t", changed(made, 200, person=None)))


def test_weights_decide_what_the_right_shape_is(tmp_path):
    def survey(seed):
        rows = orders(seed)[["age", "town", "price"]]
        return rows.assign(w=np.where(rows.town == "York", 20, 1) + rows.age % 3)

    project = project_of(tmp_path, survey(0))
    pool = pd.concat([survey(seed) for seed in range(1, 9)], ignore_index=True)
    weighted = pool.sample(ROWS, weights="w", replace=True, random_state=0).assign(w=3)
    assert project.evaluate("t", weighted, weight="w")["findings"] == []
    assert (CARE, "distribution", "town") in faults(project.evaluate("t", survey(1).assign(w=3), weight="w"))


def test_a_sample_of_a_large_table_does_not_hide_its_rare_values_or_copies(tmp_path, monkeypatch):
    monkeypatch.setattr("dither._internal.evaluate.reading.MAX_ROWS", 300)
    project = project_of(tmp_path, REAL)
    assert project.evaluate("t", FRESH)["findings"] == []
    assert faults(project.evaluate("t", changed(FRESH, 1, age=780))) == {(NOT_FIT, "out_of_range", "age")}
    assert project.evaluate("t", REAL[::-1])["copies"]["any_row"] == 1


@pytest.mark.slow
def test_the_command_leads_with_the_verdict_and_keeps_its_exit_status(project, tmp_path):
    made = FRESH.assign(placed=FRESH.placed.astype(str))
    changed(changed(made, 40, town="<b>\x1b[2J"), 1, placed="2025-02-30 10:00:00").to_csv(
        tmp_path / "made.csv", index=False
    )
    result = cli("evaluate", "t", "made.csv", "--risk", "--project", project.folder, cwd=tmp_path)
    assert result.returncode == 0 and result.stdout.startswith("Verdict: not fit.")
    assert "placed is not a valid timestamp in 1 row" in result.stdout and "\x1b" not in result.stdout
    assert all(word in result.stdout for word in ("shuffled", "resampled", "membership"))
    page = (tmp_path / "evaluation.html").read_text("utf-8")
    assert page.index("Not fit") < page.index("&lt;b&gt;") < page.index("Scores") and "<b>" not in page
