"""Tells which frames of a stack are only the runtime's way of running the script.

Those are all of the runtime's own native code in a stack that has a script's frames, named or not.
The garbage collector is not among them, and nor are other libraries.
"""

import re
from functools import partial

from tidprof.profile.model import CodeKind, Frame, Profile, Stack
from tidprof.profile.modules import is_part_of_runtime, is_system_library
from tidprof.profile.per_frame import PerFrame, distinct_frames

# node has OpenSSL, zlib and others linked into it. What is its own is told by these names.
_V8_NAME = re.compile(r"Builtins_|.*\b(v8|node|cppgc|std|heap)::|_?uv_")
# Part of node, which distributions build as a library of its own.
_EVENT_LOOP = "libuv.so"
_COLLECTOR = re.compile(
    r"\(garbage collector\)"  # V8's reader puts this above a collection
    r"|gc_collect|_?PyGC_Collect|_Py_RunGC"
    r"|gc_(start|continue|marks|sweep)|garbage_collect|zend_gc_collect_cycles"
    r"|js::(gc::GCRuntime|Nursery)::collect"
    r"|JVM_GC|\w*(Heap|Collector)::(collect|do_collection|attempt_allocation_slow|mem_allocate_work)"
)
_PROGRAM_START = ("_start", "main")

# A stack is turned into one byte for each frame, so that the rule runs at the speed of C.
_SCRIPT, _MACHINERY, _RUNTIME, _LINKED_IN, _COLLECTING, _START, _KERNEL, _OTHER = b"smrlcbko"


def _hiding(*roles: int) -> bytes:
    return bytes(role in roles for role in range(256))


_WITHOUT_SCRIPT = _hiding(_MACHINERY)
_CALLED_BY_SCRIPT = _hiding(_MACHINERY, _RUNTIME)
_CALLING_SCRIPT = _hiding(_MACHINERY, _RUNTIME, _LINKED_IN)
_STARTING_SCRIPT = bytes((_MACHINERY, _RUNTIME, _LINKED_IN, _START))


class InterpreterFrames:
    """Finds the frames, in one profile's stacks, that only run a language's code."""

    def __init__(self, profile: Profile) -> None:
        native = [frame for frame in distinct_frames([profile]) if frame.kind is CodeKind.NATIVE]
        # A runtime under another name is known by the frames that its reader has marked.
        runtimes = {frame.module.name for frame in native if frame.is_machinery}
        runtimes.update(frame.module.name for frame in native if is_part_of_runtime(frame.module))
        with_v8 = {f.module.name for f in native if f.function.startswith(("Builtins_", "v8::"))}
        if with_v8:
            runtimes.update(f.module.name for f in native if f.module.name.startswith(_EVENT_LOOP))
        self._roles_of = PerFrame(partial(_role, runtimes - {""}, with_v8))

    def in_stack(self, stack: Stack) -> bytes:
        """For each frame, 1 if it is the interpreter's and 0 if not."""
        roles = bytes(self._roles_of(stack.frames))
        first, last = roles.find(_SCRIPT), roles.rfind(_SCRIPT)
        if first < 0:
            # With no other user frame, their time would be nobody's.
            has_others = roles.translate(None, bytes((_MACHINERY, _KERNEL)))
            return roles.translate(_WITHOUT_SCRIPT) if has_others else bytes(len(roles))
        hidden = bytearray(roles[:last].translate(_CALLING_SCRIPT))
        hidden += roles[last:].translate(_CALLED_BY_SCRIPT)
        if any(hidden[:first]) and not roles[:first].strip(_STARTING_SCRIPT):
            # The C library's frames at the root only start the runtime.
            hidden[:first] = b"\1" * first
        start = roles.find(_COLLECTING)
        while start >= 0:
            # A collection ends where it runs a finaliser.
            end = roles.find(_SCRIPT, start) if start < last else len(roles)
            hidden[start:end] = roles[start:end].translate(_WITHOUT_SCRIPT)
            start = roles.find(_COLLECTING, end)
        return bytes(hidden)


def _role(runtimes: set[str], with_v8: set[str], frame: Frame) -> int:
    module = frame.module.name
    if frame.is_machinery:
        return _MACHINERY
    if frame.is_of_language:
        return _SCRIPT if frame.named else _OTHER
    if frame.kind is not CodeKind.NATIVE:
        return _KERNEL
    # A stripped V8 names its builtins in its perf map.
    if module in runtimes or frame.function.startswith("Builtins_"):
        if _COLLECTOR.match(frame.function):
            return _COLLECTING
        is_foreign = module in with_v8 and frame.named and not _V8_NAME.match(frame.function)
        return _LINKED_IN if is_foreign else _RUNTIME
    is_start = is_system_library(frame.module) or frame.function in _PROGRAM_START
    return _START if is_start else _OTHER
