"""Keys from public tables are those that the joins and filters allow, and never fewer."""

import itertools

import duckdb
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import declare

import dither
from dither import InputError

SHOPS, PRODUCTS = [*range(9), None], [1, 2, 3, 4, 5, None]
PUBLIC = {
    "shops": {
        "shop": [0, 1, 2, 3, 4, 5, 5, 6, None],
        "land": ["L0", "L1", "L2", "L3", "L0", "L4", "L5", None, "L6"],
        "zone": [1, 1, 0, 0, 2, 7, None, 0, 1],
    },
    "zones": {
        "zone": [0, 1, 2, 3, None],
        "side": ["west", "east", None, "north", "east"],
        "sea": [1, 2, 2, 3, 1],
    },
    "seas": {"sea": [1, 2, 4], "water": ["cold", "warm", "dry"]},
    "leases": {"shop": [0, 2, 2, 7, None], "owner": ["ann", "bob", "ann", "cy", "di"]},
    "products": {
        "product": [1, 2, 3, 5],
        "kind": ["toy", "food", "toy", "tool"],
        "made": ["L0", "L2", "L9", "L1"],
    },
}


class Market:
    """Every shop sells every product, so the true groups are all those that the public tables allow."""

    def __init__(self, folder, sold=None):
        sold = list(itertools.product(SHOPS, PRODUCTS, (0, 1))) if sold is None else sold
        sales = pd.DataFrame(sold, columns=["shop", "product", "x"]).assign(id=range(len(sold)))
        self.connection = duckdb.connect()
        for name, columns in {"sales": sales, **PUBLIC}.items():
            pd.DataFrame(columns).convert_dtypes().to_parquet(path := folder / f"{name}.parquet")
            self.connection.execute(f"CREATE TABLE {name} AS FROM '{path}'")
        public = [folder / f"{name}.parquet" for name in PUBLIC]
        self.project = dither.init(
            folder / "sales.parquet", unit="id", public=public, epsilon=9, project=folder
        )

    def listed(self, keys, rows):
        try:
            (section,) = self.project.query(self._sql(keys, rows), epsilon=1)._plan.sections
        except InputError as error:
            if "rules out every" not in str(error):
                raise
            return set()
        assert not section.private
        return set(section.public_keys.rows())

    def true(self, keys, rows):
        return {row[:-1] for row in self.connection.execute(self._sql(keys, rows)).fetchall()}

    @staticmethod
    def _sql(keys, rows):
        return f"SELECT {keys}, COUNT(*) AS n FROM {rows} GROUP BY ALL"


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    return Market(tmp_path_factory.mktemp("market"))


CHAIN = "sales JOIN shops USING (shop) JOIN zones USING (zone)"
EXACT = [
    ("land", f"{CHAIN} WHERE side = 'east'"),
    ("side", f"{CHAIN} WHERE land = 'L0'"),
    ("land", CHAIN),
    ("land, side", CHAIN),
    ("land || side", CHAIN),
    ("lower(land), water", f"{CHAIN} JOIN seas USING (sea) WHERE side <> 'west'"),
    ("land", f"{CHAIN} WHERE side = 'east' OR land = 'L3'"),
    ("land", "zones JOIN shops USING (zone) JOIN sales USING (shop) WHERE side = 'east'"),
    ("land", "shops JOIN sales USING (shop) JOIN zones z ON z.zone = shops.zone AND side = 'east'"),
    ("land", "sales s JOIN shops h ON s.shop = h.shop AND land < 'L2'"),
    ("land", "sales s, zones z, shops h WHERE s.shop = h.shop AND h.zone = z.zone AND side = 'east'"),
    ("land", "sales s JOIN zones z ON true JOIN shops h USING (shop) WHERE h.zone + 1 = z.zone AND sea = 2"),
    ("land, owner", "sales JOIN shops USING (shop) JOIN leases USING (shop)"),
    (
        "land",
        "sales s JOIN leases l ON s.shop + 1 = l.shop JOIN shops h ON h.shop = s.shop + 1 WHERE owner = 'bob'",
    ),
    ("land", "sales JOIN shops USING (shop) WHERE shop < 2"),
    ("land, kind", "sales JOIN shops USING (shop) JOIN products USING (product)"),
    ("kind", f"{CHAIN} JOIN products USING (product) WHERE made = land AND side = 'west'"),
    ("land", "sales JOIN shops USING (shop) WHERE zone IN (SELECT zone FROM zones WHERE side = 'east')"),
    ("land", "sales JOIN shops USING (shop) WHERE zone NOT IN (SELECT zone FROM zones WHERE side = 'west')"),
    ("land", "sales JOIN shops USING (shop) WHERE shop IN (SELECT shop FROM leases)"),
    ("land", "sales JOIN shops h USING (shop) WHERE EXISTS (FROM zones z WHERE z.zone = h.zone AND sea = 2)"),
    ("land", "sales s JOIN shops USING (shop) WHERE NOT EXISTS (FROM leases l WHERE l.shop = s.shop)"),
    (
        "land",
        "(FROM sales WHERE shop IN (SELECT shop FROM leases WHERE owner = 'bob')) JOIN shops USING (shop)",
    ),
    (
        "l",
        "(SELECT lower(land) AS l, zone + 0 AS zone FROM sales JOIN shops USING (shop)) JOIN zones USING (zone) WHERE sea = 2",
    ),
    (
        "l, z",
        "(SELECT id, lower(land) AS l, zone AS z FROM sales JOIN shops USING (shop) GROUP BY ALL) WHERE z IN (SELECT sea FROM seas)",
    ),
    (
        "land",
        "(WITH east AS (FROM zones WHERE side = 'east') SELECT land FROM sales JOIN shops USING (shop) JOIN east USING (zone))",
    ),
    ("land, side", "sales JOIN shops USING (shop) LEFT JOIN zones USING (zone)"),
    ("land, side", "sales LEFT JOIN shops USING (shop) LEFT JOIN zones USING (zone)"),
    ("land", "sales LEFT JOIN shops USING (shop) LEFT JOIN zones USING (zone) WHERE side = 'east'"),
    ("land", "sales LEFT JOIN shops USING (shop) LEFT JOIN zones USING (zone) WHERE side IS NULL"),
    ("land, owner", "sales LEFT JOIN shops USING (shop) JOIN leases USING (shop)"),
    ("land, side", "sales JOIN shops h USING (shop) LEFT JOIN zones z ON h.zone = z.zone AND x = 1"),
    ("land", "shops RIGHT JOIN sales USING (shop) JOIN zones USING (zone) WHERE side = 'east'"),
    ("land, side", f"sales LEFT JOIN (SELECT id, land, side FROM {CHAIN} WHERE sea = 2) USING (id)"),
]


@pytest.mark.parametrize(("keys", "rows"), EXACT, ids=range(len(EXACT)))
def test_only_the_keys_that_could_have_rows_are_listed(market, keys, rows):
    assert market.listed(keys, rows) == market.true(keys, rows) != set()


@pytest.mark.slow
def test_the_list_does_not_follow_the_private_rows(market, tmp_path):
    quiet = Market(tmp_path, [(3, 1, 0)] * 40)
    for keys, rows in EXACT[:4]:
        assert quiet.listed(keys, rows) == market.listed(keys, rows)


def test_declared_values_obey_a_public_filter_and_narrow_nothing_themselves(tmp_path):
    market = Market(tmp_path)
    declare(market.project, "sales", "shop", values=[0, 1, 2])
    leased = market.listed("shop", "sales WHERE shop IN (SELECT shop FROM leases)")
    assert leased - {(None,)} == {(0,), (2,)}
    assert market.listed("land", CHAIN) == market.true("land", CHAIN)


@pytest.mark.slow
def test_a_filter_over_two_large_public_tables_does_not_pair_all_their_rows(tmp_path):
    rows = pd.DataFrame({"n": range(50_000)})
    rows.assign(shop=rows.n, product=rows.n).to_parquet(tmp_path / "sales.parquet")
    rows.assign(land=rows.n % 10).to_parquet(tmp_path / "shops.parquet")
    rows.assign(kind=rows.n % 3).to_parquet(tmp_path / "products.parquet")
    public = [tmp_path / "shops.parquet", tmp_path / "products.parquet"]
    project = dither.init(tmp_path / "sales.parquet", unit="n", public=public, epsilon=1, project=tmp_path)
    sql = "SELECT land, COUNT(*) FROM sales JOIN shops h ON shop = h.n JOIN products p ON product = p.n WHERE land + kind < 2 GROUP BY 1"
    assert project.query(sql, epsilon=1)._plan.sections[0].public_keys.rows() == [(0,), (1,)]


# For each table: its join, the table that this needs, its keys, and conditions on it.
JOINS = {
    "h": ("shops h ON s.shop = h.shop", "s", ["land", "h.zone"], ["land < 'L2'", "land IS NULL", "h.zone IN (SELECT zone FROM zones WHERE sea = 2)", "h.zone NOT IN (SELECT sea FROM seas)", "h.zone > x"]),
    "l": ("leases l ON l.shop = s.shop", "s", ["owner"], ["owner = 'ann'", "l.shop IS NULL", "EXISTS (FROM shops WHERE shop = l.shop AND zone = 0)"]),
    "p": ("products p ON p.product = s.product", "s", ["kind"], ["kind = 'toy'", "made IN (SELECT land FROM shops)"]),
    "z": ("zones z ON z.zone = h.zone", "h", ["side", "coalesce(side, 'none')"], ["side = 'east'", "side IS NULL", "z.sea = h.shop", "z.sea = s.product"]),
    "w": ("seas w ON w.sea >= z.sea", "z", ["water"], ["water <> 'cold'", "w.sea = h.zone"]),
}  # fmt: skip
ON_SALES = ["x = 1", "s.shop < 3", "s.shop IS NULL", "s.shop = s.product", "s.shop IN (SELECT shop FROM leases)", "NOT EXISTS (FROM leases WHERE shop = s.shop)"]  # fmt: skip


@st.composite
def queries(draw):
    rows, there, keys, tests = "sales s", ["s"], [], list(ON_SALES)
    for _ in range(draw(st.integers(1, 5))):
        name = draw(st.sampled_from([n for n, join in JOINS.items() if n not in there and join[1] in there]))
        join, _, own_keys, own_tests = JOINS[name]
        there, keys, tests = [*there, name], keys + own_keys, tests + own_tests
        also = draw(st.sampled_from(["true", *(test for test in tests if "FROM" not in test)]))
        rows += (
            f" {draw(st.sampled_from(['', 'LEFT']))} JOIN {join} AND {draw(st.sampled_from(['true', also]))}"
        )
    one = st.sampled_from(tests)
    test = one | st.builds("({} OR {})".format, one, one) | st.builds("NOT ({})".format, one)
    rows += f" WHERE {' AND '.join(draw(st.lists(test, max_size=2))) or 'true'}"
    keys = draw(st.lists(st.sampled_from(keys), min_size=1, max_size=3, unique=True))
    if draw(st.booleans()):
        return ", ".join(keys), rows
    plain = [key for key in keys if "(" not in key] or ["side"]
    inner = f"(SELECT DISTINCT id, {', '.join(f'{key} AS k{i}' for i, key in enumerate(plain))} FROM {rows})"
    outer = draw(
        st.sampled_from(["{}", "sales LEFT JOIN {} USING (id)", "{} FULL JOIN sales USING (id) WHERE x = 0"])
    )
    return ", ".join(f"k{i}" for i in range(len(plain))), outer.format(inner)


@pytest.mark.slow
@given(queries())
def test_no_true_group_is_missing(market, query):
    assert market.true(*query) <= market.listed(*query)
