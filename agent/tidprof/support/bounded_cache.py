"""The cache that keeps the agent's memory bounded, whatever a target does."""

from collections.abc import Hashable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class BoundedCache(dict[Key, Value]):
    """Keeps the entries that were used lately, in two generations of at most `limit` each.

    The dictionary itself is the newer generation, so that `get` is as fast as a plain one's and
    can be mapped over a stack's frames. `find` also looks in the older one, and renews what it
    finds there. An entry counts as 1 against the limit, unless it is given another size.
    """

    def __init__(self, limit: int) -> None:
        super().__init__()
        # How often the older generation has been dropped to make room.
        self.turns = 0
        self._limit = limit
        self._size = 0
        self._older: dict[Key, Value] = {}
        # Of the entries whose size is not 1.
        self._sizes: dict[Key, int] = {}
        self._older_sizes: dict[Key, int] = {}

    def find(self, key: Key) -> Value | None:
        value = self.get(key)
        if value is None and (value := self._older.pop(key, None)) is not None:
            self.put(key, value, self._older_sizes.pop(key, 1))
        return value

    def put(self, key: Key, value: Value, size: int = 1) -> Value:
        if self._size + size > self._limit:
            self._turn()
        self._size += size
        if size != 1:
            self._sizes[key] = size
        self[key] = value
        return value

    def clear(self) -> None:
        super().clear()
        self._size, self._older, self._sizes, self._older_sizes = 0, {}, {}, {}

    def _turn(self) -> None:
        entries, sizes = dict(self), self._sizes
        self.clear()
        self._older, self._older_sizes = entries, sizes
        self.turns += 1
