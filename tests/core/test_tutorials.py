"""Queries as analysts write them: with noise off, each that is accepted equals DuckDB's answer."""

import pytest
from support import assert_same, exact, named_queries, truth
from webshop import make_webshop

import dither

pytestmark = pytest.mark.slow

QUERIES = named_queries("tutorials.sql")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("webshop")
    files = {}
    for name, frame in make_webshop(400, 1).items():
        frame.to_parquet(files.setdefault(name, folder / f"{name}.parquet"))
    private = [files[name] for name in ("users", "events", "orders", "subscriptions")]
    made = dither.init(
        private, unit="user_id", public=files["products"], epsilon=1000, delta="1e-3", project=folder
    )
    made.add(files["order_items"], via="order_id=orders.order_id")
    return made


@pytest.mark.parametrize("name", QUERIES)
def test_equal_to_duckdb(project, name):
    assert_same(exact(project, QUERIES[name]), truth(project.folder, QUERIES[name]), ordered=False)
