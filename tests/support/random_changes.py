"""Narrow tables of every kind of source, random changes to them, and views that PostgreSQL checks.

Keys come from a few values, of which one is hot and one is NULL, so that rows meet and tie often.
"""

import csv
import io
import random
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from support.pawl import Pawl
from support.postgres import Database
from support.random_sql import Column, Row, Select, quote

GROWING = ("log", "visits")  # in the order of their time, but for MAX_DELAY_SECONDS
KEYED = ("latest", "items")
DELETING = ("items", "bag")
TABLES = ("log", "visits", "latest", "items", "bag")
IDS = 16
MAX_DELAY_SECONDS = 3
EVENT_TIME = f", event_time = 't', max_delay = '{MAX_DELAY_SECONDS}s'"
START = datetime(2026, 1, 1)

DECLARATIONS = "id int, k int, b bigint, p numeric(6,2), n numeric, f float8, s text, t timestamp"
# Equal values of a loose column can be spelled differently.
KINDS = {"id": "whole", "k": "whole", "b": "whole", "p": "price", "n": "loose", "f": "loose"}
COLUMNS = [Column(*pair) for pair in (KINDS | {"s": "text", "t": "time"}).items()]
VALUES = {
    "k": ["1", "1", "1", "0", "2", "3", "4", "5"],
    "b": ["0", "1", "2", "3", "7", "-1", "3000000000"],
    "p": ["0.00", "1.00", "1.50", "2.00", "-1.00", "3.00"],
    "n": ["0", "1", "1.0", "1.00", "1.5", "2", "3.0"],
    "f": ["0", "-0", "1", "1.5", "2", "NaN"],
    "s": ["a", "a", "b", "ab", "", "B", "é", "long " * 8],
}


def declarations(table: str) -> str:
    return DECLARATIONS + (", PRIMARY KEY (id)" if table in KEYED else "")


def create_tables(postgres: Database) -> None:
    for table in TABLES:
        postgres.execute(f"CREATE TABLE {table} ({declarations(table)})")
    postgres.execute("ALTER TABLE bag REPLICA IDENTITY FULL")


@dataclass(frozen=True)
class Change:
    table: str
    old: Row | None
    new: Row | None

    @property
    def sql(self) -> str:
        values = ", ".join(map(quote, (self.new or {}).values()))
        if not self.old:
            return f"INSERT INTO {self.table} VALUES ({values})"
        tests = [f"{name}::text IS NOT DISTINCT FROM {quote(v)}" for name, v in self.old.items()]
        one = f"ctid = (SELECT min(ctid) FROM {self.table} WHERE {' AND '.join(tests)})"
        if not self.new:
            return f"DELETE FROM {self.table} WHERE {one}"
        return f"UPDATE {self.table} SET ({', '.join(self.new)}) = ({values}) WHERE {one}"


def apply(postgres: Database, changes: list[Change]) -> None:
    """In one transaction."""
    postgres.execute("; ".join(change.sql for change in changes))


class History:
    """With a `crowding` above 1, it has that many times the changes and ids, but no more keys."""

    def __init__(self, rng: random.Random, crowding: int = 1) -> None:
        self.rng, self.crowding = rng, crowding
        self.rows: dict[str, list[Row]] = {table: [] for table in TABLES}
        self.seconds = 0

    def row(self, table: str) -> Row:
        rng = self.rng
        row: Row = {"id": str(rng.randrange(IDS * self.crowding))}
        row |= {name: rng.choice([None, *values]) for name, values in VALUES.items()}
        if table in GROWING:
            self.seconds += rng.randrange(2 * self.crowding) == 0
        reach = MAX_DELAY_SECONDS if table in GROWING else self.seconds
        return row | {"t": str(START + timedelta(seconds=self.seconds - rng.randint(0, reach)))}

    def change(self, table: str) -> Change:
        rng, rows, fresh = self.rng, self.rows[table], self.row(table)
        some = rng.choice(rows) if rows else None
        what = rng.choice(["insert", "insert", "insert", "repeat", "update", "update", "delete"])
        if not some or what == "insert":
            old, new = None, fresh
        elif table in GROWING:
            old, new = None, rows[-1] if what == "repeat" else fresh
        elif what == "repeat":
            old, new = None, some
        elif what == "delete" and table in DELETING:
            return Change(table, some, None)
        else:
            column = rng.choice([*(fresh if table in DELETING else VALUES), "k", "k"])
            old, new = some, some | {column: fresh[column]}
        if table in KEYED:
            old = next((row for row in rows if row["id"] == new["id"]), old)
        return Change(table, old, new)

    def record(self, change: Change) -> Change:
        if change.old:
            self.rows[change.table].remove(change.old)
        if change.new:
            self.rows[change.table].append(change.new)
        return change

    def changes(self, count: int) -> list[Change]:
        """Some tables may get none."""
        tables = self.rng.sample(TABLES, self.rng.choice([2, 4, 5, 5]))
        count *= self.crowding if count > 1 else 1
        return [self.record(self.change(self.rng.choice(tables))) for _ in range(count)]

    def purge(self) -> list[Change]:
        """Empties a table, or takes the hot key out of it, and then changes one more row."""
        table, only_hot = self.rng.choice(DELETING), self.rng.random() < 0.5
        doomed = [row for row in self.rows[table] if row["k"] == "1" or not only_hot]
        return [self.record(Change(table, row, None)) for row in doomed] + self.changes(1)


def all_rows_sql(views: dict[str, Select]) -> str:
    """One query for all the views, so that they are seen after the same step."""
    selects = []
    for name, view in views.items():
        cells = [f"coalesce({column.name}::text, 'NULL')" for column in view.columns]
        selects.append(f"SELECT '{name}', concat_ws('|', {', '.join(cells)}) FROM {name}")
    return " UNION ALL ".join(selects)


def counted(text: str) -> Counter[tuple[str, ...]]:
    return Counter(map(tuple, list(csv.reader(io.StringIO(text, newline="")))[1:]))


def differences(pawl: Pawl, postgres: Database, views: dict[str, Select]) -> str:
    """Empty if every view has PostgreSQL's rows. Otherwise about the first that does not."""
    sql = all_rows_sql(views)
    expected, actual = counted(postgres.copy_csv(sql)), counted(pawl.query_csv(sql))
    for name, view in views.items():
        missing, extra = (
            [row for owner, row in surplus.elements() if owner == name]
            for surplus in (expected - actual, actual - expected)
        )
        if missing or extra:
            return f"{name}: {view.sql}\nlacks {missing[:20]}\nand has too many of {extra[:20]}"
    return ""
