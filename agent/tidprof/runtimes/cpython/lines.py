"""Decodes a code object's line table."""

import functools
import re
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import accumulate, starmap
from typing import NamedTuple

# From 3.11 on, only the first byte of an entry has its top bit set. It holds a form and a length.
# Forms 13 and 14 go on with the change of line as a varint; all else in an entry is columns.
# A table may be cut anywhere, so one of those forms with half a varint must not match.
# Objects/locations.md describes this format, and Objects/lnotab_notes.txt the earlier ones.
_ENTRY = re.compile(rb"[\x80-\xe7\xf8-\xff]|[\xe8-\xf7][\x40-\x7f]{0,5}[\x00-\x3f]")
_FIRST_ONE_LINE_FORM, _LAST_ONE_LINE_FORM, _NO_LINE_FORM = 10, 12, 15
_NO_LINE_3_10 = -128
_CODE_UNIT = 2
_ALL_THE_REST = 1 << 30


class _Step(NamedTuple):
    size: int
    line_change: int
    has_line: bool


class Lines(NamedTuple):
    """Runs of bytecode: the offset at which each ends, and its line."""

    ends: "array[int]"
    changes: "array[int]"
    has_line: bytes

    def is_before_last(self, offset: int) -> bool:
        return len(self.ends) > 1 and offset < self.ends[-2]

    def at(self, offset: int, first_line: int) -> int:
        """0 for code that has no line, or that the table does not cover."""
        if offset < 0:
            return first_line  # the frame has yet to start
        index = bisect_right(self.ends, offset)
        if index == len(self.ends) or not self.has_line[index]:
            return 0
        line = first_line + self.changes[index]
        return line if 0 < line < 1 << 31 else 0


def parser_for(minor: int) -> Callable[[bytes], Lines]:
    return parse_locations if minor > 10 else parse_line_pairs if minor == 10 else parse_line_starts


def parse_nothing(_table: bytes) -> Lines:
    """For a version whose format is not known."""
    return _add_up(())


def parse_locations(table: bytes) -> Lines:
    """The format of 3.11 and later."""
    return _add_up(map(_location_step, _ENTRY.findall(table)))


def parse_line_pairs(table: bytes) -> Lines:
    """The format of 3.10."""
    changes = array("b", table[1::2])
    return _add_up(starmap(_pair_step, zip(table[::2], changes, strict=False)))


def parse_line_starts(table: bytes) -> Lines:
    """The format up to 3.9, where a pair's change of line holds for the code after that pair's.

    So the last line has no end, and is wrong for a table that was cut short.
    """
    sizes, changes = [*table[: len(table) & -2 : 2], _ALL_THE_REST], [0, *array("b", table[1::2])]
    return _add_up(_Step(size, change, True) for size, change in zip(sizes, changes, strict=True))


@functools.lru_cache(maxsize=4096)
def _location_step(entry: bytes) -> _Step:
    form, change = entry[0] >> 3 & 15, 0
    if _FIRST_ONE_LINE_FORM <= form <= _LAST_ONE_LINE_FORM:
        change = form - _FIRST_ONE_LINE_FORM
    elif varint := sum((byte & 63) << 6 * place for place, byte in enumerate(entry[1:])):
        change = -(varint >> 1) if varint & 1 else varint >> 1
    return _Step(((entry[0] & 7) + 1) * _CODE_UNIT, change, form != _NO_LINE_FORM)


def _pair_step(size: int, change: int) -> _Step:
    return _Step(size, 0, False) if change == _NO_LINE_3_10 else _Step(size, change, True)


def _add_up(steps: Iterable[_Step]) -> Lines:
    sizes, changes, has_line = list(zip(*steps, strict=True)) or ((), (), ())
    return Lines(array("I", accumulate(sizes)), array("q", accumulate(changes)), bytes(has_line))
