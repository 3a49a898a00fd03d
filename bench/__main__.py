"""Runs the benchmarks, and prints each figure beside its target.

A benchmark is a module with `add_options(parser)` and `run(workspace, options)`, listed below.
"""

import argparse
import sys
from pathlib import Path

from bench import idle, replicate, state, tables, totals
from bench.report import Result, describe_machine, print_results
from bench.workspace import BenchmarkError, Workspace, names_from, positive

BENCHMARKS = {
    "totals": totals,
    "idle": idle,
    "tables": tables,
    "state": state,
    "replicate": replicate,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=...", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--build", type=Path, default="build", help="where pawl was built")
    parser.add_argument("--only", **names_from(BENCHMARKS), help="benchmarks to run")
    parser.add_argument("--rows", type=positive, default=10_000_000, help="rows of input")
    parser.add_argument("--repeat", type=positive, default=3, help="runs to take the median of")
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
