"""Runs a program, and measures what it uses."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.workspace import BenchmarkError


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_megabytes: float


def measure(
    command: Sequence[str | Path], output: Path, environment: Mapping[str, str] | None = None
) -> Usage:
    """Runs a command to its end, with its standard output going to a file.

    GNU time takes the peak memory, because Linux starts a child's at that of its parent.
    """
    with (
        output.open("wb") as stdout,
        tempfile.TemporaryFile() as stderr,
        tempfile.NamedTemporaryFile("r") as peak_kibibytes,
    ):
        timed = ["/usr/bin/time", "--format=%M", f"--output={peak_kibibytes.name}", *command]
        variables = {**os.environ, **(environment or {})}
        start = time.perf_counter()
        returncode = subprocess.call(timed, stdout=stdout, stderr=stderr, env=variables)
        seconds = time.perf_counter() - start
        if returncode != 0:
            stderr.seek(0)
            log = stderr.read().decode(errors="replace")
            raise BenchmarkError(f"{command[0]} exited with {returncode}:\n{log}")
        return Usage(seconds, int(peak_kibibytes.read()) * 1024 / 1e6)


def summarize(runs: Sequence[Usage]) -> Usage:
    """The median time and the highest peak."""
    return Usage(
        statistics.median(run.seconds for run in runs), max(run.peak_megabytes for run in runs)
    )


def cpu_seconds(pid: int) -> float:
    """The user and system time of a running process, over all its threads."""
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(after_name[11]) + int(after_name[12])) / os.sysconf("SC_CLK_TCK")


def resident_megabytes(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def peak_megabytes(pid: int) -> float:
    """The most that a running process has had resident."""
    kibibytes = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return int(kibibytes) * 1024 / 1e6


@dataclass(frozen=True)
class Answer:
    """A digest of rows in any order, so that millions can be compared without holding them."""

    rows: int
    checksum: int

    @classmethod
    def of_changes(cls, changes: Iterable[tuple[int, bytes]]) -> "Answer":
        """Each change is a line of CSV, with 1 to add it or -1 to take it back."""
        rows = checksum = 0
        for weight, line in changes:
            rows += weight
            checksum += weight * hash(line)
        return cls(rows, checksum)

    @classmethod
    def of_csv(cls, path: Path) -> "Answer":
        with path.open("rb") as lines:
            next(lines)  # the header
            return cls.of_changes((1, line.rstrip()) for line in lines)
