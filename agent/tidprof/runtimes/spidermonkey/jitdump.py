"""Takes apart the names in SpiderMonkey's jitdump, and mends the stacks that only those name.

The forms are from jit/PerfSpewer.cpp, jit/InterpreterEntryTrampoline.cpp and wasm/WasmCode.cpp.
"""

import re

from tidprof.profile.model import INTERPRETED_TIER, JIT_MODULE, CodeKind, Frame, Stack
from tidprof.runtimes.runtime import CodeName
from tidprof.runtimes.spidermonkey.spelling import (
    ANONYMOUS,
    BASELINE_INTERPRETER_TIER,
    BASELINE_TIER,
    INLINE_CACHE_TIER,
    ION_TIER,
    TOP_LEVEL,
)

# With a jitdump, each script enters an interpreter through a piece of code of its own.
INTERPRETER_TIERS = (INTERPRETED_TIER, BASELINE_INTERPRETER_TIER)

_TIERS = {
    b"Interpreter": INTERPRETED_TIER,
    b"BaselineInterpreter": BASELINE_INTERPRETER_TIER,
    b"Baseline": BASELINE_TIER,
    b"Ion": ION_TIER,
    b"IonIC": INLINE_CACHE_TIER,
}
_SCRIPT = re.compile(
    rb"(?s)(?:(Interpreter|BaselineInterpreter|Baseline|Ion): |(IonIC): \S+ : )"
    rb"(.*?) \((.*):(\d+):(\d+)\)"
)
_WASM = re.compile(rb"(?s)Wasm: (.*): Function (.*?)(?: \[(baseline|optimized)\])? \(WASM:\d+\)")
_STUB = re.compile(rb"(BaselineIC|BaselineICFallback|BlinterpOp|VMWrapper|\w*Trampoline): ")
# QuoteString, in util/Text.h, leaves only ASCII as it is.
_ESCAPE = re.compile(rb"\\x([0-9A-F]{2})|\\u([0-9A-F]{4})")
_LEAVES_INTERPRETER = "js::jit::EnterBaselineInterpreterAtBranch"


def split_name(raw: bytes) -> CodeName:
    if match := _SCRIPT.fullmatch(raw):
        tier, (function, file, line, column) = _TIERS[match[1] or match[2]], match.groups()[2:]
        if function == b"*":
            function = (TOP_LEVEL if line == column == b"1" else ANONYMOUS).encode()
        function = _ESCAPE.sub(
            lambda found: chr(int(found[1] or found[2], 16)).encode(errors="replace"), function
        )
        kind = CodeKind.INTERPRETED if tier == INTERPRETED_TIER else CodeKind.JIT
        return CodeName(function, file, int(line), tier, kind)
    if match := _WASM.fullmatch(raw):
        tier = BASELINE_TIER if match[3] == b"baseline" else ION_TIER
        return CodeName(match[2], match[1], tier=tier)
    return CodeName(raw, kind=CodeKind.NATIVE) if _STUB.match(raw) else CodeName(raw)


def is_unmarked_stub(frame: Frame) -> bool:
    """The reader marks every stub, so it has had no part in a stack with one of these."""
    return frame.module == JIT_MODULE and frame.kind is CodeKind.NATIVE and not frame.is_machinery


def marked(frame: Frame) -> Frame:
    return frame._replace(is_machinery=True) if is_unmarked_stub(frame) else frame


def with_each_call_once(stack: Stack) -> Stack:
    """One call may have two frames in code that is named after its function. The inner stays."""
    frames: list[Frame] = []
    # Where the last script's frame is among those, if the same call may go on in another.
    open_call = None
    for frame in stack.frames:
        if frame.is_of_language:
            if open_call is not None and _goes_on(frames[open_call:], frame):
                del frames[open_call]
            # Ion's code builds a second frame from which to call WebAssembly.
            elif not frame.start_line and len(frames) > 1 and _is_twice(*frames[-2:]):
                del frames[-1]
            open_call = len(frames) if frame.tier in INTERPRETER_TIERS else None
        frames.append(marked(frame))
    return Stack(tuple(frames), stack.cut, stack.used_frame_pointer)


def _goes_on(since_entry: list[Frame], frame: Frame) -> bool:
    """Whether a hot loop has left the interpreter, which was entered through the first frame."""
    entry, *between = since_entry
    if entry.identity != frame.identity or frame.tier in INTERPRETER_TIERS:
        return False
    if entry.tier == BASELINE_INTERPRETER_TIER:
        return not between
    return len(between) > 1 and between[-2].function.startswith(_LEAVES_INTERPRETER)


def _is_twice(outer: Frame, inner: Frame) -> bool:
    return outer.identity == inner.identity and outer.tier == ION_TIER and bool(outer.start_line)
