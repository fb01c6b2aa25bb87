"""Which tables of a database are taken to be about the unit."""

import sqlite3
from contextlib import closing

import pytest
from reading import Notes, begin

import dither

PEOPLE = "CREATE TABLE people (id INTEGER PRIMARY KEY, referrer INTEGER REFERENCES people);"
ORDERS = (
    f"{PEOPLE} CREATE TABLE orders (id INTEGER PRIMARY KEY, buyer INTEGER REFERENCES PEOPLE (ID), day DATE);"
)


def routes(folder, sql, **options):
    with closing(sqlite3.connect(folder / "shop.db")) as connection:
        connection.executescript(sql)
    project = begin(folder / "project", folder / "shop.db", notify=(notes := Notes()), **options)
    spec = project._file.spec()
    return {name: spec.ownership(name) for name in spec.tables}, notes, project


@pytest.mark.parametrize("unit", ["buyer", "people", "People.id"])
def test_columns_that_refer_to_the_same_key_hold_the_unit(tmp_path, unit):
    found, _, _ = routes(tmp_path, f"{ORDERS} CREATE TABLE calls (caller REFERENCES people)", unit=unit)
    assert found == {"people": "unit id", "orders": "unit buyer", "calls": "unit caller"}


def test_a_name_that_every_table_gives_its_key_is_not_taken_for_the_unit(tmp_path):
    with pytest.raises(dither.InputError, match=r"--unit \w+\.id"):
        routes(tmp_path, ORDERS, unit="id")
    _, _, project = routes(tmp_path, "CREATE TABLE shelves (id INTEGER)", unit="id", table="people")
    assert project.add(tmp_path / "shop.db") == "orders"
    assert project._file.spec().ownership("orders") == "unit buyer"


def test_a_table_with_two_routes_is_left_to_the_steward(tmp_path):
    sql = f"""{ORDERS}
        CREATE TABLE messages (id INTEGER PRIMARY KEY, sender REFERENCES people, recipient REFERENCES people);
        CREATE TABLE files (message REFERENCES messages);
        CREATE TABLE goods (id INTEGER PRIMARY KEY, seller REFERENCES people);
        CREATE TABLE items (order_id REFERENCES orders, good REFERENCES goods);
    """
    found, notes, project = routes(tmp_path, sql, unit="buyer")
    assert set(found) == {"people", "orders", "goods"}
    assert "--table messages` and --unit sender or --unit recipient" in notes
    assert "--via order_id=orders.id" in notes
    assert "--via good=goods.id" in notes
    project.add(tmp_path / "shop.db", table="messages", unit="sender")
    assert project.add(tmp_path / "shop.db") == "files"
    assert project._file.spec().ownership("files") == "via message = messages.id"


def test_a_public_table_is_no_route(tmp_path):
    sql = f"""{ORDERS}
        CREATE TABLE goods (id INTEGER PRIMARY KEY, editor REFERENCES people);
        CREATE TABLE items (order_id REFERENCES orders, good REFERENCES goods);
    """
    found, _, _ = routes(tmp_path, sql, unit="buyer", public="goods")
    assert (found["goods"], found["items"]) == ("public", "via order_id = orders.id")


def test_keys_that_go_round_or_have_several_columns(tmp_path):
    sql = f"""{ORDERS}
        CREATE TABLE parcels (id INTEGER PRIMARY KEY, order_id REFERENCES orders, last_scan REFERENCES scans);
        CREATE TABLE scans (id INTEGER PRIMARY KEY, parcel REFERENCES parcels);
        CREATE TABLE lines (order_id REFERENCES orders, n, PRIMARY KEY (order_id, n));
        CREATE TABLE returns (order_id, n, FOREIGN KEY (order_id, n) REFERENCES lines);
    """
    found, _, _ = routes(tmp_path, sql, unit="buyer")
    assert (found["parcels"], found["scans"]) == ("via order_id = orders.id", "via parcel = parcels.id")
    assert found["returns"] == "via order_id = orders.id"


def test_with_a_period_tables_that_have_no_time_are_named(tmp_path):
    found, notes, _ = routes(tmp_path, ORDERS, unit="buyer", time="day", period="month")
    assert found == {"orders": "unit buyer at day"}
    assert "each row needs a time: people" in notes


def test_a_unit_of_rows_needs_one_table(tmp_path):
    with pytest.raises(dither.InputError, match=r"with --table\. Choose from: orders, people"):
        routes(tmp_path, ORDERS)
    assert routes(tmp_path, "", table="people", yes=True)[0] == {"people": "one unit per row"}


def test_one_name_for_two_keys_does_not_make_a_person_two_units(tmp_path):
    sql = """
        CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT UNIQUE);
        CREATE TABLE a_tickets (customer TEXT REFERENCES customers (email));
        CREATE TABLE orders (customer INTEGER REFERENCES customers (id));
        CREATE TABLE firms (id INTEGER PRIMARY KEY);
        CREATE TABLE zinvoices (customer INTEGER REFERENCES firms (id));
        CREATE TABLE visits (customer INTEGER);
    """
    found, notes, _ = routes(tmp_path, sql, unit="customer")
    assert found == {
        "customers": "unit id",
        "orders": "unit customer",
        "visits": "unit customer",
        "a_tickets": "via customer = customers.email",
    }
    assert "--table zinvoices` and --unit customer or --public" in notes


def test_a_column_that_only_refers_to_a_unit_does_not_outrank_another_route(tmp_path):
    sql = """
        CREATE TABLE users (id INTEGER PRIMARY KEY);
        CREATE TABLE orders (id INTEGER PRIMARY KEY, user_id REFERENCES users);
        CREATE TABLE items (order_id REFERENCES orders, packed_by REFERENCES users);
        CREATE TABLE payments (order_id REFERENCES orders, user_id REFERENCES users);
    """
    found, notes, project = routes(tmp_path, sql, unit="users")
    assert found == {"users": "unit id", "orders": "unit user_id", "payments": "unit user_id"}
    assert project._file.spec().unit.name == "user"
    assert "--unit packed_by or --via order_id=orders.id" in notes


def test_whoever_created_a_row_is_not_taken_for_its_owner(tmp_path):
    sql = """
        CREATE TABLE users (id INTEGER PRIMARY KEY);
        CREATE TABLE products (id INTEGER PRIMARY KEY, created_by_id REFERENCES users);
        CREATE TABLE reviews (product REFERENCES products);
        CREATE TABLE follows (user_id REFERENCES users, followed REFERENCES users);
    """
    found, notes, _ = routes(tmp_path, sql, unit="user_id")
    assert found == {"users": "unit id", "follows": "unit user_id"}
    assert "--unit created_by_id or --public" in notes
    assert "follows is protected as part of its user_id, and not of the unit in followed" in notes
