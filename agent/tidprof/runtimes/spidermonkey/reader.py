"""Puts JavaScript and WebAssembly functions in the place of the frames that run them."""

import re
from bisect import bisect_right

from tidprof.arch import native
from tidprof.kernel.abi import WORDS_PER_FRAME
from tidprof.kernel.records import RawSample
from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import (
    JIT_MODULE,
    JIT_STUB_FRAME,
    UNKNOWN_JIT_FRAME,
    Frame,
    as_uncertain,
)
from tidprof.runtimes.reader import Capture, Host, Named, Stepper, ThreadId
from tidprof.runtimes.scripts import notes as script_notes
from tidprof.runtimes.scripts.reader import ScriptReader
from tidprof.runtimes.spidermonkey import jitdump, releases
from tidprof.runtimes.spidermonkey.compiled import (
    UNKNOWN_INLINED_FRAME,
    CodeGoneError,
    CompiledCode,
)
from tidprof.runtimes.spidermonkey.functions import NO_PLACE, Function, JsFunctions
from tidprof.runtimes.spidermonkey.layout import Role
from tidprof.runtimes.spidermonkey.notes import FrameNote, Notes, stub_key
from tidprof.runtimes.spidermonkey.spelling import (
    BASELINE_INTERPRETER_TIER,
    BASELINE_TIER,
    INLINE_CACHE_TIER,
    ION_TIER,
)
from tidprof.runtimes.spidermonkey.stepper import SizedFrames
from tidprof.support.bounded_cache import BoundedCache

_TIERS = {
    Role.BASELINE_INTERPRETER: BASELINE_INTERPRETER_TIER,
    Role.BASELINE: BASELINE_TIER,
    Role.ION: ION_TIER,
    Role.DISCARDED: ION_TIER,
    Role.INLINE_CACHE: INLINE_CACHE_TIER,
    Role.WASM_BASELINE: BASELINE_TIER,
    Role.WASM_ION: ION_TIER,
}
# On x86-64: `push rbp` and `mov rbp, rsp`, the second of those alone, or `ret`.
_HAS_NO_FRAME = re.compile(rb"\x55?\x48(\x89\xe5|\x8b\xec)|[\xc2\xc3]").match
# On arm64, only a regular expression's frame ends this far above its frame pointer.
_INVERTED_FRAME_TOP = 24
_MAX_INLINING_CALLS = 8192


class SpiderMonkeyReader(ScriptReader):
    """Names the frames of generated code from BPF's notes, and weaves the interpreter's in."""

    source, unknown_frame = "spidermonkey", UNKNOWN_JIT_FRAME
    advice_on_inlining = (
        "Ion does not say which inlined function its instructions belong to. "
        "Set JIT_OPTION_disableInlining=true to keep the functions apart."
    )

    def __init__(self, host: Host) -> None:
        self._release = release = releases.identify(host.module)
        self._scripts = JsFunctions(host.memory, release)
        super().__init__(host, releases.layout_for(release, host.module, host.bias), self._scripts)
        self.description = f"SpiderMonkey {releases.version_of(host.module)}"
        self._compiled = CompiledCode(host.memory, release, self._scripts)
        # By key. BPF sends the slots that these rest on only once.
        self._inlining_calls = BoundedCache[int, MachineFrame](_MAX_INLINING_CALLS)
        self._notes = Notes(b"")

    def thread_name(self, thread: ThreadId) -> None:
        return None

    def key_of(self, capture: Capture, index: int) -> int:
        address, _, fp = capture.registers(index)
        notes, caller = self._notes_in(capture.notes), capture.registers(index + 1)
        # A frame ends where its caller's begins, also while the frame pointer is not yet its own.
        note = notes.on_frame(caller[1] - 16, address) if caller else None
        if note is None and (not caller or caller[2] != fp):
            note = notes.on_frame(fp, address)
        if note is None and not index and notes.on_frame(fp, address):
            return stub_key(address)  # an inline cache that is about to return
        if note is None and index <= 1 and _is_in_pattern(capture):
            return stub_key(address)  # the pattern, or the stub that has called it
        if note is None and index and caller and self._calls_native(capture, index):
            if fp in notes.exits:
                return stub_key(address)
            note = notes.on_caller_of_native(fp, address)
        return address if note is None else note.key

    def name(self, capture: Capture, index: int, frame: Frame) -> Named:
        if frame.module != JIT_MODULE:
            return Named((frame,))
        address, _, _, key = capture.words[index * WORDS_PER_FRAME : (index + 1) * WORDS_PER_FRAME]
        key = key or self.key_of(capture, index)
        if key == address:
            # A jitdump names the way into an interpreter after the script that this is to run.
            is_way_in = frame.tier in jitdump.INTERPRETER_TIERS and capture.notes
            return Named((JIT_STUB_FRAME if is_way_in else jitdump.marked(frame),))
        note = self._notes_in(capture.notes).with_key(key)
        if key == stub_key(address) or (
            note is not None and note.role in (Role.STUB, Role.WASM_STUB)
        ):
            # A jitdump may name a stub after the script that it enters.
            is_named = frame.named and not frame.tier
            return Named(
                (JIT_STUB_FRAME._replace(function=frame.function) if is_named else JIT_STUB_FRAME,)
            )
        function = None if note is None else self._scripts.find(note.fingerprint)
        if note is None or function is None or note.role not in _TIERS:
            self._lacks_code |= note is not None
            return Named((frame,), is_lasting=False)
        address -= address - note.low_bits & 0xFFFF
        try:
            return (
                self._in_call(note, function, address)
                if index
                else self._at_leaf(note, function, address)
            )
        except CodeGoneError:
            capture.fell_short = True
            return Named(self._without_tables(note, function, index), is_lasting=False)

    def arrange(self, capture: Capture) -> None:
        states = script_notes.parse(self._notes_in(capture.notes).of_interpreter)
        runs = [run for state in states for run in state.runs if run.positions]
        stack_pointers = capture.words[1::WORDS_PER_FRAME].tolist() if runs else []
        for anchor, positions, _ in runs:
            # The activation is a local variable of the call of the interpreter that runs them.
            index = bisect_right(stack_pointers, anchor) - 1
            if 0 <= index < len(stack_pointers) - 1:
                capture.put_below(index, self._ids_of(capture, positions))

    def leaf_has_frame(self, sample: RawSample) -> bool:
        if native.LINK is not None or sample.leaf is None or not sample.leaf.code:
            return False
        pc, _, fp = sample.leaf_registers
        note = self._notes_in(sample.notes).on_frame(fp, pc)
        is_in_order = note is not None and note.role != Role.WASM_STUB
        return is_in_order and not _HAS_NO_FRAME(sample.leaf.code)

    def stepper(self, sample: RawSample) -> Stepper | None:
        if not self._release.ion_frame_size:
            return None
        mappings, leaf = self._host.surroundings.mappings(), sample.leaf
        return SizedFrames(
            sample.notes, self._notes_in(sample.notes), mappings, leaf.code if leaf else b""
        )

    def _calls_native(self, capture: Capture, index: int) -> bool:
        """Whether this is generated code with a frame of its own, and its callee is not."""
        mappings = self._host.surroundings.mappings()
        callee, own = (mappings.find(capture.addresses[each]) for each in (index - 1, index))
        return bool(own and own.is_anonymous and callee and not callee.is_anonymous)

    def _notes_in(self, all_notes: bytes) -> Notes:
        if (data := self._frame_notes(all_notes)) is not self._notes.data:
            self._notes = Notes(data)
        return self._notes

    def _at_leaf(self, note: FrameNote, function: Function, address: int) -> Named:
        """No tier keeps the place in the bytecode up to date between its calls."""
        frame = self._scripts.frame(function, _TIERS[Role(note.role)], NO_PLACE)
        may_be_inlined = note.role == Role.ION and self._compiled.has_inlined_code(
            function, note.fingerprint, address - note.place
        )
        return Named((as_uncertain(frame) if may_be_inlined else frame,))

    def _in_call(self, note: FrameNote, function: Function, call: int) -> Named:
        key, _, role, fingerprint, place, _ = note
        if role == Role.BASELINE:
            return Named((self._compiled.baseline_call(function, fingerprint, call, place),))
        if role != Role.ION:
            return Named(self._without_tables(note, function, 1))
        if known := self._inlining_calls.find(key):
            return Named(known)
        slots = self._notes.slots_of(note)
        frames = self._compiled.ion_call(function, fingerprint, call, place, slots)
        if not frames:
            return self._at_leaf(note, function, call)
        if not frames[0].named and not slots:
            self._lacks_code = True
            return Named(frames, is_lasting=False)
        return Named(self._inlining_calls.put(key, frames) if len(frames) > 1 else frames)

    def _without_tables(self, note: FrameNote, function: Function, index: int) -> MachineFrame:
        place = note.place if index and note.role == Role.BASELINE_INTERPRETER else NO_PLACE
        frame = self._scripts.frame(function, _TIERS[Role(note.role)], place)
        if note.role not in (Role.ION, Role.DISCARDED):
            return (frame,)
        # The call may be one of a function that was inlined.
        return (UNKNOWN_INLINED_FRAME, frame) if index else (as_uncertain(frame),)


def _is_in_pattern(capture: Capture) -> bool:
    """On arm64, where BPF finds neither a regular expression's frame nor that of its caller."""
    leaf, caller = capture.registers(0), capture.registers(1)
    return native.LINK is not None and bool(caller) and caller[1] == leaf[2] + _INVERTED_FRAME_TOP
