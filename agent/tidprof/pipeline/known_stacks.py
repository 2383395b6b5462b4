"""Recognises a sample that is like an earlier one, so that it need not be walked or named."""

from tidprof.kernel.abi import WORDS_PER_FRAME
from tidprof.kernel.records import RawSample
from tidprof.profile.model import Stack
from tidprof.unwind.walk import Walk, addresses_of

# A generation of stacks, of about 1 kB each, ends when it is both large and old, or at the limit.
# So memory follows the rate of samples, and a program that never repeats itself holds little.
_LARGE_GENERATION, _OLD_GENERATION_NS = 2048, 20_000_000_000
_MAX_GENERATION = 32768


def fingerprint(sample: RawSample) -> int:
    """Of all that decides a stack. It is 64 bits of a hash whose key no target knows.

    Stack and frame pointers are left out, since native code keeps data in the latter. Where a
    runtime's frames are placed by them, its notes have them too.
    """
    leaf = sample.leaf
    return hash(
        (
            memoryview(sample.user_frames).cast("Q")[::WORDS_PER_FRAME].tobytes(),
            sample.kernel_frames,
            sample.notes,
            b"" if leaf is None else leaf.code,
            sample.token,
            sample.outcome,
            sample.flags,
        )
    )


def refined(sample_fingerprint: int, walk: Walk) -> int:
    """For a sample whose walk the agent has mended or finished."""
    addresses = addresses_of(walk.frames).tobytes()
    return hash((sample_fingerprint, addresses, walk.cut, walk.used_frame_pointer, walk.notes))


class KnownStacks(dict[int, Stack | None]):
    """By fingerprint. Indexing gives None for an unknown one."""

    def __init__(self) -> None:
        super().__init__()
        self._older: dict[int, Stack | None] = {}
        self._begun_at = 0

    def __missing__(self, key: int) -> Stack | None:
        stack = self._older.pop(key, None)
        if stack is not None:
            self[key] = stack
        return stack

    def remember(self, key: int, stack: Stack, now: int) -> None:
        is_old = now - self._begun_at > _OLD_GENERATION_NS
        if len(self) >= (_LARGE_GENERATION if is_old else _MAX_GENERATION):
            self._older, self._begun_at = dict(self), now
            super().clear()
        self[key] = stack

    def clear(self) -> None:
        super().clear()
        self._older.clear()
