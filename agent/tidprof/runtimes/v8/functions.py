"""Names JavaScript functions, and checks that each is still the one that was sampled."""

import struct
from array import array
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tidprof.kernel.hashing import mix
from tidprof.profile.model import Frame, language_frame
from tidprof.profile.text import printable
from tidprof.runtimes.v8 import layout
from tidprof.runtimes.v8.heap import BadObjectError, Heap, HeapObject
from tidprof.runtimes.v8.positions import (
    OffsetTable,
    find_line_starts,
    parse_positions,
    unpack_position,
)
from tidprof.support.bounded_cache import BoundedCache

ANONYMOUS = "(anonymous)"

# A script's name may be a whole data: URL.
_MAX_NAME_CHARACTERS = 1024
# Several times the largest bundles. The TypeScript compiler has 9 million, in 200,000 lines.
_MAX_SOURCE_CHARACTERS = 1 << 26
_MAX_LINES = 1 << 21
# Roughly what a function or a script takes in the agent, apart from its tables and names.
_ENTRY_BYTES = 400
# In each generation. The TypeScript compiler takes under half as much.
_FUNCTIONS_BYTES = _SCRIPTS_BYTES = 6 << 20
# function_data and InterpreterData, both in src/objects/shared-function-info.tq.
_SHARED_DATA = 8
_INTERPRETER_DATA_BYTECODE = 8


class Script(NamedTuple):
    """A script's name, and where its lines start."""

    file: str
    first_line: int
    line_starts: "array[int] | None"

    def line_at(self, offset: int) -> int:
        if self.line_starts is None:
            return 0
        return max(self.first_line + bisect_right(self.line_starts, offset), 0)


@dataclass(slots=True)
class JsFunction:
    """A JavaScript function's name, and its place in its script."""

    key: int
    name: str
    script: Script
    # Its extent in the script, in characters.
    start: int
    end: int
    start_line: int
    # From bytecode offsets; read when first needed.
    positions: OffsetTable | None = None

    def holds(self, offset: int) -> bool:
        return self.start <= offset <= self.end

    def frame(self, tier: str, offset: int = -1, inlined: bool = False) -> Frame:
        line = self.script.line_at(offset) if self.start <= offset <= self.end else 0
        return language_frame(self.name, self.script.file, self.start_line, line, tier, inlined)


class _Found(NamedTuple):
    key: int
    shared: HeapObject
    script_key: int
    script: HeapObject
    source: HeapObject


class JsFunctions:
    """Reads the functions that BPF has noted, and keeps them by their keys.

    Keys are as in bpf/runtimes/v8.h. Every method may raise BadObjectError.
    """

    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self._build = heap.build
        self._functions = BoundedCache[int, JsFunction](_FUNCTIONS_BYTES)
        self._scripts = BoundedCache[int, Script](_SCRIPTS_BYTES)
        # For this drain: the notes whose function was not at its address, and by the thread and
        # the address of a script, its key.
        self._failures: set[tuple[int, int, int]] = set()
        self._script_keys: dict[tuple[int, int], int] = {}
        # Of a SharedFunctionInfo: its map, its script, and its number in that script.
        self._shared_fields = _fields_at(self._build.shared_script, self._build.shared_literal_id)

    def begin_drain(self) -> None:
        self._failures.clear()
        self._script_keys.clear()

    def sampled(self, thread: int, note: layout.Note) -> JsFunction:
        function = self._functions.find(note.key)
        if function is not None:
            return function
        search = thread, note.shared, note.function
        if search in self._failures:
            raise BadObjectError
        try:
            found = self._find(thread, note.shared, note.key)
            return self._describe(thread, found, note.function & layout.WITNESS_MASK)
        except BadObjectError:
            self._failures.add(search)
            raise

    def is_export_of_module(self, thread: int, note: layout.Note) -> bool:
        """Whether it is what JavaScript calls to enter WebAssembly or asm.js."""
        data = self._find(thread, note.shared, note.key).shared.word(_SHARED_DATA)
        return self._heap.load(data).type in self._build.wasm_export_types

    def script_file(self, pointer: int) -> tuple[int, str]:
        """A script's id and its name."""
        heap, build = self._heap, self._build
        script = heap.load(pointer, build.script_type)
        name = script.word(build.script_name)
        file = printable(self._name(heap.load(name) if name & 1 else None))
        if heap.load(pointer, build.script_type).word(build.script_name) != name:
            raise BadObjectError
        return script.word(build.script_id), file

    def key_at(self, thread: int, shared: int) -> int:
        return self._keys_at(thread, [shared])[0]

    def all_at(self, thread: int, pointers: list[int]) -> list[JsFunction]:
        """For functions that compiled code refers to, and so keeps alive."""
        return [
            self._functions.find(key) or self._describe(thread, self._find(thread, pointer), None)
            for key, pointer in zip(self._keys_at(thread, pointers), pointers, strict=True)
        ]

    def _keys_at(self, thread: int, pointers: list[int]) -> list[int]:
        """All in one read, where their scripts have been met in this drain."""
        keys, heap = [], self._heap
        for pointer, head in zip(pointers, heap.heads(pointers), strict=True):
            map_word, script, literal_id = self._shared_fields(head)
            script_key = self._script_keys.get((thread, script))
            if script_key and heap.known_type(map_word) == self._build.shared_type:
                keys.append(mix(script_key, literal_id) & ~layout.WITNESS_MASK)
            else:
                keys.append(self._find(thread, pointer).key)
        return keys

    def positions(self, thread: int, function: JsFunction, shared: int) -> OffsetTable:
        if function.positions is None:
            data = self._find(thread, shared, function.key).shared.word(_SHARED_DATA)
            pointer = self.bytecode_behind(data).word(self._build.release.bytecode_positions)
            table = self._heap.byte_array(pointer)
            function.positions = parse_positions(table, self._build.release.position_flag_bits)
            self._functions.put(function.key, function, _ENTRY_BYTES + function.positions.size)
        return function.positions

    def offset_of_bytecode(self, thread: int, function: JsFunction, shared: int, at: int) -> int:
        """Its place in the script, or -1. This does not raise."""
        try:
            return unpack_position(self.positions(thread, function, shared).at(at) or 0).offset
        except BadObjectError:
            return -1  # V8 may put off making the table

    def bytecode_behind(self, pointer: int) -> HeapObject:
        """Bytecode may be behind baseline code, a function's own trampoline, or both."""
        heap, build = self._heap, self._build
        found = heap.load(pointer)
        if found.type == build.code_type:
            found = heap.load(found.word(build.release.code_data))
        if found.type == build.interpreter_data_type:
            found = heap.load(found.word(_INTERPRETER_DATA_BYTECODE))
        if found.type != build.bytecode_type:
            raise BadObjectError
        return found

    def has_baseline_code(self, thread: int, note: layout.Note, code: HeapObject) -> bool:
        """Baseline code does not say whose it is, but a function says which is its own."""
        found = self._find(thread, note.shared, note.key)
        return found.shared.word(_SHARED_DATA) == code.address + 1

    def _find(self, thread: int, pointer: int, expected_key: int | None = None) -> _Found:
        heap, build = self._heap, self._build
        shared = heap.load(pointer, build.shared_type)
        script = heap.load(shared.word(build.shared_script))
        if script.type != build.script_type and build.release.debug_info_script:
            script = heap.load(script.word(build.release.debug_info_script))
        if script.type != build.script_type:
            raise BadObjectError
        source = heap.load(script.word(build.script_source))
        script_key = mix(thread, script.word(build.script_id), source.u32(build.string_length))
        key = mix(script_key, shared.u32(build.shared_literal_id)) & ~layout.WITNESS_MASK
        if expected_key not in (None, key):
            raise BadObjectError
        self._script_keys[thread, shared.word(build.shared_script)] = script_key
        return _Found(key, shared, script_key, script, source)

    def _describe(self, thread: int, found: _Found, witness: int | None) -> JsFunction:
        build = self._build
        if found.shared.u32(build.shared_literal_id):
            name, start, end = self._read_scope(found.shared, witness)
        else:  # the top level of a script or module
            name, start, end = "", 0, found.source.u32(build.string_length)
        script = self._scripts.find(found.script_key) or self._read_script(found)
        # All of that took several reads, between which a collection may have moved things.
        again = self._find(thread, found.shared.address + 1, found.key)
        before, after = (
            (f.shared.word(build.shared_scope), f.script.word(build.script_name), f.source.address)
            for f in (found, again)
        )
        if before != after:
            raise BadObjectError
        if found.script_key not in self._scripts:
            size = _ENTRY_BYTES + len(script.file) + 4 * len(script.line_starts or ())
            self._scripts.put(found.script_key, script, size)
        function = JsFunction(
            found.key, printable(name) or ANONYMOUS, script, start, end, script.line_at(start)
        )
        return self._functions.put(found.key, function, _ENTRY_BYTES + len(name))

    def _read_scope(self, shared: HeapObject, witness: int | None) -> tuple[str, int, int]:
        """The function's name and extent, which lie after a varying number of other fields."""
        heap, build = self._heap, self._build
        scope = heap.load(shared.word(build.shared_scope), build.scope_type)
        flags, count = scope.u32(build.release.scope_flags), scope.smi(build.scope_local_count)
        skipped = count + (count if count < layout.MAX_LISTED_LOCALS else 1)
        has_name = bool(flags & layout.SCOPE_HAS_NAME)
        has_inferred_name = bool(flags & layout.SCOPE_HAS_INFERRED_NAME)
        extent_at = 16 * has_name + 8 * has_inferred_name
        address = scope.address + build.scope_locals + 8 * skipped
        size = extent_at + (0 if build.release.has_extent_first else 16)
        rest = HeapObject(address, scope.type, heap.exactly(address, size))

        # A function with no name has the integer 0 in its place.
        own = heap.load(rest.word(0)) if has_name and rest.word(0) else None
        inferred = heap.load(rest.word(16 * has_name)) if has_inferred_name else None
        seen = mix(
            own.word(build.string_length - 4) if own else 0,
            inferred.u32(build.string_length) if inferred else 0,
        )
        if witness not in (None, seen & layout.WITNESS_MASK):
            raise BadObjectError
        name = self._name(own) or self._name(inferred)
        if heap.exactly(address, size) != rest.head:
            raise BadObjectError
        if build.release.has_extent_first:
            return name, scope.smi(build.scope_locals - 16), scope.smi(build.scope_locals - 8)
        return name, rest.smi(extent_at), rest.smi(extent_at + 8)

    def _read_script(self, found: _Found) -> Script:
        heap, build = self._heap, self._build
        pointer = found.script.word(build.script_name)
        file = printable(self._name(heap.load(pointer) if pointer & 1 else None))
        line_starts = None
        if found.source.u32(build.string_length) <= _MAX_SOURCE_CHARACTERS:
            pieces = heap.pieces(found.source, _MAX_SOURCE_CHARACTERS)
            line_starts = find_line_starts(pieces, _MAX_LINES)
        return Script(file, found.script.smi(build.script_line_offset) + 1, line_starts)

    def _name(self, found: HeapObject | None) -> str:
        if found is None or not self._heap.is_string(found):
            return ""
        return self._heap.text(found, _MAX_NAME_CHARACTERS)


def _fields_at(script: int, literal_id: int) -> Callable[[bytes], tuple[int, ...]]:
    return struct.Struct(f"<Q{script - 8}xQ{literal_id - script - 8}xI").unpack_from
