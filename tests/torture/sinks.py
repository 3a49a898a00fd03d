"""Sinks of every kind, and what each has been given."""

import json
import shutil
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from support.pawl import Pawl
from support.postgres import Database
from support.random_changes import COLUMNS
from torture.relations import Relation

FOLDER = "targets"


class Sink:
    """Takes a relation's lines. If those can change, it takes each with its number of copies."""

    def __init__(self, name: str, relation: Relation, options: str) -> None:
        self.name, self.relation, self.options = name, relation, options

    @property
    def statements(self) -> str:
        lines = f"({self.relation.lines_sql}) AS lines"
        query = f"SELECT line, count(*) AS copies FROM {lines} GROUP BY line"
        if self.relation.only_grows:
            query = f"SELECT line, 1 AS copies FROM {lines}"
        return f"""CREATE TABLE {self.name} () WITH ({self.options});
            INSERT INTO {self.name} {query};\n"""

    def rows(self) -> list[tuple[str, int]]:
        raise NotImplementedError

    def lines(self) -> Counter[str]:
        return Counter(line for line, copies in self.rows() for _ in range(copies))


class FileSink(Sink):
    def __init__(self, name: str, relation: Relation, pawl: Pawl) -> None:
        super().__init__(name, relation, f"connector = 'file', path = '{FOLDER}/{name}'")
        self.folder = pawl.folder / FOLDER / name
        self._files: dict[str, str] = {}
        self._rows: Counter[tuple[str, int]] = Counter()

    def rows(self) -> list[tuple[str, int]]:
        """As a reader has them who takes each file when it first appears."""
        for path in sorted(self.folder.glob("[!.]*")):
            text = path.read_text()
            if path.name not in self._files:
                assert path.name > max(self._files, default=""), f"{path} is out of order"
                assert text.endswith("\n"), f"{path} is not whole"
                self._take(path.name, text)
            assert text == self._files[path.name], f"{path} has changed"
        return list(self._rows.elements())

    def _take(self, name: str, text: str) -> None:
        self._files[name] = text
        for entry in map(json.loads, text.splitlines()):
            row = (entry["line"], entry["copies"])
            self._rows[row] += -1 if entry.get("_op") in ("-U", "-D") else 1
            assert self._rows[row] >= 0, f"{self.name}: {name} takes back {row} in vain"

    def lines(self) -> Counter[str]:
        lost = [name for name in self._files if not (self.folder / name).exists()]
        assert not lost, f"{self.name} has lost {lost}"
        return super().lines()


class SqliteSink(Sink):
    def __init__(self, name: str, relation: Relation, pawl: Pawl) -> None:
        super().__init__(name, relation, f"connector = 'sqlite', path = '{FOLDER}/sinks.db'")
        self.path = pawl.folder / FOLDER / "sinks.db"

    def rows(self) -> list[tuple[str, int]]:
        """From a copy, since opening the database would recover it before Pawl does."""
        with ExitStack() as cleanup:
            copy = Path(cleanup.enter_context(TemporaryDirectory()))
            for path in self.path.parent.glob(f"{self.path.name}*"):
                shutil.copy(path, copy)
            database = cleanup.enter_context(closing(sqlite3.connect(copy / self.path.name)))
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            if not database.execute(f"PRAGMA table_info({self.name})").fetchall():
                return []
            return database.execute(f"SELECT line, copies FROM {self.name}").fetchall()


class PostgresSink(Sink):
    def __init__(self, name: str, relation: Relation, target: Database) -> None:
        super().__init__(name, relation, f"connector = 'postgres', url = '{target.url}'")
        self.target = target

    def select(self, query: str) -> list[tuple[str, int]]:
        exists = self.target.value(f"SELECT to_regclass('{self.name}')")
        return self.target.execute(query).fetchall() if exists else []

    def rows(self) -> list[tuple[str, int]]:
        return self.select(f"SELECT line, copies FROM {self.name}")


class Copy(PostgresSink):
    """The plain copy of a PostgreSQL table."""

    def __init__(self, table: str, target: Database) -> None:
        super().__init__(f"{table}_copy", Relation(table, "", COLUMNS), target)

    @property
    def statements(self) -> str:
        return f"""CREATE TABLE {self.name} () WITH ({self.options});
            INSERT INTO {self.name} SELECT * FROM {self.relation.name};\n"""

    def rows(self) -> list[tuple[str, int]]:
        lines = Relation(self.name, "", COLUMNS).lines_sql
        return self.select(f"SELECT line, 1 FROM ({lines}) AS lines")
