"""The Python functions that one process has been seen to run."""

from collections.abc import Iterable

from tidprof.profile.model import JIT_MODULE, CodeKind, Frame
from tidprof.profile.text import printable
from tidprof.runtimes.cpython.lines import Lines, parse_line_pairs, parse_locations
from tidprof.runtimes.cpython.notes import Code, Position, Text
from tidprof.runtimes.cpython.qualified_names import QualifiedNames
from tidprof.runtimes.reader import Host

UNKNOWN_FRAME = Frame("[unknown python]", CodeKind.INTERPRETED, JIT_MODULE, named=False)

# That of a module of about 20,000 lines. Code beyond it has no line numbers.
_MAX_TABLE_BYTES = 1 << 19
# Two generations are kept, of thousands of functions each. A function that is used moves to the
# newer one. If it was dropped, the kernel describes it again within a second.
_GENERATION_BYTES = 6 << 20
_FUNCTION_BYTES, _FRAME_BYTES, _RUN_BYTES = 700, 250, 13
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
# From 3.13 on, the interpreter pushes a frame of its own under each __init__ that it inlines.
_SHIM = "__init__"


class _Function:
    __slots__ = ("first_line", "frame", "frames", "lines", "size")

    def __init__(self, frame: Frame, first_line: int, lines: Lines) -> None:
        self.frame = frame
        self.first_line = first_line
        self.lines = lines
        self.frames: dict[int, Frame] = {}
        self.size = _FUNCTION_BYTES + _RUN_BYTES * len(lines.ends)


class Functions:
    def __init__(self, host: Host, is_3_10: bool) -> None:
        self._memory = host.memory
        self._parse_lines = parse_line_pairs if is_3_10 else parse_locations
        self._qualified_names = QualifiedNames(host) if is_3_10 else None
        self._recent: dict[int, _Function] = {}
        self._older: dict[int, _Function] = {}
        self._recent_bytes = 0
        self._gives_start_lines = True
        # How many frames were of code whose description has not come.
        self.strangers = 0

    def omit_start_lines(self) -> None:
        """A perf map has none, and a function must be the same one whichever names it."""
        if self._gives_start_lines:
            self._gives_start_lines = False
            for function in (*self._recent.values(), *self._older.values()):
                function.frames.clear()

    def learn(self, code: Code) -> None:
        if code.fingerprint in self._recent or self._renew(code.fingerprint):
            return
        name, file = _decode(code.name), _decode(code.file)
        if name and self._qualified_names is not None:
            name = self._qualified_names.find(name, code.first_line, code.address, code.globals)
        frame = Frame(name, CodeKind.INTERPRETED, JIT_MODULE, file=file)
        lines = self._parse_lines(self._whole(code.line_table))
        function = _Function(frame if name else UNKNOWN_FRAME, max(code.first_line, 0), lines)
        self._recent[code.fingerprint] = function
        self._grow(function.size)

    def frames_at(self, positions: Iterable[Position]) -> list[Frame]:
        frames = []
        for fingerprint, offset in positions:
            function = self._recent.get(fingerprint) or self._renew(fingerprint)
            if function is None:
                frames.append(UNKNOWN_FRAME)
                self.strangers += 1
            elif frame := function.frames.get(offset) or self._new_frame(function, offset):
                frames.append(frame)
        return frames

    def _renew(self, fingerprint: int) -> _Function | None:
        if function := self._older.pop(fingerprint, None):
            self._recent[fingerprint] = function
            self._grow(function.size)
        return function

    def _new_frame(self, function: _Function, offset: int) -> Frame | None:
        frame = function.frame
        if frame.function == frame.file == _SHIM:
            return None
        if frame.named:
            frame = frame._replace(
                start_line=function.first_line if self._gives_start_lines else 0,
                line=function.lines.at(offset, function.first_line),
            )
        function.frames[offset] = frame
        function.size += _FRAME_BYTES
        self._grow(_FRAME_BYTES)
        return frame

    def _grow(self, size: int) -> None:
        self._recent_bytes += size
        if self._recent_bytes > _GENERATION_BYTES:
            self._older, self._recent, self._recent_bytes = self._recent, {}, 0

    def _whole(self, table: Text) -> bytes:
        """The rest is read now, and counts only if the table is still the one that BPF saw."""
        if table.size > len(table.data):
            whole = self._memory.read(table.address, min(table.size, _MAX_TABLE_BYTES))
            if whole.startswith(table.data):
                return whole
        return table.data


def _decode(text: Text) -> str:
    """Empty if it was not a string, or was not in memory."""
    encoding = _ENCODINGS.get(text.character_size)
    if encoding is None:
        return ""
    decoded = text.data.decode(encoding, "backslashreplace")
    if not decoded.strip("\0"):
        return ""
    return printable(decoded) + ("..." if text.size > len(text.data) else "")
