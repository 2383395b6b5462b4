"""Puts functions of JavaScript and WebAssembly in the place of the frames that run them."""

import contextlib
import re
import struct

from tidprof.arch import native
from tidprof.kernel.hashing import mix, runtime_key
from tidprof.kernel.records import RawSample
from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import (
    INTERPRETED_TIER,
    JIT_MODULE,
    JIT_STUB_FRAME,
    REGULAR_EXPRESSION_FRAME,
    UNKNOWN_JIT_FRAME,
    CodeKind,
    Frame,
    as_uncertain,
)
from tidprof.runtimes.reader import Capture, Host, Named, Reader, ThreadId
from tidprof.runtimes.v8 import roles
from tidprof.runtimes.v8.build import read_build
from tidprof.runtimes.v8.code import CodeIndex, CompiledCode, NoCodeError
from tidprof.runtimes.v8.functions import JsFunctions
from tidprof.runtimes.v8.heap import BadObjectError, Heap
from tidprof.runtimes.v8.layout import REGEXP, WASM, Note, Notes
from tidprof.runtimes.v8.thread_names import ThreadNames
from tidprof.runtimes.v8.wasm import WasmModules

# WebAssembly has no header to find, and looking is slow. Its pages may become JavaScript's.
_FORGET_BARREN_AFTER_NS = 5_000_000_000
_PAGE_SHIFT = 12
# How far from the leaf code can be without a frame: under a builtin that is to build it one.
_LEAF_DEPTH = 2
# How far below the frame pointer a frame must reach to hold its function, and its bytecode offset.
# See src/execution/frame-constants.h.
_FUNCTION_SLOT, _OFFSET_SLOT = 16, 40
_UNKNOWN_INLINED = UNKNOWN_JIT_FRAME._replace(inlined=True)
_CODE_AROUND = struct.Struct("<QQ")
# On x86-64. Before `push rbp`, code checks whether it has been thrown away or should tier up
# (src/compiler/backend/x64/code-generator-x64.cc, src/maglev/x64/maglev-assembler-x64.cc).
_LONGEST_PROLOGUE = 96
# `ret` or `ret imm16`, within the bytes that it takes after `pop rbp` to drop the arguments
# (AssembleReturn in the first of those files).
_RETURNS_SOON = re.compile(rb"(?s).{0,40}(?:\xc3|\xc2.[\x00\x01])").match


class V8Reader(Reader):
    """Names JavaScript frames from BPF's notes on their functions, and from V8's heap."""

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
        self._barren_since = 0
        self._functions = JsFunctions(self._heap)
        self._codes = CodeIndex(self._heap, self._functions)
        self._wasm = WasmModules(self._heap, self._functions)
        # Those of the sample that was looked at last.
        self._notes = Notes(b"")

    def refresh(self, now_ns: int) -> None:
        self._heap.budget.earn_until(now_ns)
        # The older the samples, the more searches fail. Repeating those within a drain would make
        # the next drain's samples older still.
        self._functions.begin_drain()
        self._codes.begin_drain()
        self._wasm.begin_drain()
        if now_ns - self._barren_since > _FORGET_BARREN_AFTER_NS:
            self._barren_pages.clear()
            self._barren_since = now_ns

    def thread_name(self, thread: ThreadId) -> bytes | None:
        return self._thread_names.find(thread)

    def key_of(self, capture: Capture, index: int) -> int:
        address = capture.registers(index)[0]
        if (note := self._own_note(capture, index, _FUNCTION_SLOT)) is None:
            return address
        if note.is_javascript and _has_frameless_callee(capture, index):
            return runtime_key(_site(note, self._code_around(address)) ^ address)
        return runtime_key(note.site ^ address)

    def name(self, capture: Capture, index: int, frame: Frame) -> Named:
        try:
            if frame.module == JIT_MODULE and frame.kind is not CodeKind.NATIVE:
                frames, is_lasting = self._generated(capture, index, frame.tier)
                # Of code that is no function, a code map tells more.
                is_vague = not frames or (frame.named and not frames[-1].tier)
                return Named((frame,) if is_vague else frames, is_lasting)
            if self._is_interpreter(frame):
                note = self._own_note(capture, index, _OFFSET_SLOT)
                if note is None or note.bytecode_offset <= 0:
                    return Named((roles.marked(frame),), is_lasting=frame.named and index > 0)
                frame = UNKNOWN_JIT_FRAME
                return self._interpreted(capture, index, note)
        except BadObjectError:
            self._host.findings.problem("moved_object")
            capture.fell_short = True
            return Named((frame,), is_lasting=False)
        return Named((roles.marked(frame),))

    def arrange(self, capture: Capture) -> None:
        ids, table = capture.ids, capture.table
        if not ids or table.facts(_is_javascript)[ids[0]]:
            return
        if len(ids) > 1:
            ids[1] = table.rewritten(_without_stale_line)[ids[1]]
        # The collector calls no builtins, and most native leaves are those.
        is_builtin = table.facts(roles.is_builtin)[ids[0]]
        if not is_builtin and (collecting := capture.indexes_where(roles.is_collector)):
            outermost = collecting[-1]
            capture.put_below(
                outermost + 1, [table.rewritten(roles.collector_frame)[ids[outermost]]]
            )

    def leaf_has_frame(self, sample: RawSample) -> bool:
        """Compiled JavaScript lacks its frame only in its prologue and just before it returns.

        The frame pointer is then its caller's, which shows unless it has called itself.
        """
        if native.LINK is not None or sample.leaf is None:
            return False
        pc, sp, fp = sample.leaf_registers
        notes, seen = self._notes_in(sample.notes), sample.leaf.code
        note = notes.on_frame(fp)
        if note is None or sp > fp - _FUNCTION_SLOT or not seen or _RETURNS_SOON(seen):
            return False
        if note.bytecode_offset == WASM:
            return pc - self._wasm.start_of_function(notes.thread, note, pc) >= _LONGEST_PROLOGUE
        code = self._code_of_leaf(notes, pc)
        is_own = code is not None and code.function is not None and code.function.key == note.key
        return is_own and code is not None and pc - code.start >= _LONGEST_PROLOGUE

    def _notes_in(self, data: bytes) -> Notes:
        if self._notes.data is not data:
            self._notes = Notes(data)
        return self._notes

    def _own_note(self, capture: Capture, index: int, slot: int) -> Note | None:
        """The note on a frame, if it has built that much of a frame of its own."""
        _, sp, fp = capture.registers(index)
        caller = capture.registers(index + 1)
        if (caller and caller[2] == fp) or sp > fp - slot:
            return None
        return self._notes_in(capture.notes).on_frame(fp)

    def _code_around(self, address: int) -> bytes:
        return self._host.memory.read(address - 7, _CODE_AROUND.size)

    def _has_other_code_by_now(self, capture: Capture, index: int, note: Note) -> bool:
        """For a frame in a call, whether the bytes there differ from those that BPF saw."""
        if not index or _has_frameless_callee(capture, index):
            return False
        around = self._code_around(capture.registers(index)[0])
        return bool(around) and _site(note, around) != note.site

    def _is_interpreter(self, frame: Frame) -> bool:
        if frame.named:
            return frame.function.startswith("Builtins_InterpreterEnt")
        # In a stripped file, the builtins are still the code that has no unwind rules.
        module = self._host.module
        is_ours = frame.module.build_id == module.elf.build_id and frame.module.path
        return bool(is_ours) and module.frames.function_start(frame.address) is None

    def _interpreted(self, capture: Capture, index: int, note: Note) -> Named:
        thread = self._notes.thread
        function = self._functions.sampled(thread, note)
        self._host.findings.sources.add("v8")
        if not index:
            return Named((function.frame(INTERPRETED_TIER),), is_lasting=False)
        at = note.bytecode_offset + 1 - self._build.bytecode_data
        offset = self._functions.offset_of_bytecode(thread, function, note.shared, at)
        return Named((function.frame(INTERPRETED_TIER, offset),), function.positions is not None)

    def _generated(self, capture: Capture, index: int, tier: str) -> Named:
        """It has no frames if nothing is known of the code. `tier` is the code map's."""
        address, note = capture.registers(index)[0], self._own_note(capture, index, _FUNCTION_SLOT)
        if note is None:
            return self._frameless(capture, index, address) if index < _LEAF_DEPTH else Named(())
        # With no caller to compare it with, it may only seem to have a frame of its own.
        thread, is_last = self._notes.thread, not capture.registers(index + 1)
        if note.bytecode_offset == WASM:
            return Named(self._in_wasm(note, address, is_leaf=not index), not is_last)
        if not note.is_javascript:
            if is_last:
                return Named((), is_lasting=False)
            return Named(
                (REGULAR_EXPRESSION_FRAME if note.bytecode_offset == REGEXP else JIT_STUB_FRAME,)
            )
        try:
            code = self._codes.find_in_frame(address, thread, note)
            # A dead function's pointer to its baseline code may lead to another's by now.
            if code.is_baseline and self._has_other_code_by_now(capture, index, note):
                raise BadObjectError
        except BadObjectError as error:
            # The note will do, unless this could be other code that runs in its caller's frame.
            if is_last or (not index and isinstance(error, NoCodeError)):
                raise
            capture.fell_short = True
            own = self._functions.sampled(thread, note).frame(tier)
            # Whatever was inlined in it has gone with the code.
            return Named((_UNKNOWN_INLINED, own) if index else (as_uncertain(own),), False)
        if code.function is None:
            if note.bytecode_offset and self._own_note(capture, index, _OFFSET_SLOT):
                return self._interpreted(capture, index, note)
            return Named((code.stand_in,), not is_last) if code.stand_in else Named((), False)
        self._host.findings.sources.add("v8")
        if index:
            return Named(self._codes.frames_in_call(code, address, thread))
        return Named(self._codes.frames_at_leaf(code, address), is_lasting=not is_last)

    def _in_wasm(self, note: Note, address: int, is_leaf: bool) -> MachineFrame:
        frames = self._wasm.frames_at(self._notes.thread, note, address, is_leaf)
        self._host.findings.sources.add("v8")
        return frames

    def _frameless(self, capture: Capture, index: int, address: int) -> Named:
        """Code in its prologue or epilogue, or code that has no frame which BPF knows."""
        notes = self._notes_in(capture.notes)
        for note in notes.near_leaf():
            if note.bytecode_offset == WASM:
                with contextlib.suppress(BadObjectError):
                    return Named(self._in_wasm(note, address, not index), is_lasting=False)
        if (code := self._code_of_leaf(notes, address)) is None:
            return Named((), is_lasting=False)
        # Prologues look alike, so this one may have taken the place of the one that ran.
        # A function that is being entered is in its register, which BPF notes first.
        is_entering = address - code.start < _LONGEST_PROLOGUE
        if is_entering and code.function and code.function.key != notes.near_leaf()[0].key:
            return Named((), is_lasting=False)
        frame = code.function.frame(code.tier) if code.function else code.stand_in
        return Named((frame,) if frame else (), is_lasting=False)

    def _code_of_leaf(self, notes: Notes, address: int) -> CompiledCode | None:
        candidates = [note for note in notes.near_leaf() if note.is_javascript]
        page = address >> _PAGE_SHIFT
        if not candidates or page in self._barren_pages:
            return None
        try:
            return self._codes.find(address, notes.thread, candidates)
        except NoCodeError:
            self._barren_pages.add(page)
        except BadObjectError:
            pass
        return None


def _has_frameless_callee(capture: Capture, index: int) -> bool:
    """BPF has then taken this for the callee's frame, and looked at that one's code."""
    return index > 0 and capture.registers(index - 1)[2] == capture.registers(index)[2]


def _site(note: Note, around: bytes) -> int:
    """The `site` that BPF would have noted, had it seen these bytes of code."""
    code = _CODE_AROUND.unpack(around.ljust(_CODE_AROUND.size, b"\0"))
    return mix(note.function, *code, note.bytecode_offset)


def _is_javascript(frames: MachineFrame) -> bool:
    return bool(frames[0].tier)


def _without_stale_line(caller: MachineFrame) -> MachineFrame:
    """A bytecode's handler brings its frame's offset up to date only when it calls."""
    return (caller[0]._replace(line=0),) if caller[0].tier == INTERPRETED_TIER else caller
