"""Each process's mappings over time, from the kernel's records and /proc."""

import time
from collections.abc import Callable, Collection
from operator import attrgetter

from tidprof.process.events import Event, Executed, Forked, Gap, Mapped, ProcessEvent, Undecoded
from tidprof.process.guarded import read_memory_file
from tidprof.process.mappings import Mapping, MappingTable, parse_maps

# Beyond this size, records wait only for as long as the samples that need them can take to come.
_MAX_BACKLOG_BYTES, _SHORTEST_STAY_NS = 8 << 20, 2_000_000_000
_RESEED_INTERVAL_NS = 200_000_000
_MAX_ANCESTORS = 4
_backing = attrgetter("inode", "path")


class Image:
    """The address space of one program in one process, from fork or exec to exec or exit."""

    def __init__(self, pid: int, since: int, parent: int | None = None) -> None:
        self.pid = pid
        self.since = since
        self.is_current = True
        # A new table starts whenever an address changes its meaning.
        self.tables = [MappingTable(since)]
        # Counts additions and replacements, so that users can tell when to look again.
        self.changes = 0
        # Ranges that have held different code. The kernel's rules for them would often be stale.
        self.reused: set[tuple[int, int]] = set()
        self._repeated: set[tuple[int, int]] = set()
        self.parent = parent
        # What it was forked from, and that one's mappings then. Set when it is first looked at.
        self.origin: tuple[int, MappingTable] | None = None
        # Nearest first. When it has gone, they may still have its files.
        self.ancestors: tuple[int, ...] = () if parent is None else (parent,)
        self.seeded_at = 0
        self.is_claimed = False

    def table_at(self, moment: int) -> MappingTable:
        for table in reversed(self.tables):
            if table.since <= moment:
                return table
        return self.tables[0]

    def add(self, mapping: Mapping) -> None:
        latest = self.tables[-1]
        present = latest.overlapping(mapping.start, mapping.end)
        # Each time that a JIT's memory grows, its record covers all the earlier pieces.
        is_more_of_same = mapping.is_anonymous and {*map(_backing, present)} <= {_backing(mapping)}
        if is_more_of_same or all(self._is_repeat(mapping, old) for old in present):
            count = len(latest.mappings)
            latest.fill(mapping)
            self.changes += len(latest.mappings) - count
        else:
            self.tables.append(latest.replaced_with(mapping))
            span = mapping.start, mapping.end
            # While it loads a library, the loader may protect the same range once more.
            if span in self._repeated or not all(map(mapping.may_be_same_load_as, present)):
                self.reused.add(span)
            self._repeated.add(span)
            self.changes += 1

    def dated(self, mapping: Mapping) -> Mapping:
        """With a time at which it is known to have been there, even if no record told of it."""
        return mapping if mapping.since else mapping._replace(since=self.seeded_at)

    def _is_repeat(self, mapping: Mapping, old: Mapping) -> bool:
        return mapping.same_contents(old) and not mapping.may_be_reload_of(self.dated(old))

    def fill_unknown(self, mappings: list[Mapping], since: int) -> None:
        """Add what was there all along, wherever no record says otherwise."""
        for table in self.tables:
            if table.since >= since or table is self.tables[-1]:
                for mapping in mappings:
                    table.fill(mapping)
        self.changes += 1


class History:
    """Keeps each process's images and their mappings, for as long as samples may need them."""

    def __init__(self, read_events: Callable[[], list[Event]]) -> None:
        self._read_events = read_events
        self._images: dict[int, list[Image]] = {}
        # Records arrive before BPF says that their process matters, so they wait here a while.
        self._backlog: list[Undecoded] = []
        self._backlog_bytes = self._last_gap = 0
        self.gaps = 0

    def update(self) -> None:
        events = self._read_events()
        if sources := [event for event in events if isinstance(event, Undecoded)]:
            known = {pid for each in sources for pid in each.positions.keys() & self._images.keys()}
            self._apply_all(known, sources)
            self._put_aside(sources)
        if gaps := [event.time for event in events if isinstance(event, Gap)]:
            self._recover(min(gaps))

    def watch(self, pid: int) -> None:
        """Read its mappings now: by the time its samples are looked at, it may have gone."""
        self._image_at(pid, time.monotonic_ns())

    def has_changed_program(self, pid: int, since: int) -> bool:
        """Whether it has called exec, or its id has gone to another, as of the last update."""
        if pid in self._images:
            return self._images[pid][-1].since > since
        events = _events_of([pid], [each for each in self._backlog if each.time > since])
        return any(isinstance(each, Forked | Executed) and each.time > since for each in events)

    def claim(self, pid: int, moment: int) -> Image:
        """The image of a program that BPF has just reported for the first time."""
        image = self._image_at(pid, moment)
        if image.is_claimed:
            # The record of the fork or exec was lost.
            image = self._begin(Image(pid, moment))
            self.reseed(image)
        # The kernel counts an exec just after its record and before it maps anything
        # (begin_new_exec in fs/exec.c), so until then BPF may be reporting the old program.
        image.is_claimed = any(each.since <= moment for each in image.table_at(moment).mappings)
        return image

    def reseed(self, image: Image) -> bool:
        """Ask /proc for mappings that no record told of. Returns whether it was asked."""
        now = time.monotonic_ns()
        if not image.is_current or now - image.seeded_at < _RESEED_INTERVAL_NS:
            return False
        image.seeded_at = now
        mappings = self._read_mappings(image.pid)
        # Only now is it known whether an exec came before that reading.
        self.update()
        if image.is_current:
            known_from = self._last_gap
            image.fill_unknown([m._replace(since=known_from) for m in mappings], known_from)
        return True

    def forget(self, before: int, in_use: Collection[Image], watched: Collection[int]) -> None:
        """Drop what no sample from `before` on can need."""
        self._backlog = [each for each in self._backlog if each.time >= before and each.positions]
        self._backlog_bytes = sum(each.size for each in self._backlog)
        for pid, images in list(self._images.items()):
            images[:] = [
                image
                for image, successor in zip(images, [*images[1:], images[-1]], strict=True)
                if image in in_use
                or successor.since >= before
                or (image.is_current and pid in watched)
            ]
            for image in images:
                del image.tables[: image.tables.index(image.table_at(before))]
            if not images:
                del self._images[pid]

    def _image_at(self, pid: int, moment: int) -> Image:
        if pid not in self._images:
            self._images[pid] = [Image(pid, 0)]
            self._apply_all([pid], self._backlog)
        images = self._images[pid]
        image = next((image for image in reversed(images) if image.since <= moment), images[0])
        if image.parent is not None:
            parent, image.parent = image.parent, None
            origin = self._image_at(parent, image.since)
            image.ancestors = (parent, *origin.ancestors)[:_MAX_ANCESTORS]
            table = origin.table_at(image.since)
            image.origin = parent, table
            image.fill_unknown([m for m in table.mappings if m.since <= image.since], 0)
        elif not image.since and not image.seeded_at:
            self.reseed(image)
        return image

    def _put_aside(self, sources: list[Undecoded]) -> None:
        self._backlog += (each for each in sources if each.positions)
        self._backlog_bytes += sum(each.size for each in sources if each.positions)
        too_old = sources[-1].time - _SHORTEST_STAY_NS
        while self._backlog_bytes > _MAX_BACKLOG_BYTES and self._backlog[0].time < too_old:
            self._backlog_bytes -= self._backlog.pop(0).size

    def _apply_all(self, pids: Collection[int], sources: list[Undecoded]) -> None:
        for event in _events_of(pids, sources):
            self._apply(event)
        for source in sources:
            for pid in pids:
                source.positions.pop(pid, None)

    def _apply(self, event: ProcessEvent) -> None:
        if isinstance(event, Mapped):
            self._images[event.pid][-1].add(event.mapping)
        elif isinstance(event, Forked):
            self._begin(Image(event.pid, event.time, event.parent))
        else:
            self._begin(Image(event.pid, event.time))

    def _begin(self, image: Image) -> Image:
        images = self._images[image.pid]
        images[-1].is_current = False
        image.ancestors = image.ancestors or images[-1].ancestors
        images.append(image)
        return image

    def _recover(self, gap_start: int) -> None:
        """Across a gap, believe only the mappings that are the same on both sides of it."""
        self.gaps += 1
        self._backlog, self._backlog_bytes = [], 0
        for images in self._images.values():
            image = images[-1]
            now = time.monotonic_ns()
            after = MappingTable(now, self._read_mappings(image.pid))
            before = image.table_at(gap_start)
            unchanged = [
                old
                for old in before.mappings
                if (new := after.find(old.start)) and new.same_contents(old)
            ]
            kept = [table for table in image.tables if table.since <= gap_start]
            image.tables = [*kept, MappingTable(gap_start, unchanged), after]
            image.parent = None
            image.changes += 1
        self._last_gap = time.monotonic_ns()

    @staticmethod
    def _read_mappings(pid: int) -> list[Mapping]:
        return list(parse_maps(read_memory_file(pid, "maps")))


def _events_of(pids: Collection[int], sources: list[Undecoded]) -> list[ProcessEvent]:
    """In order, though a process may have moved between the CPUs that they come from."""
    events = (
        source.decode(position)
        for pid in pids
        for source in sources
        for position in source.positions.get(pid, ())
    )
    return sorted(events, key=attrgetter("time"))
