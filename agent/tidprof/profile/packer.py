"""Packs the many stacks of a finished profile, faster than `FramePool.pack` would."""

import re
from itertools import repeat
from operator import attrgetter

from tidprof.profile.frame_pool import Ending, FramePool, PackedStack
from tidprof.profile.model import Frame, Stack

_is_inlined = attrgetter("inlined")
# In a byte for each frame: a frame with those that are inlined in it.
_runs_of_inlined = re.compile(rb"\x00?\x01+").finditer


class Packer:
    """Packs stacks into a pool of its own.

    Frames must stay alive meanwhile: they are looked up by `id`, at a fifth of a hash's cost.
    """

    def __init__(self) -> None:
        self.pool = FramePool()
        # The ids, from the leaf, of one frame or of a run of them.
        self._ids: dict[int | tuple[int, ...], bytes] = {}

    def pack(self, stack: Stack) -> PackedStack:
        frames = stack.frames
        keys: list[int | tuple[int, ...]] = list(map(id, frames))
        parts: list[Frame | tuple[Frame, ...]] = list(frames)
        for run in reversed([*_runs_of_inlined(bytes(map(_is_inlined, frames)))]):
            span = slice(*run.span())
            keys[span], parts[span] = [tuple(map(id, frames[span]))], [frames[span]]
        ids = list(map(self._ids.get, keys, repeat(b"")))
        if not all(ids):
            for index in [index for index, known in enumerate(ids) if not known]:
                part = parts[index]
                ids[index] = self.pool.ids_of((part,) if isinstance(part, Frame) else part)
                self._ids[keys[index]] = ids[index]
        ids.reverse()
        ids.append(self.pool.id_of(Ending(stack.cut, stack.used_frame_pointer)))
        return PackedStack(b"".join(ids))
