"""Gives each distinct frame a number, so that a stack can be a short string of bytes.

Such a packed stack is hashed, compared, counted and written without a look at any of its frames.
"""

import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple, NewType, TypeVar, cast

from tidprof.profile.model import Frame, Stack

ID_SIZE = 4

# A frame's number in its pool, in ID_SIZE bytes of the machine's order.
FrameId = bytes
# The ids of a stack's frames from the leaf, and then that of its `Ending`.
PackedStack = NewType("PackedStack", bytes)
# A frame of the machine's stack: the functions inlined in it, innermost first, and then its own.
MachineFrame = tuple[Frame, ...]
Key = TypeVar("Key", bound=Hashable)
Fact = TypeVar("Fact")


class Ending(NamedTuple):
    """How a walk ended. The fields are those of `Stack`."""

    cut: str
    used_frame_pointer: bool


class Memo(dict[Key, Fact]):
    """Works out a fact about each key once. After that, indexing runs no Python code."""

    def __init__(self, work_out: Callable[[Key], Fact]) -> None:
        self._work_out = work_out

    def __missing__(self, key: Key) -> Fact:
        fact = self[key] = self._work_out(key)
        return fact


class FramePool:
    """Numbers frames and endings. It only grows, so other threads may read it meanwhile."""

    def __init__(self) -> None:
        # By number. None has the number 0, which pprof forbids.
        self.entries: list[MachineFrame | Ending] = [()]
        self._ids: dict[MachineFrame | Ending, FrameId] = {}

    def id_of(self, entry: MachineFrame | Ending) -> FrameId:
        fresh = len(self.entries).to_bytes(ID_SIZE, sys.byteorder)
        found = self._ids.setdefault(entry, fresh)
        if found is fresh:
            self.entries.append(entry)
        return found

    def frames_of(self, frame_id: FrameId) -> MachineFrame:
        """Empty for the id of an ending, and for no id at all."""
        entry = self.entries[int.from_bytes(frame_id, sys.byteorder)]
        return () if isinstance(entry, Ending) else entry

    def ending_of(self, stack: bytes) -> Ending:
        ending = self.entries[int.from_bytes(stack[-ID_SIZE:], sys.byteorder)]
        assert isinstance(ending, Ending)
        return ending

    def ids_of(self, frames: Sequence[Frame]) -> bytes:
        """From the leaf, given frames from the root."""
        return b"".join(map(self.id_of, reversed(_machine_frames(frames))))

    def pack(self, stack: Stack) -> PackedStack:
        ending = Ending(stack.cut, stack.used_frame_pointer)
        return PackedStack(self.ids_of(stack.frames) + self.id_of(ending))

    def unpack(self, stack: PackedStack) -> Stack:
        entries = map(self.entries.__getitem__, memoryview(stack).cast("I")[:-1])
        frames = tuple(chain.from_iterable(cast("Iterable[MachineFrame]", entries)))
        return Stack(frames[::-1], *self.ending_of(stack))


def _machine_frames(frames: Sequence[Frame]) -> list[MachineFrame]:
    groups: list[MachineFrame] = []
    for frame in frames:
        caller = groups[-1][0] if frame.inlined and groups else None
        if caller and (caller.module, caller.address) == (frame.module, frame.address):
            groups[-1] = (frame, *groups[-1])
        else:
            groups.append((frame,))
    return groups
