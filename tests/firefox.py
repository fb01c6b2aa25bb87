"""An ordinary Firefox, driven over WebDriver BiDi. It speaks that itself, so it needs no driver."""

import json
import os
import re
import subprocess
from contextlib import contextmanager

from browsing import program
from serving import eventually
from websockets.sync.client import connect

CONTROL, ENTER = "\ue009", "\ue007"


class Firefox:
    def __init__(self, connection):
        self._connection, self._sent, self.errors = connection, 0, []
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._context = self._call("browsingContext.getTree")["contexts"][0]["context"]

    def _call(self, method, **params):
        self._sent += 1
        self._connection.send(json.dumps({"id": self._sent, "method": method, "params": params}))
        while (message := json.loads(self._connection.recv(90))).get("id") != self._sent:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def _act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._call("input.performActions", context=self._context, actions=[source])

    def _evaluate(self, expression):
        target = {"context": self._context}
        return self._call("script.evaluate", expression=expression, target=target, awaitPromise=True)[
            "result"
        ]

    def _find(self, selector):
        """Waits until it is shown, and scrolls to it."""
        found = (
            f"[...document.querySelectorAll({json.dumps(selector)})].find((each) => each.checkVisibility())"
        )
        eventually(lambda: self._evaluate(found)["type"] == "node")
        self._evaluate(f"{found}.scrollIntoView({{block: 'center'}})")
        return found

    def open(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def text(self, selector):
        return self._evaluate(f"{self._find(selector)}.textContent")["value"]

    def click(self, selector):
        element = {"sharedId": self._evaluate(self._find(selector))["sharedId"]}
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": {"type": "element", "element": element}}
        self._act("pointer", [move, *({"type": way, "button": 0} for way in ("pointerDown", "pointerUp"))])

    def type(self, text):
        self._act("key", [{"type": way, "value": key} for key in text for way in ("keyDown", "keyUp")])

    def press_together(self, *keys):
        self._act("key", [{"type": way, "value": key} for way in ("keyDown", "keyUp") for key in keys])


@contextmanager
def firefox(folder):
    (profile := folder / "profile").mkdir()
    command = [program("firefox-esr"), "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    environment = {**os.environ, "HOME": str(folder)}
    with (log := folder / "firefox.log").open("w") as output:
        process = subprocess.Popen([*command, "about:blank"], stdout=output, stderr=output, env=environment)
    try:
        address = eventually(lambda: re.search(r"BiDi listening on (\S+)\n", log.read_text()))[1]
        with connect(f"{address}/session", proxy=None) as connection:
            yield Firefox(connection)
    finally:
        process.terminate()
        process.wait(60)
