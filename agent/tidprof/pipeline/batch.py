"""What the pipeline hands to a command, each time it has drained the kernel."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tidprof.profile.frame_pool import FramePool, Memo, PackedStack
from tidprof.profile.model import Profile, Stack, Thread


class Sample(NamedTuple):
    """One stack of one thread, and the time that it stands for."""

    # CLOCK_MONOTONIC, in nanoseconds, as is the weight.
    time: int
    weight: int
    # One bit for each target that it belongs to, by position.
    targets: int
    thread: Thread
    stack: Stack
    # For a wait under a CPU budget: its weight is this many times its length.
    stands_for: int = 1


class PackedSample(NamedTuple):
    """A `Sample` as the pipeline makes it. Its batch has the pool that its stack refers to."""

    time: int
    weight: int
    targets: int
    thread: Thread
    stack: PackedStack

    def unpacked(self, stack: Stack) -> Sample:
        return Sample(self.time, self.weight, self.targets, self.thread, stack)


class Usage(NamedTuple):
    """What the kernel has accounted to a thread since it was last asked."""

    targets: int
    thread: Thread
    cpu_ns: int
    runqueue_ns: int
    # How often it was given a CPU.
    stints: int = 0


@dataclass(slots=True)
class Batch:
    """All that one drain has finished."""

    pool: FramePool
    samples: list[PackedSample] = field(default_factory=list)
    usage: list[Usage] = field(default_factory=list)
    # By the bits of the targets, which are 0 if they are unknown, and by reason.
    lost: Counter[tuple[int, str]] = field(default_factory=Counter)
    # Time off the CPU. Each ends at its `time`, and has the kind of wait as its leaf.
    waits: list[Sample] = field(default_factory=list)

    def unpack(self) -> list[Sample]:
        """The samples on a CPU, and then the waits."""
        stacks = Memo(self.pool.unpack)
        return [sample.unpacked(stacks[sample.stack]) for sample in self.samples] + self.waits

    def add_accounting_to(self, profile: Profile) -> None:
        for usage in self.usage:
            profile.accounted_ns[usage.thread] += usage.cpu_ns
        profile.lost += self.lost_by_reason()

    def lost_by_reason(self) -> Counter[str]:
        lost: Counter[str] = Counter()
        for (_, reason), count in self.lost.items():
            lost[reason] += count
        return lost
