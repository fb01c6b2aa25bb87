"""Tables of the same rows are measured together, agree, and hold the truth."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from support import (
    ExactMeter,
    Shop,
    assert_neighbours,
    assert_same,
    exact,
    make_shop,
    project_of,
    run,
    spent,
    truth,
)

from dither import InputError
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from kinds.query.test_query_privacy import NUMBERS, add_hostile_unit

SHOWN = "COUNT(*) AS n, SUM(pay) AS s, AVG(age) AS m"
KEYS = {"all": [], "sex": ["sex"], "job": ["job"], "sex_job": ["sex", "job"], "job_area": ["job", "area"],
        "area_sex": ["area", "sex"], "state_area": ["state", "area"]}  # fmt: skip
DECLARED = {"sex": {"values": ["f", "m"]}, "job": {"values": list(range(8))}}


def survey(rows=12_000, seed=0):
    rng = np.random.default_rng(seed)
    area = rng.choice(8, rows, p=[0.3, 0.2, 0.1, 0.1, 0.1, 0.1, 0.05, 0.05])
    rare = rng.random(rows) < 0.04
    return pd.DataFrame(
        {
            "flat": rng.integers(0, rows // 3, rows),
            "sex": rng.choice(["f", "m"], rows),
            "job": rng.choice(8, rows, p=[0.5, 0.2, 0.1, 0.1, 0.097, 0.002, 0.001, 0]),
            "state": np.where(area < 3, "north", "south"),
            "area": np.where(rare, [f"hamlet {i}" for i in range(rows)], [f"area {a}" for a in area]),
            "age": rng.integers(18, 80, rows),
            "pay": rng.lognormal(7, 0.5, rows).round(2),
            "w": rng.integers(20, 200, rows),
        }
    )


def book(shown=SHOWN, keys=KEYS, source="t"):
    return "".join(
        f"-- name: {name}\nSELECT {''.join(f'{key}, ' for key in own)}{shown} FROM {source}"
        + (" GROUP BY ALL;\n" if own else ";\n")
        for name, own in keys.items()
    )


def frames(outcome):
    tables = {name: answer.with_intervals for name, answer in outcome.answers.items()}
    return {name: pd.DataFrame(table.rows(), columns=table.names) for name, table in tables.items()}


def seeded(plan, seed=0):
    return frames(run(plan, Meter(plan.cost, SeededSource(seed))))


def assert_agree(tables, keys, column):
    for name, own in keys.items():
        for other, theirs in keys.items():
            sums = [Counter(), Counter()]
            for total, frame in zip(sums, (tables[name], tables[other]), strict=True):
                for row in frame.to_dict("records"):
                    total[tuple(str(row[key]) for key in sorted({*own} & {*theirs}))] += row[column]
            assert sums[0] == pytest.approx(sums[1], rel=1e-12, abs=1e-6), (name, other)


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    return project_of(tmp_path_factory.mktemp("people"), survey(), DECLARED)


@pytest.mark.slow
@pytest.mark.parametrize("unit", [None, "flat"])
@pytest.mark.parametrize("cost", [{"epsilon": 2, "delta": "1e-6"}, {"rho": 0.1, "delta": "1e-6"}])
def test_tables_are_whole_not_negative_and_agree(tmp_path, unit, cost):
    project = project_of(tmp_path, survey(), DECLARED, unit=unit, **({"rho": 10} if "rho" in cost else {}))
    tables = seeded(project.query(book(), **cost))
    assert_agree(tables, KEYS, "n")
    assert_agree(tables, KEYS, "s")
    for table in tables.values():
        assert table.n.dtype == np.int64 and table.n.min() >= 0 and table.s.min() >= 0
        assert ((table.n_low <= table.n) & ~(table.n > table.n_high)).all()
    assert tables["all"].n[0] == pytest.approx(12_000, rel=0.05)
    assert tables["job"].job.tolist() == list(range(8))
    assert tables["area_sex"].area.tolist()[-2:] == ["(other)"] * 2
    assert tables["area_sex"].n.tolist()[-2:] == pytest.approx([240, 240], abs=200)


@pytest.mark.parametrize("unit", [None, "flat"])
@pytest.mark.parametrize("currency", ["epsilon", "rho"])
def test_without_noise_every_table_is_the_truth(tmp_path, unit, currency):
    rows = survey(600).assign(area=lambda t: t.area.str[0], job=lambda t: t.job.where(t.job < 3))
    project = project_of(tmp_path, rows, unit=unit, **{currency: 10})
    statements = [
        "SELECT sex, job, COUNT(*), SUM(pay - 1000), COUNT(*) FILTER (age > 40), STDDEV(age) FROM t GROUP BY ALL",
        "SELECT job, COUNT(job), AVG(pay), SUM(age) FROM t GROUP BY ALL",
        "SELECT SUM(pay), AVG(age), COUNT(DISTINCT flat) FROM t",
        "SELECT job, COUNT(*), AVG(pay) FROM t WHERE sex = 'f' GROUP BY ALL",
        "SELECT sex, SUM(age) / SUM(SUM(age)) OVER () FROM t GROUP BY ALL",
    ]
    plan = project.query(";".join(statements), **{currency: 1})
    assert len(plan._plan.books[0].members) == 5
    for statement, answer in zip(statements, run(plan, ExactMeter(plan.cost)).answers.values(), strict=True):
        assert_same(answer.table(False).rows(), truth(tmp_path, statement), rel=2e-3)


@pytest.mark.slow
def test_counts_have_the_promised_noise_and_intervals_hold_the_truth(people):
    keys = {name: own for name, own in KEYS.items() if set(own) <= {"sex", "job"}}
    plan, rows = people.query(book("COUNT(*) AS n", keys), epsilon=0.2, delta=0), survey()
    true = rows.groupby(["job", "sex"]).size()
    errors, held = [], []
    for seed in range(30):
        table = seeded(plan, seed)["sex_job"].dropna(subset=["sex", "job"])
        right = true.reindex(zip(table.job, table.sex, strict=True), fill_value=0).to_numpy()
        errors += list((table.n - right)[right > 100])
        held += list((table.n_low <= right) & (right <= table.n_high))
    # The finest table has the whole budget, so that its noise has the deviation 7.07. Four tables apart would have 28.
    assert 5.5 < np.std(errors) < 8
    assert np.mean(held) > 0.93
    assert plan.label.accuracy[-1].margin == pytest.approx(15, abs=1)


def test_a_priority_moves_accuracy_to_its_table(people):
    text = "SELECT job, COUNT(*) AS n FROM t GROUP BY 1;\n{}\nSELECT age % 4 AS a, COUNT(*) AS n FROM t GROUP BY 1"
    usual, shifted = (people.query(text.format(remark), epsilon=1) for remark in ("", "-- priority: 3"))
    margins = [[each.margin for each in plan.label.accuracy] for plan in (usual, shifted)]
    assert margins[1][1] < 0.85 * margins[0][1] and margins[1][0] > 1.2 * margins[0][0]
    assert usual._plan.identity != shifted._plan.identity
    trailing = people.query(text.format("") + "; -- priority: 3", epsilon=1)
    assert [each.margin for each in trailing.label.accuracy] == margins[1]
    translated = people.query(text.format("-- priority: 3"), epsilon=1, dialect="postgres")
    assert [each.margin for each in translated.label.accuracy] == margins[1]


@pytest.mark.parametrize("priority", ["high", "0", "-2", "nan", "1e9", ""])
def test_a_bad_priority_is_refused(people, priority):
    with pytest.raises(InputError, match="A priority is a number"):
        people.query(f"-- priority: {priority}\nSELECT COUNT(*) FROM t", epsilon=1)
    assert spent(people) == 0


def test_a_county_is_shown_in_its_own_state_alone(people):
    keys = {"state": ["state"], "area": ["state", "area"]}
    tables = seeded(people.query(book("COUNT(*) AS n", keys), epsilon=1, delta="1e-6"))
    named = tables["area"][tables["area"].area != "(other)"]
    assert sorted(zip(named.area, named.state, strict=True)) == [
        (f"area {a}", "north" if a < 3 else "south") for a in range(8)
    ]
    assert_agree(tables, keys, "n")


def test_keys_from_one_public_table_keep_their_combinations(tmp_path):
    shop = Shop(tmp_path, make_shop(600))
    keys = {"kind": ["kind"], "product": ["kind", "price"]}
    tables = seeded(
        shop.project.query(book("COUNT(*) AS n", keys, "items JOIN products USING (product)"), epsilon=5)
    )
    assert len(tables["product"]) == 5
    assert_agree(tables, keys, "n")


def test_a_table_of_some_cells_shows_the_same_numbers(people):
    text = """SELECT sex, job, COUNT(*) AS n FROM t GROUP BY ALL; SELECT job, COUNT(*) AS n FROM t WHERE sex = 'm' GROUP BY 1;
        SELECT area, COUNT(*) AS n FROM t GROUP BY 1 ORDER BY n LIMIT 3; SELECT COUNT(*) AS n FROM t WHERE area = 'area 6'"""
    whole, men, smallest, one = seeded(people.query(text, epsilon=2, delta="1e-6")).values()
    assert men.n.tolist() == whole[whole.sex == "m"].n.tolist()
    assert "(other)" not in smallest.area.tolist()
    assert one.n.tolist() == smallest[smallest.area == "area 6"].n.tolist()


def test_a_table_of_mostly_empty_combinations_leaves_the_book(tmp_path):
    code = np.repeat(np.arange(60), 150)
    project = project_of(
        tmp_path, {"a": [f"a{i}" for i in code], "b": [f"b{i}" for i in code], "c": [f"c{i}" for i in code]}
    )
    plan = project.query(
        book("COUNT(*) AS n", {"a": ["a"], "abc": ["a", "b", "c"]}), epsilon=10, delta="1e-6"
    )
    outcome = run(plan, Meter(plan.cost, SeededSource(0)))
    assert len(frames(outcome)["abc"]) == 60
    assert any("too many combinations" in note for note in outcome.notes)


def test_next_to_no_rows_give_tables_and_no_error(tmp_path):
    project = project_of(tmp_path, survey(6), DECLARED)
    for weight in (None, "w"):
        plan = project.query(book(f"{SHOWN}, MEDIAN(age) AS q"), epsilon=0.1, delta="1e-9", weight=weight)
        assert seeded(plan).keys() == KEYS.keys()


SHOP_BOOK = """
    SELECT country, paid, COUNT(*), SUM(amount), AVG(items) FROM orders GROUP BY ALL;
    SELECT note, country, COUNT(amount), SUM(amount), MEDIAN(items) FROM orders GROUP BY ALL;
    SELECT note, COUNT(*), STDDEV(amount) FROM orders WHERE country = 'DE' GROUP BY ALL;
    SELECT date_trunc('month', day), SUM(items), COUNT(DISTINCT customer) FROM orders GROUP BY ALL
"""


@pytest.mark.slow
@pytest.mark.parametrize("currency", ["epsilon", "rho"])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_unit_with_many_rows_moves_nothing_by_more_than_is_declared(tmp_path, currency, seed):
    shop = Shop(tmp_path, make_shop(600), **{currency: 1000, "delta": "1e-3"})
    plan = shop.project.query(SHOP_BOOK, **{currency: 40})
    assert plan._plan.books
    assert assert_neighbours(plan, lambda: add_hostile_unit(shop, seed, 400), seed) > 0.5


@pytest.mark.slow
@pytest.mark.parametrize(("currency", "weight"), [("epsilon", None), ("rho", None), ("rho", "w")])
@pytest.mark.parametrize("value", [NUMBERS[0], 1.7e308, -4e4, 5e-324])
def test_one_row_moves_nothing_by_more_than_is_declared(tmp_path, currency, weight, value):
    rows = survey(2000).astype({"w": float})
    project = project_of(tmp_path, rows, DECLARED, **{currency: 100})
    keys = {name: KEYS[name] for name in ("sex_job", "job_area", "all")}
    plan = project.query(book("COUNT(*), SUM(pay), AVG(pay / 2)", keys), weight=weight, **{currency: 5})
    hostile = rows[:1].assign(sex="x", area="nowhere", pay=np.float64(value), w=abs(np.float64(value or 1)))
    assert (
        assert_neighbours(plan, lambda: pd.concat([rows, hostile]).to_parquet(tmp_path / "t.parquet")) > 0.99
    )


def test_columns_that_subqueries_work_out_are_not_taken_for_each_other(people):
    template = "SELECT k, COUNT(*) AS n FROM (SELECT *, {} AS k FROM t) GROUP BY k"
    statements = [template.format("age < 30"), template.format("age < 70"), "SELECT COUNT(*) AS n FROM t"]
    young, most, _ = seeded(people.query(";".join(statements), epsilon=5, delta="1e-6")).values()
    assert young.n.tolist()[1] < 3000 < 9000 < most.n.tolist()[1]


@pytest.mark.parametrize(("unit", "weight"), [(None, None), ("flat", None), (None, "w")])
def test_a_filter_or_a_rate_agrees_with_the_table_that_has_its_key(tmp_path, unit, weight):
    rows = survey().assign(ill=lambda t: (t.age % 10 == 0).astype(int))
    text = """SELECT job, sex, COUNT(*) AS n, SUM(pay) AS s FROM t GROUP BY ALL; SELECT ill, COUNT(*) AS n FROM t GROUP BY 1;
        SELECT state, COUNT(*) FILTER (sex = 'f') AS f, SUM(pay) FILTER (sex = 'f') AS s, SUM(ill) AS ill FROM t GROUP BY 1;
        SELECT job, AVG((sex = 'f')::INT) AS rate, COUNT(CASE WHEN sex <> 'f' THEN 1 END) AS m FROM t GROUP BY 1"""
    plan = project_of(tmp_path, rows, DECLARED, unit=unit).query(text, epsilon=5, delta="1e-6", weight=weight)
    cells, ill, states, jobs = seeded(plan).values()
    women, men = (cells[cells.sex == sex].set_index("job") for sex in "fm")
    assert states.f.sum() == women.n.sum() and states.s.sum() == pytest.approx(women.s.sum(), rel=1e-12)
    assert (
        states.ill.sum() == ill.n[1] == pytest.approx((rows.ill * (rows.w if weight else 1)).sum(), rel=0.1)
    )
    assert jobs.m.tolist() == men.n.tolist()
    assert jobs.rate[:5].tolist() == pytest.approx((women.n / (women.n + men.n))[:5].tolist())
    assert (jobs.rate_low[:5] > 0.3).all() and (jobs.rate_high[:5] < 0.7).all()


@pytest.mark.parametrize(
    ("fine", "coarse", "value"),
    [
        ("date_trunc('month', day)", "year(day)", lambda month: month.year),
        ("strftime(moment, '%Y-%m')", "quarter(moment)", lambda month: (int(month[5:]) + 2) // 3),
        ("age // 5", "age >= 65", lambda band: band >= 13),
        ("job", "job % 2", lambda job: job % 2),
    ],
)
def test_a_key_that_follows_from_another_adds_up_with_it(tmp_path, fine, coarse, value):
    moment = pd.Timestamp("2024-09-01") + pd.to_timedelta(np.arange(12_000) * 1700, "s")
    rows = survey().assign(moment=moment, day=moment.date, job=lambda t: t.job % 4)
    text = f"SELECT {fine} AS k, sex, COUNT(*) AS n, SUM(age) AS s FROM t GROUP BY ALL;"
    text += f"SELECT {coarse} AS k, sex, COUNT(*) AS n, SUM(age) AS s FROM t GROUP BY ALL"
    parts, wholes = seeded(project_of(tmp_path, rows).query(text, epsilon=10, delta="1e-6")).values()
    added = parts.groupby([parts.k.map(value), "sex"])[["n", "s"]].sum()
    assert added.to_numpy().tolist() == wholes[["n", "s"]].to_numpy().tolist()


def test_a_table_with_shares_keeps_its_row_for_other_values(people):
    text = """SELECT COUNT(*) AS n FROM t; SELECT area, COUNT(*) AS n, 100 * COUNT(*) / SUM(COUNT(*)) OVER () AS share,
        COUNT(*) FILTER (age > 50) / COUNT(*) AS old FROM t GROUP BY 1"""
    total, areas = seeded(people.query(text, epsilon=2, delta="1e-6")).values()
    assert "(other)" in areas.area.tolist()
    assert areas.n.sum() == total.n[0] and areas.share.sum() == pytest.approx(100)


@pytest.mark.parametrize("others", ["", "; SELECT COUNT(*) FROM t"])
def test_a_mean_lies_within_the_band_of_its_key(people, others):
    text = f"SELECT age // 10 AS k, job, AVG(age) AS m, MEDIAN(age) AS q FROM t WHERE age // 10 IN (2, 7) GROUP BY ALL{others}"
    table = next(iter(seeded(people.query(text, epsilon=0.5, delta="1e-6")).values())).dropna(subset="k")
    for column in ("m", "m_low", "m_high", "q", "q_low", "q_high"):
        assert not ((table[column] < 10 * table.k) | (table[column] > 10 * table.k + 9)).any()
    assert table.m.notna().sum() >= 4


def test_many_keys_without_any_common_value_are_quick(tmp_path):
    project = project_of(tmp_path, {f"c{i}": [f"{i} {row}" for row in range(50)] for i in range(20)})
    plan = project.query(book("COUNT(*) AS n", {f"c{i}": [f"c{i}"] for i in range(20)}), epsilon=900)
    assert {table.n.sum() for table in seeded(plan).values()} == {50}


def test_the_word_for_other_values_is_no_key(people):
    text = "SELECT area, COUNT(*) AS n FROM t GROUP BY 1; SELECT COUNT(*) AS n FROM t WHERE area = '(other)'"
    assert seeded(people.query(text, epsilon=5, delta="1e-6"))["query2"].n[0] < 20


@pytest.mark.parametrize(
    "key",
    [
        "CASE WHEN v = 0 THEN 'none' WHEN v < 0.5 THEN 'low' ELSE 'high' END",
        "x < 100 OR x = 99999",
        "x < 100 OR x - 1 = 99998",
        "x % 50000 < 100",
        "floor(v * 4)",
        "-x // 30000",
    ],
)
def test_no_band_is_supposed_that_the_key_does_not_give(tmp_path, key):
    rng = np.random.default_rng(0)
    rows = {
        "v": rng.random(900).round(2) * (rng.random(900) < 0.7),
        "x": rng.choice([5, 50, 500, 50_001, 99_999], 900),
    }
    sql = f"SELECT {key} AS k, AVG(v), AVG(x) FROM t GROUP BY 1"
    assert_same(exact(project_of(tmp_path, rows), sql), truth(tmp_path, sql), rel=2e-3)


@pytest.mark.parametrize(
    "second",
    [
        "SELECT DATE '2024-01-01' + job::INT, COUNT(*) FROM t GROUP BY 1",
        "SELECT sex, COUNT(*) FILTER (WHERE job) FROM t GROUP BY 1",
        "SELECT job > 1 AND job <> 3, COUNT(*) FROM t GROUP BY 1",
    ],
)
def test_keys_that_look_alike_are_not_mixed_up(tmp_path, second):
    project = project_of(
        tmp_path, survey(600).assign(job=lambda t: t.job % 4), {"job": {"values": [0, 1, 2, 3]}}
    )
    first = "SELECT job, COUNT(*) FROM t GROUP BY 1; SELECT job::INT, COUNT(*) FROM t GROUP BY 1"
    plan = project.query(f"{first}; {second}", epsilon=1)
    assert_same(
        run(plan, ExactMeter(plan.cost)).answers["query3"].table(False).rows(), truth(tmp_path, second)
    )
