"""A PostgreSQL server of our own, in a temporary folder, which listens on a socket there and on no port."""

import itertools
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def programs():
    """Debian keeps the server's programs off the PATH."""
    on_path = shutil.which("pg_ctl")
    found = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), reverse=True),
        *[on_path] * bool(on_path),
    ]
    return Path(found[0]).parent if found else None


class Postgres:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="dither-pg-"))
        self.url = f"postgresql:///postgres?host={self.folder}&user=dither"
        self._user = "nobody" if os.geteuid() == 0 else None  # it will not run as root
        self._schemas = itertools.count()
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--username=dither", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        self.start()

    def _run(self, program, *arguments):
        command = [programs() / program, "--pgdata", self.folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self, *settings):
        """Commits are asynchronous by default here, which the ledger has to override."""
        options = f"-k {self.folder} -c listen_addresses='' -c synchronous_commit=off -c wal_writer_delay=10s"
        self._run(
            "pg_ctl", "start", "--wait", "--log", self.folder / "log", "-o", " ".join([options, *settings])
        )

    def crash(self):
        self._run("pg_ctl", "stop", "--wait", "--mode", "immediate")

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)

    def dump(self, schema):
        """The schema as SQL that replaces it."""
        command = [programs() / "pg_dump", self.url, "--schema", schema, "--clean", "--if-exists"]
        return subprocess.run(command, check=True, capture_output=True).stdout

    def restore(self, dump, url=None):
        command = [programs() / "psql", url or self.url, "--set", "ON_ERROR_STOP=1"]
        subprocess.run(command, input=dump, check=True, capture_output=True)

    @contextmanager
    def behind_pgbouncer(self):
        """The URL of a pooler in transaction mode, whose clients all share one session."""
        settings, socket = self.folder / "pgbouncer.ini", self.folder / ".s.PGSQL.6432"
        settings.write_text(
            f"[databases]\npostgres = host={self.folder} user=dither\n[pgbouncer]\nunix_socket_dir = {self.folder}\n"
            "listen_port = 6432\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        with subprocess.Popen([PGBOUNCER, "--quiet", settings], user=self._user) as pooler:
            try:
                while not socket.exists() and pooler.poll() is None:
                    time.sleep(0.02)
                yield f"{self.url}&port=6432"
            finally:
                pooler.terminate()

    def new_schema(self):
        return f"ledger_{next(self._schemas)}"

    def take(self, project):
        """Move a project's ledger here, and return its schema."""
        project.move_ledger(self.url, schema=(schema := self.new_schema()))
        return schema

    def execute(self, schema, *statements):
        import psycopg

        with psycopg.connect(self.url, autocommit=True, options=f"-c search_path={schema}") as database:
            for statement in statements:
                cursor = database.execute(statement)
            return cursor.fetchall() if cursor.description else None
