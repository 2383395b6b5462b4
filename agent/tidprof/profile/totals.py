"""Where the time went, by function."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from operator import attrgetter

from tidprof.profile.model import Frame, Profile, Stack
from tidprof.profile.waits import self_index, wait_of


@dataclass(slots=True)
class FunctionTotal:
    # Any one of the function's frames: only the parts in `Frame.identity` hold for them all.
    frame: Frame
    # Nanoseconds by tier. Code without a tier is under "".
    self_by_tier: Counter[str] = field(default_factory=Counter)
    total_by_tier: Counter[str] = field(default_factory=Counter)
    # The part of the self time that was spent waiting, by the name of the WAITING frame.
    self_by_wait: Counter[str] = field(default_factory=Counter)
    self_samples: int = 0
    total_samples: int = 0

    @property
    def self_ns(self) -> int:
        return self.self_by_tier.total()

    @property
    def total_ns(self) -> int:
        return self.total_by_tier.total()


def function_totals(
    profile: Profile, key: Callable[[Frame], Hashable] = attrgetter("identity")
) -> list[FunctionTotal]:
    """Most self time first. A recursive function counts once, in its innermost call's tier."""
    stack_ns: Counter[Stack] = Counter()
    stack_samples: Counter[Stack] = Counter()
    for (_, stack), weight in profile.stacks.items():
        stack_ns[stack] += weight.nanoseconds
        stack_samples[stack] += weight.samples

    functions: dict[Hashable, FunctionTotal] = {}
    for stack, nanoseconds in stack_ns.items():
        samples = stack_samples[stack]
        for identity, frame in {key(frame): frame for frame in stack.frames}.items():
            function = functions.get(identity)
            if function is None:
                function = functions[identity] = FunctionTotal(frame)
            function.total_by_tier[frame.tier] += nanoseconds
            function.total_samples += samples
        if stack.frames:
            leaf = stack.frames[self_index(stack)]
            function = functions[key(leaf)]
            function.self_by_tier[leaf.tier] += nanoseconds
            function.self_samples += samples
            if wait := wait_of(stack):
                function.self_by_wait[wait] += nanoseconds
    return sorted(functions.values(), key=lambda f: (-f.self_ns, -f.total_ns, f.frame.identity))
