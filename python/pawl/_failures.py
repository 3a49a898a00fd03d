"""Keeps Python's exceptions while the library, which takes only text, decides about them."""

import logging
import os
import threading
import traceback

from pawl._errors import Error

log = logging.getLogger("pawl")

# The library leaves a text alone if it is printable, and no longer than this.
_SUMMARY_BYTES = 190
# The first that is kept tends to be the one that stops a handler, and the last a function.
_KEPT_FIRST, _KEPT_LAST = 32, 256
_PACKAGE = os.path.dirname(__file__)


def _cut(text: str, size: int) -> str:
    printable = "".join(each if each.isprintable() else " " for each in text[: size + 1]).encode()
    if len(printable) > size:
        printable = printable[: size - 3] + b"..."
    return printable.decode(errors="ignore")


def _place_of(exception: BaseException) -> str:
    """The last line that it passed in the file where it first left this package."""
    frames = traceback.walk_tb(exception.__traceback__)
    lines = [(frame.f_code.co_filename, line) for frame, line in frames]
    lines = [each for each in lines if os.path.dirname(each[0]) != _PACKAGE]
    if not lines:
        return ""
    file, line = [each for each in lines if each[0] == lines[0][0]][-1]
    return f" ({_cut(os.path.basename(file), 60)}:{line})"


class Failures:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._first: dict[str, BaseException] = {}
        self._last: dict[str, BaseException] = {}

    def note(self, exception: BaseException) -> str:
        """Gives the text that stands for it."""
        text = exception.message if isinstance(exception, Error) else str(exception)
        place = _place_of(exception)
        what = f"{type(exception).__name__}: {text}" if text else type(exception).__name__
        summary = _cut(what, _SUMMARY_BYTES - len(place.encode())) + place
        with self._lock:
            is_new = summary not in self._first and summary not in self._last
            if is_new:
                kept = self._first if len(self._first) < _KEPT_FIRST else self._last
                kept[summary] = exception
            if len(self._last) > _KEPT_LAST:
                del self._last[next(iter(self._last))]
        if is_new:
            log.info("%s", summary, exc_info=exception)
        return summary

    def explain(self, error: Error) -> Error:
        """Gives the error the exception that its message speaks of, as its cause."""
        with self._lock:
            kept = self._first | self._last
        if summaries := [summary for summary in kept if summary in error.message]:
            error.__cause__ = kept[max(summaries, key=len)]
        return error
