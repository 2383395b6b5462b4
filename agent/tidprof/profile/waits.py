"""The kinds of wait, and which code a wait is charged to."""

import re
from functools import lru_cache

from tidprof.profile.model import CodeKind, Frame, Stack

# The WAITING frames' names, and their keys in the summary.
WAIT_KINDS = {
    "[sleeping]": "sleeping",
    "[uninterruptible]": "uninterruptible",
    "[waiting for CPU]": "waiting_for_cpu",
}
_RUNNABLE = "[waiting for CPU]"
# What follows user code that made no system call: an interrupt's entry, or the wait itself.
_PREEMPTION = re.compile(r"asm_(sysvec|common_interrupt)|el0t_64_irq|\[waiting")
_SYSTEM_LIBRARY = re.compile(r"(libc|libpthread|librt|libstdc\+\+|libc\+\+|ld-musl)[.-]")


def wait_of(stack: Stack) -> str:
    """The name of the stack's WAITING frame; empty if it was on a CPU."""
    frames = stack.frames
    return frames[-1].function if frames and frames[-1].kind is CodeKind.WAITING else ""


def self_index(stack: Stack) -> int:
    """Which frame the stack's time is the self time of; -1 if it has no frames.

    Every wait ends in the scheduler, and most pass through the same few wrappers in the C
    library or a runtime, so a wait belongs to the code that called those.
    """
    frames, wait = stack.frames, wait_of(stack)
    if not wait:
        return len(frames) - 1
    outwards = range(len(frames) - 2, -1, -1)
    user = [index for index in outwards if frames[index].kind is not CodeKind.KERNEL]
    if not user:
        return len(frames) - 1
    if wait == _RUNNABLE and _PREEMPTION.match(frames[user[0] + 1].function):
        return user[0]
    # A runtime is known by being among the callers of the code that it runs.
    script = next((index for index in user if frames[index].kind is not CodeKind.NATIVE), 0)
    runtime = {frame.module.name for frame in frames[:script] if frame.kind is CodeKind.NATIVE}
    return next((index for index in user if not _is_plumbing(frames[index], runtime)), user[0])


def _is_plumbing(frame: Frame, runtime: set[str]) -> bool:
    module = frame.module.name
    is_runtime = frame.kind is CodeKind.NATIVE and module in runtime
    return frame.is_machinery or is_runtime or _is_system_library(module)


@lru_cache(maxsize=1024)
def _is_system_library(name: str) -> bool:
    return bool(_SYSTEM_LIBRARY.match(name))
