"""The Python functions that one process has been seen to run."""

from typing import NamedTuple

from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import JIT_MODULE, CodeKind, Frame
from tidprof.profile.text import printable
from tidprof.runtimes.cpython.lines import Lines, parse_line_pairs, parse_locations
from tidprof.runtimes.cpython.notes import Code, Text
from tidprof.runtimes.cpython.qualified_names import QualifiedNames
from tidprof.runtimes.reader import Host
from tidprof.support.bounded_cache import BoundedCache

UNKNOWN_FRAME = Frame("[unknown python]", CodeKind.INTERPRETED, JIT_MODULE, named=False)

# That of a module of about 20,000 lines. Code beyond it has no line numbers.
_MAX_TABLE_BYTES = 1 << 19
# Thousands of functions. The cache keeps two generations of this size.
_GENERATION_BYTES = 6 << 20
_FUNCTION_BYTES = 600
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
# From 3.13 on, the interpreter pushes a frame of its own under each __init__ that it inlines.
# See _Py_InitCleanup in Python/specialize.c.
_SHIM = "__init__"


class _Function(NamedTuple):
    # With no line.
    frame: Frame
    first_line: int
    line_table: bytes


class Functions:
    """Keeps what BPF has described, by fingerprint, and makes a frame of a place in one."""

    def __init__(self, host: Host, is_3_10: bool) -> None:
        self._memory = host.memory
        self._parse_lines = parse_line_pairs if is_3_10 else parse_locations
        self._qualified_names = QualifiedNames(host) if is_3_10 else None
        self._known = BoundedCache[int, _Function](_GENERATION_BYTES)
        self._lines = BoundedCache[int, Lines](_GENERATION_BYTES // 4)

    @property
    def turns(self) -> int:
        """Each time this rises, the functions that are not described again will be forgotten."""
        return self._known.turns

    def learn(self, code: Code) -> None:
        if self._known.find(code.fingerprint):
            return
        name, file = _decode(code.name), _decode(code.file)
        if name and self._qualified_names is not None:
            name = self._qualified_names.find(name, code.first_line, code.address, code.globals)
        frame = Frame(name, CodeKind.INTERPRETED, JIT_MODULE, file=file) if name else UNKNOWN_FRAME
        table = self._whole(code.line_table)
        function = _Function(frame, max(code.first_line, 0), table)
        self._known.put(code.fingerprint, function, _FUNCTION_BYTES + len(table))

    def frames_at(self, fingerprint: int, offset: int) -> MachineFrame | None:
        """None if its description has not come. Empty for a frame that is not the program's."""
        function = self._known.find(fingerprint)
        if function is None:
            return None
        frame, first_line, table = function
        if not frame.named or frame.function == frame.file == _SHIM:
            return () if frame.named else (frame,)
        if (lines := self._lines.find(fingerprint)) is None:
            lines = self._lines.put(fingerprint, self._parse_lines(table), 4 * len(table) + 1)
        place = first_line, lines.at(offset, first_line)
        return (tuple.__new__(Frame, (*frame[:5], *place, *frame[7:])),)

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
