"""Stored tables: how soon a row shows in `tail`, how fast undo is, and the cost of many buckets."""

import argparse
import json
import resource
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from bench.report import Result
from bench.running import Pipeline
from bench.workspace import BenchmarkError, Workspace

ROWS_PER_SECOND = 100_000
APPENDS_PER_SECOND = 200
LATENCY_SECONDS = 15
UNDONE_KEYS = 1_000_000
PARTITIONS, BUCKETS, DESCRIPTORS = 1000, 16, 256

SQL = """
CREATE TABLE moves (part int, account bigint, amount int, sent bigint)
  WITH (connector = 'file', path = 'moves.csv');
CREATE TABLE balances (
  part int, account bigint, total bigint OPTIONS (agg 'sum'), sent bigint,
  PRIMARY KEY (part, account)
) PARTITION BY LIST (part) WITH (merge_engine = 'aggregation', buckets = %d);
INSERT INTO balances SELECT * FROM moves;
"""
HEADER = "part,account,amount,sent\n"


def add_options(group: argparse._ArgumentGroup) -> None:
    """It has none."""


def append_steadily(path: Path) -> None:
    """Every row has a key of its own, and carries the time at which it was due."""
    rows = ROWS_PER_SECOND // APPENDS_PER_SECOND
    start = time.monotonic_ns()
    with path.open("ab", buffering=0) as file:
        for append in range(LATENCY_SECONDS * APPENDS_PER_SECOND):
            due = start + append * 10**9 // APPENDS_PER_SECOND
            lines = b"".join(b"0,%d,1,%d\n" % (append * rows + i, due) for i in range(rows))
            time.sleep(max(due - time.monotonic_ns(), 0) / 1e9)
            file.write(lines)


def measure_latency(pipeline: Pipeline) -> float:
    moves = pipeline.folder / "moves.csv"
    moves.write_text(HEADER + "0,-1,1,0\n")
    arrivals: list[tuple[int, bytes]] = []
    with pipeline.running():
        pipeline.wait_for_records(1)
        command = [*pipeline.command, "tail", "balances", "--from-start"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as tail:
            assert tail.stdout
            tail.stdout.readline()
            writer = threading.Thread(target=append_steadily, args=[moves])
            writer.start()
            left = ROWS_PER_SECOND * LATENCY_SECONDS
            while left and (output := tail.stdout.read(1 << 16)):
                arrivals.append((time.monotonic_ns(), output))
                left -= output.count(b"\n")
            tail.terminate()
            writer.join()
    if left:
        raise BenchmarkError("tail ended early")

    delays: list[float] = []
    rest = b""
    for arrived, output in arrivals:
        *lines, rest = (rest + output).split(b"\n")
        delays += [(arrived - json.loads(line)["row"]["sent"]) / 1e6 for line in lines]
    return statistics.quantiles(delays, n=100)[98]


def expect_totals(pipeline: Pipeline, total: int, keys: int) -> None:
    found = pipeline.query("SELECT total, count(*) FROM balances GROUP BY total")
    if found != f"total,count\n{total},{keys}\n":
        raise BenchmarkError(f"expected {keys} keys with {total}, but found {found}")


def measure_undo(pipeline: Pipeline) -> float:
    moves = pipeline.folder / "moves.csv"
    with moves.open("w") as file:
        file.write(HEADER)
        file.writelines(f"{key % 4},{key},10,\n" for key in range(UNDONE_KEYS))
    checkpointed = moves.stat().st_size
    pipeline.run_once()
    with moves.open("a") as file:
        file.writelines(f"{key % 4},{key},7,\n" for key in range(UNDONE_KEYS))
    with pipeline.running("--set=checkpoint_interval=1h") as process:
        pipeline.wait_for_records(2 * UNDONE_KEYS)
        process.kill()
    with moves.open("a") as file:
        file.truncate(checkpointed)

    start = time.perf_counter()
    pipeline.run_once()
    seconds = time.perf_counter() - start
    if (undone := pipeline.status()["recovery"]["undone_keys"]) != UNDONE_KEYS:
        raise BenchmarkError(f"{undone} keys were undone")
    expect_totals(pipeline, 10, UNDONE_KEYS)
    return seconds


def measure_descriptors(pipeline: Pipeline) -> int:
    keys = PARTITIONS * BUCKETS * 50
    with (pipeline.folder / "moves.csv").open("w") as file:
        file.write(HEADER)
        file.writelines(f"{key % PARTITIONS},{key},1,\n" for key in range(keys))
    with pipeline.running() as process:
        resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))
        status = pipeline.wait_for_records(keys, committed=True)
        count = len(list(Path(f"/proc/{process.pid}/fd").iterdir()))
    buckets = sum(len(partition["buckets"]) for partition in status["tables"][0]["partitions"])
    if buckets != PARTITIONS * BUCKETS:
        raise BenchmarkError(f"the table has {buckets} buckets")
    expect_totals(pipeline, 1, keys)
    return count


def run(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    print("\ntables: latency, undo and descriptors", flush=True)
    for name, measure, unit, most in (
        ("99th percentile from append to tail", measure_latency, "ms", 100),
        ("restart that undoes 1 million keys", measure_undo, "s", 3),
        ("descriptors for 16,000 buckets", measure_descriptors, "", DESCRIPTORS),
    ):
        with workspace.scratch() as scratch:
            (scratch / "tables.sql").write_text(SQL % BUCKETS)
            figure = measure(Pipeline(workspace, scratch, scratch / "tables.sql"))
        yield Result(f"tables: {name}", figure, unit, most=most)
