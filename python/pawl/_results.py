"""The rows of a query."""

from __future__ import annotations

import functools
import importlib
import operator
from collections.abc import Iterator
from typing import Any, ClassVar

from pawl import _native
from pawl._values import parser_for

# Pandas's types that keep NULL apart. A numeric stays a Decimal.
_PANDAS_TYPES = {
    "boolean": "boolean",
    "smallint": "Int64",
    "integer": "Int64",
    "bigint": "Int64",
    "real": "float64",
    "double precision": "float64",
}


class Record(tuple[Any, ...]):
    """A tuple whose values also have their columns' names: `row.total` or `row["total"]`."""

    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]] = ()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self._fields:
                raise KeyError(key)
            key = self._fields.index(key)
        return super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is no column {name!r}; the columns are {list(self._fields)}")

    def __repr__(self) -> str:
        named = zip(self._fields, self, strict=True)
        return f"Record({', '.join(f'{name}={value!r}' for name, value in named)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _record_of, (self._fields, tuple(self))

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))


@functools.lru_cache(maxsize=64)
def _record_type(names: tuple[str, ...]) -> type[Record]:
    """Properties, so that a column such as `count` hides the tuple's method."""
    getters = {
        name: property(operator.itemgetter(names.index(name)))
        for name in names
        if not name.startswith("__") and name != "_asdict"
    }
    return type("Record", (Record,), {**getters, "__slots__": (), "_fields": names})


def _record_of(names: tuple[str, ...], values: tuple[Any, ...]) -> Record:
    return _record_type(names)(values)


class Result(list[Record]):
    """A query's rows. `columns` has their names, and `types` PostgreSQL's names for their types."""

    def __init__(self, result: _native.Result) -> None:
        super().__init__(records_of(result))
        described = _native.result_columns(result)
        self.columns = [name for name, _ in described]
        self.types = [sql_type for _, sql_type in described]

    def to_pandas(self) -> Any:
        """A DataFrame. This alone needs pandas."""
        try:
            pandas = importlib.import_module("pandas")
        except ImportError as error:
            raise ImportError("to_pandas needs pandas: pip install pandas") from error
        series = (
            pandas.Series([row[number] for row in self], dtype=_PANDAS_TYPES.get(sql_type))
            for number, sql_type in enumerate(self.types)
        )
        return pandas.DataFrame(dict(enumerate(series))).set_axis(self.columns, axis="columns")


def records_of(result: _native.Result) -> Iterator[Record]:
    described = _native.result_columns(result)
    record = _record_type(tuple(name for name, _ in described))
    parsers = [parser_for(sql_type) for _, sql_type in described]
    has_more = True
    while has_more:
        count, texts, has_more = _native.result_fetch(result)
        columns = [
            [None if text is None else parse(text) for text in texts[number :: len(parsers)]]
            for number, parse in enumerate(parsers)
        ]
        yield from map(record, zip(*columns, strict=True) if columns else [()] * count)
