"""Parses what bpf/runtimes/cpython.h saw of one sample."""

import re
import struct
from dataclasses import dataclass
from typing import NamedTuple

from tidprof.kernel.hashing import WORD_MASK
from tidprof.runtimes.cpython.layout import NoteKind

NOTE = struct.Struct("<QiHBB")
ORIGIN = struct.Struct("<QQ")
_STATE, _FRAME, _SUSPENDED_FRAME, _ENTRY, _BROKEN, _CODE, _TEXT, _END = map(int, NoteKind)
_TEXTS_PER_CODE = 3

# The kind of a note is its last byte.
_KINDS = slice(NOTE.size - 1, None, NOTE.size)
_all_but_frames = re.compile(b"[^%c]" % _FRAME).finditer

# The key of a frame: its code's fingerprint, plus how many bytes into the bytecode it is.
Position = int
UNKNOWN_POSITION = 0


class Text(NamedTuple):
    """A string or a line table, as far as BPF copied it."""

    # The start of it: a long one is cut.
    data: bytes
    size: int
    address: int
    character_size: int


class Code(NamedTuple):
    """BPF's description of a code object."""

    fingerprint: int
    first_line: int
    address: int
    # Only for 3.10.
    globals: int
    name: Text
    file: Text
    line_table: Text


class Run(NamedTuple):
    """The frames, from the leaf, that one native call of the interpreter's loop is running."""

    # An address in that call's native frame, or 0 if the notes end before it.
    anchor: int
    positions: list[Position]
    # Whether the last of them has yet to begin its bytecode.
    is_starting: bool = False


@dataclass(slots=True)
class State:
    """The thread's frames in one interpreter, from the leaf."""

    runs: list[Run]
    # Indices among all of its frames. Only 3.10 has any.
    suspended: list[int]
    is_whole: bool = False
    # Another thread made it, and only its place on the stack says that it is this one's.
    is_borrowed: bool = False


def split_off_codes(notes: bytes) -> tuple[bytes, list[Code]]:
    """The notes that have one size, and the descriptions of code that were between them."""
    rest, codes = b"", list[Code]()
    while (index := notes[_KINDS].find(_CODE)) >= 0:
        at = index * NOTE.size
        fingerprint, first_line, *_ = NOTE.unpack_from(notes, at)
        texts, end = _parse_texts(notes, at + NOTE.size + ORIGIN.size)
        rest += notes[:at]
        if len(texts) < _TEXTS_PER_CODE:
            return rest, codes
        address, module = ORIGIN.unpack_from(notes, at + NOTE.size)
        codes.append(Code(fingerprint, first_line, address, module, *texts))
        notes = notes[end:]
    return rest + notes[: len(notes) - len(notes) % NOTE.size], codes


def parse(notes: bytes) -> list[State]:
    """For notes that `split_off_codes` has left. No Python code runs for an ordinary frame."""
    states: list[State] = []
    runs: list[Run] = []
    positions: list[Position] = []
    view = memoryview(notes)
    subjects, values = view.cast("Q")[::2].tolist(), view.cast("i")[2::4]
    after = last_frame = 0
    for found in _all_but_frames(notes[_KINDS]):
        index, kind = found.start(), found[0][0]
        if index > after:
            positions += subjects[after:index]
            last_frame = index - 1
        after = index + 1
        if kind == _ENTRY:
            runs.append(Run(subjects[index], positions, bool(positions) and values[last_frame] < 0))
            positions = []
        elif kind == _STATE:
            runs, positions = [], []
            states.append(State(runs, [], is_borrowed=bool(values[index])))
        elif kind == _SUSPENDED_FRAME and states:
            states[-1].suspended.append(sum(len(run.positions) for run in runs) + len(positions))
            positions.append(subjects[index])
        elif kind == _END and states:
            states[-1].is_whole = True
        elif kind == _BROKEN:
            positions = []
    if positions := positions + subjects[after:]:
        runs.append(Run(0, positions))
    return states


def split_position(notes: bytes, position: Position) -> tuple[int, int]:
    """The fingerprint and the offset that make up one of the positions in those notes."""
    at = notes.find(position.to_bytes(8, "little"))
    if position == UNKNOWN_POSITION or at < 0 or at % NOTE.size:
        return 0, 0
    _, offset, *_ = NOTE.unpack_from(notes, at)
    return position - offset & WORD_MASK, offset


def _parse_texts(notes: bytes, at: int) -> tuple[list[Text], int]:
    texts: list[Text] = []
    while len(texts) < _TEXTS_PER_CODE and at + NOTE.size <= len(notes):
        address, size, copied, character_size, kind = NOTE.unpack_from(notes, at)
        if kind != _TEXT:
            break
        at += NOTE.size
        texts.append(Text(notes[at : at + copied], size, address, character_size))
        at += copied + 7 & -8
    return texts, at
