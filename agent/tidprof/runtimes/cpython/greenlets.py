"""Ends a greenlet's stack at its entry.

Greenlets take turns on one C stack. Each starts below the point at which it was first switched to,
and what lies above that belongs to another greenlet by now, or is stale.
"""

from tidprof.profile.cuts import Cut
from tidprof.profile.model import Frame, Stack

_ENTRIES = ("g_initialstub", "inner_bootstrap")
# These copy one greenlet's part of the stack over another's.
_SWITCHES = ("slp_switch", "g_switchstack", "slp_restore_state", "slp_save_state")


def is_of_greenlet(frame: Frame) -> bool:
    return frame.module.name.startswith("_greenlet.")


def from_entry(stack: Stack) -> Stack:
    frames = stack.frames
    own = [i for i, frame in enumerate(frames) if is_of_greenlet(frame)]
    for index in reversed(own):
        name = frames[index].function
        if any(part in name for part in _SWITCHES):
            return Stack(frames[index:], Cut.STACK_SWITCH.value, stack.used_frame_pointer)
        if any(part in name for part in _ENTRIES):
            return Stack(frames[index:], "", stack.used_frame_pointer)
        if not frames[index].named:
            return _from_unnamed(stack, index)
    return stack


def _from_unnamed(stack: Stack, index: int) -> Stack:
    """In a stripped module, the entry is what runs all the Python frames that the thread has."""
    above, below = stack.frames[:index], stack.frames[index:]
    is_entry = any(map(_is_python, below)) and not any(map(_is_python, above))
    return Stack(below, "" if is_entry else Cut.STACK_SWITCH.value, stack.used_frame_pointer)


def _is_python(frame: Frame) -> bool:
    return frame.named and frame.is_of_language
