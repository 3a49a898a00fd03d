"""What a handler is given."""

import json
from collections.abc import Callable, Coroutine, Mapping
from datetime import date, datetime, timedelta
from typing import Any, Generic, ParamSpec, TypeVar, overload
from uuid import UUID

from pawl import _native, _stored
from pawl._collections import List, Map
from pawl._errors import CallError
from pawl._functions import Callees
from pawl._values import MICROSECOND, microseconds_of, time_of, to_json

P = ParamSpec("P")
R = TypeVar("R")

_NO_WATERMARK = -(2**63)


class Row(_native.Row, Mapping[str, Any]):
    """A handler's input. Read a column as `row.amount` or `row["amount"]`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"Row({ {name: self[name] for name in self} })"


class Call(Generic[R]):
    """A durable call that has been started."""

    def __init__(self, context: "Context", number: int, read: Callable[[bytes], R]) -> None:
        self._context = context
        self._number = number
        self._read = read

    def result(self) -> R:
        """Raises CallError if the call has failed for good."""
        reply, reason, status = _native.call_outcome(self._context, self._number)
        if reason is None:
            return self._read(reply)
        error = CallError(reason.decode(errors="replace"))
        error.status, error._call = status, self._number
        raise self._context._callees.failures.explain(error)


def _read_json(reply: bytes) -> Any:
    return json.loads(reply) if reply.strip() else None


class Context(_native.Context):
    """The key that is being handled: its state, timers, calls and output.

    It works only while the handler runs. If that raises an exception, all it did is taken back.
    """

    __slots__ = ("_callees",)

    def __init__(self, callees: Callees) -> None:
        self._callees = callees

    @property
    def now(self) -> datetime:
        """The clock. It stays the same when the handler runs again after a call."""
        return time_of(_native.clocks(self)[0])

    @property
    def watermark(self) -> datetime | None:
        """As of the rows before this one."""
        watermark_us = _native.clocks(self)[1]
        return None if watermark_us == _NO_WATERMARK else time_of(watermark_us)

    def uuid(self) -> UUID:
        """A new id. A handler that runs again after a call gets the same ones."""
        return UUID(_native.new_uuid(self))

    def map(self, name: str) -> Map:
        return Map(self, name)

    def list(self, name: str) -> List:
        return List(self, name)

    def set_timer(self, name: str, when: date | timedelta, *, event_time: bool = False) -> None:
        """Replaces the key's timer of this name. A timedelta counts from `now`."""
        if isinstance(when, date):
            time_us = microseconds_of(when)
        elif isinstance(when, timedelta) and not event_time:
            time_us = _native.clocks(self)[0] + when // MICROSECOND
        else:
            wanted = "a datetime" if event_time else "a datetime or a timedelta"
            raise TypeError(f"this timer needs {wanted}, not {when!r}")
        _native.timer_set(self, name, event_time, time_us)

    def cancel_timer(self, name: str) -> None:
        _native.timer_cancel(self, name)

    @overload
    def start_call(self, function: str, body: Any = ..., /, **members: Any) -> Call[Any]: ...
    @overload
    def start_call(
        self, function: Callable[P, Coroutine[Any, Any, R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Call[R]: ...
    @overload
    def start_call(
        self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Call[R]: ...
    def start_call(self, function: Any, /, *args: Any, **kwargs: Any) -> Call[Any]:
        """Starts a durable call, which goes out side by side with the others that are started."""
        if not isinstance(function, str):
            name, request = self._callees.request_for(function, args, kwargs)
            return Call(self, _native.call_start(self, name, request), _stored.decode)
        if len(args) + bool(kwargs) > 1:
            raise TypeError("a call by name takes either one body, or its members by name")
        body = to_json(args[0] if args else kwargs).encode()
        return Call(self, _native.call_start(self, function, body), _read_json)

    @overload
    def call(self, function: str, body: Any = ..., /, **members: Any) -> Any: ...
    @overload
    def call(
        self, function: Callable[P, Coroutine[Any, Any, R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    @overload
    def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Calls a Python function durably, or by name one that the pipeline creates.

        Until the result is recorded, this ends the handler, which later runs again from the top.
        """
        return self.start_call(function, *args, **kwargs).result()
