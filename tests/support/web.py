"""A client of what `--listen` serves."""

import http.client
import json
import re
import socket
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from email.message import Message
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from support.pawl import DEADLINE_SECONDS, ROOT, Argument, Pawl, Process, Status, wait_for

MARKUP = "<img src=x onerror=\"document.title='hacked'\"></script><b>bold</b>&amp;"


@dataclass(frozen=True)
class Reply:
    code: int
    headers: Message
    text: str


@cache
def promtool() -> str:
    return subprocess.check_output([ROOT / "scripts/need-promtool"], text=True).strip()


class Site:
    def __init__(self, url: str) -> None:
        self.url = url
        parts = urlsplit(url)
        assert parts.hostname and parts.port
        self.address = (parts.hostname, parts.port)

    @classmethod
    def of(cls, run: Process) -> "Site":
        def find_url() -> list[str]:
            assert run.running, run.stderr
            return re.findall(r"listening on (http://\S+/)", run.stderr)

        return cls(wait_for(find_url)[0])

    @classmethod
    def start(cls, pawl: Pawl, *arguments: Argument, on: str = "0", **options: Any) -> "Site":
        """Starts the pipeline, and returns as soon as it listens."""
        return cls.of(pawl.start("--listen", on, *arguments, wait=False, **options))

    def get(self, path: str, method: str = "GET", **headers: str) -> Reply:
        connection = http.client.HTTPConnection(*self.address, timeout=DEADLINE_SECONDS)
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def connect(self) -> socket.socket:
        return socket.create_connection(self.address, timeout=DEADLINE_SECONDS)

    def status(self) -> Status:
        return dict(json.loads(self.get("/status").text))

    def wait_until(self, condition: Callable[[Status], object]) -> Status:
        def probe() -> Status:
            status = self.status()
            return status if condition(status) else {}

        return wait_for(probe, lambda: str(self.status()))

    def metrics(self) -> dict[str, float]:
        """By name and labels, as they are written."""
        lines = self.get("/metrics").text.split("\n")
        samples = (line.rsplit(" ", 1) for line in lines if line and not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def wait_for_metrics(self, expected: dict[str, float]) -> None:
        """Then has promtool judge them all."""
        wait_for(lambda: expected.items() <= self.metrics().items(), lambda: str(self.metrics()))
        text = self.get("/metrics").text
        check = [promtool(), "check", "metrics"]
        verdict = subprocess.run(check, input=text, capture_output=True, text=True, check=False)
        assert verdict.returncode == 0, verdict.stdout + verdict.stderr

    def previews(self) -> dict[str, Any]:
        tables = json.loads(self.get("/page/previews").text)["tables"]
        return {table["name"]: table.get("sample") or table["reason"] for table in tables}
