"""Reads one JVM: gives the kernel its layout, and names the frames that were noted."""

from tidprof.arch import native
from tidprof.kernel.abi import WORDS_PER_FRAME, Outcome, RuntimeKind
from tidprof.kernel.records import RawSample
from tidprof.profile.model import JIT_MODULE, UNKNOWN_JIT_FRAME, CodeKind, Frame
from tidprof.runtimes.hotspot.blobs import Blob
from tidprof.runtimes.hotspot.interpreter import read_interpreter
from tidprof.runtimes.hotspot.jvm import Jvm
from tidprof.runtimes.hotspot.layout import EMPTY_LEAF, LOW_HALF, NOTE
from tidprof.runtimes.hotspot.shapes import native as shapes
from tidprof.runtimes.hotspot.shapes.caller import Caller
from tidprof.runtimes.hotspot.stepper import HotSpotStepper
from tidprof.runtimes.hotspot.structs import UnpublishedError, VmStructs
from tidprof.runtimes.hotspot.thread_names import ThreadNames
from tidprof.runtimes.reader import (
    Capture,
    Host,
    Reader,
    Stepper,
    ThreadId,
    UnreadableNameError,
    UnsupportedRuntimeError,
)

_VERSION = "Abstract_VM_Version::_vm_major_version"
_CALL_STUB = (Frame("call_stub", CodeKind.JIT, JIT_MODULE, is_machinery=True),)
# About 10 MB. A large program has some ten thousand hot places.
_MAX_PLACES = 32768
_MAX_CALLERS = 4096
# A wrong step leads to no return address, or to a stale one and then to none.
_CONVINCING_WORDS = 4 * WORDS_PER_FRAME
# Reading the tables takes 10 ms, and a JVM that has none by now never will.
_MAX_TABLE_READINGS = 100


class HotSpotReader(Reader):
    kind = RuntimeKind.HOTSPOT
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
        self._thread_names: ThreadNames | None = None
        self._publishes_names = True
        self._table_readings = 0
        self._places: dict[tuple[int, ...], tuple[Frame, ...]] = {}
        self._callers: dict[tuple[int, int, int], Caller | None] = {}
        self._start()

    def refresh(self, now_ns: int) -> None:
        if self._jvm is not None:
            self._jvm.blobs.begin_batch()
            self._jvm.methods.begin_batch()
            if self.version != self._jvm.methods.replacements:
                self.version = self._jvm.methods.replacements
                self._places.clear()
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
                version = self._vm.static(_VERSION, 4)
                self._thread_names = ThreadNames(self._vm, version, native.LINK is not None)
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
            address, sp, fp = words[start : start + WORDS_PER_FRAME]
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

    def interpret(self, capture: Capture) -> list[Frame]:
        jvm = self._jvm
        self.fell_short = jvm is None or not capture.notes
        if jvm is None:
            return capture.frames
        if not capture.notes:
            return self._as_read(jvm, capture)
        notes = {note[0]: note[1:] for note in NOTE.iter_unpack(capture.notes)}
        words = memoryview(capture.registers).cast("Q")
        low, high, places = jvm.code.start, jvm.code.stop, self._places.get
        frames: list[Frame] = []
        for frame, address, sp in zip(capture.frames, words[::3], words[1::3], strict=False):
            if not low <= address < high:
                frames.append(frame)
            elif (note := notes.get(sp & LOW_HALF)) is None:
                is_call_stub = address + bool(frames) == jvm.layout.call_stub_return
                frames += _CALL_STUB if is_call_stub else (UNKNOWN_JIT_FRAME,)
            else:
                key = note if frames else (*notes.get(sp + EMPTY_LEAF & LOW_HALF, note), True)
                frames += places(key) or self._name(jvm, key, capture.time)
        return frames

    def _name(self, jvm: Jvm, key: tuple[int, ...], time: int) -> tuple[Frame, ...]:
        position, subject, identity, *is_leaf = key
        if subject in jvm.code:
            frames = jvm.blob_frames(position, subject, identity, time, bool(is_leaf))
        else:
            frames = jvm.interpreted_frames(position, subject, identity, time)
        if frames[-1].named:
            self._host.findings.sources.add("hotspot")
            if len(self._places) >= _MAX_PLACES:
                self._places.clear()
            self._places[key] = frames
        else:
            self.fell_short = True
        return frames

    def _as_read(self, jvm: Jvm, capture: Capture) -> list[Frame]:
        """A perf map's names are kept if the JVM agrees, so that they can be given its files."""
        frames = capture.frames.copy()
        for index, address in enumerate(memoryview(capture.registers).cast("Q")[::WORDS_PER_FRAME]):
            frame = frames[index]
            if frame.named and address in jvm.code and frame.function.endswith(")"):
                blob = jvm.blobs.holding(address)
                if blob and blob.method and blob.method.name == frame.function:
                    frames[index] = blob.method.frame(0, blob.tier)
                elif blob is None or blob.method:
                    frames[index] = UNKNOWN_JIT_FRAME
        return frames

    def _find_caller(self, blob: Blob, pc: int, sp: int, fp: int) -> Caller | None:
        key = pc, blob.identity, sp % 16
        if key not in self._callers:
            assert self._jvm is not None
            caller = shapes.by_instructions(blob, pc, sp, fp, self._host.memory.read)
            if self._jvm.blobs.holding(pc) is not blob:
                return None  # those were another method's instructions
            if len(self._callers) >= _MAX_CALLERS:
                self._callers.clear()
            self._callers[key] = caller
        return self._callers[key]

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
        try:
            version = self._vm.static(_VERSION, 4)
            if version and version not in shapes.VERSIONS:
                known = ", ".join(map(str, shapes.VERSIONS))
                raise UnsupportedRuntimeError(f"{version} is not a known version ({known})")
            interpreter = read_interpreter(self._vm) if version else None
            if interpreter is not None:
                self._jvm = Jvm(self._vm, interpreter, version)
                self.description, self.layout = f"HotSpot {version}", bytes(self._jvm.layout)
                if self._jvm.describes_all_code:
                    self.advice_on_inlining = ""
        except UnpublishedError as error:
            raise UnsupportedRuntimeError(f"does not publish {error}") from None
