import numpy as np
import pandas as pd
import pytest

import dither
from dither._internal.kinds.synth.key_names import are_alike, is_own_id
from dither._internal.kinds.synth.trusted import key_search
from dither._internal.project.keys import record_keys, with_keys
from dither._internal.server.snapshot_cache import _tables
from dither._internal.spec import Database, parse_project, with_table_keys


def store(people=300):
    rng = np.random.default_rng(1)
    ids = np.arange(1, people + 1)
    customers = pd.DataFrame(
        {
            "customer_id": ids,
            "referrer_id": pd.array(np.where(ids % 3, rng.permutation(ids), None), "Int64"),
            "home": rng.choice(["AMS", "BER", "CDG", "DUB"], people),
            "children": rng.integers(1, 5, people),
        }
    )
    buyers = rng.choice(ids, 3 * people)
    orders = pd.DataFrame({"id": np.arange(buyers.size) + 1, "customer_id": buyers})
    sizes = rng.integers(1, 5, buyers.size)
    lines = pd.DataFrame(
        {
            "cents": rng.permutation(10**6)[: sizes.sum()],
            "order_id": np.repeat(orders.id, sizes).to_numpy(),
            "customer_id": np.repeat(buyers, sizes),
            "line": np.concatenate([np.arange(size) for size in sizes]),
            "product_id": rng.integers(1, 21, sizes.sum()),
        }
    )
    return {
        "customers": customers,
        "orders": orders,
        "lines": lines,
        "products": pd.DataFrame({"id": range(1, 21), "grams": range(20, 0, -1)}),
        "airports": pd.DataFrame({"iata": ["AMS", "BER", "CDG", "DUB", "EDI"], "runways": [6, 2, 4, 3, 1]}),
    }


def project_of(folder, tables):
    for name, rows in tables.items():
        rows.to_parquet(folder / f"{name}.parquet")
    public = [folder / f"{name}.parquet" for name in tables if name in ("products", "airports")]
    private = [path for name in tables if (path := folder / f"{name}.parquet") not in public]
    return dither.init(private, unit="customer_id", public=public, epsilon=9, project=folder, yes=True)


def links(spec, name):
    return [(*each.column, each.table, *each.key, each.optional) for each in spec.tables[name].references]


@pytest.mark.parametrize("sampled", [False, True])
def test_keys_and_references_are_found(tmp_path, monkeypatch, sampled):
    if sampled:
        monkeypatch.setattr(key_search, "_SAMPLE_UNITS", 1000)
    spec = with_keys(project_of(tmp_path, store(4000 if sampled else 300)))
    assert {name: table.key for name, table in spec.tables.items()} == {
        "customers": ("customer_id",),
        "orders": ("id",),
        "lines": ("order_id", "line"),
        "products": ("id",),
        "airports": ("iata",),
    }
    assert links(spec, "customers") == [
        ("referrer_id", "customers", "customer_id", True),
        ("home", "airports", "iata", False),
    ]
    assert links(spec, "lines") == [
        ("order_id", "orders", "id", False),
        ("customer_id", "customers", "customer_id", False),
        ("product_id", "products", "id", False),
    ]
    assert Database(spec.tables).ancestors("lines") == ["orders", "customers"]
    assert "key" not in (tmp_path / "dither.toml").read_text()


def test_recording_keeps_comments_answers_and_a_services_snapshot(tmp_path):
    project, file, told = project_of(tmp_path, store()), tmp_path / "dither.toml", []
    file.write_text(file.read_text().replace("[tables.orders]\n", "[tables.orders]  # from the till\n"))
    before, expected = project._file.spec(), with_keys(project)
    plan = project.query("SELECT count(*) FROM lines", epsilon=1)
    plan.release()
    for _ in range(2):
        record_keys(project, lambda text, serious: told.append(text))
    assert project._file.spec() == expected
    assert "# from the till" in file.read_text() and 'key = "id"' in file.read_text()
    assert len(told) == 1 and "orders: key id; child of customers by customer_id." in told[0]
    assert plan.release().reused and project.query("SELECT count(*) FROM lines", epsilon=1).release().reused
    assert _tables(before) == _tables(expected)


def test_a_later_table_becomes_a_target_and_the_stewards_word_stands(tmp_path):
    tables, file = store(), tmp_path / "dither.toml"
    project = project_of(tmp_path, {name: tables[name] for name in ("orders", "lines", "airports")})
    file.write_text(file.read_text().replace("[tables.orders]\n", "[tables.orders]\nreferences = []\n"))
    file.write_text(file.read_text().replace("[tables.lines]\n", "[tables.lines]\nkey = []\n"))
    record_keys(project, print)
    for name in ("customers", "products"):
        tables[name].to_parquet(tmp_path / f"{name}.parquet")
        project.add(tmp_path / f"{name}.parquet", public=name == "products")
    record_keys(project, print)
    spec = project._file.spec()
    assert [each[1] for each in links(spec, "lines")] == ["orders", "customers", "products"]
    assert (spec.tables["lines"].key, links(spec, "orders")) == ((), [])


def test_a_few_people_change_nothing(tmp_path):
    tables = store()
    (tmp_path / "plain").mkdir()
    expected = with_keys(project_of(tmp_path / "plain", tables))
    # One stranger repeats every order's id and their own lines, and buys what no shop has.
    tables["orders"] = pd.concat([tables["orders"], tables["orders"].assign(customer_id=999)])
    tables["lines"] = pd.concat(
        [tables["lines"], *[tables["lines"].assign(customer_id=999, product_id=77)] * 3]
    )
    tables["customers"] = pd.concat([tables["customers"], tables["customers"][:5]])
    found = with_keys(project_of(tmp_path, tables))
    for name, table in expected.tables.items():
        assert (found.tables[name].key, links(found, name)) == (table.key, links(expected, name))


def test_a_table_with_some_of_the_units_is_no_parent_and_luck_makes_no_key(tmp_path):
    tables = store()
    lines = tables["lines"][["customer_id", "cents"]]
    spec = with_keys(project_of(tmp_path, {"customers": tables["customers"][:100], "lines": lines}))
    assert (spec.tables["lines"].key, links(spec, "lines")) == ((), [])


def test_two_tables_of_units_do_not_go_round_in_a_circle(tmp_path):
    people = store()["customers"][["customer_id", "children"]]
    panel = people.merge(pd.DataFrame({"year": [2020, 2021, 2022]}), how="cross")
    spec = with_keys(project_of(tmp_path, {"profiles": people, "panel": panel, "customers": people}))
    assert Database(spec.tables).children("customers") == ["profiles", "panel"]
    assert spec.tables["panel"].key == ("customer_id", "year")


def test_few_units_are_judged_by_names(tmp_path):
    spec = with_keys(project_of(tmp_path, store(20)))
    assert Database(spec.tables).ancestors("lines") == ["orders", "customers"]
    assert (spec.tables["lines"].key, links(spec, "lines")[-1][1]) == ((), "products")
    assert [each[0] for each in links(spec, "customers")] == ["referrer_id"]


@pytest.mark.parametrize(
    "tables",
    [
        '[tables.a]\nunit = "u"\n[tables.p]\npublic = true\ncolumns.k.type = "text"\n[tables.a.columns]\n{0}',
        '[tables]\np = {{ public = true, columns.k.type = "text" }}\na = {{ unit = "u", columns = {{ {1} }} }}',
        '[tables]\np.public = true\np.columns.k.type = "text"\na.unit = "u"\na.columns = {{ {1} }}',
        '[tables.p]\npublic = true\ncolumns.k.type = "text"\n[tables.a]\nunit = "u"\ncolumns = {{ {1} }}\n'
        '[[tables.a.references]]\ncolumn = "u"\ntable = "p"\nkey = "k"',
    ],
)
def test_keys_are_written_into_any_layout(tables):
    columns = ['u.type = "text"', '"k k".type = "text"']
    text = 'format = 1\n[unit]\nname = "u"\n[budget]\nepsilon = 1\n'
    text += tables.format("\n".join(columns), ", ".join(columns)) + "\n"
    stated = parse_project(text).tables
    added = key_search.Reference(column="k k", table="p", key="k", optional=True)
    wanted = {
        "a": stated["a"].model_copy(
            update={"key": ("u", "k k"), "references": (*stated["a"].references, added)}
        ),
        "p": stated["p"].model_copy(update={"key": ()}),
    }
    assert parse_project(with_table_keys(text, wanted)).tables == wanted


def test_names():
    assert all(
        is_own_id(column, "orders") for column in ("id", "OrderID", "o_orderkey", "orderid", "order_no")
    )
    assert not any(is_own_id(column, "orders") for column in ("order", "paid", "customer_id", "number"))
    assert are_alike("home_store_id", "dim_stores", "id") and are_alike(
        "c_nationkey", "nation", "n_nationkey"
    )
    assert are_alike("CategoryID", "categories", "id") and are_alike(
        "id_assessment", "tests", "id_assessment"
    )
    assert not any(are_alike(column, "products", "id") for column in ("id", "n_products", "store_id"))


def test_an_empty_table_and_rows_as_units(tmp_path):
    tables = store()
    project = project_of(tmp_path, tables)
    for name in ("orders", "products"):
        tables[name][:0].to_parquet(tmp_path / f"{name}.parquet")
    assert [each[1] for each in links(with_keys(project), "lines")] == ["customers"]
    (folder := tmp_path / "rows").mkdir()
    files = [tmp_path / "customers.parquet", tmp_path / "airports.parquet"]
    spec = with_keys(
        dither.init(files[0], public=files[1], row_unit=True, epsilon=1, project=folder, yes=True)
    )
    assert (spec.tables["customers"].key, links(spec, "customers")[-1][1]) == (("customer_id",), "airports")


def test_no_one_who_is_much_referred_to_decides_a_reference(tmp_path):
    staff = pd.DataFrame({"customer_id": np.arange(2000), "manager_id": 100 + np.arange(2000) % 4})
    found = []
    for name, rows in (("with", staff), ("without", staff[staff.customer_id != 101])):
        (tmp_path / name).mkdir()
        rows.to_parquet(tmp_path / name / "staff.parquet", index=False)
        project = dither.init(
            tmp_path / name / "staff.parquet", unit="customer_id", epsilon=1, project=tmp_path / name
        )
        found.append(links(with_keys(project), "staff"))
    assert found[0] == found[1]
