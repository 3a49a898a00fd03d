"""Runs the benchmarks, and prints each figure beside its target.

A benchmark is a module with `add_options(parser)` and `run(workspace, options)`, listed below.
"""

import argparse
import sys
from pathlib import Path

from bench import (
    calls,
    idle,
    join,
    kafka,
    python,
    replicate,
    scale,
    shapes,
    soak,
    state,
    tables,
    totals,
)
from bench.report import Result, describe_machine, print_results
from bench.workspace import BenchmarkError, Workspace, names_from, positive

BENCHMARKS = {
    "totals": totals,
    "shapes": shapes,
    "join": join,
    "idle": idle,
    "tables": tables,
    "state": state,
    "replicate": replicate,
    "calls": calls,
    "kafka": kafka,
    "python": python,
    "scale": scale,
    "soak": soak,
}
ONLY_BY_NAME = {"soak"}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=...", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--build", type=Path, default="build", help="where pawl was built")
    usual = ",".join(name for name in BENCHMARKS if name not in ONLY_BY_NAME)
    parser.add_argument("--only", **names_from(BENCHMARKS), help="benchmarks to run")
    parser.set_defaults(only=usual)
    parser.add_argument("--rows", type=positive, default=10_000_000, help="rows of input")
    parser.add_argument("--repeat", type=positive, default=3, help="runs to take the median of")
    peers = names_from([*totals.PEERS, "dbos", "streams", "bytewax"])
    parser.add_argument("--peers", **peers, help="what to compare with, or none")
    for name, benchmark in BENCHMARKS.items():
        benchmark.add_options(parser.add_argument_group(name))
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    workspace = Workspace(options.build)
    print(describe_machine(), flush=True)
    results: list[Result] = []
    try:
        for name in options.only:
            results += BENCHMARKS[name].run(workspace, options)
    except BenchmarkError as error:
        sys.exit(f"bench: {error}")
    print_results(results, options.rows)


main()
