"""Parses the notes of bpf/script_notes.h. A test compares the two."""

import re
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from tidprof.kernel.hashing import WORD_MASK
from tidprof.process.memory import Memory
from tidprof.profile.text import printable


class NoteKind(IntEnum):
    """`enum note_kind`, which says what each note means."""

    STATE = 0
    FRAME = 1
    SUSPENDED_FRAME = 2
    ENTRY = 3
    BROKEN = 4
    CODE = 5
    TEXT = 6
    END = 7
    OWN = 8


NOTE = struct.Struct("<QiHBB")
DETAILS = struct.Struct("<4Q")
TEXTS_PER_CODE = 3
_STATE, _FRAME, _SUSPENDED_FRAME, _ENTRY, _BROKEN, _CODE, _TEXT, _END, _ = map(int, NoteKind)
_ENCODINGS = {0: "utf-8", 1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
# That of a module of about 20,000 lines. Code beyond it has no line numbers.
_MAX_TABLE_BYTES = 1 << 19

# The kind of a note is its last byte.
KINDS = slice(NOTE.size - 1, None, NOTE.size)
_all_but_frames = re.compile(b"[^%c]" % _FRAME).finditer

# The key of a frame: its code's fingerprint, plus its place in that code.
Position = int
UNKNOWN_POSITION = 0


class Text(NamedTuple):
    """A string or a table, as far as BPF copied it."""

    # The start of it: a long one is cut.
    data: bytes
    size: int
    address: int
    # In bytes, or 0 for UTF-8.
    character_size: int

    def decode(self) -> str:
        """Printable. Empty if it was not a string, or was not in memory."""
        encoding = _ENCODINGS.get(self.character_size)
        decoded = self.data.decode(encoding, "backslashreplace") if encoding else ""
        if not decoded.strip("\0"):
            return ""
        return printable(decoded) + ("..." if self.size > len(self.data) else "")

    def up_to_zero(self) -> "Text":
        """For a string that ends in a zero byte."""
        data, zero, _ = self.data.partition(b"\0")
        return self._replace(data=data, size=len(data)) if zero else self

    def whole(self, memory: Memory) -> bytes:
        """The rest is read now, and counts only if the start is still what BPF saw."""
        if self.size > len(self.data):
            whole = memory.read(self.address, min(self.size, _MAX_TABLE_BYTES))
            if whole.startswith(self.data):
                return whole
        return self.data


class Description(NamedTuple):
    """What BPF tells once of each function. The runtime's header says what the parts are."""

    fingerprint: int
    first_line: int
    details: tuple[int, ...]
    texts: list[Text]


class Run(NamedTuple):
    """The frames, from the leaf, that one native call of the interpreter's loop is running."""

    # An address in that call's native frame, or 0 if none is known.
    anchor: int
    positions: list[Position]
    # Whether the last of them has yet to begin its bytecode.
    is_starting: bool = False


@dataclass(slots=True)
class State:
    """The thread's frames in one interpreter, from the leaf."""

    runs: list[Run]
    # Indices among all of its frames. Only CPython up to 3.10 has any.
    suspended: list[int]
    is_whole: bool = False
    # Another thread made it, and only its place on the stack says that it is this one's.
    is_borrowed: bool = False


def split_off_descriptions(notes: bytes) -> tuple[bytes, list[Description]]:
    """The notes that have one size, and the descriptions of code that were between them."""
    rest, codes = b"", list[Description]()
    while (index := notes[KINDS].find(_CODE)) >= 0:
        at = index * NOTE.size
        fingerprint, first_line, *_ = NOTE.unpack_from(notes, at)
        texts, end = _parse_texts(notes, at + NOTE.size + DETAILS.size)
        rest += notes[:at]
        if len(texts) < TEXTS_PER_CODE:
            return rest, codes
        details = DETAILS.unpack_from(notes, at + NOTE.size)
        codes.append(Description(fingerprint, first_line, details, texts))
        notes = notes[end:]
    return rest + notes[: len(notes) - len(notes) % NOTE.size], codes


def parse(notes: bytes) -> list[State]:
    """For what `split_off_descriptions` has left. An ordinary frame costs no Python code."""
    states: list[State] = []
    runs: list[Run] = []
    positions: list[Position] = []
    view = memoryview(notes)
    subjects, values = view.cast("Q")[::2].tolist(), view.cast("i")[2::4]
    after = last_frame = 0
    for found in _all_but_frames(notes[KINDS]):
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
    """The fingerprint and the place that make up one of the positions in those notes."""
    at = notes.find(position.to_bytes(8, "little"))
    if position == UNKNOWN_POSITION or at < 0 or at % NOTE.size:
        return 0, 0
    _, offset, *_ = NOTE.unpack_from(notes, at)
    return position - offset & WORD_MASK, offset


def _parse_texts(notes: bytes, at: int) -> tuple[list[Text], int]:
    texts: list[Text] = []
    while len(texts) < TEXTS_PER_CODE and at + NOTE.size <= len(notes):
        address, size, copied, character_size, kind = NOTE.unpack_from(notes, at)
        if kind != _TEXT:
            break
        at += NOTE.size
        texts.append(Text(notes[at : at + copied], size, address, character_size))
        at += copied + 7 & -8
    return texts, at
