"""Orders joined to customers, join.sql: the load beside Flink, a change, and a hot key."""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import duckdb

from bench import flink
from bench.measure import Answer, Usage, summarize
from bench.report import Result
from bench.running import Pipeline
from bench.workspace import SOURCES, BenchmarkError, Workspace, names_from, warm

PIPELINE = SOURCES / "join.sql"
ORDERS_PER_CUSTOMER = 10
MOVES = 7
HOT_BUDGET_MEBIBYTES = 128
FLINK_HEAP = ["-XX:InitialRAMPercentage=50", "-XX:MaxRAMPercentage=50"]
DUCKDB_QUERY = """
SELECT c.country, c.segment, count(*), sum(o.amount)
FROM read_json(?, format = 'newline_delimited',
               columns = {account: 'text', amount: 'decimal(12,2)'}) o
JOIN read_json(?, format = 'newline_delimited',
               columns = {account: 'text', country: 'text', segment: 'text'}) c USING (account)
GROUP BY c.country, c.segment
"""


def inputs(workspace: Workspace, rows: int) -> dict[str, Path]:
    accounts = max(rows // ORDERS_PER_CUSTOMER, 1)
    return {
        "orders": workspace.orders(rows, accounts, "json"),
        "customers": workspace.customers(accounts),
    }


def duckdb_answer(orders: Sequence[Path], customers: Sequence[Path]) -> Answer:
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        files = [list(map(str, orders)), list(map(str, customers))]
        rows = database.execute(DUCKDB_QUERY, files).fetchall()
    return Answer.of_changes((1, ",".join(map(str, row)).encode()) for row in rows)


def pawl_answer(pipeline: Pipeline) -> Answer:
    lines = pipeline.query("SELECT * FROM markets").encode().splitlines()
    return Answer.of_changes((1, line) for line in lines[1:])


def require_equal(name: str, answer: Answer, expected: Answer) -> None:
    if answer != expected:
        raise BenchmarkError(f"{name} gave {answer}, but DuckDB gave {expected}")


def pipeline_over(workspace: Workspace, scratch: Path, paths: Mapping[str, Path]) -> Pipeline:
    variables = {name.upper(): str(path) for name, path in paths.items()}
    return Pipeline(workspace, scratch, PIPELINE, variables)


# The load


def load(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    paths = inputs(workspace, options.rows)
    expected = duckdb_answer([paths["orders"]], [paths["customers"]])

    def checked(name: str) -> Usage:
        for path in paths.values():
            warm(path)
        if name == "flink":
            usage, answer = flink.run_job(workspace, "FlinkJoin", paths, "hashmap", FLINK_HEAP)
        else:
            with workspace.scratch() as scratch:
                pipeline = pipeline_over(workspace, scratch, paths)
                usage, answer = pipeline.run_once(), pawl_answer(pipeline)
        require_equal(name, answer, expected)
        figures = f"{usage.seconds:8.2f} s {usage.peak_megabytes:7.0f} MB"
        print(f"  {name:<10} {figures}   {answer.rows:,} groups, all right", flush=True)
        return usage

    ours = summarize([checked("pawl") for _ in range(options.repeat)])
    yield Result("join: pawl", ours.seconds, "s")
    yield Result("join: peak memory", ours.peak_megabytes, "MB", most=1000)
    if "flink" in options.peers:
        theirs = checked("flink")
        yield Result("join: flink", theirs.seconds, "s")
        yield Result("join: flink's peak memory", theirs.peak_megabytes, "MB")
        yield Result("join: speed against flink", theirs.seconds / ours.seconds, "times", least=5)


# One changed customer


def customer_line(account: str, country: str) -> str:
    return json.dumps({"account": account, "country": country, "segment": "s0"}) + "\n"


def add_movers(scratch: Path, paths: Mapping[str, Path], movers: Mapping[str, int]) -> None:
    """Makes a folder for each source, with its file and one for the customers who will move."""
    for name, path in paths.items():
        (scratch / name).mkdir()
        (scratch / name / path.name).symlink_to(path)
    with (scratch / "orders/movers.jsonl").open("w") as orders:
        for account, count in movers.items():
            for number in range(count):
                print(json.dumps({"account": account, "amount": number / 100}), file=orders)
    lines = [customer_line(account, "c0") for account in movers]
    (scratch / "customers/movers.jsonl").write_text("".join(lines))


def time_move(customers: Path, changes: IO[bytes], account: str, orders: int) -> float:
    """In milliseconds. The customer gets a country of its own, which has the account's name."""
    start = time.perf_counter()
    with customers.open("a") as file:
        file.write(customer_line(account, account))
    for line in changes:
        row = json.loads(line)["row"]
        if (row["country"], row["orders"]) == (account, orders):
            return (time.perf_counter() - start) * 1000
    raise BenchmarkError("tail ended early")


def time_moves(pipeline: Pipeline, movers: Mapping[str, int]) -> dict[str, float]:
    command = [*pipeline.command, "tail", "markets"]
    customers = pipeline.folder / "customers/movers.jsonl"
    with (
        pipeline.running("--set=publish_interval=1ms"),
        subprocess.Popen(command, stdout=subprocess.PIPE) as tail,
    ):
        assert tail.stdout
        try:
            time.sleep(1)  # both are surely following by then
            pipeline.require_running()
            return {name: time_move(customers, tail.stdout, name, n) for name, n in movers.items()}
        finally:
            tail.terminate()


def move_customers(workspace: Workspace, rows: int, own_orders: Sequence[int]) -> list[float]:
    """The median milliseconds for each number of own orders."""
    paths = inputs(workspace, rows)
    movers = {f"mover-{count}-{turn}": count for turn in range(MOVES) for count in own_orders}
    with workspace.scratch() as scratch:
        add_movers(scratch, paths, movers)
        pipeline = pipeline_over(workspace, scratch, {name: scratch / name for name in paths})
        pipeline.run_once()
        os.sync()
        times_ms = time_moves(pipeline, movers)
        moved = scratch / "moved.jsonl"
        moved.write_text("".join(customer_line(account, account) for account in movers))
        expected = duckdb_answer(list(scratch.glob("orders/*")), [paths["customers"], moved])
        require_equal("pawl", pawl_answer(pipeline), expected)
    return [
        statistics.median(times_ms[name] for name in movers if movers[name] == count)
        for count in own_orders
    ]


def change(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    own_orders = (ORDERS_PER_CUSTOMER, max(options.rows // 200, 2 * ORDERS_PER_CUSTOMER))
    sizes = (max(options.rows // 10, 1), options.rows)
    small, large = (move_customers(workspace, rows, own_orders) for rows in sizes)
    for count, small_ms, large_ms in zip(own_orders, small, large, strict=True):
        name = f"a customer with {count:,}"
        yield Result(f"{name} of {sizes[0]:,} orders", small_ms, "ms")
        yield Result(f"{name} of {sizes[1]:,} orders", large_ms, "ms")
        yield Result(f"{name}: tenfold tables cost", large_ms / small_ms, "times", most=2)


# One key with very many matches


def move_hot_customer(workspace: Workspace, orders: Path, sql: str) -> list[Usage]:
    """The load, and then the run in which the customer moves."""
    usages = []
    with workspace.scratch() as scratch:
        customers, current = scratch / "customers.jsonl", scratch / "current.jsonl"
        (scratch / "hot.sql").write_text(sql)
        variables = {"ORDERS": str(orders), "CUSTOMERS": str(customers)}
        pipeline = Pipeline(workspace, scratch, scratch / "hot.sql", variables)
        for country in ("c0", "c1"):
            current.write_text(customer_line("acct-0", country))
            with customers.open("a") as file:
                file.write(current.read_text())
            usages.append(pipeline.run_once(f"--set=memory={HOT_BUDGET_MEBIBYTES}MB"))
            require_equal("pawl", pawl_answer(pipeline), duckdb_answer([orders], [current]))
    return usages


def hot(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    orders = workspace.orders(max(options.rows // 10, 1), 1, "json")
    # With the id in the result's expressions, no two orders look alike to the join.
    sql = PIPELINE.read_text().replace("count(*)", "count(o.id)")
    keyed = sql.replace("id bigint,", "id bigint PRIMARY KEY,")
    budget = HOT_BUDGET_MEBIBYTES * 2**20 / 1e6
    for name, text in (("append-only", sql), ("keyed", keyed)):
        loading, moving = move_hot_customer(workspace, orders, text)
        peak = max(loading.peak_megabytes, moving.peak_megabytes)
        yield Result(f"one key, {name} orders: load", loading.seconds, "s")
        yield Result(f"one key, {name} orders: change", moving.seconds, "s")
        yield Result(f"one key, {name} orders: peak memory", peak, "MB", most=budget)


PARTS = {"load": load, "change": change, "hot": hot}


def add_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--join-parts", **names_from(PARTS), help="which parts to run")


def run(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    for name in options.join_parts:
        print(f"\njoin: {name}", flush=True)
        yield from PARTS[name](workspace, options)
