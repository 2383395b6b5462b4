"""Reads one JVM: gives the kernel its layout, and names the frames that were noted."""

import functools

from tidprof.arch import native
from tidprof.kernel.abi import WORDS_PER_FRAME, Outcome
from tidprof.kernel.hashing import mix, runtime_key
from tidprof.kernel.records import RawSample
from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import JIT_MODULE, UNKNOWN_JIT_FRAME, CodeKind, Frame
from tidprof.profile.waits import MONITOR_WAIT
from tidprof.runtimes.hotspot import continuations
from tidprof.runtimes.hotspot.blobs import Blob
from tidprof.runtimes.hotspot.continuations import Continuations
from tidprof.runtimes.hotspot.interpreter import read_interpreter
from tidprof.runtimes.hotspot.jvm import Jvm
from tidprof.runtimes.hotspot.layout import EMPTY_LEAF, LOW_HALF, NOTE
from tidprof.runtimes.hotspot.monitors import is_entering_monitor
from tidprof.runtimes.hotspot.shapes import native as shapes
from tidprof.runtimes.hotspot.shapes.caller import Caller
from tidprof.runtimes.hotspot.stepper import HotSpotStepper
from tidprof.runtimes.hotspot.structs import UnpublishedError, VmStructs
from tidprof.runtimes.hotspot.thread_names import ThreadNames
from tidprof.runtimes.reader import (
    Capture,
    Host,
    Named,
    Reader,
    Stepper,
    ThreadId,
    UnreadableNameError,
    UnsupportedRuntimeError,
)
from tidprof.support.bounded_cache import BoundedCache

_CALL_STUB = (Frame("call_stub", CodeKind.JIT, JIT_MODULE, is_machinery=True),)
_MAX_CALLERS = 4096
# A wrong step leads to no return address, or to a stale one and then to none.
_CONVINCING_WORDS = 4 * WORDS_PER_FRAME
# Reading the tables takes 10 ms, and a JVM that has none by now never will.
_MAX_TABLE_READINGS = 100


class HotSpotReader(Reader):
    """Names Java frames from the notes that BPF and `HotSpotStepper` take while they walk."""

    description = "HotSpot"
    advice_on_inlining = (
        "The JVM does not record which inlined method most instructions belong to. "
        "Start it with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints."
    )

    def __init__(self, host: Host) -> None:
        """Raises UnsupportedRuntimeError."""
        self._host = host
        self._vm: VmStructs | None = None
        self._jvm: Jvm | None = None
        self._continuations: Continuations | None = None
        self._thread_names: ThreadNames | None = None
        self._publishes_names = True
        self._table_readings = 0
        # Each is in a tuple, since None is an answer too.
        self._callers = BoundedCache[tuple[int, int, int], tuple[Caller | None]](_MAX_CALLERS)
        self._start()

    def refresh(self, now_ns: int) -> None:
        if self._jvm is not None:
            self._jvm.blobs.begin_batch()
            self._jvm.methods.begin_batch()
            self.version = self._jvm.methods.replacements
            if self._continuations and self._continuations.describe_once_loaded():
                self.layout = bytes(self._jvm.layout)
        elif not self.has_given_up:
            try:
                self._start()
            except UnsupportedRuntimeError as error:
                self.has_given_up = True
                note = f"HotSpot {error}, so only its native frames and maps are used."
                self._host.findings.problem("unsupported_runtime", note)

    def thread_name(self, thread: ThreadId) -> bytes | None:
        if self.has_given_up or not self._publishes_names:
            return None
        if self._vm is None or self._jvm is None:
            raise UnreadableNameError
        if self._thread_names is None:
            try:
                self._thread_names = ThreadNames(
                    self._vm, self._vm.version(), native.LINK is not None
                )
            except UnpublishedError as error:
                self._publishes_names = False
                note = f"HotSpot does not publish {error}, so its threads have the kernel's names."
                self._host.findings.problem("unsupported_runtime", note)
                return None
        return self._thread_names.find(thread)

    def stepper(self, sample: RawSample) -> Stepper | None:
        if self._jvm is None or not sample.notes:
            return None
        return HotSpotStepper(self._jvm, sample, self._find_caller)

    def count_sound_frames(self, sample: RawSample) -> int | None:
        """The kernel goes by frame sizes, but the newest compiled frame may have pushed more."""
        jvm = self._jvm
        if jvm is None or len(sample.notes) <= NOTE.size:
            return None
        words = memoryview(sample.user_frames).cast("Q")
        has_gone_far = sample.outcome == Outcome.WHOLE or len(words) > _CONVINCING_WORDS
        # On arm64 no alignment of the stack pointer gives a push away.
        if has_gone_far and words[0] in jvm.code and native.LINK is None:
            _, _, subject, identity = NOTE.unpack_from(sample.notes, NOTE.size)
            if subject not in jvm.code or identity <= LOW_HALF:
                return None  # it checked the leaf's instruction, and all went well from there
        notes = NOTE.iter_unpack(sample.notes[NOTE.size :])
        for start in range(0, len(words), WORDS_PER_FRAME):
            address, sp, fp = words[start : start + 3]
            if address not in jvm.code:
                continue
            noted_sp, position, subject, identity = next(notes, (0, 0, 0, 0))
            blob = jvm.blobs.find(subject, identity) if subject in jvm.code else None
            if blob is None or noted_sp != sp & LOW_HALF or (start and blob.has_scope_at(position)):
                return None
            if blob.method is not None:
                above = words[start + WORDS_PER_FRAME : start + 2 * WORDS_PER_FRAME]
                caller = self._find_caller(blob, subject + position, sp, fp)
                height = (above or sample.next_frame)[1]
                agreeing = (native.SP, height - sp), (native.FP, height - fp)
                return None if caller and caller.sp in agreeing else start // WORDS_PER_FRAME + 1
        return None

    def key_of(self, capture: Capture, index: int) -> int:
        address, sp, _ = capture.registers(index)
        if self._jvm is None or address not in self._jvm.code:
            return address
        if (note := self._note_on(capture, index, sp)) is None:
            return address
        position, subject, identity = note
        return runtime_key(mix(0, subject, identity, position))

    def name(self, capture: Capture, index: int, frame: Frame) -> Named:
        jvm, (address, sp, _) = self._jvm, capture.registers(index)
        capture.fell_short |= jvm is None or not capture.notes
        if jvm is None or address not in jvm.code:
            return Named((frame,), is_lasting=jvm is not None or frame.module != JIT_MODULE)
        if not capture.notes:
            return Named((self._as_read(jvm, address, frame),), is_lasting=False)
        if (note := self._note_on(capture, index, sp)) is None:
            if address + bool(index) == jvm.layout.call_stub_return:
                return Named(_CALL_STUB)
            return Named((UNKNOWN_JIT_FRAME,), is_lasting=False)
        if self._continuations and (entry := self._continuations.entry_frame_for(capture, index)):
            frames: MachineFrame = (entry,)
        elif note[1] in jvm.code:
            frames = jvm.blob_frames(*note, capture.time, is_leaf=not index)
        else:
            frames = jvm.interpreted_frames(*note, capture.time)
        if frames[-1].named:
            self._host.findings.sources.add("hotspot")
        return Named(frames, is_lasting=frames[-1].named)

    def arrange(self, capture: Capture) -> None:
        if self._continuations:
            self._continuations.drop_callers_in_flux(capture)

    def cause_of_wait(self, capture: Capture) -> Frame | None:
        jvm = self._jvm
        is_contended = jvm and is_entering_monitor(capture, jvm.interpreter, jvm.code)
        return MONITOR_WAIT if is_contended else None

    def _note_on(self, capture: Capture, index: int, sp: int) -> tuple[int, int, int] | None:
        """The frame's position, subject and identity. Of two notes on it, the later counts."""
        notes = capture.notes
        offset = -1 if index else _find_note(notes, sp + EMPTY_LEAF)
        offset = offset if offset >= 0 else _find_note(notes, sp)
        return None if offset < 0 else NOTE.unpack_from(notes, offset)[1:]

    def _as_read(self, jvm: Jvm, address: int, frame: Frame) -> Frame:
        """A perf map's name is kept if the JVM agrees, so that it can be given the JVM's file."""
        if not (frame.named and frame.function.endswith(")")):
            return frame
        blob = jvm.blobs.holding(address)
        if blob and blob.method and blob.method.name == frame.function:
            return blob.method.frame(0, blob.tier)
        return UNKNOWN_JIT_FRAME if blob is None or blob.method else frame

    def _find_caller(self, blob: Blob, pc: int, sp: int, fp: int) -> Caller | None:
        key = pc, blob.identity, sp % 16
        if (known := self._callers.find(key)) is None:
            assert self._jvm is not None
            read = functools.partial(self._jvm.blobs.read_code, blob)
            known = self._callers.put(key, (shapes.by_instructions(blob, pc, sp, fp, read),))
        return known[0]

    def _start(self) -> None:
        """The library is mapped before its tables are filled in, and those before there is code."""
        if self._vm is None:
            vm = VmStructs(self._host)
            if not vm.is_filled_in:
                self._table_readings += 1
                if self._table_readings < _MAX_TABLE_READINGS:
                    return
                raise UnsupportedRuntimeError("does not publish its structures")
            self._vm = vm
        version = 0
        try:
            version = self._vm.version()
            is_known = not version or version in shapes.VERSIONS
            if not is_known and version < shapes.VERSIONS[-1]:
                raise _unknown(version)
            interpreter = read_interpreter(self._vm) if version else None
            self._table_readings += 1
            if interpreter is None and (is_known or self._table_readings < _MAX_TABLE_READINGS):
                return
            if interpreter is None or not (is_known or shapes.is_familiar(interpreter)):
                raise _unknown(version, "its interpreter has other frames")
            self._jvm = Jvm(self._vm, interpreter, version)
        except UnpublishedError as error:
            if version > shapes.VERSIONS[-1]:
                raise _unknown(version, f"it does not publish {error}") from None
            raise UnsupportedRuntimeError(f"does not publish {error}") from None
        if version in continuations.VERSIONS and native.LINK is None:
            self._continuations = Continuations(self._vm, self._jvm, version)
            self._continuations.describe_once_loaded()
        self.description, self.layout = f"HotSpot {version}", bytes(self._jvm.layout)
        if self._jvm.describes_all_code:
            self.advice_on_inlining = ""
        if not is_known:
            self._host.findings.note(
                f"HotSpot {version} is newer than tidprof knows. It is read by the layouts that it "
                "publishes, and a frame that does not agree with them ends its stack."
            )


def _unknown(version: int, difference: str = "") -> UnsupportedRuntimeError:
    known = ", ".join(map(str, shapes.VERSIONS))
    reason = difference and f" and {difference}"
    return UnsupportedRuntimeError(f"{version} is not a known version ({known}){reason}")


def _find_note(notes: bytes, sp: int) -> int:
    """The offset of the last note on this stack pointer, or -1."""
    wanted = (sp & LOW_HALF).to_bytes(4, "little")
    offset = notes.rfind(wanted)
    while offset > 0 and offset % NOTE.size:
        offset = notes.rfind(wanted, 0, offset + 3)
    return offset
