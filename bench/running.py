"""A pipeline that a benchmark starts and watches."""

import json
import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from bench.measure import Usage, measure
from bench.workspace import BenchmarkError, Workspace

CATCH_UP_SECONDS = 600


class Pipeline:
    """Its state and its log are in `folder`."""

    def __init__(
        self, workspace: Workspace, folder: Path, sql: Path, variables: Mapping[str, str] = {}
    ) -> None:
        self.folder, self._sql, self._variables = folder, sql, variables
        self.command: list[str | Path] = [workspace.pawl, "--state", folder / "state"]
        self._process: subprocess.Popen[bytes] | None = None

    def run_once(self, *options: str) -> Usage:
        command = [*self.command, "run", self._sql, "--once", *options]
        return measure(command, self.folder / "output", self._variables)

    def running(self, *options: str) -> AbstractContextManager[subprocess.Popen[bytes]]:
        return self.started("run", self._sql, *options)

    @contextmanager
    def started(self, *arguments: str | Path) -> Iterator[subprocess.Popen[bytes]]:
        command = [*self.command, *arguments]
        environment = {**os.environ, **self._variables}
        with (
            (self.folder / "log").open("wb") as log,
            subprocess.Popen(command, env=environment, stderr=log) as self._process,
        ):
            try:
                yield self._process
            finally:
                self._process.terminate()

    def require_running(self) -> None:
        if not self._process or self._process.poll() is not None:
            raise BenchmarkError(f"the pipeline ended:\n{(self.folder / 'log').read_text()}")

    def query(self, sql: str) -> str:
        return subprocess.check_output([*self.command, "query", sql, "--format=csv"], text=True)

    def status(self) -> dict[str, Any]:
        """Empty until the run has made its state directory."""
        result = subprocess.run(
            [*self.command, "status", "--json"], capture_output=True, check=False
        )
        return dict(json.loads(result.stdout or "{}"))

    def wait_for_records(self, count: int, committed: bool = False) -> dict[str, Any]:
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while time.monotonic() < deadline:
            self.require_running()
            status = self.status()
            for source in status.get("sources", []):
                is_committed = all(s["committed"] == s["read"] for s in source["splits"])
                if source["records"] == count and (is_committed or not committed):
                    return status
            time.sleep(0.1)
        raise BenchmarkError("the pipeline does not catch up")
