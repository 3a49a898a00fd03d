"""State beyond memory, a handler's speed, and how soon a big pipeline resumes."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

from bench import flink
from bench.measure import Usage, summarize
from bench.report import Result
from bench.running import Pipeline
from bench.totals import FEW_ACCOUNTS, PIPELINE, run_duckdb, run_pawl
from bench.workspace import SOURCES, BenchmarkError, Workspace, names_from, warm

BUDGET = "--set=memory=256MB"
BUDGET_MEGABYTES = 256 * 2**20 / 1e6


def run_in_budget(workspace: Workspace, rows: int, repeat: int, with_flink: bool) -> list[Usage]:
    """Pawl's usage, and then Flink's."""
    orders = workspace.orders(rows, rows // 2, "json")
    _, expected = run_duckdb(workspace, orders)

    def checked(name: str) -> Usage:
        warm(orders)
        if name == "pawl":
            usage, answer = run_pawl(workspace, orders, BUDGET)
        else:
            usage, answer = flink.run_job(workspace, "FlinkTotals", {"orders": orders}, "rocksdb")
        if answer != expected:
            raise BenchmarkError(f"{name} gave {answer}, but DuckDB gave {expected}")
        print(
            f"  {name:<6}{rows:>12,} rows {usage.seconds:8.2f} s {usage.peak_megabytes:6.0f} MB",
            flush=True,
        )
        return usage

    ours = summarize([checked("pawl") for _ in range(repeat)])
    return [ours, checked("flink")] if with_flink else [ours]


def beyond_memory(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    small, *peers = run_in_budget(workspace, options.rows, options.repeat, "flink" in options.peers)
    yield Result("256 MB: pawl", small.seconds, "s")
    for peer in peers:
        yield Result("256 MB: flink with RocksDB state", peer.seconds, "s")
        yield Result("256 MB: speed against that", peer.seconds / small.seconds, "times", least=5)
    yield Result("256 MB: peak memory", small.peak_megabytes, "MB", most=BUDGET_MEGABYTES)
    if "tenfold" in options.parts:
        [large] = run_in_budget(workspace, 10 * options.rows, 1, with_flink=False)
        yield Result("ten times that: rate", 10 * small.seconds / large.seconds, "times", least=0.5)
        yield Result(
            "ten times that: peak memory", large.peak_megabytes, "MB", most=BUDGET_MEGABYTES
        )


def handler(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    orders = workspace.orders(options.rows, FEW_ACCOUNTS, "json")
    variables = {"ORDERS": str(orders), "HANDLER": str(workspace.pawl.with_name("counter.so"))}
    expected = subprocess.check_output(
        [sys.executable, SOURCES / "duckdb_hundreds.py", orders], text=True
    )
    runs = []
    for _ in range(options.repeat):
        warm(orders)
        with workspace.scratch() as scratch:
            pipeline = Pipeline(workspace, scratch, SOURCES / "counter.sql", variables)
            runs.append(pipeline.run_once())
            found = pipeline.query("SELECT count(*), coalesce(sum(orders), 0) FROM hundreds")
        if found.split("\n", 1)[1] != expected:
            raise BenchmarkError(f"the handler gave {found}, but DuckDB gave {expected}")
    rate = options.rows / summarize(runs).seconds / 1e6
    yield Result("handler: million rows a second", rate, "", least=3)


def restart(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    keys = options.rows // 2
    times_ms = []
    with workspace.scratch() as scratch, (scratch / "orders.csv").open("w") as orders:
        orders.write("account,status,amount\n")
        orders.writelines(f"acct-{key},paid,1\n" for key in range(keys))
        orders.flush()
        pipeline = Pipeline(workspace, scratch, PIPELINE, {"ORDERS": orders.name})
        pipeline.run_once()
        os.sync()
        command = [*pipeline.command, "tail", "totals"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tail:
            assert tail.stdout
            for turn in range(options.repeat):
                print(f"acct-{turn},paid,1", file=orders, flush=True)
                time.sleep(0.5)  # tail is surely following by then
                start = time.perf_counter()
                with pipeline.running():
                    update = tail.stdout.readline() + tail.stdout.readline()
                    times_ms.append((time.perf_counter() - start) * 1000)
                if f'"acct-{turn}","orders":2' not in update:
                    tail.terminate()
                    raise BenchmarkError(f"the first row gave {update}")
            tail.terminate()
    yield Result(
        "restart: until the first row is in tail", statistics.median(times_ms), "ms", most=300
    )


PARTS: dict[str, Callable[[Workspace, argparse.Namespace], Iterator[Result]]] = {
    "budget": beyond_memory,
    "handler": handler,
    "restart": restart,
}


def add_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--parts", **names_from([*PARTS, "tenfold"]), help="tenfold needs budget")


def run(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    for name, part in PARTS.items():
        if name in options.parts:
            print(f"\nstate: {name}", flush=True)
            yield from part(workspace, options)
