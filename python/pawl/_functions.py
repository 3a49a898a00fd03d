"""Python functions that handlers and SQL call durably."""

from __future__ import annotations

import functools
import inspect
import json
import threading
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from decimal import Decimal
from enum import IntEnum
from typing import Any, Generic, Literal, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

from pawl import _native, _stored
from pawl._errors import BusyError, CallError, InvalidError, NotRun
from pawl._failures import Failures
from pawl._values import to_json

P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C", bound=Callable[..., Any])

# The library's name for all functions that were not decorated. Each request says which is meant.
_UNDECORATED = "context.call"

_key: ContextVar[str] = ContextVar("pawl.idempotency_key")
_run_failures: ContextVar[Failures] = ContextVar("pawl.run_failures")


def is_in_function_of(failures: Failures) -> bool:
    """Whether the caller is a durable function of the run that has these."""
    return _run_failures.get(None) is failures


def idempotency_key() -> str:
    """In a durable function or reconciler: the same for all attempts at one call."""
    if key := _key.get(None):
        return key
    raise InvalidError(
        "only a durable call has an idempotency key", "call the function with context.call"
    )


class FunctionOptions(TypedDict, total=False):
    name: str
    retry_on: tuple[type[Exception], ...]
    timeout: str
    max_attempts: int
    concurrency: int
    rate_limit: str
    on_error: Literal["stop", "skip"]


class Function(Generic[P, R]):
    """A function with settings for its durable calls. Called directly, it is just the function."""

    def __init__(self, code: Callable[P, R], **options: Unpack[FunctionOptions]) -> None:
        functools.update_wrapper(self, code, updated=())
        self.code = code
        self.name: str = options.pop("name", getattr(code, "__name__", type(code).__name__))
        self.retry_on = options.pop("retry_on", (ConnectionError, TimeoutError))
        self.settings = {setting: str(value) for setting, value in options.items()}
        self.reconcile: Callable[..., Any] | None = None

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        return self.code(*arguments, **keywords)

    def reconciler(self, code: C) -> C:
        """Decorates the function that says what became of a call whose outcome is unknown.

        It gets the call's arguments. It returns the result, or raises NotRun or CallError.
        """
        self.reconcile = code
        return code


class _Decorator(Protocol):
    def __call__(self, code: Callable[P, R], /) -> Function[P, R]: ...


@overload
def function(code: Callable[P, R], /, **options: Unpack[FunctionOptions]) -> Function[P, R]: ...
@overload
def function(**options: Unpack[FunctionOptions]) -> _Decorator: ...
def function(code: Any = None, /, **options: Unpack[FunctionOptions]) -> Any:
    """Decorates a function to give its durable calls a name, settings or a reconciler."""
    return functools.partial(Function, **options) if code is None else Function(code, **options)


class _Outcome(IntEnum):
    """As pawl_outcome."""

    DONE = 1
    FAILED = 2
    NOT_RUN = 3
    UNKNOWN = 4


def _complete(result: Any) -> Any:
    if not inspect.iscoroutine(result):
        return result
    import asyncio  # few programs need it, and it is slow to import

    return asyncio.run(result)


def _answer(code: Callable[..., Any], request: bytes) -> bytes:
    """A request is in the stored format if a handler gave the function, and otherwise JSON."""
    if request.startswith(b"v"):
        arguments, keywords = _stored.decode(request)
        return _stored.encode(_complete(code(*arguments, **keywords)))
    body = json.loads(request, parse_float=Decimal)
    kinds = [each.kind for each in inspect.signature(code).parameters.values()]
    takes_body = kinds == [inspect.Parameter.POSITIONAL_ONLY]
    return to_json(_complete(code(body) if takes_body else code(**body))).encode()


def _is_from_ending(exception: BaseException) -> bool:
    """A run that is ending refuses rows, and Python threads and futures. Neither lasts."""
    is_exiting = not threading.main_thread().is_alive()
    return isinstance(exception, BusyError) or (is_exiting and isinstance(exception, RuntimeError))


class Callees:
    """The Python functions of one run."""

    def __init__(self, functions: Iterable[Function[..., Any]], failures: Failures) -> None:
        self.failures = failures
        self._decorated = list(functions)
        # A handler runs again before its call is sent again, so this needs no import by name.
        self._undecorated: dict[str, Callable[..., Any]] = {}

    def add_to(self, pipeline: _native.Pipeline) -> None:
        for each in [*self._decorated, Function(self._call_undecorated, name=_UNDECORATED)]:
            if not isinstance(each, Function):
                raise InvalidError(f"{each!r} is no pawl.Function", "give it @pawl.function")
            server = functools.partial(self._serve, each)
            _native.add_function(pipeline, each.name, server, each.reconcile is not None)
            for setting, value in each.settings.items():
                _native.set_function(pipeline, each.name, setting, value)

    def request_for(
        self, code: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[str, bytes]:
        """The library's name for the function, and the request."""
        if not isinstance(code, Function):
            return _UNDECORATED, _stored.encode([[self._admit(code), *arguments], keywords])
        if code not in self._decorated:
            raise InvalidError(
                f'the pipeline has no function "{code.name}"', "list it in functions=[...]"
            )
        return code.name, _stored.encode([list(arguments), keywords])

    def _admit(self, code: Callable[..., Any]) -> str:
        if not callable(code):
            raise TypeError(f"{code!r} is not a function")
        named = code if hasattr(code, "__qualname__") else type(code)
        name = f"{named.__module__ or 'builtins'}.{named.__qualname__}"
        if name.endswith("<lambda>") or self._undecorated.setdefault(name, code) != code:
            raise InvalidError(
                f'the name "{name}" does not tell which function is meant',
                "define it outside the handler, and pass what it needs as arguments; or give it "
                "a name with pawl.function(code, name=...)",
            )
        return name

    def _call_undecorated(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        return self._undecorated[name](*arguments, **keywords)

    def _serve(
        self, served: Function[..., Any], request: bytes, key: str, is_inquiry: bool
    ) -> tuple[_Outcome, bytes]:
        code = served.reconcile if is_inquiry and served.reconcile else served.code
        token = _key.set(key)
        run_token = _run_failures.set(self.failures)
        try:
            return _Outcome.DONE, _answer(code, request)
        except NotRun as exception:
            return _Outcome.NOT_RUN, self.failures.note(exception).encode()
        except BaseException as exception:
            is_unknown = isinstance(exception, served.retry_on) or _is_from_ending(exception)
            if is_inquiry:
                is_unknown = not isinstance(exception, CallError)
            outcome = _Outcome.UNKNOWN if is_unknown else _Outcome.FAILED
            return outcome, self.failures.note(exception).encode()
        finally:
            _key.reset(token)
            _run_failures.reset(run_token)
