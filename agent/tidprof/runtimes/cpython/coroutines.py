"""Reads the frames of a suspended coroutine, and of those that it awaits. CPython 3.11 and later.

The layouts are those of Include/cpython/genobject.h and Include/internal/pycore_frame.h, which from
3.14 on are in Include/internal/pycore_interpframe_structs.h.
"""

from functools import cache

from tidprof.profile.model import INTERPRETED_TIER, Frame, language_frame
from tidprof.profile.text import printable
from tidprof.runtimes.cpython.builds import Build
from tidprof.runtimes.cpython.lines import Lines, parse_locations, parse_nothing
from tidprof.runtimes.cpython.objects import Objects

_WITH_FRAMES = ("coroutine", "generator", "async_generator")
# Each of these has what it stands for as its first member.
_WRAPPERS = (
    *("async_generator_asend", "async_generator_athrow"),
    *("coroutine_wrapper", "anext_awaitable"),
)
# From the end of the object's header to its frame, and from there back to the frame's state.
_FRAME, _FRAME_IN_3_11, _STATE = 56, 64, -5
# From the frame's instruction pointer: the height of its stack, and up to 3.13 the stack's start.
_STACK_TOP, _LOCALS = 8, 16
# PyFrameState, by the first version that has these values: not running, and also in an await.
_STATES = {11: ((-2, -1), (-1,)), 13: ((-3, -2, -1), (-1,)), 15: ((0, 1, 2, 3), (2, 3))}
# Up to 3.12 only the argument of the next instruction, a RESUME, tells an await from a yield.
_AFTER_YIELD_FROM = 2
_TAG_BITS = 3
_MAX_DEPTH = 1024


class Coroutines:
    """Every method may raise UnreadableNameError."""

    def __init__(self, objects: Objects, build: Build) -> None:
        self._objects, self._minor, self._offsets = objects, build.minor, build.offsets
        self._header = build.offsets["object_size"]
        self._frame = self._header + (_FRAME_IN_3_11 if build.minor == 11 else _FRAME)
        self._resting, self._awaiting = _STATES[max(v for v in _STATES if v <= build.minor)]
        self._parse_lines = parse_locations if build.is_known else parse_nothing
        self._code_at = cache(self._read_code)

    def frames(self, awaitable: int) -> list[Frame] | None:
        """From the outermost. None if it is running, or has ended."""
        objects, frames = self._objects, list[Frame]()
        for _ in range(_MAX_DEPTH):
            kind = objects.type_name(awaitable) if awaitable else ""
            if kind in _WRAPPERS:
                awaitable = objects.word(awaitable + self._header)
            elif kind in _WITH_FRAMES:
                frame = awaitable + self._frame
                state = int.from_bytes(objects.read(frame + _STATE, 1), signed=True)
                if state not in self._resting:
                    return None
                frames.append(self._describe(frame))
                awaitable = self._awaited_by(frame) if state in self._awaiting else 0
            else:
                break
        return frames

    def _describe(self, frame: int) -> Frame:
        objects, offsets = self._objects, self._offsets
        code = objects.word(frame + offsets["frame_code"]) & ~_TAG_BITS
        name, file, first_line, lines = self._code_at(code)
        start = code + offsets["code_bytecode"]
        if copies := offsets.get("code_bytecode_copies"):
            index = objects.number(frame + offsets["frame_bytecode_index"], 4)
            start = objects.word(objects.word(code + copies) + 8 * (1 + index))
        line = lines.at(objects.word(frame + offsets["frame_instruction"]) - start, first_line)
        return language_frame(name, file, first_line, line, INTERPRETED_TIER, False)

    def _read_code(self, code: int) -> tuple[str, str, int, Lines]:
        objects, offsets = self._objects, self._offsets
        name, file = (
            printable(objects.string(objects.word(code + offsets[member])))
            for member in ("code_name", "code_file")
        )
        table = objects.byte_string(objects.word(code + offsets["code_line_table"]))
        first_line = objects.number(code + offsets["code_first_line"], 4)
        return name, file, first_line, self._parse_lines(table)

    def _awaited_by(self, frame: int) -> int:
        """It is on top of the frame's stack, and from 3.15 on just below that."""
        objects, instruction = self._objects, frame + self._offsets["frame_instruction"]
        if self._minor >= 14:
            top = objects.word(instruction + _STACK_TOP)
            return objects.word(top - (16 if self._minor >= 15 else 8)) & ~_TAG_BITS
        if (
            self._minor <= 12
            and objects.number(objects.word(instruction) + 3, 1) < _AFTER_YIELD_FROM
        ):
            return 0
        height = objects.number(instruction + _STACK_TOP, 4)
        return objects.word(instruction + _LOCALS + 8 * (height - 1))
