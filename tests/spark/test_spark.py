"""The Spark engine, in local mode with one session, against the DuckDB engine on the same files."""

import os
import traceback
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from core.test_engines import moved_to_spark
from core.test_linked_records import linked_statistics
from core.test_sql_semantics import QUERIES
from core.test_unit_alone import SHORT_CUTS, staff
from kinds.query.test_query_privacy import COMPOSED, EVERY_FUNCTION, EXTRA, add_hostile_unit
from project.test_keys import project_of as project_of_store
from project.test_keys import store
from scipy import stats
from support import ExactMeter, Shop, edit, make_shop, project_of, spent

import dither
from dither import InputError, ReleaseError
from dither._internal.audit.replay import Recording, _plain
from dither._internal.core.bounding import Cells, Grouped, Guess, Records
from dither._internal.core.bounding.formulas import Precision
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.core.noise.keyed import KeyedSource
from dither._internal.core.ownership import Divisible
from dither._internal.kinds.query.aggregates import asks_of
from dither._internal.kinds.synth.trusted.key_search import find_keys
from dither._internal.spark import chunks, loader, partitions, records, session
from dither._internal.spark.grouped import ScatteredGrouped
from dither._internal.spark.keys import _sift, addressed
from dither._internal.spec import Days, EngineSpec, Loss

pytestmark = [
    pytest.mark.xdist_group("spark"),
    pytest.mark.filterwarnings(
        "ignore::ResourceWarning"
    ),  # PySpark leaves sockets for the collector to close
]

ENGINE = EngineSpec(
    name="spark",
    master="local[1,2]",  # a task that fails is tried once more
    settings={
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.python.daemon.module": "spark_daemon",
        "spark.executorEnv.PYTHONPATH": os.pathsep.join(
            [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
        ),
        "spark.executorEnv.OPENBLAS_NUM_THREADS": "1",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "500",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        # As a user might have them. None may change a result.
        "spark.sql.session.timeZone": "Pacific/Kiritimati",
        "spark.sql.parquet.datetimeRebaseModeInRead": "EXCEPTION",
        "spark.sql.files.ignoreCorruptFiles": "true",
    },
)


# One of each family of constructs. The SQL is the same on both engines, so what differs is which rows meet.
ON_SPARK = [
    "frames",
    "first_and_last",
    "earlier_rows",
    "except_all",
    "over rollup",
    "over in_the_top_groups",
    "over window_across_units",
]
FIXTURES = QUERIES + EXTRA + [COMPOSED[name] for name in ON_SPARK]


@pytest.fixture(scope="module")
def spark():
    try:
        session.require_installed()
        session.require_java()
    except InputError as error:
        pytest.skip(str(error))
    started = session.session_for(ENGINE)
    yield started
    started.stop()


def on_spark(warehouse):
    return replace(warehouse, spec=warehouse.spec.model_copy(update={"engine": ENGINE}))


def outcome(plan, data):
    return repr(_plain(plan._plan.run(data, ExactMeter(plan.cost), lambda *_: None)))


def values(private):
    return private._reading() if hasattr(private, "shares") else _plain(private)


def held(spark):
    return spark.sparkContext._jsc.getPersistentRDDs().size()


@pytest.fixture(scope="module")
def both(spark, tmp_path_factory):
    """A shop with NULL, NaN, infinities, -0.0, the largest numbers and the farthest dates, in two partitions."""
    shop = Shop(tmp_path_factory.mktemp("shop"), make_shop())
    add_hostile_unit(shop, 0, 100)
    warehouse, reads = shop.project._gate().warehouse, Divisible(shop.project.schema)
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(loader, "PARTITION_ROWS", 1000)
            engines = [stack.enter_context(each.check(reads)) for each in (warehouse, on_spark(warehouse))]
        assert engines[1].data._partitions.cluster.width == 2
        yield shop.project, *engines


# The engines agree


def test_every_function_gives_keys_that_survive_the_shuffle(both):
    """Two keys of one unit that merged on the way would pass its sensitivity, and one that raised would show it."""
    project, here, _ = both
    for text in ["amount", "note", "day", "placed", "items", *EVERY_FUNCTION.split(";")]:
        (section,) = project.query(
            f"SELECT {text} AS k, COUNT(*) FROM orders GROUP BY 1", epsilon=1
        )._plan.sections
        grouped = here.data.grouped(section.rows.sql, [section.keys[0].sql], 1, [])
        found, weights = grouped.candidates(None, 500, 2)._gathered()
        ((_, part),) = addressed(here.connection, found, weights, 1)
        arrived, added = _sift(b"", lambda _, each: (np.arange(each.size), each), (0, [part]))
        assert (repr(arrived.rows()), added.tolist()) == (repr(found.rows()), weights.tolist()), text


@pytest.mark.parametrize("number", range(len(FIXTURES)))
@pytest.mark.usefixtures("few_draws")
def test_without_noise_answers_are_equal_to_the_bit(both, number):
    project, here, there = both
    plan = project.query(FIXTURES[number], epsilon=1)
    assert outcome(plan, there.data) == outcome(plan, here.data)


def test_a_comparison_and_its_check_are_the_same(both):
    project, here, there = both
    plan = project.compare("orders", "country", "amount", per="items", control="DE", epsilon=0.01)
    assert outcome(plan, there.data) == outcome(plan, here.data)
    assert plan._plan.check(there.data) == plan._plan.check(here.data) != []


@pytest.mark.parametrize("weight", [None, "items"])
def test_without_noise_books_are_equal_to_the_bit(both, weight):
    project, here, there = both
    sql = (
        "SELECT country, paid, COUNT(*), SUM(amount) FROM orders GROUP BY ALL; SELECT AVG(amount) FROM orders"
    )
    plan = project.query(sql, epsilon=1, weight=weight)
    assert outcome(plan, there.data) == outcome(plan, here.data)


@pytest.mark.parametrize("extra", [False, True])
def test_one_more_person_does_not_change_a_count_of_two_thousand(spark, tmp_path, extra):
    project = project_of(tmp_path, staff(extra), unit="id")
    with on_spark(project._gate().warehouse).check(Divisible(project.schema)) as checked:
        for test in SHORT_CUTS[:2]:
            plan = project.query(f"SELECT COUNT(*) FROM t WHERE {test}", epsilon=1)
            answer = plan._plan.run(checked.data, ExactMeter(plan.cost), lambda *_: None).answers["result"]
            assert answer.table(False).rows()[0][0] == pytest.approx(2000, abs=1)


def test_every_statistic_of_groups_is_equal(both):
    project, *engines = both
    sql = "SELECT note, AVG(amount), MEDIAN(amount), COUNT(DISTINCT amount), COUNT(amount) FROM orders GROUP BY 1"
    (section,) = project.query(sql, epsilon=1)._plan.sections
    asks = {ask.detail: ask for ask in asks_of(section.needs)}

    def statistics(data):
        grouped = data.grouped(section.rows.sql, [section.keys[0].sql], 1, list(asks.values()))
        keys = grouped.candidates(None, 100, 2)._gathered()[0].take(slice(1, None, 2))
        limits, each = np.full(len(keys), 2.0), grouped.series(asks["each"], keys)
        return [
            keys.rows(),
            values(grouped.candidates(keys, 2, 1)),
            values(grouped.spreads(np.array([1.5, 3, np.inf]))),
            values(grouped.coverage(keys)),
            values(grouped.incomplete(asks["count"])),
            values(
                grouped.series(asks["mean"], keys).sums(3).by_size(limits, np.array([5.0, 10, 20]), 2, True)
            ),
            values(grouped.outside(asks["mean"], keys).sums().bounded(50, 1)),
            values(each.unit_means().histogram(np.array([0, 20, np.inf]))),
            values(each.ranks(10 * limits[:, None], np.array([0.5])).bounded(1, 1)),
            values(grouped.series(asks["distinct"], keys).distinct(1.5, 2)),
            values(grouped.series(asks["distinct"], keys).repeats()),
            values(
                grouped.series(asks["distinct"], keys).distinct_by_size(
                    np.ones(len(keys)), 2.0 ** np.arange(4), 2
                )
            ),
        ]

    here, there = (statistics(engine.data) for engine in engines)
    assert there == here


@np.errstate(all="ignore")  # as in the gate
def test_every_linked_statistic_is_equal(both):
    here, there = ([values(each) for each in linked_statistics(checked.data)] for checked in both[1:])
    assert there == here


@np.errstate(all="ignore")  # as in the gate
def test_every_statistic_of_records_is_equal(both, monkeypatch):
    monkeypatch.setattr(records, "PASS_CELLS", 40)
    variables = [
        ("country", Cells(np.array(["DE", "FR"], object))),
        ("amount", Cells(np.zeros(0), np.array([0, 10, 30, 100.0]))),
        ("size", Cells(np.array([1.0, 2]))),
    ]

    def statistics(data):
        rows = data.records("orders", ["country", "amount", "paid"]).capped(3).with_sizes("size")
        coded = rows.coded(variables)
        guesses = [Guess(c, np.ones([coded.sizes[v] for v in c])) for c in [(0, 1), (0, 2), (1, 2)]]
        weighted = data.records("orders", ["country"], "amount").weighted(24).capped(3)
        return [
            values(weighted.coded(variables[:1]).marginal((0,))),
            values(weighted.capped_sizes().bounded(3, 1)),
            values(weighted.total_weights().bounded(100, 1)),
            values(weighted.size_histogram(np.array([1.0, 2, 4]))),
            values(weighted.weight_histogram(np.array([10.0, 20, 40]))),
            values(rows.sizes().bounded(3, 1)),
            values(rows.varying("paid")),
            values(rows.repeating("paid")),
            values(rows.repeats("country")),
            values(rows.repeats("amount")),
            values(
                rows.derived("size", Precision(("amount",), (1, 0.1))).coded(variables[2:]).marginal((0,))
            ),
            values(rows.candidates("country", np.array(["DE"], object), 2, 2)),
            values(rows.candidates("amount", np.zeros(0), 3, 1)),
            values(rows.candidates("paid", np.array([False, True]), 3, 1)),
            values(rows.joint_candidates({"country": np.array(["DE"], object)}, 2, 2)),
            values(coded.unit_cells([np.arange(size) % 2 == 0 for size in coded.sizes]).bounded(1.5, 2)),
            values(coded.scores(guesses)),
            values(coded.marginal((0, 1))),
            values(coded.unit_marginals((0, 1)).bounded(1.5, 2)),
            values(coded.unit_marginals((1,)).length_ranks(np.array([1, 1.5, 2, 3])).bounded(3, 1)),
            values(coded.moments([np.eye(size)[:, :2] for size in coded.sizes], 2, 2)),
        ]

    here, there = (statistics(engine.data) for engine in both[1:])
    assert there == here


@pytest.mark.parametrize(
    ("local", "scattered"), [(Grouped, ScatteredGrouped), (Records, records.ScatteredRecords)]
)
def test_no_statistic_is_left_out(local, scattered):
    public_facts = {"cap", "weight_cap", "row", "by_column"}
    assert {name for name in vars(local) if name[0] != "_"} - {"load", *public_facts} <= set(vars(scattered))


def test_an_audit_copies_whole_units(both):
    def units(data):
        found = defaultdict(list)
        for table in ("orders", "items", "customers"):
            owners, rows = data._owned_rows(table)
            for owner, row in zip(owners.tolist(), rows.rows(), strict=True):
                found[owner].append(repr(row))
        return sorted(map(sorted, found.values()))

    assert units(both[2].data) == units(both[1].data)


def test_ids_periods_foreign_keys_and_notes(spark, tmp_path, monkeypatch):
    """Each spelling of an id lies in another chunk, and so is hashed by itself."""
    monkeypatch.setattr(loader, "PARTITION_ROWS", 150)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 1)
    ids = [
        form.format(n)
        for form in ("{}", "00{}", "{}.0", "User{}@x.org", "user{}@X.org", "Ab{}z", "aB{}z")
        for n in range(1, 21)
    ]
    at = pd.Timestamp("2026-01-01 22:30", tz="UTC") + pd.to_timedelta(np.arange(142) % 3 * 20, "min")
    visits = pd.DataFrame({"who": [*ids, None, "NA"], "id": range(142), "at": at.as_unit("ns"), "x": "1"})
    visits.loc[0, "at"], visits.loc[1, "x"] = None, "many"
    project = project_of(
        tmp_path,
        visits,
        {"x": {"type": "integer"}},
        unit="who",
        time="at",
        period="day",
        timezone="Europe/Berlin",
        yes=True,
    )
    pd.DataFrame({"visit": [f"0{n % 150}" for n in range(155)], "y": range(155)}).to_parquet(
        tmp_path / "c.parquet"
    )
    project.add(tmp_path / "c.parquet", via="visit=t.id")

    def units(data):
        sql = 'SELECT list(f1 ORDER BY f1) FROM (SELECT owner, f1 FROM "table t" UNION ALL SELECT owner, -f1 FROM "table c") GROUP BY owner'
        return data._connection.execute(sql).fetchall()

    warehouse, reads = project._gate("2026-01").warehouse, Divisible(t=["x"], c=["y"])
    with warehouse.check(reads) as here, on_spark(warehouse).check(reads) as there:
        assert sorted(there.notes) == sorted(here.notes)
        assert len(here.notes) == 4
        for days in ("2026-01", "2026-01-02"):
            here.narrow(Days.parse(days))
            there.narrow(Days.parse(days))
            first, second = there.data._each(units).collect()
            assert first and second
            assert sorted(first + second) == sorted(units(here.data))


# Privacy


def test_one_hostile_unit_moves_nothing_past_its_sensitivity(spark, tmp_path, monkeypatch):
    """It also changes the number of partitions, which nothing that is released may show."""
    monkeypatch.setattr(loader, "PARTITION_ROWS", 800)
    shop = Shop(tmp_path, make_shop())
    plan = shop.project.query("SELECT country, SUM(amount) FROM orders GROUP BY 1", epsilon=20)
    warehouse = on_spark(plan._gate.warehouse)
    recording = Recording.of(plan._plan, warehouse, 0)
    add_hostile_unit(shop, 1, 400)
    comparison = recording.replay(warehouse)
    assert not comparison.findings
    assert 0.99 < comparison.moved <= 1


def test_rows_as_units_in_synthesis_and_their_neighbours(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 1)
    frame = pd.DataFrame({"g": ["a", "b"] * 400, "h": [True, False] * 400})
    project = moved_to_spark(project_of(tmp_path, frame))
    plan = project.synth("t", epsilon=10, method="mst")
    recording = Recording.of(plan._plan, plan._gate.warehouse, 0)
    pd.concat([pd.DataFrame({"g": ["new"], "h": [True]}), frame]).to_parquet(
        tmp_path / "t.parquet", index=False
    )
    comparison = recording.replay(plan._gate.warehouse)
    assert (comparison.findings, comparison.moved) == ([], 1)
    votes = next(draw for draw in recording._tape if draw.step.purpose == "find common values")
    assert votes.reading == [("a", 400 * 2**20), ("b", 400 * 2**20)]


def many_keys(data):
    """Every order is a key, held by one unit."""
    return data.grouped('SELECT owner, f0 FROM "table orders"', ["f0"], 1, []).candidates(None, 1, 1)


def test_keys_are_noised_on_the_workers_once_and_at_the_right_scale(both, tmp_path):
    candidates, marks = many_keys(both[2].data), str(tmp_path)

    class Unlucky(Meter):
        """Shows every key. Each task fails once after it has drawn its noise."""

        threshold = staticmethod(lambda *_: -(2**60))

        @staticmethod
        def _noised(source, weights, distribution):
            noised, mark = Meter._noised(source, weights, distribution), Path(marks, f"{weights.size}.npy")
            if not mark.exists():
                np.save(mark, noised)
                raise OSError("a worker was lost")
            return noised

    def select(seed):
        meter = Unlucky(Loss.parse(1, None, "1e-6"), SeededSource(seed))
        keys, noisy = meter.select_keys(candidates, Fraction(1), Fraction(1, 10**6), "keys")
        assert not meter.left.amount
        return keys.rows(), noisy.values

    keys, weights = select(0)
    lost = [np.load(path) / candidates.sensitivity for path in tmp_path.iterdir()]
    assert len(lost) == 2
    assert sorted(np.concatenate(lost)) == sorted(weights)  # each retry drew what the lost task had
    assert keys == [key for key, _ in many_keys(both[1].data)._reading()]
    assert len(set(weights)) == len(keys)  # no two tasks share a stream
    assert not set(select(1)[1]) & set(weights)
    fits = {scale: stats.kstest(weights - 1, "laplace", (0, scale)).pvalue > 0.01 for scale in (0.4, 1, 2.5)}
    assert fits == {0.4: False, 1: True, 2.5: False}


def test_keys_below_the_threshold_never_reach_the_driver(both, monkeypatch):
    received, collect = [], partitions.Partitions.collect
    monkeypatch.setattr(
        partitions.Partitions, "collect", lambda self: received.extend(collect(self)) or received
    )
    meter = Meter(Loss.parse(1, None, "1e-6"), SeededSource(0))
    keys, _ = meter.select_keys(many_keys(both[2].data), Fraction(1), Fraction(1, 10**6), "keys")
    assert [len(keys), *(len(part[0]) for part in received)] == [0, 0, 0]


def test_keyed_streams_repeat_and_differ():
    def reads(secret, stream):
        source = KeyedSource(secret * 32, stream)
        return [source.read(16), source.read(16)]

    assert reads(b"a", 0) == reads(b"a", 0)
    assert len({*reads(b"a", 0), *reads(b"a", 1), *reads(b"b", 0)}) == 6


def test_a_key_with_owners_in_two_partitions_is_refused(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "PARTITION_ROWS", 2)
    project = project_of(tmp_path, {"u": [1, 2], "id": [7, 7]}, unit="u")
    pd.DataFrame({"parent": [7]}).to_parquet(tmp_path / "c.parquet")
    project.add(tmp_path / "c.parquet", via="parent=t.id")
    with pytest.raises(InputError, match=r"^In t, id '7' belongs to more than one u"):
        moved_to_spark(project).query("SELECT COUNT(*) FROM c", epsilon=1).release()
    assert not spent(project)


def test_lost_rows_are_never_read_again_and_the_failure_says_nothing_of_them(spark, tmp_path):
    """A second reading could put a row in two partitions, or give other rows."""
    project, before = moved_to_spark(project_of(tmp_path, {"x": [1, 2]}, unit="x")), held(spark)
    plan = project.query("SELECT COUNT(*) FROM t", epsilon=1)

    def lose_the_partitions(data):
        data._partitions.cluster._held[1]()
        return ()

    plan._plan = replace(plan._plan, check=lose_the_partitions)
    with pytest.raises(
        ReleaseError, match=r"^Spark failed while measuring \(\w+\), and any charge stays"
    ) as caught:
        plan.release(yes=True)
    assert caught.value.__suppress_context__
    assert (spent(project), held(spark)) == (1, before)


def test_a_refusal_on_a_worker_reaches_the_steward_as_it_was_written():
    logged = "".join(traceback.format_exception(InputError("Correct the file.")))
    with pytest.raises(InputError, match=r"^Correct the file\.$"), session.before_charge("read t"):
        raise RuntimeError(f"Job aborted:\n{logged}\tat org.apache.spark")


def test_workers_of_another_version_are_refused():
    with pytest.raises(InputError, match="Install the same"):
        partitions._guarded("Dither 0 and DuckDB 0", str, 1)


# As a user meets it


def test_a_dataframe_a_catalog_table_and_a_uri(spark, tmp_path):
    before = held(spark)
    people = spark.range(0, 600, 1, 1).selectExpr("id % 300 AS `who.is`", "id % 2 AS shop")
    spark.range(0, 300, 1, 1).selectExpr("string(id) AS `who.is`").createOrReplaceTempView("members")
    pd.DataFrame({"shop": [0, 1], "town": ["Ely", "Rye"]}).to_parquet(tmp_path / "shops.parquet")
    project = dither.init(
        [people, "catalog:members"],
        unit="who.is",
        public=(tmp_path / "shops.parquet").as_uri(),
        epsilon=1000,
        project=tmp_path,
    )
    spec = project._file.spec()
    assert (spec.engine.name, list(spec.tables)) == ("spark", ["data", "members", "shops"])
    sql = 'SELECT town, COUNT(DISTINCT "who.is") AS n FROM data JOIN members USING ("who.is") JOIN shops USING (shop) GROUP BY 1'
    release = dither.open(tmp_path, tables={"data": people}).query(sql, epsilon=500).release(seed=0)
    assert release.to_dicts() == [{"town": "Ely", "n": 150}, {"town": "Rye", "n": 150}]
    assert (spent(project), held(spark)) == (500, before)
    assert spark.conf.get("spark.sql.files.ignoreCorruptFiles") == "true"
    with pytest.raises(InputError, match=r"Spark cannot read absent: .*NOT_FOUND"):
        project.add("catalog:absent")
    with pytest.raises(InputError, match="cannot be both members"):
        project.add("catalog:MEMBERS", public=True, name="open")
    edit(project, lambda document: document.pop("engine"))
    with pytest.raises(InputError, match="only Spark can read"):
        project.query("SELECT COUNT(*) FROM members", epsilon=1).release()


def test_a_partitioned_folder_with_split_sums_and_then_a_damaged_file(spark, tmp_path):
    folder = tmp_path / "pay [new]"
    rows = pa.table(
        {"firm": [1, 2, 2], "pay": [1e15, 3.0, 4.0], "year": [2025, 2026, 2026], "born": [date(1, 1, 1)] * 3}
    )
    pq.write_to_dataset(rows, folder, partition_cols=["year"])
    project = dither.init(folder, unit="firm", rho=10**6, split={"pay": 10}, engine="spark", project=tmp_path)
    assert project.schema == {
        "pay__new_": {"firm": "integer", "pay": "number", "born": "date", "year": "integer"}
    }
    plan = project.query("SELECT SUM(pay) AS s FROM pay__new_ WHERE year + year(born) > 2025", rho=10**5)
    assert plan.release(seed=0).to_dicts() == [{"s": pytest.approx(1e15 + 7, abs=0.2, rel=0)}]
    (folder / "year=2025" / "late.parquet").write_text("not Parquet")
    with pytest.raises(InputError, match=r"Spark cannot read pay \[new\]: .*late\.parquet"):
        plan.release(seed=0)
    assert spent(project) == 10**5


def test_the_steward_is_told_of_a_file_that_is_there_twice(spark, tmp_path):
    """With rows as units, everybody in it would have half the protection."""
    (tmp_path / "t").mkdir()
    for name in "ab":
        pd.DataFrame({"x": [1, 2]}).to_parquet(tmp_path / "t" / f"{name}.parquet")
    warehouse = (
        dither.init(tmp_path / "t", row_unit=True, epsilon=1, project=tmp_path, yes=True)._gate().warehouse
    )
    with on_spark(warehouse).check(Divisible(t=["x"])) as checked:
        assert [note[:2] for note in checked.notes] == [
            ("a.parquet and b.parquet are identical, so any rows in them count twice.", True)
        ]


@pytest.mark.parametrize("unit", [None, "u"])
def test_no_rows_gives_a_noisy_answer(spark, tmp_path, unit):
    frame = pd.DataFrame({"u": [1], "g": ["a"]})
    project = moved_to_spark(project_of(tmp_path, frame, unit=unit))
    frame[:0].to_parquet(tmp_path / "t.parquet")
    plan = project.query("SELECT g, COUNT(*) FROM t GROUP BY g", epsilon=1)
    assert plan.release(seed=0, yes=True).to_dicts() == []


def test_keys_are_the_same_on_both_engines(spark, tmp_path):
    project = project_of_store(tmp_path, {name: store()[name] for name in ("orders", "lines", "products")})
    warehouse = project._gate().warehouse
    found = find_keys(on_spark(warehouse))
    assert found == find_keys(warehouse) and found["lines"].key == ("order_id", "line")
