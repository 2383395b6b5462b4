"""One process's table from the key of a frame to its id."""

from collections.abc import Callable, Mapping
from typing import Any

from tidprof.profile.frame_pool import Fact, FrameId, FramePool, MachineFrame, Memo
from tidprof.profile.model import Frame
from tidprof.support.address_cache import AddressCache

# In each generation. The TypeScript compiler is in about 15,000 places in a minute.
_MAX_KEYS = 32768


class FrameTable(AddressCache[FrameId]):
    """Holds what has been named, so that each frame is resolved once.

    A key is an address, or a runtime's hash of what ran there; see `struct frame` in bpf/abi.h.
    That of a leaf is negated, since an interrupted frame is named differently from one in a call.
    An entry holds until the code at its address is replaced.
    """

    def __init__(self, pool: FramePool) -> None:
        super().__init__(_MAX_KEYS)
        self.pool = pool
        self._memos: dict[object, Memo[FrameId, Any]] = {}

    def id_of(self, frame: Frame) -> FrameId:
        return self.pool.id_of((frame,))

    def facts(self, question: Callable[[MachineFrame], Fact]) -> Mapping[FrameId, Fact]:
        """The answers to a question about a frame, by id. Each is worked out once."""
        memo = self._memos.get(question)
        if memo is None:
            frames_of = self.pool.frames_of
            memo = self._memos[question] = Memo(lambda frame_id: question(frames_of(frame_id)))
        return memo

    def rewritten(
        self, change: Callable[[MachineFrame], MachineFrame]
    ) -> Mapping[FrameId, FrameId]:
        """By id, the id of the frame that `change` makes of it."""
        memo = self._memos.get(change)
        if memo is None:
            pool = self.pool
            memo = self._memos[change] = Memo(lambda old: pool.id_of(change(pool.frames_of(old))))
        return memo
