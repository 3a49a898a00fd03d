"""Runs the server of answerer.c, and checks what its callers did."""

import json
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection

from bench.measure import Answer
from bench.workspace import BenchmarkError, Workspace


@dataclass(frozen=True)
class Answerer:
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/answer"

    def progress(self) -> tuple[int, int]:
        """The number of calls, and the `time.monotonic_ns()` at which the latest came."""
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "/")
            calls, latest_ns = json.load(connection.getresponse())
        return calls, latest_ns

    def expect(self, caller: str, calls: int, lines: Iterable[str]) -> None:
        """Each number below `calls` was asked once, and has its line of `number,answer`."""
        if (counted := self.progress()[0]) != calls:
            raise BenchmarkError(f"{caller} made {counted:,} calls instead of {calls:,}")
        found = Answer.of_changes((1, line.encode()) for line in lines)
        expected = Answer.of_changes((1, b"%d,%d" % (n, 3 * n + 1)) for n in range(calls))
        if found != expected:
            raise BenchmarkError(f"{caller} gave {found}, but the server {expected}")


@contextmanager
def answering(workspace: Workspace) -> Iterator[Answerer]:
    with subprocess.Popen(workspace.pawl.with_name("answerer"), stdout=subprocess.PIPE) as process:
        assert process.stdout
        try:
            yield Answerer(int(process.stdout.readline()))
        finally:
            process.terminate()
