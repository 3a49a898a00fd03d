"""A key's maps and lists, which are stored entry by entry and need not fit in memory."""

from collections.abc import Iterator, MutableMapping
from typing import Any

from pawl import _native
from pawl._stored import decode, encode


class Map(MutableMapping[Any, Any]):
    """Like a dict, in no useful order. An entry is a copy: after changing it, put it back."""

    def __init__(self, context: _native.Context, name: str) -> None:
        self._context = context
        self._name = name

    def __len__(self) -> int:
        return _native.map_size(self._context, self._name)

    def __getitem__(self, key: Any) -> Any:
        stored = _native.map_get(self._context, self._name, encode(key))
        if stored is None:
            raise KeyError(key)
        return decode(stored)

    def __setitem__(self, key: Any, value: Any) -> None:
        _native.map_put(self._context, self._name, encode(key), encode(value))

    def __delitem__(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        _native.map_put(self._context, self._name, encode(key), None)

    def __contains__(self, key: object) -> bool:
        return _native.map_get(self._context, self._name, encode(key)) is not None

    def __iter__(self) -> Iterator[Any]:
        key = None
        while (key := _native.map_next(self._context, self._name, key)) is not None:
            yield decode(key)

    def clear(self) -> None:
        _native.map_clear(self._context, self._name)


class List:
    """Like a deque that grows on the right and shrinks on the left. An item is a copy."""

    def __init__(self, context: _native.Context, name: str) -> None:
        self._context = context
        self._name = name

    def __len__(self) -> int:
        return _native.list_size(self._context, self._name)

    def __getitem__(self, index: int) -> Any:
        place = index + len(self) if index < 0 else index
        stored = _native.list_get(self._context, self._name, place)
        if stored is None:
            raise IndexError(f'the list "{self._name}" has no item {index}')
        return decode(stored)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def append(self, value: Any) -> None:
        _native.list_append(self._context, self._name, encode(value))

    def popleft(self) -> Any:
        first = self[0]
        _native.list_remove_first(self._context, self._name)
        return first

    def clear(self) -> None:
        _native.list_clear(self._context, self._name)
