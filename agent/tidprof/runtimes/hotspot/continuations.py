"""The agent's part in following a virtual thread's callers into the heap.

bpf/runtimes/hotspot_continuations.h does the walk, and says how a JVM keeps those frames.
"""

import contextlib
from typing import TYPE_CHECKING

from tidprof.kernel.abi import WORDS_PER_FRAME
from tidprof.profile.cuts import Cut
from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import Frame
from tidprof.runtimes.hotspot.blobs import Blob
from tidprof.runtimes.hotspot.fields import class_slot, fields_in, symbol_text
from tidprof.runtimes.hotspot.monitors import first_generated, is_entering_monitor
from tidprof.runtimes.hotspot.references import References
from tidprof.runtimes.hotspot.structs import UnpublishedError, VmStructs
from tidprof.runtimes.reader import Capture

if TYPE_CHECKING:
    from tidprof.runtimes.hotspot.jvm import Jvm

# Those whose ContinuationEntry, which they do not publish, is as BPF takes it to be.
VERSIONS = (21, 25)
_FIRST_THAT_YIELDS_AT_MONITORS = 24
_CONTINUATION, _CHUNK = "jdk/internal/vm/Continuation", "jdk/internal/vm/StackChunk"
_ENTRY = "jdk.internal.vm.Continuation.enterSpecial("
_YIELD, _WAIT = "jdk.internal.vm.Continuation.doYield(", "java.lang.Object.wait0("
# A walk that ends in one of these has met frames that were being moved.
_YIELDING = (_YIELD, "int freeze<")
# Both classes come this early in share/classfile/vmClassMacros.hpp, and have fewer methods.
_CLASSES_SEARCHED, _MAX_METHODS = 64, 256
# gc/z/zAddress.hpp
_ALL_COLOURS = 0xFFFF


def moves_continuations(blob: Blob) -> bool:
    """Whether it holds the barrier, and the stubs that bring frames back from the heap."""
    return blob.name.startswith(b"StubRoutines (continuation")


class Continuations:
    """Tells BPF how to read one JVM's stack chunks, and checks what it has found in them."""

    def __init__(self, vm: VmStructs, jvm: "Jvm", version: int) -> None:
        self._vm, self._jvm = vm, jvm
        self._yields_at_monitors = version >= _FIRST_THAT_YIELDS_AT_MONITORS
        self._is_settled = False
        self._entry: Frame | None = None
        self._has_met_barrier = False

    def describe_once_loaded(self) -> bool:
        """Fills in the layout when the JVM has loaded the classes. Returns True that one time."""
        if self._is_settled:
            return False
        classes = self._find_classes()
        self._is_settled = _CONTINUATION in classes and _CHUNK in classes
        # Without the layout, stacks end at the barrier, with a reason that says so.
        with contextlib.suppress(UnpublishedError):
            if self._is_settled:
                self._describe(classes[_CONTINUATION], classes[_CHUNK])
        return self._is_settled

    def entry_frame_for(self, capture: Capture, index: int) -> Frame | None:
        """For the barrier, which is among the callers only if BPF has been through the heap."""
        if not index or self._entry is None:
            return None
        address = capture.addresses[index]
        blob = None if address in self._jvm.interpreter.code else self._jvm.blobs.holding(address)
        if blob is None or not moves_continuations(blob):
            return None
        self._has_met_barrier = True
        return self._entry

    def drop_callers_in_flux(self, capture: Capture) -> None:
        """While a thread yields, the frames on its stack are being added to those in the heap."""
        if capture.cut and capture.ids and capture.frame(-1).function.startswith(_YIELDING):
            capture.cut = Cut.CALLERS_ON_HEAP
        entries = capture.indexes_where(_is_entry) if self._has_met_barrier else ()
        if not entries or not self._may_be_yielding(capture):
            return
        pointers = capture.words[1::WORDS_PER_FRAME]
        own_stack = range(pointers[0], pointers[entries[0]] + 1)
        kept = next((at for at in range(entries[0]) if pointers[at] not in own_stack), None)
        if kept is not None:
            del capture.ids[kept:]
            capture.words = capture.words[: kept * WORDS_PER_FRAME]
            capture.cut = Cut.CALLERS_ON_HEAP

    def _may_be_yielding(self, capture: Capture) -> bool:
        jvm = self._jvm
        caller = capture.frame(first_generated(capture, jvm.code)).function
        if caller.startswith(_YIELD):
            return True
        return self._yields_at_monitors and (
            caller.startswith(_WAIT) or is_entering_monitor(capture, jvm.interpreter, jvm.code)
        )

    def _find_classes(self) -> dict[str, int]:
        vm = self._vm
        slots = vm.memory.read(class_slot(vm, "Object"), 8 * _CLASSES_SEARCHED)
        holders = filter(None, memoryview(slots).cast("Q"))
        return {symbol_text(vm, vm.field(holder, "Klass::_name")): holder for holder in holders}

    def _describe(self, continuation: int, chunk: int) -> None:
        vm, layout = self._vm, self._jvm.layout
        references = References(vm, is_arm64=False)
        own = fields_in(vm, continuation, _CONTINUATION, "tail", "mounted")
        chunks = fields_in(vm, chunk, _CHUNK, "parent", "sp", "bottom")
        self._entry = self._find_entry(continuation)
        if own is None or chunks is None or self._entry is None:
            return
        layout.reference_mask = (1 << 8 * references.size) - 1
        layout.heap_base, layout.heap_shift = references.base, references.shift
        layout.stale_colours, layout.colour_bits = references.stale_colours, references.colour_bits
        layout.colour_mask = _ALL_COLOURS if references.colour_bits else 0
        layout.continuation_tail, layout.continuation_mounted = own
        layout.chunk_parent, layout.chunk_sp, layout.chunk_bottom = chunks
        # The frames follow the fields. The low bits of an instance's size are flags.
        layout.chunk_frames = vm.field(chunk, "Klass::_layout_helper", 4) & ~7

    def _find_entry(self, continuation: int) -> Frame | None:
        vm = self._vm
        array = vm.field(continuation, "InstanceKlass::_methods")
        count = min(vm.field(array, "Array<int>::_length", 4), _MAX_METHODS)
        addresses = vm.memory.read(array + vm("Array<Method*>::_data"), 8 * count)
        methods = filter(None, map(self._jvm.methods.at, memoryview(addresses).cast("Q")))
        entry = next((method for method in methods if method.name.startswith(_ENTRY)), None)
        return None if entry is None else entry.frame(0, "native")


def _is_entry(frames: MachineFrame) -> bool:
    return frames[-1].function.startswith(_ENTRY)
