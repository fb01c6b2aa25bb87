"""Reading tables from SQLite, DuckDB, PostgreSQL and MariaDB."""

import datetime as dt
import subprocess
import sys

import duckdb
import pandas as pd
import pytest
from reading import Notes, begin, contents
from sources import ENGINES, Source, insert
from support import assert_same, cli, edit, exact, spent

import dither
from dither._internal.files.read.databases import copies
from dither._internal.project.keys import with_keys

pytestmark = pytest.mark.xdist_group("sources")  # so that one worker starts the servers

SERVERS = ["postgresql", "mariadb"]
START = dt.datetime(2026, 3, 1, 9, 30)
ORDERS = [
    (i, i % 40, START + dt.timedelta(hours=7 * i), START.date(), i / 4, i % 3 == 0, f"0{i % 5}", "Zoë's" if i % 7 else None)
    for i in range(200)
]  # fmt: skip
NAMES = ["id", "customer", "placed", "day", "amount", "paid", "zip", "note"]
REVENUE = "SELECT COUNT(*) AS n, SUM(amount) AS total FROM orders"
BY_ITEM = "SELECT SUM(quantity) AS n FROM items"


@pytest.fixture
def source(request, tmp_path):
    return Source(request.param, tmp_path, request)


def on(*engines):
    return pytest.mark.parametrize("source", engines, indirect=True)


def fill_shop(source):
    clock = "DATETIME" if source.engine == "mariadb" else "TIMESTAMP"
    source.execute(
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, city VARCHAR(20))",
        "CREATE TABLE products (id INTEGER PRIMARY KEY, title VARCHAR(20))",
        f"CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customers (id), placed {clock}, day DATE, amount DECIMAL(8, 2), paid BOOLEAN, zip VARCHAR(5), note TEXT)",
        "CREATE TABLE items (order_id INTEGER REFERENCES orders (id), product INTEGER REFERENCES products (id), quantity INTEGER)",
        insert("customers", [(i, "Oslo") for i in range(40)]),
        insert("products", [(1, "tea")]),
        insert("orders", ORDERS),
        insert("items", [(i // 2, 1, i % 4) for i in range(400)]),
    )


def shop(source, folder, **options):
    fill_shop(source)
    return begin(folder / "project", source.address, unit="customer", **options)


@pytest.fixture
def selects(monkeypatch):
    """What each copy held: its table, columns and number of rows."""
    seen, copy = [], copies._copy

    def spy(source, table, columns, *others, **options):
        made = copy(source, table, columns, *others, **options)
        seen.append((table.name.table, [column.name for column in columns], len(pd.read_parquet(made.file))))
        return made

    monkeypatch.setattr(copies, "_copy", spy)
    return seen


@on(*ENGINES)
def test_a_database_gives_the_tables_about_the_unit_with_the_rows_of_a_file(source, tmp_path):
    project = shop(source, tmp_path, notify=(notes := Notes()))
    spec = project._file.spec()
    assert {name: table.ownership for name, table in spec.tables.items()} == {
        "customers": "unit id",
        "orders": "unit customer",
        "items": "via order_id = orders.id",
    }
    assert spec.unit.name == "customer"
    assert "leads to the unit: products" in notes
    pd.DataFrame(ORDERS, columns=NAMES).to_parquet(tmp_path / "orders.parquet")
    from_file = begin(tmp_path / "file", tmp_path / "orders.parquet", unit="customer")
    assert project.schema["orders"] == from_file.schema["orders"]
    assert sorted(contents(project, "orders")[1]) == ORDERS == sorted(contents(from_file)[1])
    assert_same(exact(project, REVENUE), [(200, 4975)])
    assert project.add(source.address, table="products", public=True) == "products"
    assert_same(exact(project, f"{BY_ITEM} JOIN products ON product = products.id"), [(600,)])


@on(*ENGINES)
def test_only_the_columns_and_days_of_a_request_are_copied(source, tmp_path, selects):
    project = shop(source, tmp_path, time="placed")
    week = [order for order in ORDERS if 8 <= order[2].day <= 14 and order[2].month == 3]
    selects.clear()
    days = {"epsilon": 1, "during": "2026-03-08..2026-03-14"}
    assert_same(exact(project, REVENUE, **days), [(len(week), sum(order[4] for order in week))])
    assert {(table, *columns) for table, columns, _ in selects} == {
        ("orders", "id", "customer", "placed", "amount")
    }
    assert max(rows for *_, rows in selects) <= len(week) + 15 * (source.engine == "sqlite")
    selects.clear()
    assert_same(exact(project, BY_ITEM, **days), [(sum(2 * o[0] % 4 + (2 * o[0] + 1) % 4 for o in week),)])
    assert selects[-1] == (
        "items",
        ["order_id", "quantity"],
        400 if source.engine == "sqlite" else 2 * len(week),
    )


@on("duckdb")
def test_a_key_with_two_owners_is_refused_on_whichever_days_they_lie(source, tmp_path):
    source.execute(
        "CREATE TABLE orders AS SELECT range AS id, range AS customer, DATE '2026-03-01' AS day FROM range(50)",
        "CREATE TABLE items AS SELECT range AS order_id, 1 AS quantity FROM range(50)",
    )
    project = begin(tmp_path / "project", source.address, unit="customer", time="day")
    project.add(source.address, table="items", via="order_id=orders.id")
    source.execute("INSERT INTO orders VALUES (3, 99, '2026-05-01')")
    with pytest.raises(dither.InputError, match="more than one customer"):
        project.query(BY_ITEM, epsilon=1, during="2026-03").release()


@on("sqlite", "postgresql")
def test_a_stored_answer_stands_until_a_column_that_it_read_changes(source, tmp_path):
    project = shop(source, tmp_path)
    first = project.query(REVENUE, epsilon=30).release()
    source.execute("UPDATE orders SET note = 'other'")
    assert project.query(REVENUE, epsilon=30).release().to_dicts() == first.to_dicts()
    source.execute("UPDATE orders SET amount = 1 WHERE id = 5")
    with pytest.raises(dither.InputError, match="rows of orders have changed"):
        project.query(REVENUE, epsilon=30).release()
    assert spent(project) == 30


@on("duckdb")
def test_a_release_of_some_columns_is_known_to_be_current_by_those(source, tmp_path):
    project = shop(source, tmp_path)
    project.query(REVENUE, epsilon=30).release()
    gate = project._gate()
    charge = gate.account().charges[0]
    source.execute("UPDATE orders SET note = 'other'")
    assert gate.change_since(charge, ["orders"]) is None
    source.execute("UPDATE orders SET amount = 1 WHERE id = 5")
    assert "changed" in gate.change_since(charge, ["orders"])


@on("sqlite", *SERVERS)
def test_all_tables_are_read_as_they_stood_at_one_moment(source, tmp_path, monkeypatch):
    if source.engine == "sqlite":
        source.execute("PRAGMA journal_mode = WAL")
    project, copy = shop(source, tmp_path), copies._copy

    def then_empty(*arguments):
        made = copy(*arguments)
        source.execute("DELETE FROM items")
        return made

    monkeypatch.setattr(copies, "_copy", then_empty)
    assert len(contents(project, "items")[1]) == 400
    assert contents(project, "items")[1] == []


@on("postgresql")
def test_reading_cannot_write_even_through_a_view(source, tmp_path):
    source.execute(
        "CREATE TABLE log (n int)",
        "CREATE FUNCTION touch() RETURNS int LANGUAGE sql AS 'INSERT INTO log VALUES (1) RETURNING n'",
        "CREATE VIEW visits AS SELECT 1 AS person, touch() AS n",
    )
    with pytest.raises(dither.InputError, match="read-only transaction"):
        begin(tmp_path / "project", source.address, table="visits", unit="person")
    assert source.execute("SELECT count(*) FROM log") == [(0,)]
    assert not (tmp_path / "project").exists()


@on(*SERVERS)
def test_a_connection_that_is_lost_among_the_rows_costs_nothing(source, tmp_path):
    if source.engine == "postgresql":
        series, end = "generate_series(1, 50000) s (seq)", "pg_terminate_backend(pg_backend_pid())::int"
    else:
        series, end = "seq_1_to_50000", "hang_up()"
        source.execute("CREATE FUNCTION hang_up() RETURNS int BEGIN KILL CONNECTION_ID(); RETURN 1; END")
    view = "CREATE OR REPLACE VIEW visits AS SELECT CAST(seq AS INTEGER) AS person, CASE WHEN seq = {} THEN {} ELSE 1 END AS n FROM {}"
    source.execute(view.format(0, end, series))
    project = begin(tmp_path / "project", source.address, table="visits", unit="person")
    source.execute(view.format(45000, end, series))
    with pytest.raises(dither.InputError, match=r"Cannot read .* Nothing was spent"):
        project.query("SELECT SUM(n) FROM visits", epsilon=1).release()
    assert spent(project) == 0
    assert not list((tmp_path / "project/.dither").rglob("*.parquet"))


@on("postgresql")
def test_postgresql_values_of_every_kind_are_read(source, tmp_path):
    source.execute(
        "CREATE TYPE mood AS ENUM ('good')",
        "CREATE DOMAIN price AS numeric(6, 2)",
        'CREATE SCHEMA "Odd %s"',
        'CREATE TABLE "Odd %s"."a""b" ("Person $1" numeric(20), at timestamptz, day date, cost price, cash money, small real, wide numeric, mood mood, code char(4), tags int[], raw bytea, ip inet, doc jsonb)',
        """INSERT INTO "Odd %s"."a""b" SELECT 18446744073709551000 + n, '2026-03-01 23:30+00', '2026-03-01', 1.25, 2.5, 0.1, 1.5, 'good', 'ab', '{1,2}', '\\x0aff', '10.0.0.1', '{"a": 1}' FROM generate_series(1, 150) n""",
        """INSERT INTO "Odd %s"."a""b" ("Person $1", at, day, cost, small, wide) VALUES (1, 'infinity', '5000000-01-01', 'NaN', 'Infinity', 1e400)""",
    )
    project = begin(tmp_path / "project", source.address, unit="person $1", time="at", timezone="Europe/Oslo")
    rows = sorted(contents(project, "a_b")[1])
    assert len({row[0] for row in rows}) == 151
    assert rows[0][1:] == (None,) * 12
    assert rows[1][1:] == (
        dt.datetime(2026, 3, 2, 0, 30), dt.date(2026, 3, 1), 1.25, 2.5, 0.1, 1.5, "good", "ab", "{1,2}", "0aff", "10.0.0.1", '{"a": 1}',
    )  # fmt: skip
    assert_same(exact(project, "SELECT COUNT(*) FROM a_b", epsilon=1, during="2026-03-02"), [(150,)])


@on("mariadb")
def test_mariadb_values_of_every_kind_are_read(source, tmp_path):
    source.execute(
        "SET time_zone = '+05:00'",
        "CREATE TABLE \"a`%s\" (person BIGINT UNSIGNED, at TIMESTAMP NULL, day DATE, flag BIT(1), stars TINYINT(1), clock TIME, born YEAR, mood ENUM('good'), raw BLOB, small FLOAT)",
        "INSERT INTO \"a`%s\" SELECT 18446744073709551000 + seq, '2026-03-02 04:30', '2026-03-01', 1, 4, '26:00', 1999, 'good', x'0aff', 0.1 FROM seq_1_to_150",
        "INSERT INTO \"a`%s\" (person, at, day) VALUES (1, '0000-00-00', '2026-00-00')",
    )
    project = begin(tmp_path / "project", source.address, unit="person", time="at", timezone="Europe/Oslo")
    rows = sorted(contents(project)[1])
    assert len({row[0] for row in rows}) == 151
    assert rows[0][1:] == (None,) * 9
    assert rows[1][1:] == (dt.datetime(2026, 3, 2, 0, 30), dt.date(2026, 3, 1), True, 4, "26:00:00", 1999, "good", "0aff", 0.1)  # fmt: skip


@on("sqlite")
def test_sqlite_types_follow_the_cells_only_where_many_units_show_them(source, tmp_path):
    rows = [(i, i, "2026-03-01", 1772323200, "12", i / 3, i) for i in range(100)]
    source.execute(
        "CREATE TABLE visits (person INTEGER, n INTEGER, day TEXT, at DATETIME, code TEXT, size REAL, other)",
        insert("visits", [*rows, *[(100, "many", "soon", 1, "x", 1, 1)] * 500]),
        "INSERT INTO visits (person, code) VALUES (101, CAST(x'ff' AS TEXT))",
        "CREATE TABLE imported (person TEXT, amount TEXT)",
        insert("imported", [(i, "1.5") for i in range(100)]),
    )
    before = source.address.read_bytes()
    project = begin(tmp_path / "project", source.address, unit="person")
    assert list(project.schema["visits"].values()) == ["integer", "integer", "date", "timestamp", "text", "number", "integer"]  # fmt: skip
    assert project.schema["imported"] == {"person": "integer", "amount": "number"}
    read = contents(project, "visits", notes := Notes())[1]
    assert sorted(row[5] for row in read if row[0] < 100) == [i / 3 for i in range(100)]
    assert "500 of 600 cells of 'n' do not fit" in notes
    assert source.address.read_bytes() == before


@on("postgresql")
def test_a_user_gets_the_columns_that_are_granted_and_no_partition_twice(source, tmp_path):
    source.execute(
        "CREATE TABLE visits (person int, name text, year int) PARTITION BY LIST (year)",
        "CREATE TABLE visits_2026 PARTITION OF visits FOR VALUES IN (2026)",
        "CREATE TABLE secrets (person int)",
        "CREATE TABLE old_secrets () INHERITS (secrets)",
        "INSERT INTO visits VALUES (1, 'Ann', 2026)",
        f"CREATE ROLE {source.name} LOGIN",
        f"GRANT SELECT (person, year) ON visits TO {source.name}",
    )
    address = source.address.replace("user=dither", f"user={source.name}")
    project = begin(tmp_path / "project", address, unit="person", notify=(notes := Notes()))
    assert project.schema == {"visits": {"person": "integer", "year": "integer"}}
    assert "may not read them: secrets." in notes


@on("mariadb")
def test_a_password_comes_from_the_usual_places_and_is_stored_nowhere(source, tmp_path, monkeypatch):
    fill_shop(source)
    source.execute(f"GRANT SELECT ON {source.name}.* TO {source.name}@localhost IDENTIFIED BY 'hunter2'")
    address = source.server.url(source.name, user=source.name)
    with pytest.raises(dither.InputError, match="names no database"):
        begin(tmp_path / "project", source.server.url(""), unit="customer")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(dither.InputError, match=r"MYSQL_PWD, or .*\.my\.cnf"):
        begin(tmp_path / "project", address, unit="customer")
    monkeypatch.setenv("MYSQL_PWD", "hunter2")
    project = begin(tmp_path / "project", address, unit="customer")
    monkeypatch.delenv("MYSQL_PWD")
    (tmp_path / ".my.cnf").write_text("password = hunter2\n")
    with pytest.raises(dither.InputError, match=r"^~/.my.cnf cannot be read[^2]*$"):
        project.query(REVENUE, epsilon=30).release()
    (tmp_path / ".my.cnf").write_text(
        '!includedir /none\n[client]\npassword=x\npassword = "hunter2" # mine\nno-beep\n'
    )
    project.query(REVENUE, epsilon=30).release()
    assert not [f for f in project.folder.rglob("*") if f.is_file() and b"hunter2" in f.read_bytes()]


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://ann:hunter2@/shop",
        "postgresql+psycopg://ann:hunter2/?@/shop",
        "postgresql://ann@work:hunter2@/shop",
        "postgres:/ann:hunter2@/shop",
        "postgresql:///shop?user=ann&password=hunter2",
        "postgresql:///shop?%70assword=hunter2",
        "jdbc:mysql:///shop?password=hunter2",
        "mssql+pyodbc:///?odbc_connect=UID%3Dann%3BPWD%3Dhunter2",
        "dbname=shop password=hunter2",
        " postgresql://ann:hunter2@/shop",
        "postgresql:///shop?scram_client_key=hunter2",
        "bigquery://?credentials_base64=hunter2",
        "oracle://ann/hunter2@/shop",
    ],
)
def test_an_address_with_a_password_is_refused_without_repeating_it(tmp_path, address):
    with pytest.raises(dither.InputError, match="cannot hold a password") as refusal:
        begin(tmp_path / "project", address, unit="customer")
    assert "hunter2" not in str(refusal.value)


@on("sqlite")
def test_one_table_cannot_be_both_private_and_public(source, tmp_path):
    project = shop(source, tmp_path, public="products")
    assert project._file.spec().tables["products"].public
    with pytest.raises(dither.InputError, match="cannot be both orders"):
        project.add(f"sqlite:///{source.address}", table="ORDERS", public=True, name="open")
    (tmp_path / "linked.db").hardlink_to(source.address)
    with pytest.raises(dither.InputError, match="cannot be both orders"):
        project.add(tmp_path / "linked.db", table="orders", public=True, name="open")
    with pytest.raises(dither.InputError, match="project's own files"):
        project._require_not_own(source.address)


@on("sqlite")
def test_changes_to_the_database_are_named_before_the_charge(source, tmp_path):
    project = shop(source, tmp_path)
    source.execute("ALTER TABLE orders ADD COLUMN more TEXT")
    assert_same(exact(project, REVENUE), [(200, 4975)])
    source.execute("ALTER TABLE orders RENAME COLUMN amount TO total")
    with pytest.raises(dither.InputError, match="orders has no column 'amount'"):
        project.query(REVENUE, epsilon=1).release()
    source.execute("ALTER TABLE orders RENAME TO orders2")
    with pytest.raises(dither.InputError, match=r"no table 'orders'\. Did you mean 'orders2'"):
        project.query(REVENUE, epsilon=1).release()
    edit(project, lambda document: document["tables"]["orders"].pop("layout"))
    with pytest.raises(dither.InputError, match="must say which table"):
        project.query(REVENUE, epsilon=1).release()
    source.address.write_bytes(b"")
    with pytest.raises(dither.InputError, match="not a SQLite or DuckDB database"):
        begin(tmp_path / "other", source.address, unit="customer")


@on("duckdb")
def test_the_command_starts_from_a_duckdb_file_with_no_extra(source, tmp_path):
    fill_shop(source)
    script = "import sys; sys.modules.update(dict.fromkeys(['pyarrow', 'sqlalchemy'])); from dither._internal.cli import main; main()"
    command = [sys.executable, "-c", script, "init", "shop.duckdb", "--unit", "customer", "--epsilon", "9"]
    made = subprocess.run([*command, "--table", "items"], cwd=tmp_path, capture_output=True, text=True)
    assert "items: shop.duckdb, table 'items', via order_id = orders.id" in made.stdout
    assert "Added too, to say whose the rows are: orders" in made.stderr
    assert "/shop.duckdb.wal" in (tmp_path / ".gitignore").read_text()
    assert (
        "customers: shop.duckdb, table 'customers', unit id" in cli("add", "shop.duckdb", cwd=tmp_path).stdout
    )


@on("sqlite", "postgresql")
def test_declared_keys_are_kept_where_no_name_or_value_would_show_them(source, tmp_path):
    source.execute(
        "CREATE TABLE shippers (code INTEGER PRIMARY KEY)",
        "CREATE TABLE people (nr INTEGER PRIMARY KEY, sponsor INTEGER REFERENCES people (nr))",
        "CREATE TABLE trips (who INTEGER REFERENCES people (nr), year INTEGER, leg INTEGER, via INTEGER REFERENCES shippers (code), PRIMARY KEY (who, year, leg))",
        insert("shippers", [(0,), (1,)]),
        insert("people", [(i, None if i % 9 else 0) for i in range(300)]),
        insert("trips", [(i // 4, i % 2, i // 2 % 2, i % 2) for i in range(1200)]),
    )
    tables = with_keys(begin(tmp_path / "project", source.address, unit="who", public="shippers")).tables
    assert [tables[name].key for name in ("shippers", "people", "trips")] == [
        ("code",),
        ("nr",),
        ("who", "year", "leg"),
    ]
    assert {
        (*each.column, each.table, each.optional) for name in tables for each in tables[name].references
    } == {
        ("sponsor", "people", True),
        ("who", "people", False),
        ("via", "shippers", False),
    }


@on(*ENGINES)
def test_a_view_of_private_rows_cannot_be_public(source, tmp_path):
    project = shop(source, tmp_path, table="orders")
    source.execute(
        "CREATE VIEW large AS SELECT note FROM orders WHERE amount > 1",
        "CREATE VIEW notes AS SELECT title FROM products WHERE title IN (SELECT note FROM large)",
        "CREATE VIEW titles AS SELECT title FROM products",
    )
    with pytest.raises(dither.InputError, match=r"notes \(public\) shows rows of orders"):
        project.add(source.address, table="notes", public=True)
    assert project.add(source.address, table="titles", public=True) == "titles"


@pytest.mark.parametrize(
    ("source", "function", "view"),
    [
        ("duckdb", "MACRO f() AS TABLE FROM orders", "FROM f()"),
        ("duckdb", "MACRO f() AS (SELECT max(amount) FROM orders)", "SELECT f() AS x"),
        ("duckdb", "MACRO to_number(i) AS (SELECT amount FROM orders WHERE id = i)", "SELECT to_number(7) AS x"),
        ("duckdb", "MACRO f() AS 1", "FROM query_table('orders')"),
        ("postgresql", "FUNCTION f() RETURNS SETOF orders LANGUAGE sql AS 'TABLE orders'", "SELECT note FROM f()"),
        ("mariadb", "FUNCTION f() RETURNS INT READS SQL DATA RETURN (SELECT max(id) FROM orders)", "SELECT f() AS x"),
    ],
    indirect=["source"],
)  # fmt: skip
def test_a_view_that_calls_a_stored_function_cannot_be_public(source, tmp_path, function, view):
    project = shop(source, tmp_path, table="orders")
    source.execute(
        f"CREATE {function}", f"CREATE VIEW inside AS {view}", "CREATE VIEW v AS SELECT * FROM inside"
    )
    with pytest.raises(dither.InputError, match=r"cannot tell whether .* shows private rows, as it calls"):
        project.add(source.address, table="v", public=True)


@on("postgresql")
def test_neither_a_partition_nor_another_address_makes_private_rows_public(source, tmp_path):
    source.execute(
        "CREATE TABLE visits (person int, year int) PARTITION BY LIST (year)",
        "CREATE TABLE visits_2026 PARTITION OF visits FOR VALUES IN (2026)",
    )
    project = begin(tmp_path / "project", source.address, unit="person")
    respelled = source.address.replace(f"{source.name}?", f"?dbname={source.name}&")
    for address, table in ((source.address, "visits_2026"), (respelled, "visits")):
        with pytest.raises(dither.InputError, match="each row has one owner"):
            project.add(address, table=table, public=True, name="open")


@on("postgresql")
def test_a_key_that_an_inheriting_table_repeats_is_seen_on_any_day(source, tmp_path):
    source.execute(
        "CREATE TABLE orders (id int PRIMARY KEY, customer int, day date)",
        "CREATE TABLE old () INHERITS (orders)",
        "CREATE TABLE items (order_id int, quantity int)",
        "INSERT INTO orders VALUES (5, 5, '2026-03-10')",
    )
    project = begin(tmp_path / "project", source.address, table="orders", unit="customer", time="day")
    project.add(source.address, table="items", via="order_id=orders.id")
    source.execute("INSERT INTO old VALUES (5, 999, '2026-03-11')")
    with pytest.raises(dither.InputError, match="more than one customer"):
        project.query(BY_ITEM, epsilon=1, during="2026-03-10").release()


@on("postgresql")
def test_long_keys_of_a_type_with_no_limit_still_join(source, tmp_path):
    source.execute(
        "CREATE TABLE orders (id numeric PRIMARY KEY, customer int)",
        "CREATE TABLE items (order_id numeric REFERENCES orders)",
        "INSERT INTO orders SELECT 1234567890123456000 + n, n FROM generate_series(1, 50) n",
        "INSERT INTO items SELECT id FROM orders",
    )
    assert len(contents(begin(tmp_path / "project", source.address, unit="customer"), "items")[1]) == 50


@on("mariadb")
def test_neither_a_servers_limit_nor_its_collation_passes_unseen(source, tmp_path):
    source.execute(
        "CREATE TABLE visits (person VARCHAR(9))", insert("visits", [("jose",), ("josé",), ("ann",)])
    )
    project = begin(tmp_path / "project", source.address, unit="person", notify=(notes := Notes()), yes=True)
    assert "letter case or accents" in notes
    source.execute("SET GLOBAL sql_select_limit = 2")
    try:
        assert len(contents(project)[1]) == 3
    finally:
        source.execute("SET GLOBAL sql_select_limit = DEFAULT")


@on("sqlite")
def test_sqlite_text_is_read_as_a_csv_file_is_in_any_zone(source, tmp_path):
    rows = [(i, f"2026-03-08 {i % 24:02}:30-12:00", ["Oslo", "Oslo ", "", "#N/A"][i % 4]) for i in range(48)]
    source.execute("CREATE TABLE visits (person TEXT, at TEXT, city TEXT)", insert("visits", rows))
    project = begin(
        tmp_path / "project", source.address, unit="person", time="at", timezone="Pacific/Auckland"
    )
    assert {row[2] for row in contents(project)[1]} == {"Oslo", None}
    assert_same(exact(project, "SELECT COUNT(*) FROM visits", epsilon=1, during="2026-03-10"), [(2,)])


@on("sqlite")
def test_sqlite_times_are_read_in_each_of_its_notations(source, tmp_path):
    written = ["2026-03-01 12:00:00", 1772366400, 1772366400000, 2461101.0]
    source.execute(
        "CREATE TABLE visits (person INTEGER, at DATETIME, day DATE)",
        insert("visits", [(i, time, "2026-03-01" if i == 0 else time) for i, time in enumerate(written)]),
    )
    project = begin(tmp_path / "project", source.address, unit="person", time="at")
    assert {row[1:] for row in contents(project)[1]} == {(dt.datetime(2026, 3, 1, 12), dt.date(2026, 3, 1))}
    assert_same(exact(project, "SELECT COUNT(*) FROM visits", epsilon=1, during="2026-03-01"), [(4,)])


@on("mariadb")
def test_a_table_that_is_not_granted_whole_does_not_stop_the_others(source, tmp_path):
    fill_shop(source)
    user = f"{source.name}@localhost"
    source.execute(
        f"CREATE USER {user}",
        f"GRANT SELECT ON orders TO {user}",
        f"GRANT SELECT (quantity) ON items TO {user}",
    )
    address = source.server.url(source.name, user=source.name)
    assert list(begin(tmp_path / "project", address, unit="customer", notify=(notes := Notes())).schema) == [
        "orders"
    ]
    assert "may not read them: items" in notes


@pytest.mark.parametrize("stored", ["duckdb", "parquet"])
def test_a_stream_takes_days_of_its_table_as_batches(tmp_path, stored):
    rows = "SELECT range AS person, DATE '2026-03-01' + (range % 3)::INT AS day FROM range(900)"
    file = tmp_path / f"visits.{stored}"

    def save(rows):
        with duckdb.connect(file if stored == "duckdb" else ":memory:") as connection:
            connection.execute(
                f"CREATE OR REPLACE TABLE visits AS {rows}"
                if stored == "duckdb"
                else f"COPY ({rows}) TO '{file}'"
            )

    save(rows)
    stream = begin(tmp_path / "project", file, unit="person", time="day").stream("daily")
    stream.plan("visits", steps=5, max_rows=1, epsilon=90).release()
    counts = [stream.add(during=day).to_dicts()[0]["count"] for day in ("2026-03-01", "2026-03-02")]
    assert counts == pytest.approx([300, 600], abs=5)
    assert stream.add(during="2026-03-01").reused
    for overlapping in ("2026-03", "2026-02-01..2026-03-01", "2026-03-02..2026-03-03"):
        with pytest.raises(dither.InputError, match=r"Step \d counted 2026-03-0\d, so"):
            stream.add(during=overlapping, yes=True)
    late = pd.DataFrame({"person": [1], "day": [dt.date(2026, 3, 2)]})
    with pytest.raises(dither.InputError, match="step 1 took days of the table"):
        stream.add(late, batch="late")
    with pytest.raises(dither.InputError, match="has not ended"):
        stream.add(during="2099-01")
    save(f"{rows} WHERE range > 0")
    with pytest.raises(dither.InputError, match="these may be other rows"):
        stream.add(during="2026-03-01")
