"""Seeded random SQL over random rows gives what PostgreSQL 15 gives."""

import csv
import io
import random
import re
from collections import Counter
from collections.abc import Callable

import psycopg
import pytest

from support.pawl import Pawl
from support.postgres import Database
from support.random_sql import (
    DECLARATIONS,
    FITS_FUNCTION,
    TABLE,
    TYPES,
    Generator,
    Row,
    Select,
    guarded_sql,
    json_line,
    plain_sql,
    quote,
    random_row,
    random_select,
)

SOURCES = f"""
CREATE TABLE events ({DECLARATIONS}) WITH (connector = 'file', path = 'events.jsonl');
CREATE TABLE latest ({DECLARATIONS}, PRIMARY KEY (id))
  WITH (connector = 'file', path = 'latest.jsonl');
"""


class Twins:
    """The same two tables in both systems: `events` only grows, and `latest` has a key."""

    def __init__(self, pawl: Pawl, postgres: Database) -> None:
        self.pawl = pawl
        self.postgres = postgres
        postgres.execute(f"CREATE TABLE events ({DECLARATIONS}); {FITS_FUNCTION}")
        postgres.execute(f"CREATE TABLE latest ({DECLARATIONS}, PRIMARY KEY (id))")

    def insert(self, rows: list[Row]) -> None:
        """Into PostgreSQL."""
        statements = []
        for row in rows:
            values = f"({', '.join(row)}) VALUES ({', '.join(map(quote, row.values()))})"
            statements += [f"DELETE FROM latest WHERE id = {row['id']}"]
            statements += [f"INSERT INTO {table} {values}" for table in ("events", "latest")]
        self.postgres.execute("; ".join(statements))

    def feed(self, rows: list[Row], workers: int) -> None:
        """Into both."""
        self.insert(rows)
        for name in ("events.jsonl", "latest.jsonl"):
            self.pawl.append(name, "".join(map(json_line, rows)))
        self.pawl.run_once("--set", f"workers={workers}")

    def refusal(self, sql: str) -> str | None:
        """Why PostgreSQL fails, or why Pawl may."""
        try:
            self.postgres.execute(guarded_sql(sql))
            self.postgres.execute(plain_sql(sql))
        except psycopg.Error as error:
            return error.diag.message_primary
        return None

    def draw(self, make: Callable[[], str]) -> str:
        """The first SELECT that succeeds."""
        while self.refusal(sql := make()):
            pass
        return plain_sql(sql)

    def compare(self, sql: str, ordered: bool = False, note: str = "") -> None:
        expected, actual = self.postgres.copy_csv(sql), self.pawl.query_csv(sql)
        # Quotes are kept, since they tell an empty string from NULL.
        records = [re.findall(r'(?:"[^"]*"|[^"\n])*\n', text) for text in (expected, actual)]
        if ordered:
            assert records[1] == records[0], f"{sql}\n{note}"
        missing, extra = (Counter(a) - Counter(b) for a, b in (records, records[::-1]))
        assert not missing and not extra, f"{sql}\n{note}"


@pytest.fixture
def twins(pawl: Pawl, postgres: Database) -> Twins:
    return Twins(pawl, postgres)


@pytest.fixture
def stored(twins: Twins, seed: int) -> Twins:
    rng = random.Random(seed)
    twins.pawl.pipeline(SOURCES)
    twins.feed([random_row(rng, key) for key in range(60)], workers=2)
    return twins


def by_column(text: str) -> list[tuple[str, ...]]:
    return list(zip(*csv.reader(io.StringIO(text, newline="")), strict=True))


def test_expressions(stored: Twins, seed: int, rounds: int) -> None:
    rng = random.Random(seed)
    generator = Generator(rng, TABLE)

    def make() -> str:
        kind = rng.choice([*TYPES, "boolean", "boolean", "numeric"])
        return f"SELECT {generator.expression(kind, rng.randint(1, 4))} FROM latest"

    for _ in range(25 * rounds):
        outputs = [stored.draw(make)[len("SELECT ") : -len(" FROM latest")] for _ in range(30)]
        sql = f"SELECT {', '.join(outputs)} FROM latest ORDER BY latest.id"
        expected, actual = stored.postgres.copy_csv(sql), stored.pawl.query_csv(sql)
        for output, ours, theirs in zip(
            outputs, by_column(actual), by_column(expected), strict=True
        ):
            assert ours == theirs, output
        assert actual == expected, sql


def test_failing_expressions(stored: Twins, seed: int, rounds: int) -> None:
    """One operation on one row, so that there is no choice of which error comes first."""
    rng = random.Random(seed)
    generator = Generator(rng, TABLE)
    failures = 0
    while failures < 25 * rounds:
        expression = generator.expression(rng.choice(TYPES), 1)
        sql = f"SELECT {expression} FROM latest WHERE id = {rng.randrange(60)}"
        reason = stored.refusal(sql)
        if reason and "Pawl" not in reason:
            failures += 1
            result = stored.pawl.command("query", plain_sql(sql), expect=None)
            assert result.returncode != 0 and reason.split('"')[0] in result.stderr, (sql, reason)


def test_mixed_types(stored: Twins, seed: int, rounds: int) -> None:
    """Whether types go together, and what they give."""
    rng = random.Random(seed)
    generator = Generator(rng, [column for column in TABLE if column.name.startswith("plain")])
    forms = [f"{{}} {symbol} {{}}" for symbol in ("+", "-", "*", "/", "%", "||", "=", "<")]
    forms += ["coalesce({}, {})", "nullif({}, {})", "CASE WHEN id > 9 THEN {} ELSE {} END"]
    forms += ["{} IN ({}, NULL)", "power({}, {})", "round({}, {})", "date_trunc({}, {})"]

    def operand() -> str:
        kind = rng.choice(TYPES)
        return generator.literal(kind) if rng.random() < 0.2 else generator.leaf(kind)

    for wanted in [True, False] * 25 * rounds:
        while True:
            output = rng.choice(forms).format(operand(), operand())
            sql = f"SELECT «{output}» AS x FROM latest ORDER BY id"
            reason = stored.refusal(sql)
            mismatched = re.search("does not exist|cannot be matched|not unique", reason or "")
            if not reason if wanted else mismatched:
                break
        if wanted:
            stored.compare(plain_sql(sql), ordered=True)
        else:
            stored.pawl.command("query", plain_sql(sql), expect=2)


def test_queries(stored: Twins, seed: int, rounds: int) -> None:
    rng = random.Random(seed)

    def make() -> str:
        query = random_select(rng, {"latest": TABLE})
        if rng.random() < 0.5:
            return query.sql
        # Equal values may be spelled differently, so their text settles a tie.
        ways = ["", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
        order = [column.name + rng.choice(ways) for column in query.columns]
        rng.shuffle(order)
        order += [f"{column.name}::text" for column in query.columns]
        cut = rng.choice(["", " LIMIT 5", " OFFSET 3", " LIMIT 7 OFFSET 1", " LIMIT 0"])
        return f"SELECT * FROM ⟦{query.sql}⟧ AS q ORDER BY {', '.join(order)}{cut}"

    for _ in range(70 * rounds):
        sql = stored.draw(make)
        stored.compare(sql, ordered="ORDER BY" in sql)


def draw_views(twins: Twins, rng: random.Random, history: list[list[Row]]) -> dict[str, Select]:
    """Views that fail at no point in the history. Each is also created in PostgreSQL."""
    # A schema for each point lets PostgreSQL try a view on them all. `every` has each version.
    schemas = [f"point_{i}" for i in range(len(history))] + ["every"]
    for schema, rows in zip(schemas, [*history, []], strict=True):
        twins.insert(rows)
        twins.postgres.execute(
            f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.events AS TABLE events;"
            f"CREATE TABLE {schema}.latest AS TABLE {'latest' if rows else 'events'}"
        )
    relations = {"events": TABLE, "latest": TABLE}
    views: dict[str, Select] = {}
    while len(views) < 20:
        visible = relations if rng.random() < 0.5 else {"latest": TABLE, "events": TABLE}
        view = random_select(rng, visible)
        if any(twins.refusal(f"SET search_path = {s}, public; {view.sql}") for s in schemas):
            continue
        name = f"view_{len(views)}"
        for schema in [*schemas, "public"]:
            twins.postgres.execute(
                f"SET search_path = {schema}; CREATE VIEW {name} AS {plain_sql(view.sql)}"
            )
        views[name] = view
        relations[name] = view.columns
    twins.postgres.execute("RESET search_path; TRUNCATE events, latest")
    for schema in schemas:
        twins.postgres.execute(f"DROP SCHEMA {schema} CASCADE")
    return views


@pytest.mark.parametrize("part", range(2))
def test_views(twins: Twins, seed: int, rounds: int, part: int) -> None:
    """Later runs replace rows of `latest` and change groups, which retracts what views showed."""
    rng = random.Random(f"{seed}/{part}")
    root = twins.pawl
    for attempt in range(rounds):
        history = [
            [random_row(rng, rng.randrange(25)) for _ in range(count)] for count in (20, 60, 2)
        ]
        views = draw_views(twins, rng, history)
        stored_views = [name for name in views if rng.random() < 0.8]
        pipeline = SOURCES + "".join(
            f"CREATE {'MATERIALIZED ' * (name in stored_views)}VIEW {name} AS "
            f"{plain_sql(view.sql)};\n"
            for name, view in views.items()
        )
        twins.pawl = root.another(f"attempt_{attempt}")
        twins.pawl.pipeline(pipeline)
        for rows in history:
            twins.feed(rows, workers=rng.randint(1, 4))
            for name in stored_views:
                twins.compare(f"SELECT * FROM {name}", note=plain_sql(views[name].sql))
        twins.pawl.verify()
        twins.postgres.execute(f"DROP VIEW {', '.join(views)}; TRUNCATE events, latest")
