"""Installs DBOS, and finds its best rate of steps."""

import os
import statistics
import sys

from bench.answerer import answering
from bench.measure import measure
from bench.postgres_server import Database, server
from bench.workspace import SOURCES, BenchmarkError, Workspace

# Processes for each core, and threads in each process. Which is best depends on the disk.
SETUPS = [(1, 2), (1, 4), (1, 8), (2, 1), (2, 4)]
# PostgreSQL takes 100 connections.
MAX_PROCESSES = 8
# The defaults, where the replication benchmark departs from them to DBOS's cost.
SERVER_SETTINGS = {"wal_level": "replica", "autovacuum": "on"}


def rate_of(workspace: Workspace, postgres: Database, calls: int, setup: tuple[int, int]) -> float:
    processes, threads = min(setup[0] * len(os.sched_getaffinity(0)), MAX_PROCESSES), setup[1]
    environment = {"PYTHONPATH": str(workspace.packages("dbos"))}
    database = postgres.fresh("steps")
    with workspace.scratch() as scratch, answering(workspace) as answerer:
        arguments = map(str, [database.url, answerer.port, calls, processes, threads])
        command = [sys.executable, str(SOURCES / "dbos_steps.py"), *arguments]
        measure(command, scratch / "output", environment)
        seconds, *lines = (scratch / "output").read_text().splitlines()
        answerer.expect("DBOS", calls, lines)
    [recorded] = database.row("SELECT count(*) FROM dbos.operation_outputs")
    if recorded != calls:
        raise BenchmarkError(f"DBOS recorded {recorded:,} steps instead of {calls:,}")
    rate = calls / float(seconds)
    print(f"  {f'dbos, {processes} processes of {threads}':<24}{rate:8.0f} a second", flush=True)
    return rate


def best_rate(workspace: Workspace, calls: int, repeat: int) -> float:
    """Tries each setup once, and gives the median of the best one's runs."""
    with server(SERVER_SETTINGS) as postgres:
        first, best = max((rate_of(workspace, postgres, calls, setup), setup) for setup in SETUPS)
        others = [rate_of(workspace, postgres, calls, best) for _ in range(repeat - 1)]
    return statistics.median([first, *others])
