"""One tab of headless Chromium, driven through the DevTools protocol on a pair of pipes."""

import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from support.pawl import DEADLINE_SECONDS, wait_for

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--hide-scrollbars",
    "--log-level=3",
    "--remote-debugging-pipe",
]
# The protocol's pipes are descriptors 3 and 4.
ON_PIPES = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]


class Browser:
    def __init__(self, commands: IO[bytes], replies: IO[bytes]) -> None:
        self._commands, self._replies = commands, replies
        self._unread = b""
        self._number = 0
        self._session: dict[str, str] = {}
        self._events: list[dict[str, Any]] = []
        tab = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Log", "Network", "Runtime"):
            self._call(f"{domain}.enable")

    def _receive(self) -> dict[str, Any]:
        while b"\0" not in self._unread:
            assert select.select([self._replies], [], [], DEADLINE_SECONDS)[0], "Chromium hangs"
            more = os.read(self._replies.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return dict(json.loads(message))

    def _call(self, method: str, **parameters: object) -> dict[str, Any]:
        self._number += 1
        command = {"id": self._number, "method": method, "params": parameters} | self._session
        self._commands.write(json.dumps(command).encode() + b"\0")
        self._commands.flush()
        while "id" not in (message := self._receive()):
            self._events.append(message)
        assert "error" not in message, message
        return dict(message["result"])

    def _seen(self, method: str) -> list[Any]:
        self.evaluate("0")
        return [event["params"] for event in self._events if event["method"] == method]

    def open(self, url: str, width: int = 1200, scheme: str = "light") -> None:
        self._resize(width, 800)
        features = {"prefers-color-scheme": scheme, "prefers-reduced-motion": "reduce"}
        listed = [{"name": name, "value": value} for name, value in features.items()]
        self._call("Emulation.setEmulatedMedia", features=listed)
        self._events.clear()
        assert "errorText" not in self._call("Page.navigate", url=url)

    def _resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._call("Emulation.setDeviceMetricsOverride", **size)

    def evaluate(self, script: str) -> Any:
        """Gives its value, or what it throws as text."""
        result = self._call("Runtime.evaluate", expression=script, returnByValue=True)["result"]
        return result.get("value", result.get("description"))

    def texts(self, selector: str) -> list[str]:
        """What a reader sees of each element that is shown."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return list(
            self.evaluate(f"{found}.filter(e => e.checkVisibility()).map(e => e.innerText)")
        )

    def wait_for_text(self, selector: str, text: str) -> None:
        wait_for(
            lambda: any(text in shown for shown in self.texts(selector)),
            lambda: f"{text!r} in {selector} of {self.texts('body')}; {self.complaints()}",
        )

    def requests(self) -> set[str]:
        return {event["request"]["url"] for event in self._seen("Network.requestWillBeSent")}

    def complaints(self) -> list[Any]:
        """Exceptions, failed requests and breaches of the page's policy."""
        return self._seen("Runtime.exceptionThrown") + self._seen("Log.entryAdded")

    def screenshot(self, path: Path) -> None:
        """Of the whole page."""
        width, height = self.evaluate("[innerWidth, Math.ceil(document.body.offsetHeight)]")
        self._resize(width, height)
        path.write_bytes(base64.b64decode(self._call("Page.captureScreenshot")["data"]))


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    assert program, "Chromium is missing: run make test"
    # Chromium refuses to start as root with its sandbox.
    flags = [*FLAGS, "--no-sandbox"] if os.geteuid() == 0 else FLAGS
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [*ON_PIPES, program, *flags, f"--user-data-dir={profile}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdin and process.stdout
            try:
                yield Browser(process.stdin, process.stdout)
            finally:
                process.terminate()
