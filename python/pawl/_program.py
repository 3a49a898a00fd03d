"""What a Python program gives a pipeline besides its SQL."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from pawl import _native
from pawl._errors import InvalidError
from pawl._failures import Failures, log
from pawl._functions import Callees, Function
from pawl._handlers import Handler, add_handler


def _pass_log_on(is_warning: bool, message: bytes, hint: bytes) -> None:
    text = message + b"\nhint: " + hint if hint else message
    log.log(logging.WARNING if is_warning else logging.INFO, "%s", text.decode(errors="replace"))


class Program:
    def __init__(
        self,
        handlers: Iterable[Handler],
        functions: Iterable[Function[..., Any]],
        settings: Mapping[str, object] | None,
    ) -> None:
        self._handlers = list(handlers)
        self._functions = list(functions)
        self._settings = dict(settings or {})
        for each in self._handlers:
            if not isinstance(each, Handler):
                raise InvalidError(f"{each!r} is no pawl.Handler", "give it @pawl.handler")

    def add_to(self, pipeline: _native.Pipeline) -> Failures:
        """Returns where the exceptions of its code will be kept."""
        _native.set_logger(pipeline, _pass_log_on)
        for name, value in self._settings.items():
            _native.set_setting(pipeline, name, str(value))
        callees = Callees(self._functions, Failures())
        if self._handlers or self._functions:
            callees.add_to(pipeline)
        for each in self._handlers:
            add_handler(pipeline, each, callees)
        return callees.failures
