"""What a follower of a changelog knows, and what status says about one."""

import json
from collections import Counter
from typing import Any

from support.pawl import Pawl, Status

Entry = dict[str, Any]


def fingerprint(row: dict[str, Any]) -> str:
    return json.dumps(row, default=str)


class Follower:
    """Folds a table's changelog, resuming by cursor, and checks that every entry makes sense."""

    def __init__(self, pawl: Pawl, table: str) -> None:
        self.pawl, self.table = pawl, table
        self.rows: Counter[str] = Counter()
        self.offsets: Counter[tuple[str, int]] = Counter()
        self.cursor: str | None = None

    def catch_up(self) -> list[Entry]:
        entries = self.pawl.tail(self.table, *(("--after", self.cursor) if self.cursor else ()))
        for entry in entries:
            bucket, row = (entry["partition"], entry["bucket"]), fingerprint(entry["row"])
            assert entry["offset"] == self.offsets[bucket], entry
            self.offsets[bucket] += 1
            self.rows[row] += 1 if entry["op"] in ("+I", "+U") else -1
            assert self.rows[row] >= 0, entry
            self.cursor = entry["cursor"]
        return entries

    def assert_equals_table(self) -> None:
        self.catch_up()
        table = self.pawl.query_json(f"SELECT * FROM {self.table}")
        assert +self.rows == Counter(map(fingerprint, table))


def table_status(status: Status, table: str) -> dict[str, Any]:
    return dict(next(found for found in status["tables"] if found["name"] == table))


def offsets(status: Status, table: str, field: str) -> list[tuple[str, int, int]]:
    """Each bucket that status lists, as its partition, its number and that field."""
    return [
        (partition["name"], bucket["bucket"], bucket[field])
        for partition in table_status(status, table)["partitions"]
        for bucket in partition["buckets"]
    ]
