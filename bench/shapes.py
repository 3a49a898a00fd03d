"""The job of totals.sql on input of other shapes, beside DuckDB."""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb

from bench.measure import Answer
from bench.report import Result
from bench.running import Pipeline
from bench.totals import FEW_ACCOUNTS, PIPELINE
from bench.workspace import BenchmarkError, Workspace, names_from, warm

# An order's members as they are written, such as `"quantity":3`.
Members = list[bytes]
ACCOUNT = 2
FILLERS = [b'"text%d":"filler %d","number%d":%d.5' % (n, n, n, n * 37) for n in range(20)]
DUCKDB_QUERY = """
CREATE TABLE totals AS SELECT {keys}, count(*), sum(amount), max(amount)
FROM read_json(?, format = 'newline_delimited', columns = {{
    account: 'text', region: 'text', status: 'text', amount: 'decimal(12,2)'}})
WHERE status = 'paid' GROUP BY {keys}
"""


def unchanged(members: Members, _: random.Random) -> Members:
    return members


def widened(members: Members, _: random.Random) -> Members:
    return [*FILLERS[:10], *members, *FILLERS[10:]]


def shuffled(members: Members, rng: random.Random) -> Members:
    return rng.sample(members, len(members))


def escaped(members: Members, rng: random.Random) -> Members:
    members[ACCOUNT] = members[ACCOUNT].replace(b"acct-", rb"caf\u00e9\/")
    return [*members, '"note":"\\"Größe %d\\"\\nsecond line"'.encode() % rng.randrange(50)]


def nested(members: Members, rng: random.Random) -> Members:
    items = b",".join(b'{"sku":"s%d","count":%d}' % (n, n) for n in range(rng.randrange(4)))
    return [*members, b'"basket":{"gift":false,"items":[%s],"to":{"zip":"1234"}}' % items]


def skewed(members: Members, rng: random.Random) -> Members:
    members[ACCOUNT] = b'"account":"acct-%d"' % FEW_ACCOUNTS ** rng.random() ** 3
    return members


@dataclass(frozen=True)
class Shape:
    rewrite: Callable[[Members, random.Random], Members]
    keys: str = "account"


SHAPES = {
    "plain": Shape(unchanged),
    "wide": Shape(widened),
    "shuffled": Shape(shuffled),
    "escapes": Shape(escaped),
    "nested": Shape(nested),
    "skewed": Shape(skewed),
    "composite": Shape(unchanged, keys="region, account"),
}


def orders_of(workspace: Workspace, shape: Shape, rows: int) -> Path:
    plain = workspace.orders(rows, FEW_ACCOUNTS, "json")
    if shape.rewrite is unchanged:
        return plain
    rng = random.Random(1)
    with plain.open("rb") as lines:
        orders = (shape.rewrite(line[1:-2].split(b","), rng) for line in lines)
        return workspace.generated(
            f"{shape.rewrite.__name__}-{rows}.jsonl",
            lambda file: file.writelines(b"{%s}\n" % b",".join(order) for order in orders),
        )


def run_pawl(workspace: Workspace, shape: Shape, orders: Path) -> tuple[float, Answer]:
    sql = PIPELINE.read_text()
    for clause in ("SELECT", "GROUP BY"):
        sql = sql.replace(f"{clause} account", f"{clause} {shape.keys}")
    with workspace.scratch() as scratch:
        (scratch / "shape.sql").write_text(sql)
        pipeline = Pipeline(workspace, scratch, scratch / "shape.sql", {"ORDERS": str(orders)})
        seconds = pipeline.run_once().seconds
        lines = pipeline.query("SELECT * FROM totals").encode().splitlines()
    return seconds, Answer.of_changes((1, line) for line in lines[1:])


def run_duckdb(shape: Shape, orders: Path) -> tuple[float, Answer]:
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        start = time.perf_counter()
        database.execute(DUCKDB_QUERY.format(keys=shape.keys), [str(orders)])
        seconds = time.perf_counter() - start
        rows = database.execute("FROM totals").fetchall()
    return seconds, Answer.of_changes((1, ",".join(map(str, row)).encode()) for row in rows)


def race(workspace: Workspace, shape: Shape, orders: Path) -> tuple[float, float]:
    warm(orders)
    theirs, expected = run_duckdb(shape, orders)
    ours, answer = run_pawl(workspace, shape, orders)
    if answer != expected:
        raise BenchmarkError(f"Pawl gave {answer}, but DuckDB gave {expected}")
    return ours, theirs


def add_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--shapes", **names_from(SHAPES), help="which inputs")


def run(workspace: Workspace, options: argparse.Namespace) -> Iterator[Result]:
    for name in options.shapes:
        orders = orders_of(workspace, SHAPES[name], max(options.rows // 2, 1))
        races = [race(workspace, SHAPES[name], orders) for _ in range(options.repeat)]
        ours, theirs = map(statistics.median, zip(*races, strict=True))
        print(f"{name} orders: {ours:.2f} s, and DuckDB {theirs:.2f} s", flush=True)
        yield Result(f"{name} orders: pawl", orders.stat().st_size / 1e6 / ours, "MB/s")
        yield Result(f"{name} orders: speed against duckdb", theirs / ours, "times")
