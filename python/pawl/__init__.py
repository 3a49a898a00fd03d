"""Pawl: a stream processor that never loses or repeats work.

Pipeline runs one, StateDirectory reads what it has stored, `handler` and `function` decorate its
Python code, and Tester runs that in a unit test.
"""

from pawl._collections import List, Map
from pawl._context import Call, Context, Row
from pawl._directory import Change, StateDirectory
from pawl._errors import (
    BusyError,
    CallError,
    DamagedError,
    DataError,
    Error,
    InputOutputError,
    InvalidError,
    NotRun,
    OutOfMemoryError,
    Suspended,
)
from pawl._functions import Function, function, idempotency_key
from pawl._handlers import Handler, handler
from pawl._native import VERSION, State
from pawl._pipeline import Pipeline
from pawl._results import Record, Result
from pawl._run import Feed, Run
from pawl._tester import Tester
from pawl._values import literal

__version__ = VERSION

__all__ = [
    "BusyError",
    "Call",
    "CallError",
    "Change",
    "Context",
    "DamagedError",
    "DataError",
    "Error",
    "Feed",
    "Function",
    "Handler",
    "InputOutputError",
    "InvalidError",
    "List",
    "Map",
    "NotRun",
    "OutOfMemoryError",
    "Pipeline",
    "Record",
    "Result",
    "Row",
    "Run",
    "State",
    "StateDirectory",
    "Suspended",
    "Tester",
    "function",
    "handler",
    "idempotency_key",
    "literal",
]
