"""The functions of JavaScript and WebAssembly that one process has been seen to run."""

import struct
from typing import NamedTuple

from tidprof.kernel.hashing import mix
from tidprof.process.memory import Memory
from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import INTERPRETED_TIER, Frame, language_frame
from tidprof.runtimes.scripts.functions import GENERATION_BYTES, Functions
from tidprof.runtimes.scripts.notes import Description, Text
from tidprof.runtimes.spidermonkey.lines import Lines, parse_lines
from tidprof.runtimes.spidermonkey.releases import Release
from tidprof.runtimes.spidermonkey.spelling import ANONYMOUS, TOP_LEVEL
from tidprof.support.bounded_cache import BoundedCache

NO_PLACE = -1
# These are as in bpf/runtimes/spidermonkey_scripts.h, which names their sources.
_SCRIPT = struct.Struct("<8xQQQQ8xI20xQ")
_FUNCTION_SCRIPT, _FUNCTION_ATOM, _VALUE_PAYLOAD = 40, 48, (1 << 47) - 1
_STRING, _STRING_INLINE = struct.Struct("<IIQ"), 1 << 6
_SOURCE_ID, _SCRIPT_DATA, _BYTECODE_START = 4, 8, 33
_MAX_TEXT_BYTES = 511


class Function(NamedTuple):
    """A script, or a function of WebAssembly."""

    name: str
    file: str
    first_line: int
    # The rest is for scripts alone.
    script: int = 0
    source_notes: bytes = b""
    has_all_notes: bool = False


class Script(NamedTuple):
    """A BaseScript as it is now."""

    address: int
    fingerprint: int
    jit_script: int
    function: int
    source: int
    first_line: int
    bytecode: int


class JsFunctions(Functions[Function]):
    """Makes functions of BPF's descriptions. It reads those that Ion has inlined by itself."""

    def __init__(self, memory: Memory, release: Release) -> None:
        super().__init__()
        self._memory, self._release = memory, release
        self._lines = BoundedCache[bytes, Lines](GENERATION_BYTES // 4)

    def frame(self, function: Function, tier: str, offset: int, inlined: bool = False) -> Frame:
        """`offset` is in its bytecode, or NO_PLACE."""
        name, file, first_line, _, notes, has_all_notes = function
        line = 0
        if offset >= 0:
            if (lines := self._lines.find(notes)) is None:
                lines = parse_lines(notes, self._release.major, has_all_notes)
                self._lines.put(notes, lines, 4 * len(notes) + 1)
            line = lines.at(offset, first_line)
        return language_frame(name, file, first_line, line, tier, inlined)

    def read_script(self, address: int) -> Script | None:
        data = self._memory.read(address, _SCRIPT.size)
        if len(data) < _SCRIPT.size:
            return None
        jit_script, function, source_object, extent, line, shared = _SCRIPT.unpack(data)
        if function and self.script_of(function) != address:
            return None
        source = self._memory.word(source_object + self._release.source_object_source)
        fingerprint = mix(address, extent, self._memory.word(source + _SOURCE_ID) & 0xFFFFFFFF)
        bytecode = self._memory.word(shared + _SCRIPT_DATA) + _BYTECODE_START
        return Script(address, fingerprint, jit_script, function, source, line, bytecode)

    def script_of(self, function: int) -> int:
        """`function` may be a boxed value."""
        return self._memory.word((function & _VALUE_PAYLOAD) + _FUNCTION_SCRIPT)

    def function_of(self, script: Script) -> Function | None:
        """Only for a script that cannot have been freed, since BPF is no witness of it."""
        if self.find(script.fingerprint) is None:
            memory, details = self._memory, (script.address, script.function)
            box = memory.word(script.source + self._release.source_file)
            notes_end, code_size = divmod(memory.word(script.bytecode - _BYTECODE_START), 1 << 32)[
                ::-1
            ]
            texts = [
                self._atom(memory.word(script.function + _FUNCTION_ATOM) & _VALUE_PAYLOAD),
                self._text(memory.word(box), memory.word(box + 8)),
                self._text(script.bytecode + code_size, notes_end - code_size - _BYTECODE_START),
            ]
            self.learn(Description(script.fingerprint, script.first_line, details, texts))
        return self.find(script.fingerprint)

    def _function_from(self, description: Description) -> tuple[Function, int]:
        _, first_line, (address, function, *_), (name, file, notes) = description
        file_name = file.up_to_zero().decode()
        if not notes.address:
            return Function(
                name.up_to_zero().decode() or f"wasm-function[{address}]", file_name, 0
            ), 0
        table = notes.whole(self._memory)
        title = name.decode() or (ANONYMOUS if function else TOP_LEVEL)
        is_whole = len(table) == notes.size
        return Function(title, file_name, max(first_line, 0), address, table, is_whole), len(table)

    def _frames_in(self, function: Function, place: int) -> MachineFrame:
        return (self.frame(function, INTERPRETED_TIER, place),)

    def _atom(self, address: int) -> Text:
        header = self._memory.read(address, _STRING.size).ljust(_STRING.size, b"\0")
        flags, length, characters = _STRING.unpack(header)
        width = 2 - (flags >> self._release.string_latin1_shift & 1)
        return self._text(
            address + 8 if flags & _STRING_INLINE else characters, length * width, width
        )

    def _text(self, address: int, size: int, character_size: int = 0) -> Text:
        data = self._memory.read(address, min(size, _MAX_TEXT_BYTES))
        return Text(data, size, address, character_size)
