"""Names the functions of WebAssembly, and of asm.js, which V8 turns into WebAssembly.

Within one module, no address is ever used for a second piece of code. So what has been read stays
true for as long as BPF sees that module. The classes are in src/wasm/wasm-code-manager.h.
"""

import struct
from array import array
from bisect import bisect_right, insort
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from tidprof.arch import native
from tidprof.kernel.hashing import WORD_MASK, mix
from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import JIT_STUB_FRAME, Frame, as_uncertain, language_frame
from tidprof.profile.text import printable
from tidprof.runtimes.v8 import wasm_names
from tidprof.runtimes.v8.functions import JsFunctions
from tidprof.runtimes.v8.heap import BadObjectError, Heap, HeapObject
from tidprof.runtimes.v8.layout import HASHED_MODULE_BYTES, WITNESS_MASK, Note
from tidprof.runtimes.v8.positions import parse_positions, unpack_position
from tidprof.support.bounded_cache import BoundedCache

# src/wasm/wasm-tier.h
_TIERS = {1: "liftoff", 2: "turbofan"}
_FUNCTION_KIND = 0
_CODE_SIZE = 128
_CODE_START = 8
# A std::map of libstdc++ has its root here, and is followed by the vector of newer code.
_MAP_ROOT, _MAP_SIZE = 16, 48
# A node's two children, its key and its value.
_NODE = struct.Struct("<16x4Q")
_DEEPEST_MAP = 48
_PAIR = struct.Struct("<QQ")
# How much longer a pthread_mutex_t is than on x86-64.
_MUTEX_EXCESS = 0 if native.LINK is None else 8
# V8 sorts the newer code only when it has to look something up, and it may never have to.
_MAX_UNSORTED = 1 << 18
# Of positions and inlinings together. The largest functions of real modules have a tenth.
_MAX_TABLE_BYTES = 1 << 20
_MAX_NAME_BYTES = 1024
# Roughly what a module or a piece of code takes in the agent, apart from its tables.
_ENTRY_BYTES = 500
_MODULES_BYTES = 8 << 20
_start_of = attrgetter("start")


class Code(NamedTuple):
    """One tier of one function, or some other code of the module."""

    start: int
    end: int
    frame: Frame
    # Where it has inlined others: by an offset, the frames at the call there, from the leaf.
    call_offsets: "array[int] | None" = None
    calls: tuple[MachineFrame, ...] = ()


@dataclass(slots=True)
class Module:
    """What has been read of one NativeModule."""

    address: int
    file: str
    wire_bytes: int
    size: int
    name_places: "array[int]"
    # Sorted by start.
    codes: list[Code] = field(default_factory=list)
    # The last copy of its vector of newer code, and where each of those starts.
    unsorted: bytes = b""
    unsorted_starts: "array[int]" = field(default_factory=lambda: array("Q"))

    def code_at(self, address: int) -> Code | None:
        index = bisect_right(self.codes, address, key=_start_of)
        return self.codes[index - 1] if index and address < self.codes[index - 1].end else None


class WasmModules:
    """Finds the code at an address of a module that BPF has noted."""

    def __init__(self, heap: Heap, functions: JsFunctions) -> None:
        self._heap, self._functions = heap, functions
        self._release = heap.build.release.wasm
        self._owned_code = self._release.owned_code
        self._owned_code += _MUTEX_EXCESS * self._release.has_pthread_mutex
        self._modules = BoundedCache[int, Module](_MODULES_BYTES)
        # For this drain: each module and address that was searched for in vain.
        self._failures: set[tuple[int, int]] = set()

    def begin_drain(self) -> None:
        self._failures.clear()

    def frames_at(self, thread: int, note: Note, address: int, is_leaf: bool) -> MachineFrame:
        """From the leaf. Raises BadObjectError."""
        code = self._find(thread, note, address)
        if code.call_offsets is None:
            return (code.frame,)
        # Only calls and what may trap have a position.
        index = 0 if is_leaf else bisect_right(code.call_offsets, address - code.start)
        return code.calls[index - 1] if index else (as_uncertain(code.frame),)

    def start_of_function(self, thread: int, note: Note, address: int) -> int:
        """The address itself, if it is in no function that can be found."""
        try:
            code = self._find(thread, note, address)
        except BadObjectError:
            return address
        return code.start if code.frame.tier else address

    def _find(self, thread: int, note: Note, address: int) -> Code:
        module = self._modules.find(note.function)
        if module is not None and (code := module.code_at(address)):
            return code
        if (search := (note.function, address)) in self._failures:
            raise BadObjectError
        self._failures.add(search)
        _, wire_bytes, size = seen = self._witness(thread, note)
        if module is None:
            places = wasm_names.find_names(lambda at, n: self._heap.read(wire_bytes + at, n), size)
            module = Module(note.site - note.function & WORD_MASK, *seen, places)
        # It may be on its way from the vector to the map.
        found = self._sorted(module, address) or self._unsorted(module, address)
        code = self._read_code(module, found or self._sorted(module, address))
        if not code.start <= address < code.end or self._witness(thread, note) != seen:
            raise BadObjectError
        insort(module.codes, code, key=_start_of)
        held = 4 * len(module.name_places) + 2 * len(module.unsorted)
        self._modules.put(note.function, module, held + _ENTRY_BYTES * (len(module.codes) + 1))
        return code

    def _witness(self, thread: int, note: Note) -> tuple[str, int, int]:
        """Its file, and the address and size of its bytes, if it is still the module noted."""
        heap, address = self._heap, note.site - note.function & WORD_MASK
        script_id, file = self._functions.script_file(note.shared)
        vector = heap.word_at(address + self._release.wire_bytes)
        start, size = _PAIR.unpack(heap.exactly(vector, _PAIR.size))
        end = heap.exactly(start + size - HASHED_MODULE_BYTES, HASHED_MODULE_BYTES)
        key, witness = mix(thread, script_id, address), mix(size, *memoryview(end).cast("Q"))
        if note.function != key & ~WITNESS_MASK | witness & WITNESS_MASK:
            raise BadObjectError
        return file, start, size

    def _sorted(self, module: Module, address: int) -> bytes:
        """The WasmCode that holds an address, if it is in the map."""
        node, found = self._heap.word_at(module.address + self._owned_code + _MAP_ROOT), 0
        for _ in range(_DEEPEST_MAP):
            if not node:
                break
            left, right, start, code = _NODE.unpack(self._heap.exactly(node, _NODE.size))
            node, found = (right, code) if start <= address else (left, found)
        return self._holding(found, address)

    def _unsorted(self, module: Module, address: int) -> bytes:
        """Likewise for the vector, which only grows until all of it goes to the map."""
        heap = self._heap
        vector = heap.exactly(module.address + self._owned_code + _MAP_SIZE, _PAIR.size)
        first, last = _PAIR.unpack(vector)
        if not 0 <= last - first <= 8 * _MAX_UNSORTED or (last - first) % 8:
            raise BadObjectError
        listed, starts = heap.exactly(first, last - first), module.unsorted_starts
        if not listed.startswith(module.unsorted):
            del starts[:]
        pointers = memoryview(listed).cast("Q").tolist()
        fields = [pointer + _CODE_START for pointer in pointers[len(starts) :]]
        starts.frombytes(b"".join(heap.gather(fields, 8)))
        module.unsorted = listed[: 8 * len(starts)]
        nearest = max(filter(address.__ge__, starts), default=None)
        return b"" if nearest is None else self._holding(pointers[starts.index(nearest)], address)

    def _holding(self, pointer: int, address: int) -> bytes:
        code = HeapObject(pointer, 0, self._heap.read(pointer, _CODE_SIZE) if pointer else b"")
        size = code.u32(self._release.code_tables + 8)
        return code.head if 0 <= address - code.word(_CODE_START) < size else b""

    def _read_code(self, module: Module, data: bytes) -> Code:
        release, code = self._release, HeapObject(0, 0, data)
        if len(data) < _CODE_SIZE or code.word(0) != module.address:
            raise BadObjectError
        tables, size, *sizes = struct.unpack_from("<Q4I", data, release.code_tables)
        start, (relocations, positions, inlinings) = code.word(_CODE_START), sizes
        flags = data[release.code_flags]
        if flags & (1 << release.kind_bits) - 1 != _FUNCTION_KIND:
            return Code(start, start + size, JIT_STUB_FRAME)
        tier = _TIERS.get(flags >> release.kind_bits & 3, "wasm")
        frame = self._frame(module, code.u32(release.code_index), tier, inlined=False)
        if not (release.inlining_format and inlinings):
            return Code(start, start + size, frame)
        if positions + inlinings > _MAX_TABLE_BYTES:
            return Code(start, start + size, frame, array("q"))
        tables += code.u32(release.code_index - 4) + relocations
        both = self._heap.exactly(tables, positions + inlinings)
        calls = self._read_calls(module, frame, both[:positions], both[positions:])
        return Code(start, start + size, frame, *calls)

    def _read_calls(
        self, module: Module, own: Frame, positions: bytes, inlinings: bytes
    ) -> tuple["array[int]", tuple[MachineFrame, ...]]:
        if len(inlinings) % struct.calcsize(self._release.inlining_format):
            raise BadObjectError
        chains: dict[int, MachineFrame] = {-1: (own,)}
        listed = struct.iter_unpack(self._release.inlining_format, inlinings)
        starts, packed = parse_positions(positions, self._heap.build.release.position_flag_bits)
        try:
            # An inlining is always listed after the one that it is in.
            for number, (index, call) in enumerate(listed):
                callers = chains[unpack_position(call).inlining]
                chains[number] = self._frame(module, index, own.tier, inlined=True), *callers
            return starts, tuple(chains[unpack_position(each).inlining] for each in packed)
        except KeyError:
            raise BadObjectError from None

    def _frame(self, module: Module, index: int, tier: str, inlined: bool) -> Frame:
        name = b""
        if 0 <= index < len(module.name_places) and (place := module.name_places[index]):
            size = min(module.size - place, _MAX_NAME_BYTES)
            name = wasm_names.name_in(self._heap.exactly(module.wire_bytes + place, size))
        function = printable(name.decode(errors="backslashreplace")) or f"wasm-function[{index}]"
        return language_frame(function, module.file, 0, 0, tier, inlined)
