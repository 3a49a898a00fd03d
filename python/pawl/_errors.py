"""The package's exceptions."""


class Error(Exception):
    """What failed and where, and in `hint` what to do about it.

    If Python code made a run fail, its exception is the `__cause__`.
    """

    __module__ = "pawl"

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class InvalidError(Error):
    """Wrong usage, or an invalid pipeline or query."""

    __module__ = "pawl"


class DataError(Error):
    """A record or value that cannot be read, computed or stored."""

    __module__ = "pawl"


class InputOutputError(Error):
    """The system or a server refused. Trying again may help."""

    __module__ = "pawl"


class DamagedError(Error):
    """State or input is not what was written or read before."""

    __module__ = "pawl"


class BusyError(Error):
    """Another run holds the state directory, or this one has ended."""

    __module__ = "pawl"


class OutOfMemoryError(Error):
    """The system, or the `memory` setting, has no room."""

    __module__ = "pawl"


class CallError(Error):
    """A durable call has failed for good. `status` is HTTP's, or 0."""

    __module__ = "pawl"
    status = 0
    _call = -1  # its number in the handler's turn


class NotRun(Exception):
    """From a durable function or its reconciler: the call took no effect, and may be sent again."""

    __module__ = "pawl"


class Suspended(BaseException):
    """Unwinds a handler that waits for a call, or that has failed. Do not catch it."""

    __module__ = "pawl"


# By pawl_error_kind.
_KINDS = {
    1: InvalidError,
    2: DataError,
    3: InputOutputError,
    4: DamagedError,
    5: BusyError,
    6: OutOfMemoryError,
}


def error_of(kind: int, message: bytes, hint: bytes) -> Error:
    return _KINDS.get(kind, Error)(message.decode(errors="replace"), hint.decode(errors="replace"))
