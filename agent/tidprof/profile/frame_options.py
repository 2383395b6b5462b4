"""Which frames are left out of a profile. The time of each goes to the nearest caller that is left.

Files hold all frames unless an option says otherwise. What is made for people to look at starts
without the interpreter's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tidprof.profile.filters import map_stacks
from tidprof.profile.idle import without_idle_threads
from tidprof.profile.interpreter_frames import InterpreterFrames
from tidprof.profile.model import CodeKind, Frame, Module, Profile, Stack

# Takes the time of a stack that has nothing but the kernel's frames.
_WHOLE_KERNEL = Frame("[kernel]", CodeKind.KERNEL, Module("[kernel]"))


@dataclass(frozen=True, slots=True)
class FrameOptions:
    """Which kinds of frame the user wants left out, and whether idle threads too.

    The fields are named after the options.
    """

    hide_interpreter: bool = False
    hide_native: bool = False
    hide_kernel: bool = False
    all_frames: bool = False
    hide_idle: bool = False

    @property
    def conflict(self) -> tuple[str, str] | None:
        """The names of two options that contradict each other."""
        hiding = (name for name in ("hide_interpreter", "hide_native") if getattr(self, name))
        other = next(hiding, None)
        return ("all_frames", other) if self.all_frames and other else None

    def for_files(self, profile: Profile) -> Profile:
        """The profile itself, if that has nothing to leave out."""
        if self.hide_idle:
            profile = without_idle_threads(profile)
        if self.hide_interpreter:
            profile = without_interpreter(profile)
        if self.hide_native:
            profile = map_stacks(profile, _without_native)
        return map_stacks(profile, _without_kernel) if self.hide_kernel else profile

    def for_people(self, profile: Profile) -> Profile:
        """Takes what `for_files` gave, and returns it as it is if there is no more to leave out."""
        is_done = self.all_frames or self.hide_interpreter
        return profile if is_done else without_interpreter(profile)


def without_interpreter(profile: Profile) -> Profile:
    """The profile itself, if it has no such frames."""
    interpreter = InterpreterFrames(profile)

    def shortened(stack: Stack) -> Stack:
        return without_marked(stack, interpreter.in_stack(stack))

    if any(1 in interpreter.in_stack(stack) for _, stack in profile.stacks):
        return map_stacks(profile, shortened)
    return profile


def without_marked(stack: Stack, marks: Sequence[int]) -> Stack:
    if 1 not in marks:
        return stack
    frames = tuple([frame for frame, mark in zip(stack.frames, marks, strict=True) if not mark])
    return replace(stack, frames=frames)


def _without_native(stack: Stack) -> Stack:
    is_own = [frame.is_of_language and not frame.is_machinery for frame in stack.frames]
    if not any(is_own):
        return stack
    pairs = zip(stack.frames, is_own, strict=True)
    return without_marked(stack, [not own and f.kind is not CodeKind.WAITING for f, own in pairs])


def _without_kernel(stack: Stack) -> Stack:
    shorter = without_marked(stack, [frame.kind is CodeKind.KERNEL for frame in stack.frames])
    return (
        replace(stack, frames=(_WHOLE_KERNEL,)) if stack.frames and not shorter.frames else shorter
    )
