"""The reference job, totals.sql, on Pawl beside DuckDB and Flink."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import flink
from bench.measure import Answer, Usage, measure, summarize
from bench.report import Result
from bench.workspace import SOURCES, BenchmarkError, Workspace, names_from, warm

PIPELINE = SOURCES / "totals.sql"
FEW_ACCOUNTS = 10_000


@dataclass(frozen=True)
class Case:
    accounts_for_rows: Callable[[int], int]
    least_speedups: dict[str, float]
    most_megabytes: float
    most_line_counts: float | None = None  # its time, in those of `wc -l`


CASES = {
    "few": Case(lambda _: FEW_ACCOUNTS, {"flink": 40, "duckdb": 2}, 100, most_line_counts=3),
    "many": Case(lambda rows: max(rows // 2, 1), {"flink": 15}, 1000),
}


def run_pawl(workspace: Workspace, orders: Path, *options: str) -> tuple[Usage, Answer]:
    with workspace.scratch() as scratch:
        pawl: list[str | Path] = [workspace.pawl, "--state", scratch / "state"]
        output = scratch / "output"
        usage = measure(
            [*pawl, "run", PIPELINE, "--once", *options], output, {"ORDERS": str(orders)}
        )
        measure([*pawl, "query", "SELECT * FROM totals", "--format", "csv"], output)
        return usage, Answer.of_csv(output)


def run_duckdb(workspace: Workspace, orders: Path) -> tuple[Usage, Answer]:
    with workspace.scratch() as scratch:
        figures, totals = scratch / "figures", scratch / "totals.csv"
        measure([sys.executable, SOURCES / "duckdb_totals.py", orders, totals], figures)
        return Usage(*map(float, figures.read_text().split())), Answer.of_csv(totals)


def run_flink(workspace: Workspace, orders: Path) -> tuple[Usage, Answer]:
    return flink.run_job(workspace, "FlinkTotals", {"orders": orders}, "hashmap")


def count_lines(workspace: Workspace, orders: Path) -> Usage:
    with workspace.scratch() as scratch:
        return measure(["wc", "-l", orders], scratch / "output")


PEERS = {"duckdb": run_duckdb, "flink": run_flink}


def add_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--cases", **names_from(CASES), help="how many keys")
    group.add_argument("--formats", **names_from(["json", "csv"]), help="Pawl's inputs")


def race(workspace: Workspace, options: argparse.Namespace, accounts: int) -> dict[str, Usage]:
    """The contestants take turns, so that a noisy minute falls on all of them."""
    json_orders = workspace.orders(options.rows, accounts, "json")
    contestants: list[tuple[str, Callable[[Workspace, Path], tuple[Usage, Answer]], Path]] = [
        (f"pawl {name}", run_pawl, workspace.orders(options.rows, accounts, name))
        for name in options.formats
    ]
    contestants += [(name, PEERS[name], json_orders) for name in PEERS if name in options.peers]
    _, expected = run_duckdb(workspace, json_orders)

    runs = defaultdict(list)
    for turn in range(options.repeat):
        warm(json_orders)
        runs["wc -l"].append(count_lines(workspace, json_orders))
        for name, contestant, orders in contestants:
            if name == "flink" and turn > 0:  # one run of it takes minutes
                continue
            warm(orders)
            usage, answer = contestant(workspace, orders)
            if answer != expected:
                raise BenchmarkError(f"{name} gave {answer}, but DuckDB gave {expected}")
            figures = f"{usage.seconds:8.2f} s {usage.peak_megabytes:7.0f} MB"
            print(f"  {name:<10} {figures}   {answer.rows:,} totals, all right", flush=True)
            runs[name].append(usage)
    return {name: summarize(usages) for name, usages in runs.items()}


def judge(name: str, usages: dict[str, Usage]) -> Iterator[Result]:
    case = CASES[name]
    for contestant, usage in usages.items():
        yield Result(f"{name} keys: {contestant}", usage.seconds, "s")
    on_json, on_csv = usages.get("pawl json"), usages.get("pawl csv")
    for peer in PEERS:
        if on_json and peer in usages:
            speedup = usages[peer].seconds / on_json.seconds
            target = case.least_speedups.get(peer)
            yield Result(f"{name} keys: speed against {peer}", speedup, "times", least=target)
    if on_json:
        cost = on_json.seconds / usages["wc -l"].seconds
        yield Result(f"{name} keys: time against wc -l", cost, "times", most=case.most_line_counts)
    if on_json and on_csv:
        speedup = on_json.seconds / on_csv.seconds
        yield Result(f"{name} keys: speed of CSV against JSON", speedup, "times", least=1)
    if peaks := [usage.peak_megabytes for usage in (on_json, on_csv) if usage]:
        yield Result(f"{name} keys: peak memory", max(peaks), "MB", most=case.most_megabytes)


def run(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    for name in options.cases:
        accounts = CASES[name].accounts_for_rows(options.rows)
        print(f"\n{name} keys: {options.rows:,} orders over {accounts:,} accounts", flush=True)
        yield from judge(name, race(workspace, options, accounts))
