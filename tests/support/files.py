"""Numbered records in files, and a view that shows when one is lost or counted twice."""

import gzip
import subprocess
from collections.abc import Iterable

from support.pawl import Pawl

TOTALS = "SELECT records, different, total FROM totals"


def define(pawl: Pawl, path: str, options: str = "", settings: str = "") -> None:
    pawl.pipeline(f"""
        {settings}
        CREATE TABLE events (id bigint, note text)
          WITH (connector = 'file', path = '{path}' {options});
        CREATE MATERIALIZED VIEW totals AS
          SELECT count(*) AS records, count(DISTINCT id) AS different,
                 coalesce(sum(id), 0) AS total
          FROM events;
    """)


def json_lines(ids: Iterable[int]) -> bytes:
    return b"".join(b'{"id": %d, "note": "event number %d"}\n' % (i, i) for i in ids)


def csv_lines(ids: Iterable[int], header: bool = True) -> bytes:
    return b"id,note\n" * header + b"".join(b"%d,event number %d\n" % (i, i) for i in ids)


def totals_of(ids: Iterable[int]) -> list[tuple[str, ...]]:
    numbers = list(ids)
    return [(str(len(numbers)), str(len(set(numbers))), str(sum(numbers)))]


def run_and_expect(pawl: Pawl, ids: Iterable[int], *arguments: str) -> None:
    pawl.run_once(*arguments)
    assert pawl.query(TOTALS) == totals_of(ids)


def wait_for_ids(pawl: Pawl, ids: Iterable[int]) -> None:
    pawl.wait_for_rows(TOTALS, totals_of(ids))


def splits(pawl: Pawl) -> dict[str, int]:
    """How far each file was read."""
    return {split["id"]: split["read"] for split in pawl.status()["sources"][0]["splits"]}


def pack(contents: bytes, suffix: str) -> bytes:
    if suffix == ".gz":
        return gzip.compress(contents, compresslevel=1)
    if suffix == ".zst":
        return subprocess.run(
            ["zstd", "-1"], input=contents, capture_output=True, check=True
        ).stdout
    return contents
