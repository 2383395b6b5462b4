"""Turns repeated values into positions in a table."""

from collections.abc import Hashable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)


class Numbering(dict[Key, int]):
    """Gives each distinct value a number.

    Looking up a new key gives it the next number. Iteration is in that order.
    """

    def __init__(self, first: int = 0) -> None:
        self._first = first

    def __missing__(self, key: Key) -> int:
        number = self[key] = self._first + len(self)
        return number
