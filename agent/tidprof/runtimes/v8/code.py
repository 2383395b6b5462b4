"""Finds the compiled code at an address, and which source it stands for there."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tidprof.arch import new_frame_reader
from tidprof.profile.model import JIT_STUB_FRAME, REGULAR_EXPRESSION_FRAME, Frame, as_uncertain
from tidprof.runtimes.v8 import deoptimization
from tidprof.runtimes.v8.functions import JsFunction, JsFunctions
from tidprof.runtimes.v8.heap import BadObjectError, Heap, HeapObject
from tidprof.runtimes.v8.layout import WITNESS_MASK, Note
from tidprof.runtimes.v8.positions import (
    NO_OFFSETS,
    OffsetTable,
    parse_baseline_offsets,
    parse_inlinings,
    parse_positions,
    unpack_position,
)
from tidprof.support.bounded_cache import BoundedCache

_BASELINE, _MAGLEV = "baseline", "maglev"
# V8 numbers them in this order.
# See src/objects/code-kind.h.
_TIERS = dict(enumerate((_BASELINE, _MAGLEV, "turbofan")))
# Likewise REGEXP and JS_TO_WASM_FUNCTION.
_STAND_INS = {0: REGULAR_EXPRESSION_FRAME, 4: JIT_STUB_FRAME}
# kCodeAlignment, in src/common/globals.h.
_CODE_ALIGNMENT = 32
_PAGE_SIZE = 4096
# kPageSizeBits, in src/base/build_config.h.
_HEAP_PAGE_BITS = 18
# No code has a whole page of zeros in it, so the code that was there has gone.
_RELEASED_PAGE = bytes(_PAGE_SIZE)
# Four times the largest function of the TypeScript compiler.
_MAX_CODE_SIZE = 1 << 20
# V8 limits inlining by the size of bytecode, which allows a few hundred tiny functions.
_MAX_INLININGS = 2048
# Exports with the same signature share a wrapper.
_MAX_EXPORTS = 64
# Roughly what a piece of code, an inlining or a call takes in the agent, apart from tables.
_CODE_BYTES, _INLINING_BYTES, _CALL_BYTES = 700, 200, 100
# In a longer loop, the few instructions without a position take little of the time.
_LONGEST_LOOP = 1024
# In each generation. The TypeScript compiler's hot code takes about half as much.
_CODES_BYTES = 8 << 20
_BLOCK_BITS = 12
# Where the header points to its Code (src/objects/instruction-stream.h).
_STREAM_CODE = 8
# Where a SharedFunctionInfoWrapper points to it (src/objects/shared-function-info.tq).
_WRAPPED = 8


class NoCodeError(BadObjectError):
    """No header comes before the address. WebAssembly has none."""


class Calls(NamedTuple):
    """What stands in for source positions in code that has none."""

    # By the offset of a return address: where its translation starts.
    starts: dict[int, int]
    translations: bytes
    # By literal: each inlined function, and where its SharedFunctionInfo was.
    inlined: dict[int, tuple[JsFunction, int]]
    shared: int


@dataclass(slots=True)
class CompiledCode:
    """One piece of V8's generated code, with the tables that lead from it to its source."""

    start: int
    end: int
    # The bytes before `start`, by which to tell whether it is still there.
    header: bytes
    # None for a regular expression, a stub or a copy of the interpreter's trampoline.
    function: JsFunction | None = None
    tier: str = ""
    # To bytecode offsets in baseline code, and otherwise to packed positions.
    steps: OffsetTable = NO_OFFSETS
    # For each inlining: the packed position of its call, and the function.
    inlinings: Sequence[tuple[int, JsFunction]] = ()
    calls: Calls | None = None
    # For some kinds of code that have no function.
    stand_in: Frame | None = None
    # The keys of the modules' exports whose frames it has been seen to run in.
    exports: tuple[int, ...] = ()

    @property
    def is_baseline(self) -> bool:
        return self.tier == _BASELINE

    @property
    def has_unplaced_inlinings(self) -> bool:
        """Before node 26, Maglev inlines but records no positions."""
        return not self.steps.starts and bool(self.inlinings or (self.calls and self.calls.inlined))

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes in the agent."""
        size = _CODE_BYTES + self.steps.size + _INLINING_BYTES * len(self.inlinings)
        if self.calls is not None:
            size += len(self.calls.translations) + _CALL_BYTES * len(self.calls.starts)
        return size

    def frames_at(self, address: int) -> tuple[Frame, ...]:
        """From the leaf."""
        assert self.function is not None
        if self.has_unplaced_inlinings:
            return (as_uncertain(self.function.frame(self.tier)),)
        raw = self.steps.at(address - self.start)
        if raw is not None and self.is_baseline:
            raw = (self.function.positions or NO_OFFSETS).at(raw)
        position, frames = unpack_position(raw or 0), []
        # An inlining is always listed after the one that it is in, so this ends.
        limit = len(self.inlinings)
        while 0 <= position.inlining < limit:
            limit = position.inlining
            call, function = self.inlinings[limit]
            if not function.holds(position.offset):
                break  # the tables are not this code's any more
            frames.append(function.frame(self.tier, position.offset, inlined=True))
            position = unpack_position(call)
        if position.inlining >= 0:
            return (self.function.frame(self.tier),)
        return (*frames, self.function.frame(self.tier, position.offset))


class CodeIndex:
    """Finds the compiled code at an address, and keeps what it has read of it.

    V8 publishes no index of its code, but each piece has a header that can be checked.
    """

    def __init__(self, heap: Heap, functions: JsFunctions) -> None:
        self._heap = heap
        self._build = heap.build
        self._functions = functions
        # By the block of memory that they overlap. A block has only a few.
        self._codes = BoundedCache[int, list[CompiledCode]](_CODES_BYTES)
        # For this drain: the searches that failed, and how, and the code that was still there.
        self._failures: dict[tuple[int, ...], type[BadObjectError]] = {}
        self._checked: set[int] = set()
        # Likewise, by thread, the address of any one of V8's own maps.
        self._maps: dict[int, int] = {}

    def begin_drain(self) -> None:
        self._failures.clear()
        self._checked.clear()
        self._maps.clear()

    def find(self, address: int, thread: int, notes: list[Note]) -> CompiledCode:
        """JavaScript must be that of one of the notes. Raises BadObjectError."""
        block = address >> _BLOCK_BITS
        for code in self._codes.find(block) or ():
            is_candidate = code.start <= address < code.end and _is_of(code.function, notes)
            if is_candidate and self._is_there(code):
                return code
        search = address, *(note.function for note in notes)
        if failure := self._failures.get(search):
            raise failure
        try:
            code = self._read(address, thread, notes)
        except BadObjectError as error:
            self._failures[search] = type(error)
            raise
        self._remember(code)
        return code

    def find_in_frame(self, address: int, thread: int, note: Note) -> CompiledCode:
        """For code that has built the frame which the note is on. Raises BadObjectError."""
        code = self.find(address, thread, [note])
        # A stub says nothing of whose it is, and may lie where the function's freed code was.
        if code.stand_in and note.key not in code.exports:
            if not self._functions.is_export_of_module(thread, note):
                raise BadObjectError
            code.exports = (*code.exports[-_MAX_EXPORTS:], note.key)
        return code

    def _is_there(self, code: CompiledCode) -> bool:
        if code.start not in self._checked:
            header = self._heap.read(code.start - len(code.header), len(code.header))
            # Once the process has gone, what was last there is the best evidence left.
            if header not in (code.header, b""):
                return False
            self._checked.add(code.start)
        return True

    def _remember(self, code: CompiledCode) -> None:
        self._checked.add(code.start)
        blocks = range(code.start >> _BLOCK_BITS, (code.end - 1 >> _BLOCK_BITS) + 1)
        for block in blocks:
            before = self._codes.find(block) or ()
            others = [each for each in before if each.end <= code.start or each.start >= code.end]
            self._codes.put(block, [*others, code], code.size // len(blocks))

    def frames_at_leaf(self, code: CompiledCode, address: int) -> tuple[Frame, ...]:
        """The moves at the top of a loop have no position, and the one before is not the loop's."""
        frames, (starts, values) = code.frames_at(address), code.steps
        following = bisect_right(starts, address - code.start)
        if not code.inlinings or not 0 < following < len(starts):
            return frames
        inlinings = {unpack_position(raw).inlining for raw in values[following - 1 : following + 1]}
        if len(inlinings) == 1:
            return frames
        instructions = self._heap.read(address, min(code.end - address, _LONGEST_LOOP))
        if not instructions:
            return as_uncertain(frames[0]), *frames[1:]
        jumps = new_frame_reader().jumps(address, instructions)
        loop = next((range(to, at + 1) for at, to in jumps if to <= address), None)
        if loop is None or loop.start - code.start <= starts[following - 1]:
            return frames
        inside = starts[following : bisect_right(starts, loop.stop - 1 - code.start)]
        return _shared([code.frames_at(code.start + start) for start in inside] or [frames])

    def frames_in_call(self, code: CompiledCode, address: int, thread: int) -> tuple[Frame, ...]:
        """From the leaf, at the last byte of a call."""
        calls = code.calls
        if calls is None or (start := calls.starts.get(address + 1 - code.start)) is None:
            return code.frames_at(address)
        assert code.function is not None
        frames: list[Frame] = []
        for literal, offset in deoptimization.parse_translation(calls.translations, start):
            own = code.function, calls.shared
            function, shared = calls.inlined.get(literal, (None, 0)) if frames else own
            if function is None:
                return code.frames_at(address)
            offset = self._functions.offset_of_bytecode(thread, function, shared, offset)
            frames.append(function.frame(code.tier, offset, inlined=bool(frames)))
        return tuple(reversed(frames)) or code.frames_at(address)

    def _read(self, address: int, thread: int, notes: list[Note]) -> CompiledCode:
        heap, build = self._heap, self._build
        start, header = self._find_start(address, thread, notes[0])
        is_in_header = build.release.has_code_in_header
        pointer = int.from_bytes(header[_STREAM_CODE:][:8], "little")
        found = heap.load(start - len(header) + 1 if is_in_header else pointer, build.code_type)
        code = CompiledCode(start, start + found.u32(build.code_size), header)
        is_its_code = is_in_header or found.word(build.code_start) == start
        if not is_its_code or not address < code.end <= start + _MAX_CODE_SIZE:
            raise BadObjectError
        kind = found.u32(build.code_flags) & build.code_kind_mask
        code.stand_in = _STAND_INS.get(kind - build.release.regexp_kind)
        if tier := _TIERS.get(kind - build.baseline_kind):
            code.tier = tier
            read_rest = self._read_baseline if tier == _BASELINE else self._read_optimised
            read_rest(code, found, thread, notes)
        # A collection between those reads would have changed the pointers to the tables.
        if heap.read(found.address, build.code_start) != found.head[: build.code_start]:
            raise BadObjectError
        return code

    def _find_start(self, address: int, thread: int, note: Note) -> tuple[int, bytes]:
        """Go back to the nearest header. Returns where the code starts, and that header."""
        heap, header_size = self._heap, self._build.stream_header
        end = (address & -_CODE_ALIGNMENT) - header_size + 8
        # V8's own maps share a page, so few words qualify.
        if (some_map := self._maps.get(thread)) is None:
            some_map = self._maps[thread] = heap.load(note.shared, self._build.shared_type).word(0)
        high_bytes = some_map.to_bytes(8, "little")[3:]
        while address - end < _MAX_CODE_SIZE:
            first = end - 1 & -_PAGE_SIZE
            data = heap.read(first, end - first + header_size)
            if len(data) < end - first or data.startswith(_RELEASED_PAGE):
                break
            at = end - first
            while (at := data.rfind(high_bytes, 3, at) - 3) >= 0:
                start, header = first + at + header_size, data[at : at + header_size]
                word = int.from_bytes(header[:8], "little")
                is_near = not start % _CODE_ALIGNMENT and not (word ^ some_map) >> _HEAP_PAGE_BITS
                if is_near and self._is_stream_map(word):
                    return start, header
                at += 3 + len(high_bytes) - 1
            end = first
        raise NoCodeError

    def _is_stream_map(self, word: int) -> bool:
        try:
            return self._heap.type_of_map(word) == self._build.stream_type
        except BadObjectError:
            return False  # a constant in the code

    def _read_baseline(
        self, code: CompiledCode, found: HeapObject, thread: int, notes: list[Note]
    ) -> None:
        heap, functions = self._heap, self._functions
        note = next((n for n in notes if functions.has_baseline_code(thread, n, found)), None)
        if note is None:
            raise BadObjectError
        code.function = function = functions.sampled(thread, note)
        try:
            functions.positions(thread, function, note.shared)
        except BadObjectError:
            return  # V8 may put off making the table
        bytecodes = heap.bytecodes(functions.bytecode_behind(found.address + 1).address + 1)
        table = heap.byte_array(found.word(self._build.release.code_table))
        code.steps = parse_baseline_offsets(table, bytecodes, self._build.bytecode_sizes)

    def _read_optimised(
        self, code: CompiledCode, found: HeapObject, thread: int, notes: list[Note]
    ) -> None:
        heap, build, functions = self._heap, self._build, self._functions
        count = max(build.owner_index, build.literals_index, build.inlinings_index) + 1
        data = heap.elements(found.word(build.release.code_data), count)
        owner = heap.load(data[build.owner_index])
        shared = owner.address + 1 if owner.type == build.shared_type else owner.word(_WRAPPED)
        key = functions.key_at(thread, shared)
        note = next((note for note in notes if note.key == key), None)
        if note is None:
            raise BadObjectError
        note = note if note.shared == shared else note._replace(shared=shared)
        code.function = function = functions.sampled(thread, note)

        inlinings = parse_inlinings(heap.byte_array(data[build.inlinings_index]))
        indexes = {literal for _, literal in inlinings}
        if len(inlinings) > _MAX_INLININGS or min(indexes, default=0) < -1:
            raise BadObjectError
        literals = heap.elements(data[build.literals_index], max(indexes) + 1) if indexes else []
        places = [index for index in indexes if index >= 0]
        others = functions.all_at(thread, [literals[index] for index in places]) if places else []
        inlined = {-1: function, **dict(zip(places, others, strict=True))}
        table = heap.byte_array(found.word(build.release.code_table))
        if not table and code.tier == _MAGLEV and build.release.has_known_translations:
            by_literal = {index: (inlined[index], literals[index]) for index in places}
            code.calls = Calls(*self._read_translations(code, found), by_literal, shared)
        else:
            code.steps = parse_positions(table, build.release.position_flag_bits)
            code.inlinings = [(call, inlined[literal]) for call, literal in inlinings]

    def _read_translations(
        self, code: CompiledCode, found: HeapObject
    ) -> tuple[dict[int, int], bytes]:
        heap, build = self._heap, self._build
        data = heap.elements(found.word(build.release.code_data))
        starts = data[deoptimization.FIRST_EXIT_INDEX + 1 :: deoptimization.EXIT_LENGTH]
        # The safepoints are the first of the tables that follow the instructions.
        tables = heap.exactly(code.end, min(found.u32(build.code_size + 4), _MAX_CODE_SIZE))
        exits = deoptimization.parse_safepoints(tables).items()
        by_offset = {offset: starts[exit] >> 32 for offset, exit in exits if exit < len(starts)}
        return by_offset, heap.byte_array(data[deoptimization.TRANSLATIONS_INDEX])


def _shared(chains: list[tuple[Frame, ...]]) -> tuple[Frame, ...]:
    """The calls that all of these begin with. Each is from the leaf, and so is the result."""
    shared: list[Frame] = []
    for frames in zip(*map(reversed, chains), strict=False):
        if len({frame.identity for frame in frames}) > 1:
            break
        shared.append(frames[0])
        if len(set(frames)) > 1:
            shared[-1] = frames[0]._replace(line=0)
            break
    has_deeper = any(len(chain) > len(shared) for chain in chains)
    return shared[-1]._replace(is_uncertain=has_deeper), *reversed(shared[:-1])


def _is_of(function: JsFunction | None, notes: list[Note]) -> bool:
    return function is None or function.key in [note.function & ~WITNESS_MASK for note in notes]
