"""Converts between SQL's values, as PostgreSQL prints and reads them, and Python's."""

import json
import math
import numbers
import re
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

Parser = Callable[[str], Any]

MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_INTERVAL = re.compile(r"(?:([-+]?\d+) days? ?)?(?:([-+]?)(\d+):(\d\d):(\d\d)(?:\.(\d+))?)?")


def _parse_interval(text: str) -> timedelta:
    if not (match := _INTERVAL.fullmatch(text)):
        raise ValueError("a timedelta has no months")
    days, sign, hours, minutes, seconds, fraction = match.groups("0")
    clock = timedelta(
        hours=int(hours),
        minutes=int(minutes),
        seconds=int(seconds),
        microseconds=int(fraction.ljust(6, "0")),
    )
    return timedelta(int(days)) + (-clock if sign == "-" else clock)


def _or_text(parser: Parser) -> Parser:
    """What Python's type cannot hold, such as infinity, stays text, which loses nothing."""

    def parse(text: str) -> object:
        try:
            return parser(text)
        except (ValueError, OverflowError):
            return text

    return parse


_PARSERS: dict[str, Parser] = {
    "boolean": "t".__eq__,
    "smallint": int,
    "integer": int,
    "bigint": int,
    "real": float,
    "double precision": float,
    "numeric": Decimal,
    "bytea": lambda text: bytes.fromhex(text[2:]),
    "uuid": UUID,
    "date": _or_text(date.fromisoformat),
    "timestamp without time zone": _or_text(datetime.fromisoformat),
    "timestamp with time zone": _or_text(datetime.fromisoformat),
    "interval": _or_text(_parse_interval),
    "jsonb": json.loads,
}


def parser_for(sql_type: str) -> Parser:
    return _PARSERS.get(sql_type, str)


def from_json(sql_type: str, member: Any) -> Any:
    """A column's value in a row that Pawl wrote as JSON, read with `parse_float=Decimal`."""
    if member is None or sql_type == "boolean":
        return member
    return parser_for(sql_type)(to_json(member) if sql_type == "jsonb" else member)


def to_text(value: object) -> str:
    match value:
        case bool():
            return "true" if value else "false"
        case datetime():
            # A timestamp without time zone would ignore the offset.
            return (value if value.utcoffset() is None else value.astimezone(UTC)).isoformat()
        case date():
            return value.isoformat()
        case timedelta():
            seconds = Decimal(f"{abs(value).seconds}.{abs(value).microseconds:06}")
            sign = "-" if value < timedelta() else "+"
            return f"{sign}{abs(value).days} days {sign}{seconds} seconds"
        case bytes() | bytearray() | memoryview():
            return "\\x" + value.hex()
        case str():
            return str.__str__(value)
        case numbers.Integral():
            return str(int(value))
        case numbers.Real():
            return str(Decimal(repr(float(value))))
        case Decimal() | UUID():
            return str(value)
    raise TypeError(f"no column takes a value of the type {type(value).__qualname__}")


def to_json(value: object) -> str:
    """Unlike json.dumps, it keeps a Decimal's digits, and gives other SQL values as strings."""
    match value:
        case None:
            return "null"
        case Mapping():
            members = (f"{_quote(name)}:{to_json(each)}" for name, each in value.items())
            return "{" + ",".join(members) + "}"
        case list() | tuple():
            return "[" + ",".join(map(to_json, value)) + "]"
        case numbers.Integral():
            return to_text(value)
        case Decimal() if value.is_finite():
            return to_text(value)
        case numbers.Real() if math.isfinite(value):
            return to_text(value)
    return _quote(value)


def _quote(value: object) -> str:
    return json.dumps(to_text(value))


def literal(value: object) -> str:
    """The value as SQL, for a query. Whatever it holds, it stays one value."""
    if value is None:
        return "NULL"
    text = to_json(value) if isinstance(value, Mapping | list) else to_text(value)
    if isinstance(value, numbers.Real | Decimal) and to_json(value) == text:
        return f"({text})"
    return "'" + text.replace("'", "''") + "'"


def time_of(time_us: int) -> datetime:
    """Beyond the years that a datetime has, its first or last moment."""
    try:
        return _EPOCH + time_us * MICROSECOND
    except OverflowError:
        return (datetime.min if time_us < 0 else datetime.max).replace(tzinfo=UTC)


def microseconds_of(moment: date) -> int:
    """A date is its midnight, and a time without a zone is in UTC."""
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    if moment.utcoffset() is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // MICROSECOND
