"""A bounded cache of answers about code, which forgets them when that code is replaced."""

from collections import defaultdict
from collections.abc import Iterable

from tidprof.support.bounded_cache import BoundedCache, Value

# Answers are forgotten by whole blocks of this many bits of address.
_BLOCK_BITS = 10


class AddressCache(BoundedCache[int, Value]):
    """Ties each entry to the address of the code that it is about, whatever its key."""

    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        self._keys_by_block: defaultdict[int, list[int]] = defaultdict(list)

    def recall(self, key: int, address: int) -> Value | None:
        """As `find`, for an entry that is tied to an address."""
        value = self.get(key)
        if value is None and (value := self._older.pop(key, None)) is not None:
            self.remember(key, address, value)
        return value

    def remember(self, key: int, address: int, value: Value) -> Value:
        self.put(key, value)
        self._keys_by_block[address >> _BLOCK_BITS].append(key)
        return value

    def forget(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Drop every answer about the code in these ranges, and perhaps some others."""
        by_block = self._keys_by_block
        for start, end in ranges:
            self._older.clear()
            blocks = range(start >> _BLOCK_BITS, (end - 1 >> _BLOCK_BITS) + 1)
            fewer = blocks if blocks.stop - blocks.start < len(by_block) else list(by_block)
            for block in filter(blocks.__contains__, fewer):
                for key in by_block.pop(block, ()):
                    self.pop(key, None)
                    self._size -= 1

    def clear(self) -> None:
        super().clear()
        self._keys_by_block.clear()
