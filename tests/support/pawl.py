"""Drives the pawl binary as a user would."""

import csv
import io
import json
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, Self, TypeVar

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("PAWL_BINARY") or ROOT / "build/pawl").resolve()

# Only a hang should reach this, even under sanitizers on a busy machine.
DEADLINE_SECONDS = float(os.environ.get("PAWL_PATIENCE") or 120)

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|:\d+:\d+: runtime error: ")
CRASHES = {-signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGILL, -signal.SIGSEGV}

Argument = str | Path
Status = dict[str, Any]
T = TypeVar("T")


def wait_for(probe: Callable[[], T], describe: Callable[[], str] = lambda: "") -> T:
    """Polls until `probe` returns something true, and returns that."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    pause_seconds = 0.005
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited in vain: {describe()}"
        time.sleep(pause_seconds)
        pause_seconds = min(pause_seconds * 1.5, 0.1)
    return found


def read_text(file: IO[bytes]) -> str:
    """Leaves alone both the line ends and the offset, which the writer shares."""
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), size, 0).decode(errors="surrogateescape")


@dataclass(frozen=True)
class Result:
    returncode: int
    stdout: str
    stderr: str


class Process:
    """A started command. Its output goes to files, so it never blocks on a pipe."""

    def __init__(self, command: list[Argument], files: ExitStack, **options: Any) -> None:
        self._stdout = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._stderr = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("stdout", self._stdout)
        options.setdefault("stderr", self._stderr)
        self.popen = subprocess.Popen(command, **options)
        self.pid = self.popen.pid

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    @property
    def stdout(self) -> str:
        return read_text(self._stdout)

    @property
    def stderr(self) -> str:
        return read_text(self._stderr)

    def wait(self, expect: int | None = 0) -> Result:
        """Waits for the exit status `expect`, or for any if None. A crash always fails."""
        deadline = time.monotonic() + DEADLINE_SECONDS
        # Popen's own timeout polls, and so notices the end up to twice as late.
        watchdog = threading.Timer(DEADLINE_SECONDS, self.popen.kill)
        watchdog.start()
        try:
            returncode = self.popen.wait()
            assert time.monotonic() < deadline, f"{self.popen.args!r:.2000} hung:\n{self.stderr}"
        finally:
            watchdog.cancel()
            self.popen.kill()
            self.popen.wait()
        result = Result(returncode, self.stdout, self.stderr)
        story = f"{self.popen.args!r:.2000} exited with {returncode}:\n{result.stderr}"
        if SANITIZER_REPORT.search(result.stderr) or returncode in CRASHES:
            raise AssertionError(story)
        if expect is not None and returncode != expect:
            raise AssertionError(f"expected exit status {expect}, but {story}")
        return result

    def stop(self, how: signal.Signals = signal.SIGTERM) -> Result:
        """Asks for a checkpoint and a clean exit."""
        self.popen.send_signal(how)
        return self.wait()

    def kill(self) -> Result:
        """SIGKILL. The process may have ended by itself just before."""
        self.popen.kill()
        return self.wait(expect=None)


class Pawl:
    """Runs commands in `folder`, on the state directory `state`. Leaving it ends them all."""

    def __init__(self, folder: Path) -> None:
        assert BINARY.is_file(), f"{BINARY} is missing: run make"
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.state = folder / "state"
        self.binary = BINARY
        self.env: dict[str, str] = {}  # added to every command's environment
        self._cleanup = ExitStack()
        self._pipeline: Process | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def another(self, name: str) -> "Pawl":
        """An independent instance in a subfolder, which ends with this one."""
        return self._cleanup.enter_context(Pawl(self.folder / name))

    # Files

    def write(self, name: str, contents: str | bytes, mode: str = "wb") -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(contents.encode() if isinstance(contents, str) else contents)
        return path

    def append(self, name: str, contents: str | bytes) -> Path:
        return self.write(name, contents, "ab")

    def pipeline(self, sql: str) -> Path:
        """Writes the file that `run_once`, `start` and `check` use."""
        return self.write("pipeline.sql", sql)

    # Any command. `options` go to subprocess.Popen, and `env` adds to the environment.

    def _launch(self, command: list[Argument], files: ExitStack, **options: Any) -> Process:
        env = os.environ | {"PAWL_STATE": str(self.state)} | self.env | options.pop("env", {})
        return Process(command, files, **({"cwd": self.folder, "env": env} | options))

    def spawn_program(self, *command: Argument, **options: Any) -> Process:
        process = self._launch(list(command), self._cleanup, **options)
        self._cleanup.callback(process.kill)
        return process

    def spawn(self, *arguments: Argument, **options: Any) -> Process:
        return self.spawn_program(self.binary, *arguments, **options)

    def entered(self, context: AbstractContextManager[T]) -> T:
        """It is left when this instance is."""
        return self._cleanup.enter_context(context)

    def closing(self, file: IO[Any]) -> IO[Any]:
        return self._cleanup.enter_context(file)

    def command(self, *arguments: Argument, expect: int | None = 0, **options: Any) -> Result:
        with ExitStack() as files:
            return self._launch([self.binary, *arguments], files, **options).wait(expect)

    # Pipelines

    def check(self, *arguments: Argument, expect: int | None = 0) -> Result:
        return self.command("check", "pipeline.sql", *arguments, expect=expect)

    def run_once(self, *arguments: Argument, expect: int | None = 0, **options: Any) -> Result:
        return self.command("run", "pipeline.sql", "--once", *arguments, expect=expect, **options)

    def start(self, *arguments: Argument, wait: bool = True, **options: Any) -> Process:
        """Runs the pipeline in the background and, with `wait`, returns once it is up."""
        self._pipeline = self.spawn("run", "pipeline.sql", *arguments, **options)
        process = self._pipeline
        if wait:
            self.wait_until(lambda status: status["state"] not in ("stopped", "failed"))
        return process

    @property
    def running(self) -> Process:
        assert self._pipeline, "no pipeline was started"
        return self._pipeline

    def stop(self) -> Result:
        return self._take_pipeline().stop()

    def kill(self) -> Result:
        return self._take_pipeline().kill()

    def _take_pipeline(self) -> Process:
        process, self._pipeline = self.running, None
        return process

    # Results

    def query_csv(self, sql: str) -> str:
        """With the header line, like Database.copy_csv."""
        return self.command("query", sql, "--format", "csv").stdout

    def query(self, sql: str) -> list[tuple[str, ...]]:
        """Rows of text. NULL and the empty string both read as ""."""
        lines = io.StringIO(self.query_csv(sql), newline="")
        return [tuple(row or [""]) for row in csv.reader(lines)][1:]

    def query_json(self, sql: str) -> list[dict[str, Any]]:
        """Rows by column name. Numbers with a fraction are Decimals."""
        lines = self.command("query", sql, "--format", "json").stdout.split("\n")[:-1]
        return [json.loads(line, parse_float=Decimal) for line in lines]

    def tail(self, table: str, *arguments: Argument) -> list[dict[str, Any]]:
        """The entries that are there now; without arguments, from the start."""
        result = self.command("tail", table, "--once", *(arguments or ["--from-start"]))
        return [json.loads(line, parse_float=Decimal) for line in result.stdout.split("\n")[:-1]]

    def largest_segment(self) -> Path:
        """Of any changelog."""
        return max(self.state.glob("tables/*/*.log"), key=lambda path: path.stat().st_size)

    def verify(self) -> Result:
        return self.command("verify")

    def status(self) -> Status:
        result = self.command("status", "--json", expect=None)
        assert result.returncode in (0, 3), result.stderr
        status: Status = json.loads(result.stdout)
        return status

    def wait_until(self, condition: Callable[[Status], object]) -> Status:
        """Returns the first status that meets `condition`. Fails if the started run ends first."""
        latest = Result(0, "", "")

        def probe() -> Status:
            nonlocal latest
            ended = self._pipeline if self._pipeline and not self._pipeline.running else None
            # A run that has just started may not have made its state directory yet.
            latest = self.command("status", "--json", expect=None)
            if latest.returncode in (0, 3) and condition(status := json.loads(latest.stdout)):
                return dict(status)
            if ended:
                raise AssertionError(f"the run ended: {ended.wait(expect=None)}\nstatus: {latest}")
            return {}

        return wait_for(probe, lambda: str(latest))

    def wait_for_records(self, count: int) -> Status:
        """Waits until every source has read that many, and their changes are published."""
        return self.wait_until(lambda now: all(s["records"] == count for s in now["sources"]))

    def wait_for_rows(self, sql: str, expected: list[tuple[str, ...]]) -> None:
        """Waits until `query` gives these rows."""
        wait_for(lambda: self.query(sql) == expected, lambda: f"{self.query(sql)} != {expected}")
