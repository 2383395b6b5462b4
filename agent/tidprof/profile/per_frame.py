"""Work on millions of frames, of which few are distinct.

Stacks share their `Frame` objects, and an object's id is several times faster to hash than it is.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from tidprof.profile.model import Frame, Profile

Result = TypeVar("Result")


class PerFrame(Generic[Result]):
    """Maps a stack's frames through `compute`, which runs once for each distinct frame."""

    def __init__(self, compute: Callable[[Frame], Result]) -> None:
        self._compute = compute
        self._by_value: dict[Frame, Result] = {}
        self._by_id: dict[int, Result] = {}
        # An id is its frame's only while that lives.
        self._alive: list[Frame] = []

    def __call__(self, frames: Sequence[Frame]) -> tuple[Result, ...]:
        try:
            return tuple(map(self._by_id.__getitem__, map(id, frames)))
        except KeyError:
            return tuple(map(self._learn, frames))

    def _learn(self, frame: Frame) -> Result:
        if id(frame) not in self._by_id:
            if frame not in self._by_value:
                self._by_value[frame] = self._compute(frame)
            self._by_id[id(frame)] = self._by_value[frame]
            self._alive.append(frame)
        return self._by_id[id(frame)]


def distinct_frames(profiles: Iterable[Profile]) -> set[Frame]:
    by_id: dict[int, Frame] = {}
    for profile in profiles:
        for _, stack in profile.stacks:
            by_id.update(zip(map(id, stack.frames), stack.frames, strict=True))
    return set(by_id.values())
