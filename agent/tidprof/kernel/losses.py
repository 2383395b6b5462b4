"""What the BPF programs could not send, by target."""

from collections import Counter
from ctypes import c_uint32, c_uint64

from tidprof.kernel import abi
from tidprof.kernel.maps import Map

# By the bits of the targets, which are 0 if they are unknown, and by reason.
LossCounts = Counter[tuple[int, str]]


class Losses:
    """Reads BPF's counts of lost samples."""

    def __init__(self, descriptors: dict[str, int]) -> None:
        self._counters = Map(descriptors["counters"], c_uint32, c_uint64)
        self._by_targets = Map(descriptors["target_losses"], c_uint64, abi.TargetLosses)
        self._by_targets.put(c_uint64(0), abi.TargetLosses())
        self._taken: LossCounts = Counter()

    def take(self) -> LossCounts:
        """Those since the last call."""
        total = self._counters.get(c_uint32(abi.Counter.LOSSES))
        if total is None or total.value <= self._taken.total():
            return Counter()
        all_so_far = {
            (targets.value, reason.name.lower()): losses.lost[reason]
            for targets, losses in self._by_targets.items()
            for reason in abi.Loss
        }
        new = Counter(all_so_far) - self._taken
        self._taken += new
        return new
