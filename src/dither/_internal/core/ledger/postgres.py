"""The ledger in a PostgreSQL schema, for several machines.

A write locks the one row of `head` before it reads anything, and under READ COMMITTED it then sees every earlier
write. Its commit is synchronous. Only the opening of a transaction is ever retried: if the connection is lost
later, the caller gets an error and measures nothing, so a charge whose fate is unknown errs towards being spent.

Behind a pooler such as PgBouncer, each transaction may run in a session that others have used. So every transaction
makes its own settings, and nothing is prepared or locked beyond its end.
"""

import hashlib
import os
import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import errors

from dither._internal.core.ledger.store import (
    COLUMNS,
    FORMAT,
    RESTORE,
    ROW_COLUMNS,
    WAIT_SECONDS,
    Row,
    Store,
    Transaction,
)
from dither._internal.errors import LedgerError, require_format
from dither._internal.spec import LedgerSpec

Connection = psycopg.Connection[tuple[Any, ...]]

_RESTART_SECONDS = 20  # how long a database that was there a moment ago is waited for
_SCHEMA = f"""
    CREATE TABLE head (format integer NOT NULL, issued bigint NOT NULL);
    CREATE UNIQUE INDEX one_head ON head ((true));
    INSERT INTO head VALUES ({FORMAT}, 0);
    CREATE TABLE entries (id bigint PRIMARY KEY, {" text, ".join(COLUMNS)} text, hash text NOT NULL);
    CREATE TABLE answers (release bigint, name text, content bytea NOT NULL, PRIMARY KEY (release, name));
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE EXCEPTION 'append-only'; END $$;
    CREATE TRIGGER no_update BEFORE UPDATE ON entries EXECUTE FUNCTION refuse();
    CREATE TRIGGER no_delete BEFORE DELETE OR TRUNCATE ON entries EXECUTE FUNCTION refuse();
"""
# A frozen client must not hold the lock for ever. Stronger settings of synchronous_commit are left as they are.
_SETTINGS = f"""
    SET LOCAL lock_timeout = '{WAIT_SECONDS}s';
    SET LOCAL idle_in_transaction_session_timeout = '{WAIT_SECONDS // 2}s';
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') IN ('off', 'local')
"""
# A dump's tables get new numbers when they are restored. A physical replica keeps all of these.
_INSTANCE = "SELECT system_identifier, current_database(), 'entries'::regclass::oid FROM pg_control_system()"
_WRITING, _READING = "READ COMMITTED", "REPEATABLE READ READ ONLY"


@dataclass(frozen=True)
class _Transaction:
    connection: Connection

    def read(self, first: int) -> tuple[Sequence[Row], int]:
        head = self.connection.execute("SELECT format, issued FROM head").fetchone()
        if head is None:
            raise errors.DataCorrupted("its table head is empty")
        require_format("The ledger", head[0], FORMAT, LedgerError)
        rows = self.connection.execute(
            f"SELECT {ROW_COLUMNS} FROM entries WHERE id >= %s ORDER BY id", [first]
        )
        return rows.fetchall(), head[1]

    def append(self, row: Row) -> None:
        self.connection.execute(
            f"""
            WITH added AS (INSERT INTO entries ({ROW_COLUMNS}) VALUES ({", ".join(["%s"] * len(row))}) RETURNING id)
            UPDATE head SET issued = added.id FROM added
            """,
            row,
        )

    def instance(self) -> str:
        return hashlib.sha256(repr(self.connection.execute(_INSTANCE).fetchone()).encode()).hexdigest()[:32]


class PostgresStore(Store):
    kind = "postgresql"

    def __init__(self, where: LedgerSpec) -> None:
        self._where, self.name = where, where.title
        self._connection: Connection | None = None
        self._process = 0  # that made the connection
        self._patience = 0.0  # while the database is away: until when it is waited for
        self._in_use = threading.RLock()

    def prepare(self) -> None:
        schema = self._where.schema_name
        lock = int.from_bytes(hashlib.sha256(f"{schema} ".encode()).digest()[:7])
        with self._within(_WRITING) as connection:
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [lock])
            if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [schema]).fetchone():
                connection.execute(f'CREATE SCHEMA "{schema}"')
            if not connection.execute("SELECT 1 WHERE to_regclass('head') NOTNULL").fetchone():
                connection.execute(_SCHEMA)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Transaction]:
        with self._within(_WRITING if write else _READING) as connection:
            if write and connection.execute(
                "SELECT current_setting('fsync') FROM head FOR UPDATE"
            ).fetchone() == ("off",):
                raise LedgerError(
                    f"The database of the ledger {self.name} runs with fsync off, so a power cut could make it "
                    "forget a charge. Turn fsync on."
                )
            yield _Transaction(connection)

    def keep_answer(self, release: int, files: Mapping[str, bytes]) -> None:
        with self._within(_WRITING) as connection:
            for name, content in files.items():
                connection.execute(
                    "INSERT INTO answers VALUES (%s, %s, %b) ON CONFLICT DO NOTHING", [release, name, content]
                )

    def fetch_answer(self, release: int) -> dict[str, bytes]:
        with self._within(_READING) as connection:
            return dict(connection.execute("SELECT name, content FROM answers WHERE release = %s", [release]))

    @contextmanager
    def _within(self, isolation: str) -> Iterator[Connection]:
        path = f'SET LOCAL search_path = "{self._where.schema_name}", pg_temp'
        with self._in_use:
            try:
                connection = self._begun(f"BEGIN ISOLATION LEVEL {isolation}; {path}; {_SETTINGS}")
                yield connection
                connection.execute("COMMIT")
            except BaseException as error:
                self._abandon()
                if isinstance(error, psycopg.Error):
                    raise self._explained(error) from None
                raise

    def _begun(self, begin: str) -> Connection:
        self._patience = self._patience or time.monotonic() + (_RESTART_SECONDS if self._process else 0)
        if self._process != os.getpid():  # a child's ROLLBACK on its parent's connection could undo a charge
            self._connection = None
        while True:
            try:
                if not self._connection or self._connection.closed:
                    self._connection, self._process = self._connect(), os.getpid()
                self._connection.execute(begin)
                self._patience = 0
                return self._connection
            except psycopg.OperationalError:
                if (self._connection and not self._connection.closed) or time.monotonic() > self._patience:
                    raise
                time.sleep(0.1)

    def _connect(self) -> Connection:
        settings: dict[str, Any] = {
            "connect_timeout": 10,
            "tcp_user_timeout": 30_000,
            "application_name": "dither",
        }
        settings |= psycopg.conninfo.conninfo_to_dict(str(self._where.url)) | {"client_encoding": "utf8"}
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **settings)
        weakref.finalize(self, _close, connection, os.getpid())
        return connection

    def _abandon(self) -> None:
        if self._connection:
            try:
                self._connection.execute("ROLLBACK")
            except psycopg.Error:
                self._connection.close()

    def _explained(self, error: psycopg.Error) -> LedgerError:
        reason = " ".join(str(error).split("\n")[0].split()).rstrip(".")
        for secret in self._where.secrets:
            reason = reason.replace(secret, "...")
        if isinstance(error, errors.UndefinedTable):
            return LedgerError(
                f"There is no ledger at {self.name}. To put this project's there, run `dither ledger move URL`. "
                f"If it was there: {RESTORE}"
            )
        if isinstance(error, errors.UndefinedColumn | errors.IntegrityError | errors.DataCorrupted):
            return self.damaged(reason)
        return LedgerError(
            f"Cannot use the ledger {self.name}: {reason}. Check that the database is up and lets this user write "
            "(a password comes from PGPASSWORD or ~/.pgpass), and retry."
        )


def _close(connection: Connection, process: int) -> None:
    """A forked child leaves its parent's connection alone."""
    if process == os.getpid():
        connection.close()
