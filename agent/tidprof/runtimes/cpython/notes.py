"""Parses what bpf/cpython.h saw of one sample."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from tidprof.runtimes.cpython.layout import NoteKind

NOTE = struct.Struct("<QiHBB")
ORIGIN = struct.Struct("<QQ")
_STATE, _FRAME, _SUSPENDED_FRAME, _ENTRY, _BROKEN, _CODE, _TEXT, _END = map(int, NoteKind)
_TEXTS_PER_CODE = 3

# The fingerprint of a frame's code, and how many bytes into its bytecode it is.
Position = tuple[int, int]
UNKNOWN_POSITION = 0, 0


class Text(NamedTuple):
    # The start of it: a long one is cut.
    data: bytes
    size: int
    address: int
    character_size: int


class Code(NamedTuple):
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


@dataclass(slots=True)
class State:
    """The thread's frames in one interpreter, from the leaf."""

    runs: list[Run]
    # Indices among all of its frames. Only 3.10 has any.
    suspended: list[int]
    is_whole: bool = False
    # Another thread made it, and only its place on the stack says that it is this one's.
    is_borrowed: bool = False


def parse(notes: bytes) -> tuple[list[State], list[Code]]:
    states: list[State] = []
    codes: list[Code] = []
    runs: list[Run] = []
    positions: list[Position] = []
    at, last, unpack = 0, len(notes) - NOTE.size, NOTE.unpack_from
    while at <= last:
        subject, value, _, _, kind = unpack(notes, at)
        at += NOTE.size
        if kind == _FRAME:
            positions.append((subject, value))
        elif kind == _ENTRY:
            runs.append(Run(subject, positions))
            positions = []
        elif kind == _CODE:
            texts, end = _parse_texts(notes, at + ORIGIN.size)
            if len(texts) < _TEXTS_PER_CODE:
                break
            address, module = ORIGIN.unpack_from(notes, at)
            codes.append(Code(subject, value, address, module, *texts))
            at = end
        elif kind == _STATE:
            runs, positions = [], []
            states.append(State(runs, [], is_borrowed=bool(value)))
        elif kind == _SUSPENDED_FRAME and states:
            states[-1].suspended.append(sum(len(run.positions) for run in runs) + len(positions))
            positions.append((subject, value))
        elif kind == _END and states:
            states[-1].is_whole = True
        elif kind == _BROKEN:
            positions = []
    if positions:
        runs.append(Run(0, positions))
    return states, codes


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
