"""The Spark engine, in local mode with one session, against the DuckDB engine on the same files."""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
from support import ExactMeter, Shop, make_shop
from test_query_privacy import EXTRA, add_hostile_unit
from test_sql_semantics import QUERIES

from dither.audit.replay import _plain
from dither.errors import InputError
from dither.relational import Divisible
from dither.relational.spark import loading, scanning
from dither.relational.spark.session import require_installed, require_java, session_for
from dither.spec import EngineSpec

pytestmark = pytest.mark.xdist_group("spark")

ENGINE = EngineSpec(
    name="spark",
    master="local[1,2]",  # a task that fails is tried once more
    settings={
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.python.daemon.module": "spark_daemon",
        "spark.executorEnv.PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]),
        "spark.executorEnv.OPENBLAS_NUM_THREADS": "1",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "500",
        # As a user might have them. None may change a result.
        "spark.sql.session.timeZone": "Pacific/Kiritimati",
        "spark.sql.parquet.datetimeRebaseModeInRead": "EXCEPTION",
        "spark.sql.files.ignoreCorruptFiles": "true",
    },
)


@pytest.fixture(scope="module")
def spark():
    try:
        require_installed()
        require_java()
    except InputError as error:
        pytest.skip(str(error))
    session = session_for(ENGINE)
    yield session
    session.stop()


def on_spark(warehouse):
    return replace(warehouse, spec=warehouse.spec.model_copy(update={"engine": ENGINE}))


def without_noise(plan, data):
    return _plain(plan._plan.run(data, ExactMeter(plan.cost), lambda *_: None))


@pytest.fixture(scope="module")
def both(spark, tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"), make_shop())
    add_hostile_unit(shop, 0, 100)
    warehouse, reads = shop.project._gate().warehouse, Divisible(shop.project.schema)
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(loading, "PILE_ROWS", 1000)
            engines = [stack.enter_context(w.check(reads)) for w in (warehouse, on_spark(warehouse))]
        assert engines[1].data._piles.cluster.width == 2
        yield shop.project, *engines


@pytest.mark.parametrize("sql", QUERIES + EXTRA, ids=range(len(QUERIES + EXTRA)))
def test_both_engines_agree_to_the_bit(both, sql):
    project, here, there = both
    plan = project.query(sql, epsilon=1)
    assert repr(without_noise(plan, there.data)) == repr(without_noise(plan, here.data))
