"""The analysts' page as a test uses it, and a TLS proxy to put before it."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from serving import eventually

expect.set_options(timeout=60_000)
MANUAL = Path(__file__).parent.parent / "docs" / "analysts.md"


def program(name):
    if not (path := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        pytest.skip(f"{name} is not installed")
    return path


class Tab:
    """`trouble` gathers what should never happen: an error, a dialog, a breach of the policy, a foreign address."""

    def __init__(self, page, url):
        self.page, self.url, self.trouble = page, url, []
        page.set_default_timeout(60_000)
        page.on("pageerror", self.trouble.append)
        page.on("dialog", self.trouble.append)
        page.on("console", self._watch_console)
        page.on("request", self._watch_request)
        page.goto(url)

    def _watch_console(self, message):
        if "Content Security" in message.text:
            self.trouble.append(message.text)

    def _watch_request(self, request):
        if not request.url.startswith((self.url, "blob:", "data:")):
            self.trouble.append(request.url)

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def sign_in(self, token):
        self["#token"].fill(token)
        self.button("Sign in").click()
        expect(self["#history"]).not_to_be_empty()

    @property
    def sql(self):
        return self.page.evaluate("() => ace.edit('sql').getValue()")

    def write(self, sql):
        self.button("SQL").click()
        self["#sql"].click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(sql)

    def preview(self, sql, cost):
        self.write(sql)
        self["#cost"].fill(str(cost))
        self.button("Preview the cost").click()

    def release(self, sql, cost):
        self.preview(sql, cost)
        self.button(f"Release it for epsilon {cost}").click()
        expect(self["#result h2"]).to_be_focused()

    def download(self, name):
        with self.page.expect_download() as download:
            self.button(name).click()
        return download.value

    def expect_allowance(self, left):
        meter = self.page.get_by_role("meter", name="Your allowance")
        expect(meter).to_have_attribute("aria-valuenow", str(left))

    def stop_polling(self):
        """Until a reload. A change to the budget must then reach the page in some other way."""
        self.page.evaluate("() => { for (let id = setInterval(() => {}, 1e6); id; id--) clearInterval(id); }")

    def hold(self, pattern):
        """Keeps back the matching requests, until the test lets them go."""
        held = []
        self.page.route(pattern, lambda route: held.append(route))
        return held

    def until(self, condition):
        eventually(lambda: self.page.wait_for_timeout(10) or condition())

    def violations(self):
        found = Axe().run(self.page, options={"resultTypes": ["violations"], "iframes": False})
        return [(each["id"], each["nodes"][0]["html"]) for each in found.response["violations"]]


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def tls_proxy(folder, upstream):
    """nginx on the loopback address, with the manual's own settings. Gives its origin and its certificate."""
    nginx, certificate, key = program("nginx"), folder / "proxy.pem", folder / "proxy.key"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=proxy -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    location = re.search(r"```nginx\n(.*?)```", MANUAL.read_text("utf-8"), re.S)[1]
    buffers = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {" ".join(f"{name}_temp_path {name};" for name in buffers)}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {key};
                {location.replace("http://127.0.0.1:8000", upstream)}
            }}
        }}"""
    )
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "nginx.log"]) as process:
        try:
            eventually(lambda: process.poll() is not None or _listening(port))
            assert process.poll() is None, (folder / "nginx.log").read_text()
            yield f"https://127.0.0.1:{port}", certificate
        finally:
            process.terminate()
