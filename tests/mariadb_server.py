"""A MariaDB server of our own, in a temporary folder, which listens on a socket there and on no port."""

import getpass
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

MARIADBD = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")


class MariaDB:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="dither-maria-"))
        self.socket = self.folder / "socket"
        settings = ["--no-defaults", f"--datadir={self.folder / 'data'}", f"--user={getpass.getuser()}"]
        settings += ["--innodb-log-file-size=4M", "--innodb-flush-log-at-trx-commit=0"]
        install = [
            "mariadb-install-db",
            *settings,
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
        ]
        subprocess.run(install, check=True, capture_output=True)
        listening = [f"--socket={self.socket}", "--skip-networking", f"--log-error={self.folder / 'log'}"]
        self._process = subprocess.Popen([MARIADBD, *settings, *listening], stderr=subprocess.DEVNULL)
        while not self.socket.exists():
            assert self._process.poll() is None, (self.folder / "log").read_text()
            time.sleep(0.02)

    def url(self, database, user="root"):
        return f"mariadb://{user}@localhost/{database}?unix_socket={self.socket}"

    def connect(self, database=None):
        import pymysql

        mode = "SET sql_mode = 'ANSI_QUOTES'"
        return pymysql.connect(
            user="root", unix_socket=str(self.socket), database=database, autocommit=True, init_command=mode
        )

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.folder)
