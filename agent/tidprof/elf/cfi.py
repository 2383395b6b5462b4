"""Finds the call-frame rows for an address, decoding each function when it is first asked for."""

from abc import ABC, abstractmethod
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from tidprof.elf.byte_reader import BytesReader
from tidprof.elf.cfi_entries import FrameSection
from tidprof.elf.corrected_rules import corrected
from tidprof.elf.cursor import DwarfError
from tidprof.elf.rules import Row
from tidprof.support.bounded_cache import BoundedCache

# About 1 MB for each file and generation, and enough for the hot code of a large one.
MAX_CACHED_ROWS = 1 << 13

_row_start = itemgetter(0)


class FunctionRules(NamedTuple):
    """One function's addresses, and its unwind rules."""

    start: int
    end: int
    rows: list[Row]


_UNUSABLE = FunctionRules(0, 0, [])


def ignore_corruption() -> None:
    """For callers that do not count bad entries."""


class RowIndex(ABC):
    """Finds the unwind rules for an address, and keeps those that it has decoded.

    Functions in address order. Nothing raises; a bad entry calls `on_corrupt`.

    Function `i` starts at `base + starts[i]`.
    """

    def __init__(self, starts: Sequence[int], base: int, on_corrupt: Callable[[], None]) -> None:
        self._starts = starts
        self._base = base
        self._on_corrupt = on_corrupt
        self._cache = BoundedCache[int, FunctionRules](MAX_CACHED_ROWS)

    def row_at(self, address: int) -> Row | None:
        function = self.function_at(address)
        if function is None:
            return None
        position = bisect_right(function.rows, address, key=_row_start)
        row = function.rows[position - 1] if position else None
        return row if row and address < row.end else None

    def function_at(self, address: int) -> FunctionRules | None:
        position = bisect_right(self._starts, address - self._base)
        function = self._function(position - 1) if position else _UNUSABLE
        return function if function.start <= address < function.end else None

    def next_function_start(self, address: int) -> int | None:
        position = bisect_right(self._starts, address - self._base)
        return self._base + self._starts[position] if position < len(self._starts) else None

    def rows_between(self, start: int, end: int) -> list[Row]:
        if start >= end:
            return []
        return [
            row
            for function in self._functions(start, end)
            for row in function.rows
            if row.start < end and row.end > start
        ]

    def _functions(self, start: int, end: int) -> Iterator[FunctionRules]:
        first = max(bisect_right(self._starts, start - self._base) - 1, 0)
        covered = 0
        for position in range(first, bisect_right(self._starts, end - 1 - self._base)):
            function = self._function(position)
            if function.rows and function.start >= covered:  # a corrupt index is out of order
                covered = function.end
                yield function

    def _function(self, position: int) -> FunctionRules:
        function = self._cache.find(position)
        if function is None:
            try:
                function = self._decode(position)
            except DwarfError:
                self._on_corrupt()
                function = _UNUSABLE
            self._cache.put(position, function, len(function.rows) + 1)
        return function

    @abstractmethod
    def _decode(self, position: int) -> FunctionRules:
        """Raises DwarfError."""


class FrameIndex(RowIndex):
    """A section's functions. The FDE of function `i` is at `offsets[i]` in the section."""

    def __init__(
        self,
        section: FrameSection,
        starts: Sequence[int],
        offsets: Sequence[int],
        base: int,
        on_corrupt: Callable[[], None],
    ) -> None:
        super().__init__(starts, base, on_corrupt)
        self._section = section
        self._offsets = offsets

    def _decode(self, position: int) -> FunctionRules:
        fde = self._section.fde_at(self._offsets[position])
        if fde is None:
            return _UNUSABLE
        if fde.start != self._base + self._starts[position]:
            raise DwarfError("the index and the entry disagree")
        if position + 1 < len(self._starts):
            following = self._base + self._starts[position + 1]
            if fde.start <= following < fde.end:
                fde = fde._replace(end=following)
        return FunctionRules(fde.start, fde.end, corrected(fde.decode()))


def scan_section(
    section: FrameSection, on_corrupt: Callable[[], None]
) -> tuple[Sequence[int], Sequence[int]]:
    """Return the sorted starts of a section's functions, and the offsets of their FDEs."""
    found = []
    for offset in section.offsets():
        try:
            if fde := section.fde_at(offset):
                found.append((fde.start, offset))
        except DwarfError:
            on_corrupt()
    found.sort()
    return array("Q", [entry[0] for entry in found]), array("Q", [entry[1] for entry in found])


class JitFrameIndex(FrameIndex):
    """A whole small .eh_frame that lives at `address`, such as a JIT publishes."""

    def __init__(
        self, data: bytes, address: int, on_corrupt: Callable[[], None] = ignore_corruption
    ) -> None:
        section = FrameSection(BytesReader(data).read, address)
        super().__init__(section, *scan_section(section, on_corrupt), 0, on_corrupt)

    def ranges(self) -> list[tuple[int, int]]:
        """Return the start and end of each usable function, in order."""
        return [(function.start, function.end) for function in self._functions(0, 1 << 64)]
