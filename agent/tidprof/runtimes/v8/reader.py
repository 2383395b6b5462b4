"""Puts JavaScript functions in the place of the frames that run them."""

import struct
from itertools import chain
from typing import NamedTuple

from tidprof.kernel.abi import RuntimeKind
from tidprof.kernel.hashing import mix
from tidprof.profile.model import JIT_MODULE, UNKNOWN_JIT_FRAME, CodeKind, Frame
from tidprof.runtimes.reader import Capture, Host, Reader, ThreadId
from tidprof.runtimes.v8 import roles
from tidprof.runtimes.v8.build import read_build
from tidprof.runtimes.v8.code import CodeIndex, NoCodeError
from tidprof.runtimes.v8.functions import INTERPRETED, JsFunctions
from tidprof.runtimes.v8.heap import BadObjectError, Heap
from tidprof.runtimes.v8.layout import NOTE, Note
from tidprof.runtimes.v8.thread_names import ThreadNames

# The TypeScript compiler is in about 15,000 places in a minute. Each takes about 350 bytes.
_MAX_SITES = 1 << 15
# About three times what the TypeScript compiler's functions, scripts and code come to.
_MAX_BYTES_HELD = 32 << 20
# WebAssembly has no header to find, and looking is slow. Its pages may become JavaScript's.
_FORGET_BARREN_AFTER_NS = 5_000_000_000
_PAGE_SHIFT = 12
# How far from the leaf code can be without a frame: under a builtin that is to build it one.
_LEAF_DEPTH = 2
# How far below the frame pointer a frame must reach to hold its function, and its bytecode offset.
_FUNCTION_SLOT, _OFFSET_SLOT = 16, 40
_THREAD = struct.Struct("<Q")
_CODE_AROUND = struct.Struct("<QQ")

_Part = tuple[Frame, ...]


class _Sample(NamedTuple):
    frames: list[Frame]
    # Each frame's address, sp and fp.
    registers: "memoryview[int]"
    # The low half of the frame pointer of each frame, and of each note.
    fps: list[int]
    noted_fps: list[int]
    notes: bytes

    @property
    def thread(self) -> int:
        return int.from_bytes(self.notes[: _THREAD.size], "little")

    def note(self, index: int) -> Note:
        return Note(*NOTE.unpack_from(self.notes, _THREAD.size + index * NOTE.size))

    def own_note(self, index: int, slot: int) -> Note | None:
        """The note on a frame, if it has built that much of a frame of its own."""
        fp, (_, sp, whole_fp) = self.fps[index], self.registers[3 * index : 3 * index + 3]
        if not fp or fp in self.fps[index + 1 : index + 2] or sp > whole_fp - slot:
            return None
        return self.note(self.noted_fps.index(fp)) if fp in self.noted_fps else None

    def leaf_notes(self) -> list[Note]:
        """The functions that the leaf may be entering or leaving, and the innermost frame's."""
        count = min(self.noted_fps.count(0) + 1, len(self.noted_fps))
        return [self.note(index) for index in range(count)]


class V8Reader(Reader):
    kind = RuntimeKind.V8
    advice_on_inlining = (
        "V8 does not say which inlined function some hot instructions belong to. "
        "Start node with --no-maglev-inlining --no-turbo-inlining to keep the functions apart."
    )

    def __init__(self, host: Host) -> None:
        self._build, self.layout = read_build(host.module)
        self.description = f"V8 {self._build.version}"
        self._host = host
        self._heap = Heap(host.memory, self._build)
        self._thread_names = ThreadNames(host)
        self._barren_pages: set[int] = set()
        self._barren_since = self._refreshed_at = 0
        # Addresses of the collector's code.
        self._collecting: set[int] = set()
        # By a frame's address and its note's site, if it has one.
        self._sites: dict[tuple[int, int | None], _Part] = {}
        self._forget_objects()

    def refresh(self, now_ns: int) -> None:
        self._heap.allow_more(now_ns - self._refreshed_at)
        self._refreshed_at = now_ns
        # The older the samples, the more searches fail. Repeating those within a drain would make
        # the next drain's samples older still.
        self._functions.failures.clear()
        self._codes.failures.clear()
        if now_ns - self._barren_since > _FORGET_BARREN_AFTER_NS:
            self._barren_pages.clear()
            self._barren_since = now_ns

    def thread_name(self, thread: ThreadId) -> bytes | None:
        return self._thread_names.find(thread)

    def interpret(self, capture: Capture) -> list[Frame]:
        if len(self._sites) > _MAX_SITES:
            self._sites.clear()
            self._collecting.clear()
        if self._functions.bytes_held + self._codes.bytes_held > _MAX_BYTES_HELD:
            self._forget_objects()
        registers, notes = memoryview(capture.registers), memoryview(capture.notes)[_THREAD.size :]
        words, fps = registers.cast("Q"), registers.cast("I")[4::6].tolist()
        noted_fps = notes.cast("I")[::8].tolist()
        sites = dict(zip(noted_fps, notes.cast("Q")[1::4].tolist(), strict=True))
        addresses = words[::3].tolist()
        keys = list(zip(addresses, map(sites.get, fps), strict=True))
        # Nearly every frame has been seen before, and costs no Python code of its own.
        parts = list(map(self._sites.get, keys, [()] * len(keys)))
        sample = _Sample(capture.frames, words, fps, noted_fps, capture.notes)
        for index in [index for index, part in enumerate(parts) if not part]:
            parts[index] = self._interpret_frame(sample, index, keys[index])
        if len(parts) > 1 and parts[1][0].tier == INTERPRETED and not parts[0][0].tier:
            # A bytecode's handler brings the frame's offset up to date only when it calls.
            parts[1] = (parts[1][0]._replace(line=0),)
        if not self._collecting.isdisjoint(addresses):
            index = max(i for i, address in enumerate(addresses) if address in self._collecting)
            parts[index] += (roles.collector_frame(parts[index][0]),)
        return list(chain.from_iterable(parts))

    def _forget_objects(self) -> None:
        self._functions = JsFunctions(self._heap)
        self._codes = CodeIndex(self._heap, self._functions)

    def _interpret_frame(self, sample: _Sample, index: int, key: tuple[int, int | None]) -> _Part:
        frame = sample.frames[index]
        try:
            if frame.module == JIT_MODULE and frame.kind is not CodeKind.NATIVE:
                return self._generated(sample, index, key) or (frame,)
            note = sample.own_note(index, _OFFSET_SLOT) if key[1] is not None else None
            if note is not None and note.bytecode_offset and self._is_interpreter(frame):
                frame = UNKNOWN_JIT_FRAME
                return self._interpreted(sample, index, key, note)
        except BadObjectError:
            self._host.findings.problem("moved_object")
            self.fell_short = True
            return (frame,)
        return self._native(sample, index, key)

    def _is_interpreter(self, frame: Frame) -> bool:
        if frame.named:
            return frame.function.startswith("Builtins_InterpreterEnt")
        # In a stripped file, the builtins are still the code that has no unwind rules.
        module = self._host.module
        is_ours = frame.module.build_id == module.elf.build_id and frame.module.path
        return bool(is_ours) and module.frames.function_start(frame.address) is None

    def _native(self, sample: _Sample, index: int, key: tuple[int, int | None]) -> _Part:
        frame = sample.frames[index]
        name = frame.function
        if not name.startswith(("Builtins_", "v8::", "void v8::", "node::")):
            return (frame,)  # it may be in a library that is unloaded later
        part = (frame._replace(is_machinery=True) if roles.is_machinery(name) else frame,)
        if roles.is_collector(name):
            self._collecting.add(key[0])
        # A frameless builtin would take an entry for each function that it is called from.
        if key[1] is None:
            self._sites[key] = part
        return part

    def _interpreted(
        self, sample: _Sample, index: int, key: tuple[int, int | None], note: Note
    ) -> _Part:
        function = self._functions.sampled(sample.thread, note)
        self._host.findings.sources.add("v8")
        if not index:
            return (function.frame(INTERPRETED),)
        at = note.bytecode_offset + 1 - self._build.bytecode_data
        offset = self._functions.offset_of_bytecode(sample.thread, function, note.shared, at)
        part = (function.frame(INTERPRETED, offset),)
        if function.positions is not None:
            self._sites[key] = part
        return part

    def _generated(self, sample: _Sample, index: int, key: tuple[int, int | None]) -> _Part:
        address, note = key[0], sample.own_note(index, _FUNCTION_SLOT)
        if note is None:
            return self._frameless(sample, address) if index < _LEAF_DEPTH else ()
        try:
            code = self._codes.find(address, sample.thread, [note])
        except BadObjectError as error:
            # The note will do, unless this could be other code that runs in its caller's frame.
            if index == len(sample.frames) - 1 or (not index and isinstance(error, NoCodeError)):
                raise
            self.fell_short = True
            function = self._functions.sampled(sample.thread, note)
            return (function.frame(sample.frames[index].tier),)
        if code.function is None:
            is_interpreted = note.bytecode_offset and sample.own_note(index, _OFFSET_SLOT)
            return self._interpreted(sample, index, key, note) if is_interpreted else ()
        self._host.findings.sources.add("v8")
        if not index:
            return self._codes.frames_at_leaf(code, address)
        part = self._codes.frames_in_call(code, address, sample.thread)
        if self._has_same_code(address, note):
            self._sites[key] = part
        return part

    def _frameless(self, sample: _Sample, address: int) -> _Part:
        """Code in its prologue or epilogue, or code that is not JavaScript."""
        notes, page = sample.leaf_notes(), address >> _PAGE_SHIFT
        if not notes or page in self._barren_pages:
            return ()
        try:
            code = self._codes.find(address, sample.thread, notes)
        except NoCodeError:
            self._barren_pages.add(page)
            return ()
        except BadObjectError:
            self.fell_short = True
            return ()
        return () if code.function is None else (code.function.frame(code.tier),)

    def _has_same_code(self, address: int, note: Note) -> bool:
        """Whether the note's site stands for the code that is at this address now."""
        around = self._host.memory.read(address - 7, _CODE_AROUND.size)
        if len(around) < _CODE_AROUND.size:
            return False
        return mix(note.function, *_CODE_AROUND.unpack(around), note.bytecode_offset) == note.site
