"""A Python handler that counts per key, beside Bytewax with recovery on."""

import argparse
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.measure import measure
from bench.report import Result
from bench.running import Pipeline
from bench.totals import FEW_ACCOUNTS
from bench.workspace import SOURCES, BenchmarkError, Workspace, warm
from support.postgres import free_port

# Bytewax gains from big batches, but one that is bigger than these outlasts a snapshot's interval.
BATCH_MEGABYTES = [8, 64]
# A process whose peer has failed to start would wait for it for ever.
PATIENCE_SECONDS = 1800


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    orders: Path
    expected: str  # how many counts are emitted, and their sum

    def check(self, contestant: str, seconds: float, found: str) -> float:
        if found != self.expected:
            raise BenchmarkError(f"{contestant} gave {found}, but DuckDB gave {self.expected}")
        print(f"  {contestant:<40}{seconds:8.2f} s", flush=True)
        return seconds


def run_pawl(job: Job) -> float:
    warm(job.orders)
    with job.workspace.scratch() as scratch:
        environment = {
            "PYTHONPATH": str(job.workspace.pawl.with_name("python")),
            "PAWL_STATE": str(scratch / "state"),
            "ORDERS": str(job.orders),
        }
        program = SOURCES / "pawl_counter.py"
        usage = measure([sys.executable, "-P", program], scratch / "output", environment)
        pipeline = Pipeline(job.workspace, scratch, program.with_suffix(".sql"))
        found = pipeline.query("SELECT count(*), coalesce(sum(orders), 0) FROM hundreds")
    return job.check("pawl", usage.seconds, found.split()[1])


def run_bytewax(job: Job, processes: int, batch_megabytes: int) -> float:
    environment = {
        "PYTHONPATH": f"{job.workspace.packages('bytewax')}:{SOURCES.parent}",
        "ORDERS": str(job.orders),
        "PARTS": str(processes),
        "BATCH_BYTES": str(batch_megabytes * 10**6),
    }
    warm(job.orders)
    with job.workspace.scratch() as scratch, ThreadPoolExecutor(processes) as pool:
        module = ["timeout", "--foreground", str(PATIENCE_SECONDS), sys.executable, "-m"]
        measure([*module, "bytewax.recovery", scratch, str(processes)], scratch / "0", environment)
        command = [*module, "bytewax.run", "bench.bytewax_counter:flow"]
        command += ["-r", str(scratch), "--snapshot-interval=1", "--backup-interval=0"]
        addresses = ";".join(f"127.0.0.1:{free_port()}" for _ in range(processes))

        def run_process(number: int) -> float:
            cluster = ["-i", str(number), "-a", addresses] if processes > 1 else []
            return measure([*command, *cluster], scratch / str(number), environment).seconds

        seconds = max(pool.map(run_process, range(processes)))
        lines = "".join((scratch / str(number)).read_text() for number in range(processes))
    counts = [int(count) for count in re.findall(r"(?m)^\('.*', (\d+)\)$", lines)]
    name = f"bytewax, {processes} x {batch_megabytes} MB batches"
    return job.check(name, seconds, f"{len(counts)},{sum(counts)}")


def best_of_bytewax(job: Job, repeat: int) -> float:
    """Tries each setup once, and gives the median of the best one's runs."""
    counts = sorted({1, len(os.sched_getaffinity(0))})
    setups = [(processes, megabytes) for processes in counts for megabytes in BATCH_MEGABYTES]
    first, best = min((run_bytewax(job, *setup), setup) for setup in setups)
    return statistics.median([first, *(run_bytewax(job, *best) for _ in range(repeat - 1))])


def add_options(group: argparse._ArgumentGroup) -> None:
    pass


def run(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    print(f"\npython: {options.rows:,} orders over {FEW_ACCOUNTS:,} accounts", flush=True)
    orders = workspace.orders(options.rows, FEW_ACCOUNTS, "json")
    reference = [sys.executable, str(SOURCES / "duckdb_hundreds.py"), str(orders)]
    job = Job(workspace, orders, subprocess.check_output(reference, text=True).strip())
    ours = statistics.median(run_pawl(job) for _ in range(options.repeat))
    yield Result("python handler: million rows a second", options.rows / ours / 1e6, "")
    if "bytewax" in options.peers:
        theirs = best_of_bytewax(job, options.repeat)
        yield Result("bytewax: million rows a second", options.rows / theirs / 1e6, "")
        yield Result("python handler: speed against bytewax", theirs / ours, "times", least=3)
