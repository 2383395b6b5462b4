"""The Python functions that one process has been seen to run."""

from collections.abc import Callable
from typing import NamedTuple

from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import JIT_MODULE, CodeKind, Frame
from tidprof.runtimes.cpython.lines import Lines
from tidprof.runtimes.cpython.qualified_names import QualifiedNames
from tidprof.runtimes.reader import Host
from tidprof.runtimes.scripts.functions import GENERATION_BYTES, Functions
from tidprof.runtimes.scripts.notes import Description
from tidprof.support.bounded_cache import BoundedCache

UNKNOWN_FRAME = Frame("[unknown python]", CodeKind.INTERPRETED, JIT_MODULE, named=False)

# From 3.13 on, the interpreter pushes a frame of its own under each __init__ that it inlines.
# See _Py_InitCleanup in Python/specialize.c.
_SHIM = "__init__"


class _Function(NamedTuple):
    # With no line.
    frame: Frame
    first_line: int
    line_table: bytes
    has_whole_table: bool


class PythonFunctions(Functions[_Function]):
    """Makes functions of BPF's descriptions of code objects. A place is a byte of bytecode."""

    def __init__(
        self,
        host: Host,
        parse_lines: Callable[[bytes], Lines],
        qualified_names: QualifiedNames | None,
    ) -> None:
        super().__init__()
        self._memory = host.memory
        self._parse_lines, self._qualified_names = parse_lines, qualified_names
        self._lines = BoundedCache[bytes, Lines](GENERATION_BYTES // 4)

    def _function_from(self, description: Description) -> tuple[_Function, int]:
        _, first_line, (code, module, *_), (name_text, file_text, line_table) = description
        name, file = name_text.decode(), file_text.decode()
        if name and self._qualified_names is not None:
            name = self._qualified_names.find(name, first_line, code, module)
        frame = Frame(name, CodeKind.INTERPRETED, JIT_MODULE, file=file) if name else UNKNOWN_FRAME
        table = line_table.whole(self._memory)
        is_whole = len(table) == line_table.size
        return _Function(frame, max(first_line, 0), table, is_whole), len(table)

    def _frames_in(self, function: _Function, place: int) -> MachineFrame:
        frame, first_line, table, has_whole_table = function
        if not frame.named or frame.function == frame.file == _SHIM:
            return () if frame.named else (frame,)
        if (lines := self._lines.find(table)) is None:
            lines = self._lines.put(table, self._parse_lines(table), 4 * len(table) + 1)
        is_covered = has_whole_table or lines.is_before_last(place)
        both_lines = first_line, lines.at(place, first_line) if is_covered else 0
        return (tuple.__new__(Frame, (*frame[:5], *both_lines, *frame[7:])),)
