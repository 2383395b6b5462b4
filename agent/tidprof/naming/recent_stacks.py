"""Recognises a sample that is just like a recent one, so that its frames need no look-up.

Large programs rarely repeat a stack, and `FrameTable` is for them. Steady ones mostly do, and this
takes a sample of theirs in a fifth of the time.
"""

from tidprof.kernel.records import RawSample
from tidprof.naming.signal_delivery import MAY_BE_HALF_DELIVERED
from tidprof.profile.frame_pool import PackedStack
from tidprof.support.bounded_cache import BoundedCache

# In each generation, of about 300 bytes each.
_MAX_STACKS = 16384


class RecentStacks:
    """One program's user stacks, by the signature that BPF gives each sample."""

    def __init__(self) -> None:
        # Where the leaf had no frame, its caller is not in the signature. The entry is then the
        # offset of the return address in the leaf's stack, and the stack is under both together.
        self._known = BoundedCache[int, PackedStack | int](_MAX_STACKS)
        self.clear = self._known.clear

    def find(self, sample: RawSample) -> PackedStack | None:
        if sample.outcome or (MAY_BE_HALF_DELIVERED and sample.kernel_frames):
            return None
        found = self._known.get(sample.signature) or self._known.find(sample.signature)
        if isinstance(found, int):
            found = self._known.find(_with_caller(sample, found))
        return None if isinstance(found, int) else found

    def remember(self, sample: RawSample, stack: PackedStack, return_offset: int | None) -> None:
        if return_offset is None:
            self._known.put(sample.signature, stack)
        else:
            self._known.put(sample.signature, return_offset)
            self._known.put(_with_caller(sample, return_offset), stack)


def _with_caller(sample: RawSample, return_offset: int) -> int:
    stack = b"" if sample.leaf is None else sample.leaf.stack
    return hash((sample.signature, stack[return_offset : return_offset + 8]))
