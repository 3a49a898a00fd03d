"""Python functions as handlers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar, overload

from pawl import _native
from pawl._context import Context, Row
from pawl._errors import CallError, InvalidError
from pawl._functions import Callees
from pawl._values import time_of

RowFunction = Callable[[Context, Row], None]
TimerFunction = Callable[[Context, str, datetime], None]
T = TypeVar("T", bound=TimerFunction)


class Handler:
    """The code for the tables that are created `WITH (handler = 'name')`."""

    def __init__(self, on_row: RowFunction, *, name: str | None = None) -> None:
        functools.update_wrapper(self, on_row, updated=())
        self.name = name or on_row.__name__
        self.on_row = on_row
        self.on_timer: TimerFunction | None = None

    def __call__(self, context: Context, row: Row) -> None:
        return self.on_row(context, row)

    def timer(self, on_timer: T) -> T:
        """Decorates the function that gets the context, name and time of each timer that fires."""
        self.on_timer = on_timer
        return on_timer


@overload
def handler(on_row: RowFunction, /, *, name: str | None = None) -> Handler: ...
@overload
def handler(*, name: str) -> Callable[[RowFunction], Handler]: ...
def handler(on_row: RowFunction | None = None, /, *, name: str | None = None) -> Any:
    """Decorates a function that takes a context and a row. Its name is the handler's."""
    return Handler(on_row, name=name) if on_row else functools.partial(Handler, name=name)


def refuse_in_handler() -> None:
    """For what waits for a pipeline, since that is waiting for its handler."""
    if _native.is_in_handler():
        raise InvalidError(
            "a handler cannot query, push to or wait for a pipeline",
            "do that in a function that it calls with context.call; to stop, use run.request_stop",
        )


def add_handler(pipeline: _native.Pipeline, added: Handler, callees: Callees) -> None:
    def on_timer(context: Context, name: str, time_us: int) -> None:
        assert added.on_timer
        return added.on_timer(context, name, time_of(time_us))

    def on_failure(exception: BaseException) -> tuple[str, int]:
        """With the number of the call whose `on_error` is to decide, if there is one."""
        if isinstance(exception, CallError) and exception._call >= 0:
            return exception.message, exception._call
        return callees.failures.note(exception), -1

    parts = Context(callees), Row, added.on_row, on_timer if added.on_timer else None, on_failure
    _native.add_handler(pipeline, added.name, parts)
