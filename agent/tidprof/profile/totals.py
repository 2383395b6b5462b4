"""Where the time went, by function."""

from collections import Counter
from dataclasses import dataclass, field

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

    @property
    def self_ns(self) -> int:
        return self.self_by_tier.total()

    @property
    def total_ns(self) -> int:
        return self.total_by_tier.total()


def function_totals(profile: Profile) -> list[FunctionTotal]:
    """Most self time first. A recursive function counts once, in its innermost call's tier."""
    stack_ns: Counter[Stack] = Counter()
    for (_, stack), weight in profile.stacks.items():
        stack_ns[stack] += weight.nanoseconds

    functions: dict[tuple[str, str, str, int], FunctionTotal] = {}
    for stack, nanoseconds in stack_ns.items():
        for identity, frame in {frame.identity: frame for frame in stack.frames}.items():
            function = functions.get(identity)
            if function is None:
                function = functions[identity] = FunctionTotal(frame)
            function.total_by_tier[frame.tier] += nanoseconds
        if stack.frames:
            leaf = stack.frames[self_index(stack)]
            functions[leaf.identity].self_by_tier[leaf.tier] += nanoseconds
            if wait := wait_of(stack):
                functions[leaf.identity].self_by_wait[wait] += nanoseconds
    return sorted(functions.values(), key=lambda f: (-f.self_ns, -f.total_ns, f.frame.identity))
