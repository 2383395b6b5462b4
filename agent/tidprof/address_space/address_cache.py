"""Remembers an answer for each address, until the code there is replaced."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from typing import TypeVar

# A large program has tens of thousands of hot addresses. Past this, start again.
_MAX_ADDRESSES = 65536
Answer = TypeVar("Answer")


class AddressCache(dict[int, Answer]):
    """A plain dictionary to look things up in, which is what each frame of each sample does."""

    def __init__(self) -> None:
        super().__init__()
        self._generated: list[int] = []

    def remember(self, address: int, answer: Answer, is_generated: bool) -> Answer:
        if len(self) >= _MAX_ADDRESSES:
            self.clear()
        if is_generated and address not in self:
            insort(self._generated, address)
        self[address] = answer
        return answer

    def forget(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Drop the answers about generated code in these ranges."""
        for start, end in ranges:
            span = slice(bisect_left(self._generated, start), bisect_left(self._generated, end))
            for address in self._generated[span]:
                del self[address]
            del self._generated[span]

    def clear(self) -> None:
        super().clear()
        self._generated.clear()
