"""A stream of orders, a pipeline with every kind of state over it, and a plain model of that."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from support.pawl import Pawl

Row = tuple[str, ...]

PIPELINE = """
CREATE TABLE orders (id bigint, account text, cents int)
  WITH (connector = 'file', path = 'orders.jsonl');
CREATE TABLE latest (account text PRIMARY KEY, cents int)
  WITH (connector = 'file', path = 'orders.jsonl');

CREATE MATERIALIZED VIEW totals WITH (buckets = 3) AS
  SELECT account, count(*) AS orders, sum(cents) AS cents, max(cents) AS largest,
         count(DISTINCT cents % 7) AS kinds
  FROM orders GROUP BY account;
CREATE MATERIALIZED VIEW regulars AS
  SELECT account FROM orders GROUP BY account HAVING count(*) % 2 = 0;
CREATE MATERIALIZED VIEW ranks AS
  SELECT orders, count(*) AS accounts, min(cents) AS least FROM totals GROUP BY orders;
CREATE MATERIALIZED VIEW digits AS SELECT cents % 10 AS digit FROM latest;
CREATE MATERIALIZED VIEW big AS SELECT id, cents FROM orders WHERE cents >= 990;
"""


@dataclass(frozen=True)
class Order:
    id: int
    account: str
    cents: int


def random_orders(rng: random.Random, first_id: int, count: int, accounts: int) -> list[Order]:
    return [
        Order(first_id + i, f"a{rng.randrange(accounts)}", rng.randrange(1000))
        for i in range(count)
    ]


def as_lines(orders: Iterable[Order]) -> str:
    return "".join(json.dumps(vars(order)) + "\n" for order in orders)


def as_rows(rows: Iterable[tuple[object, ...]]) -> list[Row]:
    return sorted(tuple(map(str, row)) for row in rows)


def expected_tables(orders: list[Order]) -> dict[str, list[Row]]:
    by_account: defaultdict[str, list[int]] = defaultdict(list)
    for order in orders:
        by_account[order.account].append(order.cents)
    accounts = Counter(len(cents) for cents in by_account.values())
    least: dict[int, int] = {}
    for cents in by_account.values():
        least[len(cents)] = min(least.get(len(cents), sum(cents)), sum(cents))
    return {
        "latest": as_rows((account, cents[-1]) for account, cents in by_account.items()),
        "totals": as_rows(
            (account, len(cents), sum(cents), max(cents), len({c % 7 for c in cents}))
            for account, cents in by_account.items()
        ),
        "regulars": as_rows((a,) for a, cents in by_account.items() if len(cents) % 2 == 0),
        "ranks": as_rows((count, accounts[count], least[count]) for count in accounts),
        "digits": as_rows((cents[-1] % 10,) for cents in by_account.values()),
        "big": as_rows((order.id, order.cents) for order in orders if order.cents >= 990),
    }


def read_tables(pawl: Pawl) -> dict[str, list[Row]]:
    return {name: sorted(pawl.query(f"SELECT * FROM {name}")) for name in expected_tables([])}
