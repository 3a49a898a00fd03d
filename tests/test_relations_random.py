"""Seeded random joins, subqueries, rankings and set operations give what PostgreSQL 15 gives."""

import json
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from support.pawl import Pawl, Status
from support.postgres import Database, Server
from support.random_changes import (
    DELETING,
    EVENT_TIME,
    GROWING,
    TABLES,
    Change,
    History,
    apply,
    counted,
    create_tables,
    declarations,
    differences,
)
from support.random_relations import Drawer, draw_views, view_statements
from support.random_sql import select


class Twins:
    """PostgreSQL has all the tables. Pawl follows those with deletes there, and has files too."""

    def __init__(self, pawl: Pawl, postgres: Database) -> None:
        self.pawl, self.postgres = pawl, postgres
        self.lines: Counter[str] = Counter()
        create_tables(postgres)

    def source(self, table: str, name: str) -> str:
        if table in DELETING:
            options = f"connector = 'postgres', url = '{self.postgres.url}', table = '{table}'"
        else:
            self.pawl.write(f"{table}.jsonl", "")
            options = f"connector = 'file', path = '{table}.jsonl'" + EVENT_TIME * (
                table in GROWING
            )
        return f"CREATE TABLE {name} ({declarations(table)}) WITH ({options});\n"

    def feed(self, changes: list[Change]) -> None:
        apply(self.postgres, changes)
        for change in changes:
            if change.table not in DELETING:
                self.pawl.append(f"{change.table}.jsonl", json.dumps(change.new) + "\n")
                self.lines[change.table] += 1

    def wait_until_quiet(self) -> None:
        lsn = self.postgres.value("SELECT pg_logical_emit_message(true, 'test', '') - '0/0'")

        def has_all(source: Status) -> bool:
            if source["name"] not in DELETING:
                return bool(source["records"] == self.lines[source["name"]])
            return source["load"]["complete"] and all(s["read"] > lsn for s in source["splits"])

        self.pawl.wait_until(lambda status: all(map(has_all, status["sources"])))


@contextmanager
def fresh_twins(pawl: Pawl, server: Server, attempt: int) -> Iterator[Twins]:
    with server.database() as postgres, pawl.another(f"attempt_{attempt}") as own:
        yield Twins(own, postgres)


# Joins that keep the key of `items`. A row and its replacement can have different join keys, and so
# can reach a table or a sink in either order.
KEYED_JOINS = (
    "SELECT i.id, i.s, l.b FROM items i JOIN latest l ON l.id = i.k",
    "SELECT i.id, i.s, l.b FROM items i LEFT JOIN latest l ON l.id = i.b AND l.k <> i.k",
    "SELECT id, s, b FROM items i WHERE NOT EXISTS (SELECT FROM bag WHERE k = i.k AND s = i.s)",
)
KEYED_COLUMNS = "id int PRIMARY KEY, s text, b bigint"
# Every row has one key, so in crowded tables a batch has more matches than fit in a step.
HOT_JOIN = select(
    "",
    [("count(*)", "whole"), ("sum(length(concat(i.s, b.s, i.t, b.t)) * i.id)", "whole")],
    "items i FULL JOIN bag b ON i.id * 0 = b.id * 0 AND i.t <> b.t",
)


def keyed_targets(postgres: Database) -> str:
    return "".join(
        f"""CREATE TABLE stored_{number} ({KEYED_COLUMNS});
            CREATE TABLE sink_{number} ({KEYED_COLUMNS})
              WITH (connector = 'postgres', url = '{postgres.url}');
            INSERT INTO stored_{number} {sql}; INSERT INTO sink_{number} {sql};"""
        for number, sql in enumerate(KEYED_JOINS)
    )


def check_keyed_targets(twins: Twins) -> None:
    for number, sql in enumerate(KEYED_JOINS):
        expected = counted(twins.postgres.copy_csv(sql))
        assert counted(twins.pawl.query_csv(f"TABLE stored_{number}")) == expected, sql
        assert counted(twins.postgres.copy_csv(f"TABLE sink_{number}")) == expected, sql


def start(pawl: Pawl, rng: random.Random) -> None:
    """Without checkpoints, a kill undoes all that the run has shown. With little memory, a hot
    key's matches take several steps."""
    settings = {
        "workers": rng.choice([1, 2, 4, 8]),
        "checkpoint_interval": rng.choice(["5ms", "50ms", "1h"]),
        "memory": "128MB",
        "unload_idle_after": rng.choice(["1ms", "10min"]),
    }
    pawl.start(*(f"--set={name}={value}" for name, value in settings.items()))


def check_views(twins: Twins, rng: random.Random, count: int, crowding: int) -> None:
    history = History(rng, crowding)
    batches = [history.changes(size) for size in (rng.choice([1, 40]), 50, 3, 30)]
    changes = [change for batch in batches for change in batch]
    views = draw_views(rng, twins.postgres, changes, count, crowding)
    twins.postgres.execute(f"CREATE VIEW hot AS {HOT_JOIN.sql}")
    views["hot"] = HOT_JOIN
    batches += [history.purge(), history.changes(25)]
    sources = "".join(twins.source(table, table) for table in TABLES)
    twins.pawl.pipeline(sources + view_statements(views) + keyed_targets(twins.postgres))
    twins.feed(batches[0])
    # A load is complete only at a checkpoint.
    twins.pawl.start("--set=checkpoint_interval=20ms", "--set=memory=128MB", "--set=workers=8")
    for batch in batches[1:]:
        twins.wait_until_quiet()
        assert not (found := differences(twins.pawl, twins.postgres, views)), found
        kill_at = rng.randrange(len(batch) * 3 // 2)
        step = rng.choice([crowding, 5 * crowding, len(batch)])
        for first in range(0, len(batch), step):
            twins.feed(batch[first : first + step])
            if first <= kill_at < first + step:
                twins.pawl.kill()
                start(twins.pawl, rng)
    twins.pawl.kill()
    twins.pawl.run_once()
    assert not (found := differences(twins.pawl, twins.postgres, views)), found
    check_keyed_targets(twins)
    twins.pawl.verify()


def check_queries(twins: Twins, rng: random.Random) -> None:
    copies = [
        twins.source(table, f"{table}_source")
        + f"CREATE MATERIALIZED VIEW {table} AS SELECT * FROM {table}_source;\n"
        for table in TABLES
        if table != "latest"
    ]
    twins.pawl.pipeline(twins.source("latest", "latest") + "".join(copies))
    history, drawer = History(rng), Drawer(rng, twins.postgres)
    for is_running in (False, True):
        twins.feed([change for _ in range(3) for change in history.changes(25)])
        twins.pawl.run_once()
        if is_running:
            twins.pawl.start()
        for _ in range(40):
            sql = drawer.draw().sql
            expected = counted(twins.postgres.copy_csv(sql).replace('""', "''"))
            assert counted(twins.pawl.query_csv(sql).replace('""', "''")) == expected, sql


@pytest.mark.parametrize(("count", "crowding"), [(40, 1), (10, 15)], ids=["sparse", "crowded"])
def test_views(
    pawl: Pawl, postgres_server: Server, seed: int, rounds: int, count: int, crowding: int
) -> None:
    for attempt in range(rounds):
        with fresh_twins(pawl, postgres_server, attempt) as twins:
            check_views(twins, random.Random(f"{seed}/{attempt}"), count, crowding)


def test_queries(pawl: Pawl, postgres_server: Server, seed: int, rounds: int) -> None:
    for attempt in range(rounds):
        with fresh_twins(pawl, postgres_server, attempt) as twins:
            check_queries(twins, random.Random(f"{seed}/{attempt}"))
