"""Code registered through the GDB JIT interface, over time."""

import time
from collections import deque
from collections.abc import Iterator

import numpy as np

from tidprof.jit.brackets import Brackets
from tidprof.jit.code import LONG_AGO, NEVER, Code
from tidprof.jit.gdb.entry_list import Added, Descriptor, GdbList, Registration, Removed
from tidprof.jit.gdb.image import SOURCE, Image, ImageInUse, RegisteredCode, copy_image
from tidprof.jit.ranges import END, EVERYTHING, ORDER, START, Entries, Entry, as_entries
from tidprof.jit.source import Claim, Descriptions, Mark, Source
from tidprof.jit.timeline import Timeline
from tidprof.process.memory import Memory
from tidprof.profile.findings import Findings
from tidprof.support.weak_method import weakly

# The fields of an entry after START, END and ORDER.
DUE, IMAGE, NAME = 3, 4, 5
# Beyond the first of these, images are copied without their code; beyond the second, not at all.
MAX_BYTES_WITH_CODE = 16 << 20
MAX_COPIED_BYTES = 48 << 20
# Functions are queued in steps of about this many.
QUEUE_STEP = 2048
# A descriptor that stays unreadable this long went with its library, not with its process.
MAX_UNREADABLE_NS = 1_000_000_000
# LLVM relocates an image within moments, or not until it is first called.
MAX_UNRELOCATED_CHECKS = 8
# Between polls further apart than this, a JIT that reuses addresses may add and drop code unseen.
MAX_TRUSTED_GAP_NS = 50_000_000


class GdbJit(Source):
    """The source of names that one JIT's list of registered images is."""

    name = SOURCE

    def __init__(self, address: int, memory: Memory, findings: Findings) -> None:
        super().__init__()
        self.address = address
        self._memory = memory
        self._findings = findings
        self._list = GdbList(address, memory)
        self._timeline = Timeline(NAME + 1, DUE, findings)
        self._descriptions = Descriptions(weakly(self._describe))
        self._brackets = Brackets()
        # By the ORDER of their first function. One stays until its removal comes due.
        self._images: dict[int, ImageInUse] = {}
        self._numbers: dict[Registration, int] = {}
        self._unrelocated: deque[Registration] = deque()
        self._removals: deque[tuple[int, int]] = deque()
        self._drops_code = False
        # Spans of time in which more may have changed than the polls around them show.
        self._blind_spans: deque[tuple[int, int]] = deque()
        self._copied_bytes = 0
        self._next_order = 1
        self._poll: Iterator[None] | None = None
        self._clock_offset = 0
        self._last_due = LONG_AGO
        self._readable_ns: int | None = None
        self._has_changed_all = False
        self._has_ended = False

    @property
    def is_in_use(self) -> bool:
        return self._next_order > 1

    def finish(self) -> None:
        self._has_ended = True

    def refresh(self, now_ns: int, deadline: float) -> None:
        self._clock_offset = now_ns - time.monotonic_ns()
        if self._poll is None and not self._has_ended:
            descriptor = self._list.read_descriptor()
            if descriptor is not None or self._readable_ns is None:
                self._readable_ns = now_ns
            if descriptor is not None or now_ns - self._readable_ns > MAX_UNREADABLE_NS:
                self._poll = self._poll_in_steps(descriptor, now_ns)
        for _ in self._poll or ():
            if time.monotonic() >= deadline:
                break
        else:
            self._poll = None
        self.has_backlog = self._poll is not None

    def advance(self, time_ns: int, perf_map_size: int | None) -> list[Entries]:
        changed = [EVERYTHING] if self._has_changed_all or self._timeline.is_ahead else []
        self._has_changed_all = False
        while self._blind_spans and self._blind_spans[0][1] <= time_ns:
            self._blind_spans.popleft()
        horizon, next_bracket = self._brackets.advance(time_ns)
        if (entries := self._timeline.advance(time_ns, horizon)) is not None:
            changed.append(entries)
        if leaving := self._leaving(time_ns, max(horizon, time_ns)):
            changed.append(as_entries(leaving, 2))
        self.is_known = time_ns <= self.known_until
        self.quiet_until = min(next_bracket, self.known_until + 1 if self.is_known else NEVER)
        return changed

    def claim(self, address: int, time_ns: int) -> Claim:
        if (history := self._timeline.history(address)) is None:
            return Claim(is_lost=True)
        upcoming = [code for entry in history.upcoming if (code := self._code(entry))]
        possible = [code for code in upcoming if code.earliest_ns < time_ns]
        current = self._code(history.current) if history.current else None
        if self._blind_spans and self._blind_spans[0][0] < time_ns:
            leaving = {number for due, number in self._removals if due <= self._blind_spans[0][1]}
            if possible or (history.current and history.current[IMAGE] in leaving):
                return Claim(current, possible, needs_proof=True)
        return Claim(current, possible)

    def marks(self, start: int, end: int) -> list[Mark]:
        return [
            Mark(entry[START], self._images[entry[IMAGE]].earliest_ns)
            for entry in self._timeline.within(start, end)
            if entry[IMAGE] in self._images
        ]

    def _leaving(self, time_ns: int, horizon: int) -> list[Entry]:
        """Drop the images whose removal is due. Return their ranges and those that may be gone."""
        ranges: list[Entry] = []
        for due, number in self._removals:
            if due > horizon:
                break
            ranges.append(self._images[number].span)
        while self._removals and self._removals[0][0] <= time_ns:
            self._copied_bytes -= self._images.pop(self._removals.popleft()[1]).image.byte_count
        return ranges

    def _poll_in_steps(self, descriptor: Descriptor | None, began_ns: int) -> Iterator[None]:
        added: dict[Registration, Image] = {}
        removed: list[int] = []
        for change in self._list.poll(descriptor) if descriptor else self._list.forget_all():
            if isinstance(change, Removed) and change.registration in self._numbers:
                removed.append(self._numbers.pop(change.registration))
            elif isinstance(change, Added) and (image := self._copy(change)):
                added[change.registration] = image
            yield
        if self._list.is_full:
            self._count_overflow()
        self._copy_relocated()
        if added or removed:
            due = self._last_due = max(time.monotonic_ns() + self._clock_offset, self._last_due)
            self._brackets.add(self.known_until, due)
            self._drops_code |= bool(removed)
            if self._drops_code and began_ns - self.known_until > MAX_TRUSTED_GAP_NS:
                self._blind_spans.append((self.known_until, due))
            self._removals.extend((due, number) for number in removed)
            while added:
                self._queue(added, due)
                yield
            self.version += 1
        # A process that died in mid-poll may have had entries that the walk did not reach.
        if descriptor is None or self._list.read_descriptor() is not None:
            self.known_until = began_ns

    def _copy(self, change: Added) -> Image | None:
        if self._copied_bytes > MAX_COPIED_BYTES:
            self._count_overflow()
            return None
        image = copy_image(change.source, self._memory, self._copied_bytes < MAX_BYTES_WITH_CODE)
        if not self._list.is_unchanged(change.registration):
            return None
        if image is None:
            self._findings.problem("corrupt_gdb_jit_image")
        elif image.packed_functions:
            self._copied_bytes += image.byte_count
            return image
        return None

    def _queue(self, added: dict[Registration, Image], due: int) -> None:
        """Queue some of the images, from the end: the list has the newest first."""
        first_order, parts, numbers = self._next_order, [], []
        while added and self._next_order - first_order < QUEUE_STEP:
            registration, image = added.popitem()
            self._numbers[registration] = self._next_order
            self._images[self._next_order] = ImageInUse(image, self.known_until, due)
            if image.is_unrelocated:
                self._unrelocated.append(registration)
            parts.append(image.functions)
            numbers.append(self._next_order)
            self._next_order += image.functions.shape[1]
        functions = np.concatenate(parts, axis=1)
        entries = np.empty((NAME + 1, functions.shape[1]), np.int64)
        entries[[START, END, NAME]] = functions
        entries[ORDER] = np.arange(first_order, self._next_order)
        entries[DUE] = due
        entries[IMAGE] = np.repeat(numbers, [part.shape[1] for part in parts])
        self._has_changed_all |= self._timeline.add(entries)

    def _copy_relocated(self) -> None:
        for _ in range(min(len(self._unrelocated), MAX_UNRELOCATED_CHECKS)):
            registration = self._unrelocated.pop()
            if registration not in self._numbers:
                continue
            owner = self._images[self._numbers[registration]]
            source = self._list.source_of(registration)
            image = copy_image(source, self._memory, bool(owner.image.code))
            if not (image and image.packed_functions and self._list.is_unchanged(registration)):
                continue
            if image.is_unrelocated:
                self._unrelocated.appendleft(registration)
            else:
                self._copied_bytes += image.byte_count - owner.image.byte_count
                owner.replace(image)
                self._has_changed_all = True
                self.version += 1

    def _count_overflow(self) -> None:
        self._list.is_full = False
        self._findings.problem(
            "gdb_jit_image_dropped",
            "A runtime registered more code with the GDB JIT interface than is kept in memory;"
            " some of it is left unnamed.",
        )

    def _code(self, entry: Entry) -> Code | None:
        return self._descriptions.of(entry) if entry[IMAGE] in self._images else None

    def _describe(self, entry: Entry) -> Code | None:
        code = RegisteredCode(entry, entry[NAME], self._images[entry[IMAGE]])
        return code if code.name else None
