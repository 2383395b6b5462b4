"""Counts samples by thread and packed stack, in about 50 bytes for each distinct pair."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tidprof.profile.frame_pool import FramePool, Memo, PackedStack
from tidprof.profile.model import Profile, Stack, Thread, Weight

# What a distinct stack takes besides its ids, and what each thread that has it adds.
_STACK_BYTES, _COUNT_BYTES = 100, 50


class SampleGroup(NamedTuple):
    """The samples of one thread that have one weight."""

    pool: FramePool
    thread: Thread
    weight_ns: int
    counts: dict[PackedStack, int]


class PackedSamples:
    """The samples of a span of time, whose stacks may come from several pools."""

    def __init__(self) -> None:
        # Roughly the memory that it holds, in bytes.
        self.size = 0
        self._counts: dict[tuple[FramePool, Thread, int], Counter[PackedStack]] = {}
        # Threads that have the same stack share one copy of it.
        self._stacks: dict[PackedStack, PackedStack] = {}

    def add(
        self, pool: FramePool, thread: Thread, weight_ns: int, stacks: list[PackedStack]
    ) -> None:
        counts, shared = self._group(pool, thread, weight_ns), self._stacks
        known_stacks, known_counts = len(shared), len(counts)
        counts.update(map(shared.setdefault, stacks, stacks))
        if new_stacks := len(shared) - known_stacks:
            usual_size = sum(map(len, stacks)) // len(stacks)
            self.size += new_stacks * (_STACK_BYTES + usual_size)
        self.size += (len(counts) - known_counts) * _COUNT_BYTES

    def groups(self) -> Iterator[SampleGroup]:
        return (SampleGroup(*key, counts) for key, counts in self._counts.items())

    def count_stacks(self) -> int:
        return sum(map(len, self._counts.values()))

    def total(self) -> Weight:
        counts = [(key[2], counts.total()) for key, counts in self._counts.items()]
        return Weight(sum(n for _, n in counts), sum(weight_ns * n for weight_ns, n in counts))

    def merge(self, other: "PackedSamples", accepts: Callable[[Thread], bool]) -> None:
        for pool, thread, weight_ns, counts in other.groups():
            if accepts(thread):
                self._group(pool, thread, weight_ns).update(counts)

    def reweigh(self, factor: float) -> None:
        """Multiply every weight. Weights differ by whole periods, so no two become one."""
        self._counts = {
            (pool, thread, round(weight_ns * factor)): counts
            for (pool, thread, weight_ns), counts in self._counts.items()
        }

    def add_to(self, profile: Profile) -> None:
        unpacked = Memo[FramePool, Memo[PackedStack, Stack]](lambda pool: Memo(pool.unpack))
        for pool, thread, weight_ns, counts in self.groups():
            for stack, count in counts.items():
                profile.add(thread, unpacked[pool][stack], weight_ns * count, count)

    def _group(self, pool: FramePool, thread: Thread, weight_ns: int) -> Counter[PackedStack]:
        counts = self._counts.get((pool, thread, weight_ns))
        if counts is None:
            counts = self._counts[pool, thread, weight_ns] = Counter()
        return counts
