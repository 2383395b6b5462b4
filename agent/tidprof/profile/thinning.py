"""Makes a profile with very many distinct stacks smaller, without moving its shares."""

import random
from collections import Counter, defaultdict
from dataclasses import replace

from tidprof.profile.model import Profile, Stack, Thread, Weight

# What a stack costs besides its frames, in frames.
_STACK_OVERHEAD = 20
THINNED_NOTE = (
    "There were too many distinct stacks, so a random choice of the rarest stands for them all. "
    "Totals and shares stay right within noise, but a rare stack may be missing."
)

_Names = tuple[str, str]


def size_of(stack: Stack) -> int:
    return len(stack.frames) + _STACK_OVERHEAD


class Thinner:
    """Drops rare stacks at random, and gives their weight to those that it keeps.

    Each thread name has a threshold. Its heavier stacks are kept as they are.

    A lighter one is kept with a chance in proportion to its weight, and then weighs the threshold.
    Only the threads with the most stacks get one, so a noisy thread costs a quiet one nothing.
    """

    def __init__(self) -> None:
        self._thresholds: dict[_Names, int] = {}
        # How much more weight passes before the next stack is kept. It keeps totals close.
        self._gaps: dict[_Names, int] = {}
        self._random = random.Random(0)

    def admit(self, thread: Thread, weight: Weight) -> Weight | None:
        names = _names(thread)
        threshold = self._thresholds.get(names, 0)
        if weight.nanoseconds >= threshold:
            return weight
        self._gaps[names] -= weight.nanoseconds
        if self._gaps[names] >= 0:
            return None
        self._gaps[names] += threshold
        return Weight(round(weight.samples * threshold / weight.nanoseconds), threshold)

    def shrink(self, profile: Profile, size: int) -> None:
        """Thin the profile until its stacks add up to no more than `size`."""
        while (sizes := _sizes(profile)).total() > size:
            largest = max(sizes.values())
            noisy = {names for names, each in sizes.items() if 2 * each > largest}
            self._raise_thresholds(profile, noisy)
            # Their order may follow a pattern, with which the even gaps could keep time.
            entries = list(profile.stacks.items())
            self._random.shuffle(entries)
            profile.stacks = {
                key: kept
                for key, weight in entries
                if (kept := self.admit(key[0], weight) if _names(key[0]) in noisy else weight)
            }
            profile.notes += [] if THINNED_NOTE in profile.notes else [THINNED_NOTE]

    def _raise_thresholds(self, profile: Profile, noisy: set[_Names]) -> None:
        weights = defaultdict(list)
        for (thread, _), weight in profile.stacks.items():
            if _names(thread) in noisy:
                weights[_names(thread)].append(weight.nanoseconds)
        for names, each in weights.items():
            self._thresholds[names] = threshold = 2 * sorted(each)[len(each) // 2] or 1
            self._gaps[names] = self._random.randrange(threshold)


def thinned(profile: Profile, share: float) -> Profile:
    """A copy of at most this share of the size."""
    copy = replace(profile, notes=profile.notes.copy())
    Thinner().shrink(copy, int(_sizes(profile).total() * share))
    return copy


def _names(thread: Thread) -> _Names:
    return f"{thread.process} {thread.subject} {thread.container_name}", thread.name


def _sizes(profile: Profile) -> Counter[_Names]:
    sizes: Counter[_Names] = Counter()
    for thread, stack in profile.stacks:
        sizes[_names(thread)] += size_of(stack)
    return sizes
