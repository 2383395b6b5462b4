"""A perf map's contents from one rewrite to the next. In between it only grows."""

import time
from bisect import bisect_left, bisect_right

from tidprof.jit.aliases import Aliases
from tidprof.jit.archive import Archive, BeyondReachError
from tidprof.jit.code import NEVER, Code
from tidprof.jit.perf_map.checked_text import CheckedText
from tidprof.jit.perf_map.format import MAX_LINE_BYTES, parse_lines, parse_name
from tidprof.jit.ranges import END, EVERYTHING, ORDER, START, Entries, Entry
from tidprof.jit.source import Claim, Descriptions, Mark
from tidprof.jit.timeline import Timeline
from tidprof.process.files import OpenFile
from tidprof.profile.findings import Findings
from tidprof.support.weak_method import weakly

SOURCE = "perf_map"
# Some 6,000 usual lines, parsed in a millisecond or two.
CHUNK_BYTES = 256 << 10
# Bounds the time of one step when the lines are very short.
MAX_CHUNK_LINES = 16384
# Bounds the time to read one section of the archive again.
MAX_SECTION_BYTES = 2 << 20
# When the record of sizes is this long, its older half is thinned out.
MAX_SIZES = 1024


class Growth:
    """A file's size over time, as far as it was seen."""

    def __init__(self, size: int, time_ns: int) -> None:
        # Each size, and when it was first and last seen.
        self._sizes, self._firsts, self._lasts = [size], [time_ns], [time_ns]

    def record(self, size: int, time_ns: int) -> None:
        index = bisect_left(self._sizes, size)
        if index < len(self._sizes) and self._sizes[index] == size:
            if index == 0 or self._lasts[index - 1] <= time_ns:
                self._firsts[index] = min(self._firsts[index], time_ns)
            if index + 1 == len(self._sizes) or time_ns <= self._firsts[index + 1]:
                self._lasts[index] = max(self._lasts[index], time_ns)
        elif index > 0 and self._lasts[index - 1] <= time_ns:
            if index < len(self._sizes) and time_ns > self._firsts[index]:
                return
            for values, value in zip(self._all(), (size, time_ns, time_ns), strict=True):
                values.insert(index, value)
                if len(values) > MAX_SIZES:
                    del values[1 : MAX_SIZES // 2 : 2]

    def bounds_at(self, time_ns: int) -> tuple[int, int, int]:
        """Return the least and greatest possible size, and the time until which they hold."""
        index = max(bisect_right(self._firsts, time_ns) - 1, 0)
        if time_ns <= self._lasts[index]:
            return self._sizes[index], self._sizes[index], self._lasts[index] + 1
        if index + 1 == len(self._sizes):
            return self._sizes[index], NEVER, NEVER
        return self._sizes[index], self._sizes[index + 1], self._firsts[index + 1]

    def size_after(self, size: int) -> int:
        """Return the next greater size that was seen, or `size` if there is none."""
        return self._sizes[min(bisect_right(self._sizes, size), len(self._sizes) - 1)]

    def written_between(self, offset: int) -> tuple[int, int]:
        index = bisect_right(self._sizes, offset)
        latest = self._firsts[index] if index < len(self._sizes) else NEVER
        return self._lasts[max(index - 1, 0)], latest

    def last_time_within(self, size: int) -> int:
        return self._lasts[max(bisect_right(self._sizes, size) - 1, 0)]

    def _all(self) -> tuple[list[int], ...]:
        return self._sizes, self._firsts, self._lasts


class Edition:
    """The lines of a perf map between two rewrites, and when each was written."""

    def __init__(
        self, file: OpenFile, start: int, after_ns: int, by_ns: int, findings: Findings
    ) -> None:
        """The edition began between `after_ns` and `by_ns`. Bytes before `start` are not its."""
        self.after_ns, self.by_ns = after_ns, by_ns
        self.text = CheckedText(file, start)
        self.growth = Growth(start, after_ns)
        self.size = start
        # Samples' sizes from before this time may be those of another file.
        self.sizes_valid_from = after_ns
        self.was_found_rewritten = False
        self.is_known = False
        self.quiet_until = NEVER
        self._file = file
        self._findings = findings
        self._timeline = Timeline(ORDER + 1, ORDER, findings, Archive(weakly(self._parse_again)))
        self._descriptions = Descriptions(weakly(self._describe))
        self._aliases = Aliases()
        self._unfinished = b""
        self._is_skipping_line = start > 0 and file.read(start - 1, 1) != b"\n"
        self._has_skipped_ahead = False
        # Lines that start before this offset may exist at the current moment.
        self._possible_end = start

    @property
    def has_backlog(self) -> bool:
        return self.text.end < self.size

    @property
    def known_until(self) -> int:
        # Half a line shows a writer that buffers, and holds back more until it next writes.
        return self.growth.last_time_within(self.text.end - len(self._unfinished))

    def read(self, deadline: float) -> None:
        while self.has_backlog:
            data = self._file.read(self.text.end, min(CHUNK_BYTES, self.size - self.text.end))
            if not data:
                self.size = self.text.end
                return
            while data.count(b"\n") > MAX_CHUNK_LINES:
                data = data[: len(data) // 2]
            self._take(data)
            if time.monotonic() >= deadline:
                return

    def accept_last_line(self) -> None:
        """Take a last line without a line break as whole, unless a block's end cut it."""
        if self._unfinished and not self.has_backlog and self.size % 4096:
            offset = self.text.end - len(self._unfinished)
            self._has_skipped_ahead |= self._timeline.add(
                parse_lines(self._unfinished + b"\n", offset).entries
            )
            self._unfinished = b""

    def advance(self, time_ns: int, size: int | None) -> list[Entries]:
        if size is None or time_ns < self.sizes_valid_from:
            least, greatest, self.quiet_until = self.growth.bounds_at(time_ns)
            if size is not None:
                self.quiet_until = min(self.quiet_until, self.sizes_valid_from)
        else:
            least, greatest, self.quiet_until = size, size, NEVER
            self.note_size(size, time_ns)
        self.is_known = greatest <= self.text.end
        if self.text.start < greatest < self.text.end and self._is_mid_line(greatest):
            greatest = max(greatest, self.growth.size_after(greatest))
        self._possible_end = greatest
        changed = []
        if self._has_skipped_ahead or self._timeline.is_ahead:
            changed.append(EVERYTHING)
            self._has_skipped_ahead = False
        if (entries := self._timeline.advance(least - 1, greatest - 1)) is not None:
            changed.append(entries)
        return changed

    def note_size(self, size: int, time_ns: int) -> None:
        if size <= self.size and time_ns >= self.sizes_valid_from:
            self.growth.record(size, time_ns)

    def claim(self, address: int, possible_end: int | None = None) -> Claim:
        if (history := self._timeline.history(address)) is None:
            return Claim(is_lost=True)
        limit = self._possible_end if possible_end is None else possible_end
        possible = [entry for entry in history.upcoming if entry[ORDER] < limit]
        later = history.upcoming[len(possible) :][:1]
        present = [] if history.current is None else [history.current]
        codes = [code for entry in present + possible if (code := self._descriptions.of(entry))]
        if len(codes) < len(present + possible):
            return Claim(is_lost=True)
        return Claim(
            codes[0] if present else None,
            codes[len(present) :],
            self._descriptions.of(later[0]) if later else None,
        )

    def marks(self, start: int, end: int) -> list[Mark]:
        return [
            Mark(entry[START], self.growth.written_between(entry[ORDER])[0])
            for entry in self._timeline.within(start, end)
        ]

    def _is_mid_line(self, offset: int) -> bool:
        return self.text.read(offset - 1, 1) != b"\n"

    def _take(self, data: bytes) -> None:
        offset = self.text.end - len(self._unfinished)
        self.text.extend(data)
        data = self._unfinished + data
        if self._is_skipping_line:
            skipped, line_break, data = data.partition(b"\n")
            offset += len(skipped) + len(line_break)
            self._is_skipping_line = not line_break
        self._unfinished = data[data.rfind(b"\n") + 1 :]
        if len(self._unfinished) > MAX_LINE_BYTES:
            data += b"\n"
            self._unfinished, self._is_skipping_line = b"", True
        entries, malformed = parse_lines(data, offset)
        if malformed:
            self._findings.problems["malformed_perf_map_line"] += malformed
        entries = self._aliases.drop(entries, data, offset, self._name_at)
        self._has_skipped_ahead |= self._timeline.add(entries)

    def _name_at(self, offset: int) -> bytes:
        if (line := self.text.read(offset, MAX_LINE_BYTES)) is None:
            self.was_found_rewritten = True
        return parse_name(line or b"")

    def _describe(self, entry: Entry) -> Code | None:
        if not (name := self._name_at(entry[ORDER])):
            return None
        earliest, latest = self.growth.written_between(entry[ORDER])
        return Code(entry[START], entry[END], name, SOURCE, earliest, latest)

    def _parse_again(self, before: int, last: int) -> Entries:
        first = max(before, self.text.start)
        size = last - first + MAX_LINE_BYTES
        if size > MAX_SECTION_BYTES or (data := self.text.read(first, size)) is None:
            raise BeyondReachError
        entries = parse_lines(data + b"\n", first).entries
        entries = self._aliases.drop(entries, b"", first, self._name_at)
        return entries.compress((entries[ORDER] > before) & (entries[ORDER] <= last), axis=1)
