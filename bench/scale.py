"""Whether a job that is ten times as large in one way takes over ten times the processor time."""

import argparse
import random
import resource
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from bench.report import Result
from bench.running import Pipeline
from bench.workspace import BenchmarkError, Workspace, names_from, positive

GROWTH = 10
# Sorting, and caches that no longer hold everything, cost a little more for each row.
MOST_GROWTH = 13


class Job(NamedTuple):
    """Sums `columns` columns of ones by key, into a view, or into a table with partitions."""

    rows: int
    keys: int = 1000
    files: int = 1
    columns: int = 1
    partitions: int = 0


# For each way: the usual size, and the job of any size.
WAYS: dict[str, tuple[int, Callable[[int], Job]]] = {
    "rows": (2_000_000, lambda size: Job(rows=size)),
    "keys": (300_000, lambda size: Job(rows=size, keys=size)),
    "files": (5000, lambda size: Job(rows=10 * size, files=size)),
    "columns": (150, lambda size: Job(rows=20_000, columns=size)),
    "partitions": (10_000, lambda size: Job(rows=10 * size, keys=10 * size, partitions=size)),
}


def add_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--ways", **names_from(WAYS), help="what to make larger")
    group.add_argument("--shrink", type=positive, default=1, help="divides the usual sizes")


def write_input(job: Job, folder: Path) -> None:
    """The keys come in turn, in a shuffled order."""
    keys = random.Random(1).sample(range(job.keys), job.keys)
    header = "key" + "".join(f",c{c}" for c in range(job.columns))
    ones = ",1" * job.columns
    folder.mkdir()
    for number in range(job.files):
        with (folder / f"{number}.csv").open("w") as file:
            print(header, file=file)
            rows = range(number, job.rows, job.files)
            file.writelines(f"{keys[row % job.keys]}{ones}\n" for row in rows)


def sql_of(job: Job) -> str:
    columns = ", ".join(f"c{c} int" for c in range(job.columns))
    sums = ", ".join(f"sum(c{c}) AS c{c}" for c in range(job.columns))
    source = f"CREATE TABLE t (key int, {columns}) WITH (connector = 'file', path = 'input');"
    if not job.partitions:
        return f"{source} CREATE MATERIALIZED VIEW sums AS SELECT key, {sums} FROM t GROUP BY key;"
    return f"""{source}
        CREATE TABLE sums (part int, key int, c0 bigint OPTIONS (agg 'sum'),
          PRIMARY KEY (part, key)) PARTITION BY LIST (part) WITH (merge_engine = 'aggregation');
        INSERT INTO sums SELECT key % {job.partitions}, key, c0 FROM t;"""


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def processor_seconds(workspace: Workspace, job: Job, sql: Path) -> float:
    """Of a run, a second that finds nothing new, `status`, and a query of all rows."""
    with workspace.scratch() as scratch:
        pipeline = Pipeline(workspace, scratch, sql)
        before = children_seconds()
        pipeline.run_once()
        pipeline.run_once()
        [source] = pipeline.status()["sources"]
        found = pipeline.query(f"SELECT count(*), sum(c{job.columns - 1}) FROM sums")
        seconds = children_seconds() - before
    if (
        source["records"] != job.rows
        or found != f"count,sum\n{min(job.keys, job.rows)},{job.rows}\n"
    ):
        raise BenchmarkError(f"{job} read {source['records']} records, and gave {found}")
    return seconds


def measure_job(workspace: Workspace, job: Job, repeat: int) -> float:
    with workspace.scratch() as scratch:
        write_input(job, scratch / "input")
        (scratch / "scale.sql").write_text(sql_of(job))
        runs = [processor_seconds(workspace, job, scratch / "scale.sql") for _ in range(repeat)]
    return statistics.median(runs)


def run(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    print("\nscale: processor time", flush=True)
    for way in options.ways:
        usual, job_of = WAYS[way]
        usual = max(usual // options.shrink, 1)
        seconds = []
        for size in (usual, GROWTH * usual):
            seconds.append(measure_job(workspace, job_of(size), options.repeat))
            print(f"  {size:>12,} {way:<10} {seconds[-1]:8.2f} s", flush=True)
        growth = seconds[1] / seconds[0]
        yield Result(f"scale: cost of ten times the {way}", growth, "times", most=MOST_GROWTH)
