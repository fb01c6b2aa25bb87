"""`dither serve` as a process of its own, on a free port of the loopback address."""

import re
import subprocess
import sys
import time

import httpx


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Service:
    def __init__(self, folder, *options):
        self._log = folder / f"serve-{id(self)}.log"
        with self._log.open("w") as log:
            command = [sys.executable, "-m", "dither", "serve", "--port", "0", *map(str, options)]
            self.process = subprocess.Popen(
                command, cwd=folder, stdout=log, stderr=log, stdin=subprocess.DEVNULL
            )
        self._http = httpx.Client(timeout=120, trust_env=False)

    @property
    def log(self):
        return self._log.read_text("utf-8")

    def __enter__(self):
        eventually(lambda: "Serving at" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.url = re.search(r"Serving at (\S+)", self.log)[1]
        return self

    def __exit__(self, *_):
        self._http.close()
        self.process.terminate()
        self.process.wait(120)

    def call(self, token, path, body=None, **options):
        """A POST if there is a body, and otherwise a GET."""
        method = "GET" if body is None and not options else "POST"
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return self._http.request(method, self.url + path, json=body, headers=headers, **options)
