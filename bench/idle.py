"""What a pipeline costs while it follows a file that does not grow."""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench.measure import cpu_seconds
from bench.report import Result
from bench.totals import FEW_ACCOUNTS, PIPELINE
from bench.workspace import BenchmarkError, Workspace, positive

CATCH_UP_SECONDS = 600


def add_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--idle-seconds", type=positive, default=10, help="how long to watch")


def has_caught_up(pawl: list[str | Path], rows: int) -> bool:
    status = subprocess.run([*pawl, "status", "--json"], capture_output=True, check=False)
    if status.returncode != 0:  # the run may not have made its state directory yet
        return False
    return any(
        source["records"] == rows
        and all(split["committed"] == split["read"] for split in source["splits"])
        for source in json.loads(status.stdout)["sources"]
    )


def idle_percent(pid: int, seconds: int) -> float:
    before = cpu_seconds(pid)
    time.sleep(seconds)
    return (cpu_seconds(pid) - before) / seconds * 100


def run(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    environment = os.environ | {"ORDERS": str(workspace.orders(options.rows, FEW_ACCOUNTS, "json"))}
    print(
        f"\nidle: watching a pipeline that has caught up for {options.idle_seconds} s", flush=True
    )
    with workspace.scratch() as scratch, (scratch / "log").open("wb") as log:
        pawl: list[str | Path] = [workspace.pawl, "--state", scratch / "state"]
        process = subprocess.Popen([*pawl, "run", PIPELINE], env=environment, stderr=log)
        try:
            deadline = time.monotonic() + CATCH_UP_SECONDS
            while process.poll() is None and not has_caught_up(pawl, options.rows):
                if time.monotonic() > deadline:
                    raise BenchmarkError("the pipeline does not catch up")
                time.sleep(0.2)
            running = process.poll() is None
            percent = idle_percent(process.pid, options.idle_seconds) if running else 0
            if process.poll() is not None:
                raise BenchmarkError(f"the pipeline ended:\n{(scratch / 'log').read_text()}")
        finally:
            process.terminate()
            process.wait()
    yield Result("idle: share of one core", percent, "%", most=1)
