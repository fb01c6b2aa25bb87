"""Queries as analysts write them: with noise off, each that is accepted equals DuckDB's answer."""

import pytest
from support import assert_same, exact, named_queries, truth
from webshop import make_webshop

import dither

pytestmark = pytest.mark.slow

QUERIES = named_queries("tutorials.sql")
REFUSED = {
    "month_to_month_retention": "an extreme",
    "lapsed_customers": "an extreme",
    "delivery_time_percentiles": "an extreme",
    "customers_behind_80_percent": "different units in order",
}
# A quantile may lie anywhere between two neighbouring values.
ROUGH = {
    "time_to_first_order": 0.5,
    "ab_test_winsorised_revenue": 0.02,
    "days_between_orders": 0.1,
    "revenue_by_customer_decile": 0.1,
}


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


@pytest.mark.parametrize("name", [name for name in QUERIES if name not in REFUSED])
@pytest.mark.usefixtures("few_draws")
def test_equal_to_duckdb(project, name):
    ours, theirs = exact(project, QUERIES[name]), truth(project.folder, QUERIES[name])
    if name == "new_and_returning_revenue":  # the branches of a CASE are listed, and so appear when empty
        ours = [row for row in ours if row[-1]]
    if name == "rfm_segments":  # half of the customers tie on one order, and SQL's tiles then go by their ids
        assert {row[0] for row in ours} == {row[0] for row in theirs}
        return assert_same([[sum(row[1] for row in ours)]], [[sum(row[1] for row in theirs)]])
    if name not in ROUGH:
        return assert_same(ours, theirs, rel=1e-3)
    assert {row[0]: row[1:] for row in ours} == {
        row[0]: pytest.approx(row[1:], rel=ROUGH[name]) for row in theirs
    }


@pytest.mark.parametrize("name", REFUSED)
def test_refused_for_a_true_reason(project, name):
    with pytest.raises(dither.InputError, match=REFUSED[name]):
        project.query(QUERIES[name], epsilon=1)
