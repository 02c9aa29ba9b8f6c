"""The system's headless Firefox, kept off the network. Playwright cannot drive it, so this speaks WebDriver BiDi."""

import itertools
import json
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.serving import connect, eventually

QUIET_PREFERENCES = {
    "network.dns.disabled": True,  # So no service of Firefox's own can be reached.
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "toolkit.telemetry.enabled": False,
}


class Tab:
    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count()
        self._call("session.new", capabilities={})
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        answer = json.loads(self._socket.recv(60))
        assert answer["type"] == "success", answer
        return answer["result"]

    def goto(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, script):
        answer = self._call("script.evaluate", expression=script, target={"context": self._context}, awaitPromise=True)
        assert answer["type"] == "success", answer
        return answer["result"].get("value")

    def wait_for(self, selector, text="", then=""):
        """Until an element that can be seen and used has the text. `then` is a script that acts on `it`."""
        script = f"""(() => {{
            const it = [...document.querySelectorAll({json.dumps(selector)})].find(it => it.checkVisibility()
                && it.ariaDisabled !== "true" && !it.closest("[inert]") && it.textContent.includes({json.dumps(text)}));
            if (it) {{ {then} }}
            return Boolean(it);
        }})()"""
        eventually(lambda: self.evaluate(script), 60)

    def click(self, selector, text=""):
        self.wait_for(selector, text, 'it.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }))')

    def fill(self, selector, text):
        self.wait_for(
            selector, then=f'it.value = {json.dumps(text)}; it.dispatchEvent(new Event("input", {{ bubbles: true }}))'
        )


@contextmanager
def firefox(folder):
    """Gives a `Tab`. Skips the test if there is no Firefox on PATH."""
    if not (executable := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not on PATH")
    (profile := folder / "firefox").mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in QUIET_PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    with (log := folder / "firefox.log").open("w") as said:
        flags = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
        process = subprocess.Popen([executable, *flags], stdout=said, stderr=said)
    try:
        address = eventually(lambda: re.search(r"ws://127\.0\.0\.1:\d+", log.read_text()), 60)[0]
        with connect(f"{address}/session", proxy=None) as socket:
            yield Tab(socket)
    finally:
        process.terminate()
        process.wait()
