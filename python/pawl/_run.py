"""A pipeline while it runs.

Python handles signals only on the main thread, between its own instructions. So whatever may take
long in the library happens on another thread, and the caller waits for that in Python.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from pawl import _native
from pawl._errors import BusyError, Error, InvalidError
from pawl._failures import Failures, log
from pawl._functions import is_in_function_of
from pawl._handlers import refuse_in_handler


def _ended() -> BusyError:
    return BusyError("the run has ended", "start the pipeline again")


class _Task:
    """Does some work on a thread of its own."""

    def __init__(self, work: Callable[[], None]) -> None:
        # Thread.join takes the thread for ended if it is interrupted.
        self.ended = threading.Event()
        self.failure: Exception | None = None
        threading.Thread(target=self._do, args=[work], name="pawl", daemon=True).start()

    def _do(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as failure:
            # The frames would keep the library's handles open.
            self.failure = failure.with_traceback(None)
        finally:
            self.ended.set()

    def wait(self, timeout: float | None = None) -> bool:
        has_ended = self.ended.wait(timeout)
        if has_ended and self.failure:
            raise self.failure.with_traceback(None)
        return has_ended


@contextlib.contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """Turns it into SystemExit, unless the program has its own plans for it."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class Run:
    """From `Pipeline.start`. Leaving its `with` block stops it, and so does the program's end.

    `url` is the address of its page, if it listens.
    """

    def __init__(
        self, pipeline: _native.Pipeline, failures: Failures, url: str | None, *, once: bool
    ) -> None:
        self.url = url
        self._failures = failures
        self._process = os.getpid()
        # The run's end drops these, which closes them as soon as no thread is using them.
        self._pipeline: _native.Pipeline | None = pipeline
        self._open_feeds: dict[str, _native.Feed] = {}
        self._feeds: dict[str, Feed] = {}
        self._lock = threading.Lock()
        self._has_started = threading.Event()
        atexit.register(self._stop_at_exit)
        self._task = _Task(self._run_once if once else self._follow)

    def _run_once(self) -> None:
        with self._ending():
            _native.run_once(self._handle())

    def _follow(self) -> None:
        with self._ending():
            _native.start(self._handle())
            self._has_started.set()
            _native.wait(self._handle())

    @contextlib.contextmanager
    def _ending(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self._failures.explain(error)
            raise
        finally:
            with self._lock:
                self._pipeline = None
                self._open_feeds.clear()
            atexit.unregister(self._stop_at_exit)
            self._has_started.set()

    def _handle(self) -> _native.Pipeline:
        if (pipeline := self._pipeline) is None:
            raise _ended()
        return pipeline

    def _is_inherited(self) -> bool:
        """Whether this is a copy in a child of fork, which has none of the run's threads."""
        return self._process != os.getpid()

    def _refuse_endless_wait(self) -> None:
        refuse_in_handler()
        if self._is_inherited():
            raise InvalidError(
                "the run belongs to the process that this one was forked from",
                "send the rows to that process; to read, use pawl.StateDirectory",
            )

    def _refuse_wait_for_end(self) -> None:
        self._refuse_endless_wait()
        if is_in_function_of(self._failures):
            raise InvalidError(
                "a durable function cannot wait for the end of its own run", "use run.request_stop"
            )

    def _await_start(self) -> None:
        with self._stopping_if_interrupted():
            self._has_started.wait()
        if self._pipeline is None:
            self._task.wait()

    @contextlib.contextmanager
    def _stopping_if_interrupted(self) -> Iterator[None]:
        try:
            with _exiting_on_sigterm():
                yield
        except BaseException:
            self.stop()
            raise

    def _await_end(self) -> Exception:
        """What to tell a caller who has found that the run is ending."""
        # The end waits for the run's own functions.
        if not is_in_function_of(self._failures):
            self._task.ended.wait()
        return self._task.failure or _ended()

    def feed(self, source: str) -> Feed:
        """The way into a source that is created `WITH (connector = 'app')`."""
        self._refuse_endless_wait()
        try:
            with self._lock:
                if source not in self._open_feeds:
                    self._open_feeds[source] = _native.feed_open(self._handle(), source)
                    last = _native.feed_last_pushed(self._open_feeds[source])
                    self._feeds[source] = Feed(self, source, last)
                return self._feeds[source]
        except BusyError:
            pass
        raise self._await_end()

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until the run ends, and says whether it has. Raises the error that ended it.

        Ctrl-C and SIGTERM stop the run, and then go on as KeyboardInterrupt and SystemExit.
        """
        self._refuse_wait_for_end()
        with self._stopping_if_interrupted():
            self._task.ended.wait(timeout)
        return self._task.wait(0)

    def request_stop(self) -> None:
        """Has the run checkpoint and end, without waiting. Safe in a handler or signal handler."""
        with contextlib.suppress(BusyError):
            _native.stop(self._handle())

    def stop(self) -> None:
        """Flushes the feeds, checkpoints, and waits for the end. Raises the run's error, if any."""
        self._refuse_wait_for_end()
        self._stop(Feed.flush)

    def _stop(self, flush: Callable[[Feed], None]) -> None:
        unflushed = None
        try:
            for feed in list(self._feeds.values()):
                flush(feed)
        except Error as error:
            unflushed = error
        finally:
            self.request_stop()
        self._task.wait()
        if unflushed and not isinstance(unflushed, BusyError):
            raise unflushed

    def _stop_at_exit(self) -> None:
        """No thread can be started any more."""
        if self._is_inherited():
            return
        try:
            self._stop(Feed._flush)
        except Error as error:
            log.error("%s", error, exc_info=error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, exception: BaseException | None, _traceback: object) -> None:
        has_failed = exception is not None and exception is self._task.failure
        if not has_failed and not self._is_inherited():
            self.stop()


class Feed:
    """Pushes rows to an `app` source, from any thread. From `Run.feed`."""

    def __init__(self, run: Run, source: str, last_pushed: int) -> None:
        self._run = run
        self._source = source
        self._lock = threading.Lock()
        self._last_pushed = last_pushed

    def _use(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(self._handle(), *arguments)
        except BusyError:
            pass
        except Error as error:
            self._run._failures.explain(error)
            raise
        raise self._run._await_end()

    def _handle(self) -> _native.Feed:
        if (feed := self._run._open_feeds.get(self._source)) is None:
            raise _ended()
        return feed

    def push(self, row: Mapping[str, Any] | Sequence[Any], *, sequence: int | None = None) -> None:
        """Takes values by name or in order, and waits while the pipeline is behind.

        Numbers rise from 1, and the default is the next. A row whose number Pawl has had is dropped
        as a repeat.
        """
        self._run._refuse_endless_wait()
        values: Any = row
        if type(row) not in (dict, tuple):
            if isinstance(row, Mapping):
                values = {name: row[name] for name in row}
            elif isinstance(row, list):
                values = tuple(row)
        with self._lock:
            sequence = self._last_pushed + 1 if sequence is None else sequence
            last_pushed = self._last_pushed
            # Ctrl-C may come just after the row was taken, whose number must not be used again.
            self._last_pushed = max(last_pushed, sequence)
            try:
                self._use(_native.feed_push, sequence, values)
            except Exception:
                self._last_pushed = last_pushed
                raise

    @property
    def durable(self) -> int:
        """The last number that a checkpoint covers, or 0. After a restart, push the later rows."""
        self._run._refuse_endless_wait()
        with self._lock:
            return int(self._use(_native.feed_durable))

    def flush(self) -> None:
        """Returns once every row that was pushed is durable, and shows in queries."""
        self._run._refuse_endless_wait()
        _Task(self._flush).wait()

    def _flush(self) -> None:
        with self._lock:
            self._use(_native.feed_flush)
