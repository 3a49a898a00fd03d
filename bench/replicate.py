"""`pawl replicate` beside PostgreSQL's own tools: a load, a backlog of changes, and latency."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.copiers import CHECKSUM, BuiltIn, Copier, Dump, Pawl
from bench.measure import Usage, summarize
from bench.postgres_server import PATIENCE_SECONDS, Database, server
from bench.report import Result
from bench.running import Pipeline
from bench.workspace import BenchmarkError, Workspace, names_from, positive

PHASES = ["load", "backlog", "latency"]
ROWS_PER_BACKLOG_TRANSACTION = 50
COMMITS_PER_SECOND = 500

SCHEMA = """
CREATE TABLE orders (
  id bigint PRIMARY KEY, account integer NOT NULL, status text NOT NULL,
  amount numeric(12,2), placed timestamptz, note text
)"""
FILL = """
INSERT INTO orders
SELECT i, i * 7919 % 100000, (ARRAY['new', 'paid', 'sent'])[1 + i % 3], i * 31 % 100000 / 100.0,
  timestamptz '2026-01-01' + i * interval '1 second', md5(i::text)
FROM generate_series(1::bigint, {rows}) i"""
LAST_ID = "SELECT max(id) FROM orders"

# Each transaction updates three scattered rows, deletes one and, last of all, inserts one.
BACKLOG = f"""
DO $$ DECLARE first bigint := ({LAST_ID}) + 1; BEGIN
  FOR i IN first .. first + {{transactions}} - 1 LOOP
    FOR j IN 1 .. 3 LOOP
      UPDATE orders SET status = 'paid', amount = amount + 1
        WHERE id = 1 + (i::bigint * 3 + j) * 104729 % {{rows}};
    END LOOP;
    DELETE FROM orders WHERE id = 1 + i::bigint * 15485863 % {{rows}};
    INSERT INTO orders VALUES (i, i % 100000, 'new', 1, now(), md5(i::text));
    COMMIT;
  END LOOP;
END $$"""


def add_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--phases", **names_from(PHASES), help="what to measure")
    group.add_argument("--table-rows", type=positive, default=5_000_000, help="rows to copy")
    group.add_argument("--latency-seconds", type=positive, default=15, help="time under writes")


def measure_loads(pawl: Pawl, built_in: BuiltIn, dump: Dump, repeat: int) -> Iterator[Result]:
    checksum = pawl.source.row(CHECKSUM)
    runs: dict[Copier, list[Usage]] = {dump: [], built_in: [], pawl: []}
    for _ in range(repeat):
        for copier, usages in runs.items():
            if usages:
                copier.reset()
            copier.settle()
            usages.append(copier.load())
            print(f"  load, {copier.name:<22} {usages[-1].seconds:7.2f} s", flush=True)
            copier.expect(checksum)
    dump.reset()
    ours, dumped, subscribed = (summarize(runs[copier]) for copier in (pawl, dump, built_in))
    yield Result(f"replicate: load of {checksum[0]:,} rows", ours.seconds, "s")
    yield Result("replicate: load speed / built-in's", subscribed.seconds / ours.seconds, "x", 1.5)
    yield Result("replicate: load time / pg_dump's", ours.seconds / dumped.seconds, "x", most=1.2)
    yield Result("replicate: peak memory in a load", ours.peak_megabytes, "MB", most=200)


def measure_backlog(pawl: Pawl, built_in: BuiltIn, rows: int, repeat: int) -> Iterator[Result]:
    """From the start of a stopped follower until the last change shows in its target."""
    source = pawl.source
    transactions = max(rows // ROWS_PER_BACKLOG_TRANSACTION, 1)
    runs: dict[Pawl | BuiltIn, list[float]] = {built_in: [], pawl: []}
    for _ in range(repeat):
        backlog = BACKLOG.format(transactions=transactions, rows=rows)
        source.run("SET synchronous_commit = off", backlog)
        [last], checksum = source.row(LAST_ID), source.row(CHECKSUM)
        for copier, seconds in runs.items():
            copier.settle()
            start = time.perf_counter()
            with copier.following() as check:
                copier.target.wait_until(f"SELECT ({LAST_ID}) = {last}", check)
                seconds.append(time.perf_counter() - start)
            print(f"  backlog, {copier.name:<19} {seconds[-1]:7.2f} s", flush=True)
            copier.expect(checksum)
    ours, theirs = statistics.median(runs[pawl]), statistics.median(runs[built_in])
    yield Result(f"replicate: backlog of {transactions:,} commits", ours, "s")
    yield Result("replicate: backlog speed / built-in's", theirs / ours, "x", least=1)


def commit_steadily(source: Database, ids: range) -> list[float]:
    """Gives the time at which each commit was sent."""
    sent = []
    with source.connect() as connection:
        start = time.perf_counter()
        for count, number in enumerate(ids):
            time.sleep(max(start + count / COMMITS_PER_SECOND - time.perf_counter(), 0))
            sent.append(time.perf_counter())
            connection.execute("INSERT INTO orders VALUES (%s, 1, 'new')", [number])
    return sent


def watch_arrivals(target: Database, ids: range, check: Callable[[], None]) -> list[float]:
    """Gives the time at which a query first saw each row."""
    seen: list[float] = []
    deadline = time.monotonic() + len(ids) / COMMITS_PER_SECOND + PATIENCE_SECONDS
    with target.connect() as connection:
        while len(seen) < len(ids):
            check()
            if time.monotonic() > deadline:
                raise BenchmarkError("the commits do not arrive")
            [(last,)] = connection.execute(LAST_ID).fetchall()
            seen += [time.perf_counter()] * (last + 1 - ids.start - len(seen))
            time.sleep(0.002)
    return seen


def measure_latency(copier: Pawl | BuiltIn, seconds: int) -> tuple[float, float]:
    """The median and the 99th percentile, in milliseconds."""
    source = copier.source
    # One row goes ahead, to show that the follower is up and has caught up.
    first = source.row(LAST_ID)[0] + 1
    commit_steadily(source, range(first, first + 1))
    ids = range(first + 1, first + 1 + seconds * COMMITS_PER_SECOND)
    copier.settle()
    with copier.following("--set=checkpoint_interval=50ms") as check, ThreadPoolExecutor() as pool:
        copier.target.wait_until(f"SELECT ({LAST_ID}) = {first}", check)
        writer = pool.submit(commit_steadily, source, ids)

        def check_both() -> None:
            check()
            if writer.done():
                writer.result()

        seen = watch_arrivals(copier.target, ids, check_both)
    copier.expect(source.row(CHECKSUM))
    delays = [1000 * (end - start) for start, end in zip(writer.result(), seen, strict=True)]
    return statistics.median(delays), statistics.quantiles(delays, n=100)[98]


def measure_latencies(pawl: Pawl, built_in: BuiltIn, seconds: int) -> Iterator[Result]:
    median, tail = measure_latency(pawl, seconds)
    yield Result("replicate: commit to target, median", median, "ms")
    yield Result("replicate: commit to target, 99th percentile", tail, "ms", most=150)
    yield Result(
        "replicate: built-in's 99th percentile", measure_latency(built_in, seconds)[1], "ms"
    )


def run(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    print(f"\nreplicate: {options.table_rows:,} rows between two servers", flush=True)
    with server() as source_server, server() as target_server, workspace.scratch() as scratch:
        source = source_server.fresh("shop")
        source.run(SCHEMA, FILL.format(rows=options.table_rows), "VACUUM ANALYZE orders")
        pawl = Pawl(source, target_server, Pipeline(workspace, scratch, Path()))
        built_in = BuiltIn(source, target_server, "by_subscription")
        if "load" in options.phases:
            dump = Dump(source, target_server, "by_dump")
            yield from measure_loads(pawl, built_in, dump, options.repeat)
        else:
            pawl.load()
            built_in.load()
        if "backlog" in options.phases:
            yield from measure_backlog(pawl, built_in, options.table_rows, options.repeat)
        if "latency" in options.phases:
            yield from measure_latencies(pawl, built_in, options.latency_seconds)
