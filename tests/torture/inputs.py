"""A round's sources, and all that they will get. PostgreSQL gets the same, to give the answers."""

import json
import random
from dataclasses import dataclass

from support.calls import add_rows
from support.pawl import Pawl
from support.postgres import Database
from support.random_changes import (
    COLUMNS,
    DECLARATIONS,
    DELETING,
    EVENT_TIME,
    GROWING,
    TABLES,
    Change,
    History,
    apply,
    create_tables,
    declarations,
)
from support.random_relations import names
from support.windows import COLUMNS as EVENT_COLUMNS
from support.windows import Row, random_rows


@dataclass(frozen=True)
class Piece:
    """What is fed at one time."""

    changes: list[Change]  # to the tables of random_changes.py, in one transaction
    events: list[Row]  # numbered, for what depends on the order of its input


class Inputs:
    """The tables with deletes are followed in PostgreSQL, or else read from files."""

    def __init__(
        self,
        rng: random.Random,
        pawl: Pawl,
        postgres: Database,
        pieces: int,
        follows_postgres: bool,
    ) -> None:
        self.pawl, self.postgres = pawl, postgres
        self.follows_postgres = follows_postgres
        self.batch_rows = rng.choice([1, 3, 100])
        self.delay_seconds = rng.choice([0, 5, 25])
        self.events: list[Row] = []  # those that have been fed
        self._lines: dict[str, list[Row]] = {table: [] for table in DELETING}
        self._pieces: list[Piece] = []
        history, count = History(rng), 0
        for number in range(pieces):
            # The first is large, so that a load has rows to read.
            size = rng.choice([1, 1, 1, 2, 5]) if number else 80
            changes = history.purge() if rng.random() < 0.02 else history.changes(size)
            events = random_rows(rng, count, rng.choice([0, 0, 1, 1, 3]), count)
            self._pieces.append(Piece(changes, events))
            count += len(events)
        create_tables(postgres)
        postgres.execute(f"CREATE TABLE events ({EVENT_COLUMNS})")
        for table in (*TABLES, "events"):
            pawl.write(f"{table}.jsonl", "")

    def statements(self) -> str:
        events = f"""CREATE TABLE events ({EVENT_COLUMNS}) WITH (connector = 'file',
            path = 'events.jsonl', event_time = 'at', max_delay = '{self.delay_seconds}s');\n"""
        return events + "".join(map(self._source, TABLES))

    def _source(self, table: str) -> str:
        file = f"connector = 'file', path = '{table}.jsonl'" + EVENT_TIME * (table in GROWING)
        if table not in DELETING:
            return f"CREATE TABLE {table} ({declarations(table)}) WITH ({file});\n"
        if self.follows_postgres:
            return f"""CREATE TABLE {table} () WITH (connector = 'postgres',
                url = '{self.postgres.url}', batch_rows = {self.batch_rows});\n"""
        return f"""CREATE TABLE {table}_lines (line int PRIMARY KEY, lives boolean, {DECLARATIONS})
                WITH ({file});
            CREATE VIEW {table} AS SELECT {names(COLUMNS)} FROM {table}_lines WHERE lives;\n"""

    def preview(self) -> None:
        """Gives PostgreSQL alone all the input, so that queries can be drawn to fit it."""
        changes = [change for piece in self._pieces for change in piece.changes]
        self._tell_postgres(Piece(changes, self.all_events()))

    def end_preview(self) -> None:
        self.postgres.execute(f"TRUNCATE events, {', '.join(TABLES)}")

    def all_events(self) -> list[Row]:
        return self.events + [event for piece in self._pieces for event in piece.events]

    def feed(self) -> None:
        piece = self._pieces.pop(0)
        self._tell_postgres(piece)
        self.events += piece.events
        add_rows(self.pawl, piece.events, "events.jsonl")
        for change in piece.changes:
            if change.table not in DELETING:
                add_rows(self.pawl, [change.new or {}], f"{change.table}.jsonl")
            elif not self.follows_postgres:
                add_rows(self.pawl, self._as_lines(change), f"{change.table}.jsonl")

    def _tell_postgres(self, piece: Piece) -> None:
        apply(self.postgres, piece.changes)
        self.postgres.connection.execute(
            "INSERT INTO events SELECT * FROM json_populate_recordset(NULL::events, %s)",
            [json.dumps(piece.events)],
        )

    def _as_lines(self, change: Change) -> list[Row]:
        """A file cannot delete a row, but a later line with its key can say that it is dead."""
        rows, lines = self._lines[change.table], []
        if change.old:
            number = rows.index(change.old)
            rows[number] = {}
            lines.append({"line": number, "lives": False})
        if change.new:
            lines.append({"line": len(rows), "lives": True} | change.new)
            rows.append(change.new)
        return lines
