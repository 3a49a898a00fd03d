"""A source database whose tables keep changing, and a pipeline that copies and sums them."""

import random
import threading
from contextlib import suppress
from typing import Self

import psycopg

from support.failpoints import Failpoints
from support.pawl import Pawl, Status, wait_for
from support.postgres import Database, connect

TABLES = ("items", "notes")
TOTALS = "SELECT kind, count(*) AS items, sum(amount) AS total, sum(length(body)) AS size"
TOTALS += " FROM items GROUP BY kind"
NOTES = "SELECT count(*) AS notes, sum(number) AS total FROM notes"


def create_tables(source: Database, rows: int) -> None:
    """`items` has a key and some values that are stored out of line. `notes` has no key."""
    source.execute(f"""
        CREATE TABLE items (id int PRIMARY KEY, kind int, amount numeric(12,2), body text);
        ALTER TABLE items ALTER body SET STORAGE EXTERNAL;
        INSERT INTO items SELECT 10 * i, i % 7, i / 4.0,
            CASE WHEN i % 3 = 0 THEN repeat(md5(i::text), 70 + i % 9) END
            FROM generate_series(1, {rows}) i;
        CREATE TABLE notes (number int, note text);
        ALTER TABLE notes REPLICA IDENTITY FULL;
        INSERT INTO notes SELECT i % 50, 'n' FROM generate_series(1, 200) i""")


def write_pipeline(pawl: Pawl, source: Database, target: Database, batch_rows: int = 100) -> None:
    """Both tables are copied, and summed in views, of which one goes to the target too."""
    lines = ["SET checkpoint_interval = '20ms';"]
    for table in TABLES:
        lines.append(f"""
            CREATE TABLE {table} () WITH (connector = 'postgres', url = '{source.url}',
                batch_rows = {batch_rows});
            CREATE TABLE {table}_copy () WITH (connector = 'postgres', url = '{target.url}',
                table = '{table}');
            INSERT INTO {table}_copy SELECT * FROM {table};""")
    lines.append(f"""
        CREATE MATERIALIZED VIEW totals AS {TOTALS};
        CREATE MATERIALIZED VIEW note_totals AS {NOTES};
        CREATE TABLE report () WITH (connector = 'postgres', url = '{target.url}');
        INSERT INTO report SELECT * FROM totals;""")
    pawl.pipeline("\n".join(lines))


def load_half(pawl: Pawl, failpoints: Failpoints, source: Database, target: Database) -> None:
    """Leaves a killed run that had loaded a part of `items`, and has changes to it in its spool."""
    create_tables(source, 30)
    write_pipeline(pawl, source, target, batch_rows=10)
    failpoints.arm("batch_read", "stop", after=1)
    pawl.start()
    failpoints.wait("batch_read", times=2)
    source.execute("UPDATE items SET amount = 1")
    lsn = source.value("SELECT pg_logical_emit_message(true, 'test', '') - '0/0'")
    pawl.wait_until(lambda now: now["sources"][0]["splits"][0]["committed"] > lsn)
    pawl.kill()
    failpoints.disarm("batch_read")


def rows_of(database: Database, query: str) -> list[str]:
    return sorted(database.copy_csv(query, header=False).splitlines())


def assert_exact(pawl: Pawl, source: Database, target: Database) -> None:
    for table in TABLES:
        assert rows_of(target, f"TABLE {table}") == rows_of(source, f"TABLE {table}")
    assert rows_of(target, "TABLE report") == rows_of(source, TOTALS)
    ordered = " ORDER BY kind"
    assert pawl.query_csv("SELECT * FROM totals" + ordered) == source.copy_csv(TOTALS + ordered)
    assert pawl.query_csv("SELECT * FROM note_totals") == source.copy_csv(NOTES)


def is_loaded(status: Status) -> bool:
    return all(source["load"]["complete"] for source in status["sources"])


def load_of(status: Status, table: str = "items") -> dict[str, int]:
    return dict(next(source["load"] for source in status["sources"] if source["name"] == table))


def has_problem(status: Status, words: str) -> bool:
    return any(words in problem["message"] + problem["hint"] for problem in status["problems"])


def wait_for_delivery(pawl: Pawl, source: Database) -> None:
    """Waits until all that the source has committed so far is checkpointed and delivered."""
    lsn = source.value("SELECT pg_logical_emit_message(true, 'test', '') - '0/0'")

    def is_done(status: Status) -> bool:
        splits = [split for source in status["sources"] for split in source["splits"]]
        return (
            is_loaded(status)
            and all(split["committed"] > lsn for split in splits)
            and not any(sink["staged_batches"] for sink in status["sinks"])
        )

    pawl.wait_until(is_done)


class Churn:
    """Two sessions that insert, update, move and delete rows from entering to leaving."""

    def __init__(self, source: Database, seed: int, rows: int) -> None:
        self.commits = 0
        self._url = source.url
        self._keys = 12 * rows
        self._done = threading.Event()
        self._threads = [
            threading.Thread(target=self._run, args=[random.Random(seed + i)]) for i in range(2)
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        for thread in self._threads:
            thread.join()

    def wait_for_commits(self, count: int) -> None:
        goal = self.commits + count
        wait_for(lambda: self.commits >= goal)

    def _statement(self, draw: random.Random) -> str:
        key, number = draw.randrange(self._keys), draw.randrange(50)
        some = f"id = (SELECT min(id) FROM items WHERE id >= {draw.randrange(self._keys)})"
        one_note = f"ctid = (SELECT min(ctid) FROM notes WHERE number = {number})"
        return draw.choice(
            [
                f"INSERT INTO items VALUES ({key}, {number % 9}, 1, repeat('x', {key % 4000}))",
                f"UPDATE items SET amount = amount + 0.01, kind = {number % 9} WHERE {some}",
                f"UPDATE items SET body = repeat(md5('{key}'), {70 + number}) WHERE {some}",
                f"UPDATE items SET id = {key} WHERE {some}",
                f"UPDATE items SET id = {key} WHERE {some} AND body IS NOT NULL",
                f"DELETE FROM items WHERE {some}",
                f"INSERT INTO notes VALUES ({number}, 'n')",
                f"UPDATE notes SET number = {key % 50} WHERE {one_note}",
                f"DELETE FROM notes WHERE {one_note}",
            ]
        )

    def _run(self, draw: random.Random) -> None:
        """The pause leaves most of the machine to Pawl and the server."""
        while not self._done.wait(0.01):
            with suppress(psycopg.OperationalError), connect(self._url) as connection:
                connection.execute("SET lock_timeout = '20ms'")
                while not self._done.wait(0.004):
                    statements = [self._statement(draw) for _ in range(draw.randint(1, 4))]
                    with suppress(psycopg.IntegrityError):
                        connection.execute(";".join(statements).encode())
                        self.commits += 1
