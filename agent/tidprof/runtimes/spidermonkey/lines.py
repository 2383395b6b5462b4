"""Decodes a script's source notes, which give the line of each bytecode; frontend/SourceNotes.h."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple


class NoteTypes(NamedTuple):
    """What the types of note do in some releases."""

    # By type, how many operands follow.
    operands: tuple[int, ...]
    next_line: tuple[int, ...]
    set_line: tuple[int, ...]
    terminator: int


_WITH_COLUMNS = NoteTypes((1, 0, 1, 1, 2, 0, 0, 0), (1, 2), (3, 4), terminator=0x80)
_BEFORE_128 = NoteTypes((0, 0, 1, 0, 1, 0, 0, 0), (3,), (4,), terminator=0)
# In a note, this bit makes it a longer distance; in an operand, four bytes.
_LONG = 0x80


class Lines(NamedTuple):
    """From each offset in the bytecode on, how many lines into the script it is."""

    starts: "array[int]"
    lines: "array[int]"
    # Where the notes were cut short, nothing is known beyond this offset.
    end: int

    def at(self, offset: int, first_line: int) -> int:
        line = first_line + self.lines[bisect_right(self.starts, offset) - 1]
        return line if 0 <= offset < self.end and line < 1 << 31 else 0


def parse_lines(notes: bytes, major: int, is_whole: bool) -> Lines:
    types, stream = _WITH_COLUMNS if major >= 128 else _BEFORE_128, iter(notes)
    starts, lines, offset = array("I", [0]), array("I", [0]), 0
    for note in stream:
        if note == types.terminator:
            break
        if note & _LONG:
            offset += note - _LONG
            continue
        kind, offset = note >> 4, offset + (note & 15)
        operands = [_operand(stream) for _ in range(types.operands[kind])]
        if kind in types.next_line or kind in types.set_line:
            starts.append(offset)
            lines.append(operands[0] if kind in types.set_line else lines[-1] + 1)
    return Lines(starts, lines, 1 << 31 if is_whole else offset)


def _operand(stream: Iterator[int]) -> int:
    first = next(stream, 0)
    if not first & _LONG:
        return first
    return int.from_bytes([first - _LONG, *(next(stream, 0) for _ in range(3))])
