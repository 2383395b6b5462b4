"""Which target each bit of a sample's mask stands for, across reloads."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tidprof.pipeline.batch import Batch, PackedSample
from tidprof.profile.frame_pool import Memo
from tidprof.service.config.settings import MAX_TARGETS
from tidprof.support.bounded_cache import BoundedCache
from tidprof.targets.target import Target

# The sorted names of all the targets that something belongs to.
Group = tuple[str, ...]
# Ends a group that holds those targets' waits. No target can have this name.
WAITS = "+waits"

_FOR_EVER = 1 << 63
# Overlapping targets give a few masks, but can in theory give any number.
_MAX_CACHED_MASKS = 4096


class _Tenure(NamedTuple):
    name: str
    since: int
    until: int = _FOR_EVER


class TargetSlots:
    """Gives each target a bit, and sorts samples by the targets that their bits stand for.

    A target that has changed gets another bit, so samples on their way keep their meaning.
    """

    def __init__(self) -> None:
        # By position. None is a free one.
        self.slots: list[Target | None] = [None] * MAX_TARGETS
        self._tenures = [_Tenure("", 0, 0)] * MAX_TARGETS
        self._changed_at = 0
        self._groups = BoundedCache[int, Group](_MAX_CACHED_MASKS)

    @property
    def targets(self) -> dict[str, Target]:
        return {target.name: target for target in self.slots if target}

    def plan(self, targets: Iterable[Target]) -> list[Target | None]:
        """Positions for these targets. The position that has been free the longest goes first."""
        wanted = list(targets)
        slots = [target if target in wanted else None for target in self.slots]
        free = [position for position, target in enumerate(slots) if target is None]
        free.sort(key=lambda position: self._tenures[position].until)
        newcomers = [target for target in wanted if target not in slots]
        for position, target in zip(free, newcomers, strict=False):
            slots[position] = target
        return slots

    def adopt(self, slots: list[Target | None], began: int, ended: int) -> None:
        """Between the two times the kernel's maps were half written, for the bits that change."""
        for position, (old, new) in enumerate(zip(self.slots, slots, strict=True)):
            if new is not None and new != old:
                self._tenures[position] = _Tenure(new.name, ended)
            elif new != old:
                self._tenures[position] = self._tenures[position]._replace(until=began)
        self.slots, self._changed_at = slots, ended
        self._groups.clear()

    def group_of(self, mask: int) -> Group:
        """For a mask from after the last change."""
        group = self._groups.find(mask)
        if group is None:
            group = self._groups.put(mask, self._group_at(mask, self._changed_at))
        return group

    def split(self, batch: Batch) -> dict[Group, Batch]:
        """Lost samples whose targets are unknown come under the empty group."""
        parts: defaultdict[Group, Batch] = defaultdict(lambda: Batch(batch.pool))
        by_mask = Memo[int, list[PackedSample]](lambda mask: parts[self.group_of(mask)].samples)
        for sample in batch.samples:
            if sample.time >= self._changed_at:
                by_mask[sample.targets].append(sample)
            else:
                parts[self._group_at(sample.targets, sample.time)].samples.append(sample)
        for usage in batch.usage:
            parts[self.group_of(usage.targets)].usage.append(usage)
        parts.pop((), None)
        for (targets, reason), count in batch.lost.items():
            parts[self.group_of(targets)].lost[targets, reason] = count
        return parts

    def split_waits(self, batch: Batch) -> dict[Group, Batch]:
        parts: defaultdict[Group, Batch] = defaultdict(lambda: Batch(batch.pool))
        for wait in batch.waits:
            if wait.time >= self._changed_at:
                group = self.group_of(wait.targets)
            else:
                group = self._group_at(wait.targets, wait.time)
            if group:
                parts[(*group, WAITS)].waits.append(wait)
        return parts

    def _group_at(self, mask: int, moment: int) -> Group:
        names = {
            tenure.name
            for position, tenure in enumerate(self._tenures)
            if mask >> position & 1 and tenure.since <= moment < tenure.until
        }
        return tuple(sorted(names))
