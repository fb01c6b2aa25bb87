"""Windows, subqueries, levels and queries over aggregates: with noise off, they equal DuckDB's answers."""

import pytest
from support import Shop, assert_same, exact, named_queries

pytestmark = pytest.mark.slow

WITHIN, OVER = named_queries("within_units.sql"), named_queries("over_aggregates.sql")


@pytest.fixture(scope="module")
def same_shop(tmp_path_factory, shop_tables):
    return Shop(tmp_path_factory.mktemp("shop"), shop_tables)


@pytest.mark.parametrize("sql", [*WITHIN.values(), *OVER.values()], ids=[*WITHIN, *OVER])
@pytest.mark.usefixtures("few_draws")
def test_equal_to_duckdb(same_shop, sql):
    assert_same(exact(same_shop.project, sql), same_shop.truth(sql))
