"""What the pipeline hands to a command, each time it has drained the kernel."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tidprof.profile.model import Profile, Stack, Thread


class Sample(NamedTuple):
    # CLOCK_MONOTONIC, in nanoseconds, as is the weight.
    time: int
    weight: int
    # One bit for each target that it belongs to, by position.
    targets: int
    thread: Thread
    stack: Stack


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
    samples: list[Sample] = field(default_factory=list)
    usage: list[Usage] = field(default_factory=list)
    # By the bits of the targets, which are 0 if they are unknown, and by reason.
    lost: Counter[tuple[int, str]] = field(default_factory=Counter)
    # Time off the CPU. Each ends at its `time`, and has the kind of wait as its leaf.
    waits: list[Sample] = field(default_factory=list)

    def add_to(self, profile: Profile) -> None:
        add = profile.add
        for _, weight, _, thread, stack in (*self.samples, *self.waits):
            add(thread, stack, weight)
        for usage in self.usage:
            profile.accounted_ns[usage.thread] += usage.cpu_ns
        profile.lost += self.lost_by_reason()

    def lost_by_reason(self) -> Counter[str]:
        lost: Counter[str] = Counter()
        for (_, reason), count in self.lost.items():
            lost[reason] += count
        return lost
