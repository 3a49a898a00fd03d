"""Runs a pipeline's SQL and Python code for a unit test."""

import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, Self

from pawl import _native
from pawl._directory import StateDirectory
from pawl._errors import Error, InvalidError
from pawl._functions import Function
from pawl._handlers import Handler
from pawl._program import Program
from pawl._values import MICROSECOND, to_json


class Tester(StateDirectory):
    """The real engine, but every source takes pushed rows, and sinks deliver nothing.

    The clock starts at 2026-01-01 UTC and stands still. The state goes when this is closed.
    """

    __test__ = False  # or pytest would collect it

    def __init__(
        self,
        sql: str,
        *,
        handlers: Iterable[Handler] = (),
        functions: Iterable[Function[..., Any]] = (),
        settings: Mapping[str, object] | None = None,
    ) -> None:
        # Emptying this list closes the pipeline.
        self._opened = [_native.test_open(sql)]
        self._close = weakref.finalize(self, self._opened.clear)
        self._lock = threading.Lock()
        self._failures = Program(handlers, functions, settings).add_to(self._opened[0])
        super().__init__(_native.state_directory(self._opened[0]))
        self.advance(timedelta())

    def push(self, source: str, *rows: Mapping[str, Any]) -> None:
        """Returns when all that follows from the rows, calls included, can be queried."""
        for row in rows:
            self._use(_native.test_push, source, to_json(row))

    def advance(self, duration: timedelta) -> None:
        """Moves the clock on, and fires the timers that are due."""
        self._use(_native.test_advance, duration // MICROSECOND)

    def _open_tail(self, table: str, after: str | None, from_start: bool, once: bool) -> Any:
        # A changelog shows only what is synced, which a query waits for.
        self.query("SELECT 1 FROM pawl_rejects LIMIT 0")
        return super()._open_tail(table, after, from_start, once)

    def close(self) -> None:
        self._close()

    def _use(self, function: Callable[..., None], *arguments: object) -> None:
        with self._lock:
            if not self._opened:
                raise InvalidError("the tester is closed")
            try:
                function(self._opened[0], *arguments)
            except Error as error:
                self._failures.explain(error)
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
