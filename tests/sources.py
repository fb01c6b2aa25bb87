"""An empty database of each engine, to fill with plain SQL."""

import sqlite3
from contextlib import closing
from uuid import uuid4

import duckdb

ENGINES = ["sqlite", "duckdb", "postgresql", "mariadb"]


class Source:
    def __init__(self, engine, folder, request):
        self.engine, self.name = engine, f"source_{uuid4().hex[:12]}"
        if engine == "postgresql":
            import psycopg

            self.server = request.getfixturevalue("postgres")
            self.server.execute("public", f"CREATE DATABASE {self.name}")
            self.address = self.server.url.replace("///postgres", f"///{self.name}")
            self.connect = lambda: psycopg.connect(self.address, autocommit=True)
        elif engine == "mariadb":
            self.server = request.getfixturevalue("mariadb")
            with self.server.connect() as connection:
                connection.cursor().execute(f"CREATE DATABASE {self.name} CHARACTER SET utf8mb4")
            self.address = self.server.url(self.name)
            self.connect = lambda: self.server.connect(self.name)
        else:
            self.address = folder / f"shop.{engine}"
            opener = {"sqlite": lambda: sqlite3.connect(self.address, isolation_level=None)}
            self.connect = opener.get(engine, lambda: duckdb.connect(self.address))

    def execute(self, *statements):
        """The rows of the last one."""
        with closing(self.connect()) as connection, closing(connection.cursor()) as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else None


def insert(table, rows):
    def written(value):
        if value is None or isinstance(value, bool | int | float):
            return "NULL" if value is None else str(value)
        return "'" + str(value).replace("'", "''") + "'"

    return f"INSERT INTO {table} VALUES " + ", ".join(f"({', '.join(map(written, row))})" for row in rows)
