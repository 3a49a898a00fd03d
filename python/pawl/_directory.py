"""Reads a state directory, whether or not its pipeline is running."""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from pawl import _native
from pawl._failures import log
from pawl._handlers import refuse_in_handler
from pawl._results import Record, Result, records_of
from pawl._values import from_json

StrPath = str | os.PathLike[str]

# How often a tail that waits looks for Ctrl-C.
_PATIENCE_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Change:
    """An entry of a changelog. `undo` marks one that takes back what a crash left unfinished."""

    op: Literal["+I", "-U", "+U", "-D"]
    row: dict[str, Any]
    cursor: str
    undo: bool
    partition: str
    bucket: int
    offset: int


class StateDirectory:
    """The default is $PAWL_STATE, or else ./pawl-state. Nothing here creates it."""

    def __init__(self, state: StrPath | None = None) -> None:
        self.state = Path(state or os.environ.get("PAWL_STATE") or "pawl-state").absolute()

    def _path(self) -> bytes:
        refuse_in_handler()
        return bytes(self.state)

    def query(self, sql: str) -> Result:
        """Runs a SELECT over one consistent state of the stored tables and views."""
        return Result(_native.query(self._path(), sql))

    def iter_query(self, sql: str) -> Iterator[Record]:
        """The same, for more rows than fit in memory."""
        return records_of(_native.query(self._path(), sql))

    def tail(
        self,
        table: str,
        *,
        from_start: bool = False,
        after: str | None = None,
        once: bool = False,
        timeout: float = math.inf,
    ) -> Generator[Change, None, None]:
        """Follows a changelog: from its start, after a cursor, or else from the next change.

        It ends with the changes that are there now if `once`, and otherwise when none has come for
        `timeout` seconds.
        """
        tail = self._open_tail(table, after, from_start, once)
        if _native.tail_misses_start(tail):
            log.warning("retention has removed the first changes of %r", table)
        return _follow(tail, 0 if once else timeout)

    def _open_tail(
        self, table: str, after: str | None, from_start: bool, once: bool
    ) -> _native.Tail:
        return _native.tail_open(self._path(), table, after, from_start, once)

    def status(self) -> dict[str, Any]:
        """As `pawl status --json`."""
        return dict(json.loads(_native.status(self._path())))

    def verify(self) -> str:
        """Checks every checksum and stored invariant, and says what it checked."""
        return _native.verify(self._path())

    def backup(self, target: StrPath) -> str:
        """Copies the last checkpoint into a folder that is new or empty."""
        return _native.backup(self._path(), os.fsencode(target))


def _next_line(tail: _native.Tail, timeout: float) -> str | None:
    deadline = time.monotonic() + timeout
    while True:
        left = max(deadline - time.monotonic(), 0)
        line = _native.tail_next(tail, math.ceil(min(left, _PATIENCE_SECONDS) * 1000))
        if line or not left:
            return line


def _follow(tail: _native.Tail, timeout: float) -> Generator[Change, None, None]:
    types = _native.tail_types(tail)
    read = json.JSONDecoder(parse_float=Decimal).decode
    while line := _next_line(tail, timeout):
        entry = read(line)
        members = zip(entry["row"].items(), types, strict=True)
        entry["row"] = {name: from_json(sql_type, member) for (name, member), sql_type in members}
        yield Change(**entry)
