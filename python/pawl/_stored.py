"""The stored format of a handler's state, and of the arguments and results of its calls.

A value is the three bytes "v1 " and then JSON, in UTF-8 and without spaces. None, bool, int, float,
str and list are JSON's own, with NaN and Infinity as bare words. So is a dict whose keys are all
strings that do not start with "$". Any other type is an object with one member:

    $tuple                      an array
    $set, $frozenset            an array, in the order of its items' JSON
    $dict                       an array of [key, value]
    $bytes                      base64
    $decimal, $uuid             its text
    $datetime, $date, $time     ISO 8601
    $timedelta                  microseconds

A value always gives the same bytes, because a map's keys and a call's replay are compared by them.
A dict's order is part of its value. Reading runs no code that the bytes name. native/state.c has a
shortcut for integers.
"""

import base64
import json
import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from pawl._errors import DataError
from pawl._values import MICROSECOND

HEADER = b"v1 "
MAX_DEPTH = 100

_quote = json.JSONEncoder(ensure_ascii=False).encode
_WRITERS: dict[type, Callable[[Any], str]] = {
    type(None): lambda _: "null",
    bool: lambda value: "true" if value else "false",
    int: repr,
    float: lambda value: repr(value) if math.isfinite(value) else json.dumps(value),
    str: _quote,
    bytes: lambda value: f'{{"$bytes":"{base64.b64encode(value).decode()}"}}',
    Decimal: lambda value: f'{{"$decimal":"{value!s}"}}',
    UUID: lambda value: f'{{"$uuid":"{value}"}}',
    datetime: lambda value: f'{{"$datetime":"{value.isoformat()}"}}',
    date: lambda value: f'{{"$date":"{value.isoformat()}"}}',
    time: lambda value: f'{{"$time":"{value.isoformat()}"}}',
    timedelta: lambda value: f'{{"$timedelta":{value // MICROSECOND}}}',
}
_READERS: dict[str, Callable[[Any], object]] = {
    "$tuple": tuple,
    "$set": set,
    "$frozenset": frozenset,
    "$dict": dict,
    "$bytes": base64.b64decode,
    "$decimal": Decimal,
    "$uuid": UUID,
    "$datetime": datetime.fromisoformat,
    "$date": date.fromisoformat,
    "$time": time.fromisoformat,
    "$timedelta": lambda microseconds: microseconds * MICROSECOND,
}


def _write(value: Any, depth: int) -> str:
    """Only exact types are taken, since a subclass would not come back as itself."""
    kind = type(value)
    if kind in _WRITERS:
        return _WRITERS[kind](value)
    if depth == MAX_DEPTH:
        raise DataError(f"cannot store a value that holds itself, or is over {MAX_DEPTH} deep")
    if kind in (list, tuple, set, frozenset):
        items = [_write(item, depth + 1) for item in value]
        array = "[" + ",".join(items if kind in (list, tuple) else sorted(items)) + "]"
        return array if kind is list else f'{{"${kind.__name__}":{array}}}'
    if kind is dict or (isinstance(value, Mapping) and not isinstance(value, dict)):
        pairs = [(_write(key, depth + 1), _write(value[key], depth + 1)) for key in value]
        if all(key[0] == '"' and key[1] != "$" for key, _ in pairs):
            return "{" + ",".join(map(":".join, pairs)) + "}"
        return '{"$dict":[' + ",".join(f"[{key},{item}]" for key, item in pairs) + "]}"
    raise DataError(
        f"cannot store a value of the type {kind.__qualname__}",
        "convert it to None, bool, int, float, str, bytes, Decimal, UUID, datetime, date, time or "
        "timedelta, or to a plain list, tuple, set or dict of those",
    )


def _untag(members: dict[str, Any]) -> object:
    for name, member in members.items():
        return _READERS[name](member) if name.startswith("$") else members
    return members


_from_json = json.JSONDecoder(object_hook=_untag).raw_decode


def encode(value: object) -> bytes:
    return HEADER + _write(value, 0).encode(errors="surrogatepass")


def decode(stored: bytes) -> Any:
    if not stored.startswith(HEADER):
        raise DataError(
            f"the stored value {stored[:20]!r} is not in a format that this package knows",
            "a newer version or a C handler wrote it: use that again, or rebuild the table",
        )
    return _from_json(stored.decode(errors="surrogatepass"), len(HEADER))[0]
