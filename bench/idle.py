"""What a pipeline costs while it follows a file that does not grow."""

import argparse
import time
from collections.abc import Iterator

from bench.measure import cpu_seconds
from bench.report import Result
from bench.running import Pipeline
from bench.totals import FEW_ACCOUNTS, PIPELINE
from bench.workspace import Workspace, positive


def add_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--idle-seconds", type=positive, default=10, help="how long to watch")


def idle_percent(pid: int, seconds: int) -> float:
    before = cpu_seconds(pid)
    time.sleep(seconds)
    return (cpu_seconds(pid) - before) / seconds * 100


def run(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    variables = {"ORDERS": str(workspace.orders(options.rows, FEW_ACCOUNTS, "json"))}
    print(
        f"\nidle: watching a pipeline that has caught up for {options.idle_seconds} s", flush=True
    )
    with workspace.scratch() as scratch:
        pipeline = Pipeline(workspace, scratch, PIPELINE, variables)
        with pipeline.running() as process:
            pipeline.wait_for_records(options.rows, committed=True)
            percent = idle_percent(process.pid, options.idle_seconds)
            pipeline.require_running()
    yield Result("idle: share of one core", percent, "%", most=1)
