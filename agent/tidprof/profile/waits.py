"""The kinds of wait, and which code a wait is charged to."""

import re

from tidprof.profile.model import CodeKind, Frame, Module, Stack
from tidprof.profile.modules import is_part_of_runtime, is_system_library

# The WAITING frames' names, and their keys in the summary.
WAIT_KINDS = {
    "[sleeping]": "sleeping",
    "[uninterruptible]": "uninterruptible",
    "[waiting for CPU]": "waiting_for_cpu",
}
# What a runtime's thread sleeps for. Such a frame comes just before the kind.
GIL_WAIT = Frame("[waiting for GIL]", CodeKind.WAITING, Module("[runtime]"))
MONITOR_WAIT = GIL_WAIT._replace(function="[waiting for monitor]")
WAIT_CAUSES = {GIL_WAIT.function: "gil", MONITOR_WAIT.function: "monitor"}
_RUNNABLE = "[waiting for CPU]"
_INTERRUPT_ENTRY = re.compile(r"asm_(sysvec|common_interrupt)|el0t_64_irq")


def wait_of(stack: Stack) -> str:
    """The name of the stack's WAITING frame; empty if it was on a CPU."""
    frames = stack.frames
    return frames[-1].function if frames and frames[-1].kind is CodeKind.WAITING else ""


def cause_of(stack: Stack) -> str:
    """The name of the frame that says what the stack waited for; empty if that is not known."""
    frames = stack.frames
    return frames[-2].function if len(frames) > 1 and frames[-2].kind is CodeKind.WAITING else ""


def self_index(stack: Stack) -> int:
    """Which frame the stack's time is the self time of; -1 if it has no code.

    Every wait ends in the scheduler, and most pass through the same few wrappers in the C
    library or a runtime, so a wait belongs to the code that called those.
    """
    frames, wait = stack.frames, wait_of(stack)
    if not wait:
        return len(frames) - 1
    outwards = range(len(frames) - 2 - bool(cause_of(stack)), -1, -1)
    user = [index for index in outwards if frames[index].kind is not CodeKind.KERNEL]
    if not user:
        return outwards.start
    if wait == _RUNNABLE and _was_preempted(frames[user[0]], frames[user[0] + 1]):
        return user[0]
    # A runtime is known by being among the callers of the code that it runs.
    script = next((index for index in user if frames[index].kind is not CodeKind.NATIVE), None)
    callers = frames[: script or 0]
    runtime = {frame.module.name for frame in callers if frame.kind is CodeKind.NATIVE}
    own = (index for index in user if not _is_plumbing(frames[index], runtime, script is not None))
    return next(own, user[0])


def _was_preempted(frame: Frame, following: Frame) -> bool:
    """Whether user code was interrupted, rather than making a system call."""
    if following.kind is CodeKind.WAITING:  # the kernel's frames are hidden, or were not taken
        return not is_system_library(frame.module)
    return bool(_INTERRUPT_ENTRY.match(following.function))


def _is_plumbing(frame: Frame, runtime: set[str], has_script: bool) -> bool:
    module = frame.module
    is_runtime = has_script and (module.name in runtime or is_part_of_runtime(module))
    is_native = frame.kind is CodeKind.NATIVE
    return frame.is_machinery or (is_native and is_runtime) or is_system_library(module)
