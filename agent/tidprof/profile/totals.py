"""Where the time went, by function."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from operator import attrgetter

from tidprof.profile.model import CodeKind, Frame, Profile, Stack, Weight
from tidprof.profile.per_frame import PerFrame
from tidprof.profile.waits import cause_of, self_index, wait_of


@dataclass(slots=True)
class FunctionTotal:
    """One function's self time and total time."""

    # One of the function's frames, a compiled one if there is any. Only the parts in
    # `Frame.identity` hold for them all.
    frame: Frame
    # Nanoseconds by tier. Code without a tier is under "".
    self_by_tier: Counter[str] = field(default_factory=Counter)
    total_by_tier: Counter[str] = field(default_factory=Counter)
    # The part of the self time that was spent waiting, by the name of its cause or else its kind.
    self_by_wait: Counter[str] = field(default_factory=Counter)
    # The part of the self time that may belong to functions inlined in this one.
    uncertain_ns: int = 0
    self_samples: int = 0
    total_samples: int = 0

    @property
    def self_ns(self) -> int:
        return self.self_by_tier.total()

    @property
    def total_ns(self) -> int:
        return self.total_by_tier.total()


@dataclass(slots=True)
class _Tier:
    """The total time of one function in one tier."""

    function: FunctionTotal
    name: str
    nanoseconds: int = 0
    samples: int = 0


def weights_by_stack(profile: Profile) -> dict[Stack, Weight]:
    """Of all threads together."""
    sums: defaultdict[Stack, Weight] = defaultdict(Weight)
    for (_, stack), weight in profile.stacks.items():
        total = sums[stack]
        total.samples += weight.samples
        total.nanoseconds += weight.nanoseconds
    return sums


def function_totals(
    profile: Profile,
    key: Callable[[Frame], Hashable] = attrgetter("identity"),
    keeps_waits: bool = False,
) -> list[FunctionTotal]:
    """Most self time first. A recursive function counts once, in its innermost call's tier.

    The frames that say what a wait was are no functions, and are left out unless `keeps_waits`.
    """
    functions: dict[Hashable, FunctionTotal] = {}
    tiers: dict[tuple[int, str], _Tier] = {}

    def tier_of(frame: Frame) -> tuple[int, _Tier]:
        if (function := functions.get(key(frame))) is None:
            function = functions[key(frame)] = FunctionTotal(frame)
        elif frame.kind is CodeKind.JIT:
            function.frame = frame
        number = id(function)
        return number, tiers.setdefault((number, frame.tier), _Tier(function, frame.tier))

    tiers_of = PerFrame(tier_of)
    for stack, weight in weights_by_stack(profile).items():
        nanoseconds, samples = weight.nanoseconds, weight.samples
        calls = tiers_of(stack.frames)
        for tier in dict(calls).values():
            tier.nanoseconds += nanoseconds
            tier.samples += samples
        if (index := self_index(stack)) >= 0:
            leaf = calls[index][1]
            leaf.function.uncertain_ns += stack.frames[index].is_uncertain * nanoseconds
            leaf.function.self_by_tier[leaf.name] += nanoseconds
            leaf.function.self_samples += samples
            if wait := cause_of(stack) or wait_of(stack):
                leaf.function.self_by_wait[wait] += nanoseconds
    for tier in tiers.values():
        if tier.nanoseconds or tier.samples:
            tier.function.total_by_tier[tier.name] = tier.nanoseconds
            tier.function.total_samples += tier.samples
    kept = [f for f in functions.values() if keeps_waits or f.frame.kind is not CodeKind.WAITING]
    return sorted(kept, key=lambda f: (-f.self_ns, -f.total_ns, f.frame.identity))
