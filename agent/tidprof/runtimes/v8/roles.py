"""What V8's own native functions are for, going by their names."""

import re

from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import Frame

_COLLECTOR = re.compile(
    r"(?:\w+ )?v8::internal::(?:\(anonymous namespace\)::)?(?:"
    r"Heap::(?:Collect\w*Garbage|PerformGarbageCollection|\w*IncrementalMarking\w*\()"
    r"|IncrementalMarking::(?:Step|Advance|Start)|IncrementalMarkingJob::Task::"
    r"|Scavenger\w*::|ConcurrentMarking::(?:Run|JobTask)|(?:Minor)?Mark(?:Compact|Sweep)Collector::"
    r"|(?:ArrayBuffer)?Sweeper::|\w*Evacuat\w+::|PointersUpdatingJob::|ParallelClearingJob::"
    r"|YoungGenerationMarking\w+::|MemoryAllocator::Unmapper::"
    r")"
)
_MACHINERY = re.compile(
    r"Builtins_(?:\w+Handler|JS(?:Construct|RunMicrotasks)?Entry(?:Trampoline)?"
    r"|Call(?:Function)?_ReceiverIs\w+|Construct(?:Function)?(?:_Baseline)?|JS\w*ConstructStub\w*"
    r"|InterpreterPushArgs\w+|BaselineOutOfLinePrologue|BaselineLeaveFrame|CEntry_\w+"
    r"|(?:Generic)?JSToWasmWrapper\w*|WasmToJsWrapper\w*|WasmCEntry|WasmLiftoffFrameSetup)"
)


def is_collector(frames: MachineFrame) -> bool:
    return _COLLECTOR.match(frames[0].function) is not None


def is_builtin(frames: MachineFrame) -> bool:
    return frames[0].function.startswith("Builtins_")


def marked(native: Frame) -> Frame:
    """The frame, marked as machinery if all that it does is to pass a call on."""
    return native._replace(is_machinery=True) if _MACHINERY.fullmatch(native.function) else native


def collector_frame(outermost: MachineFrame) -> MachineFrame:
    """Goes above a collection's frames, so that all of that work has one name in every thread."""
    return (Frame("(garbage collector)", outermost[0].kind, outermost[0].module),)
