"""Code that a jitdump describes. Its bytes, rules and lines are read from the dump on demand."""

import functools
import re
import struct
from bisect import bisect_right
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from tidprof.elf.byte_reader import ByteReader
from tidprof.elf.cfi import JitFrameIndex
from tidprof.elf.rules import Row
from tidprof.jit.code import MAX_NAME_BYTES, Code, clipped_row
from tidprof.jit.jitdump.format import LINES, LOAD, UNWIND, Header, Load
from tidprof.jit.ranges import END, START, Entry
from tidprof.profile.findings import Findings

SOURCE = "jitdump"
# Bounds the time to decode one function's records. The largest seen are some 100 kB.
MAX_UNWIND_BYTES = 1 << 20
MAX_LINES_BYTES = 1 << 20
# V8 and LLVM add this to each line's address, for the ELF header that `perf inject` puts first.
ELF_HEADER_SKEW = 0x40
# V8 pads code after it has described it, by less than its alignment.
MAX_CODE_PADDING = 64

_UNWIND_HEAD = struct.Struct("<16xQQ8x")
_LINES_HEAD = struct.Struct("<4xI16xQ")
_LINE = struct.Struct("<QI4x")
# .NET publishes stubs, such as its write barriers, before it fills them in.
_DOTNET_STUB = b"stub "
_SAME_FILE = b"\xff"
_CONTROL = re.compile(rb"[\x00-\x1f\x7f]")


class Line(NamedTuple):
    """The source line that some code stands for, from an offset on."""

    # From the start of the code.
    offset: int
    file: bytes
    number: int


def parse_lines(data: bytes, address: int, size: int, is_v8: bool) -> list[Line]:
    """Parse a line record for the code at `address`. The result is sorted by offset."""
    if len(data) < _LINES_HEAD.size:
        return []
    count, at = _LINES_HEAD.unpack_from(data)[1], _LINES_HEAD.size
    found: list[tuple[int, bytes, int]] = []
    while len(found) < count and at + _LINE.size < len(data):
        place, number = _LINE.unpack_from(data, at)
        at += _LINE.size
        end = data.find(0, at)
        if is_v8 and len(found) + 1 < count:
            end = _end_of_v8_name(data, end, address, size)
        if end < 0:
            return []
        is_repeat = found and data[at:end] == _SAME_FILE
        found.append((place - address, found[-1][1] if is_repeat else data[at:end], number))
        at = end + 1
    if not found:
        return []
    is_skewed = is_v8 or (found[0][0] == ELF_HEADER_SKEW and found[-1][0] > size)
    skew = ELF_HEADER_SKEW if is_skewed else 0
    # Some versions of V8 write freed memory for names, a part of which may look like text.
    names_are_text = all(map(_is_text, {file for _, file, _ in found}))
    lines = [
        Line(offset - skew, file if names_are_text else b"", number)
        for offset, file, number in found
        if 0 <= offset - skew < size
    ]
    return sorted(lines, key=itemgetter(0))


def _end_of_v8_name(data: bytes, end: int, address: int, size: int) -> int:
    """A garbage name may hold NULs. The true end is followed by an address in the code."""
    while end >= 0:
        if 0 <= int.from_bytes(data[end + 1 : end + 9], "little") - address <= size + 0x80:
            break
        end = data.find(0, end + 1)
    return end


def _is_text(name: bytes) -> bool:
    is_utf8 = name.decode(errors="replace").encode() == name
    return is_utf8 and len(name) <= MAX_NAME_BYTES and not _CONTROL.search(name)


class DumpedCode(Code):
    """One piece of code in a jitdump."""

    def __init__(
        self,
        entry: Entry,
        load: Load,
        published: tuple[int, int],
        dump: ByteReader,
        header: Header,
        findings: Findings,
    ) -> None:
        super().__init__(entry[START], entry[END], load.name[:MAX_NAME_BYTES], SOURCE, *published)
        self._entry = entry
        # Where the code was when it was described, before any move.
        self._origin = load.address
        self._code_offset = 0 if load.name.startswith(_DOTNET_STUB) else load.code_offset
        self._dump = dump
        self._is_v8 = header.is_v8
        self._findings = findings

    @property
    def has_rules(self) -> bool:
        return bool(self._entry[UNWIND])

    @property
    def has_lines(self) -> bool:
        return bool(self._entry[LINES])

    def row_at(self, address: int) -> Row | None:
        if self._frames is None or not self.start <= address < self.end:
            return None
        table, origin = self._frames
        return clipped_row(table.row_at(address - self.start + origin), self.start - origin, self)

    def position_at(self, address: int) -> tuple[bytes, int] | None:
        index = bisect_right(self._lines, address - self.start, key=itemgetter(0))
        if index == 0 or address >= self.end:
            return None
        _, file, number = self._lines[index - 1]
        return (file, number) if 0 < number < 1 << 31 else None

    def read(self, address: int, size: int) -> bytes:
        if not self._code_offset or not self.start <= address < self.end or size <= 0:
            return b""
        offset = self._entry[LOAD] + self._code_offset + address - self.start
        return self._dump.read(offset, min(size, self.end - address))

    @cached_property
    def _frames(self) -> tuple[JitFrameIndex, int] | None:
        """The table, and the address that it takes for the start of the code."""
        offset = self._entry[UNWIND]
        head = self._dump.read(offset, _UNWIND_HEAD.size) if offset else b""
        if len(head) < _UNWIND_HEAD.size:
            return None
        total, header_size = _UNWIND_HEAD.unpack(head)
        payload = self._dump.read(offset + len(head), min(total, MAX_UNWIND_BYTES))
        size = self.end - self.start
        address = self._origin + (size + 7 & -8)
        # The specification puts .eh_frame_hdr first. Runtimes and perf put it last.
        for data, at in (
            (payload[: total - header_size], address),
            (payload[header_size:], address + header_size),
        ):
            on_corruption = functools.partial(self._findings.problem, "corrupt_jit_unwind_entry")
            table = JitFrameIndex(data, at, on_corruption)
            ranges = table.ranges()
            if len(ranges) == 1 and 0 <= size - (ranges[0][1] - ranges[0][0]) < MAX_CODE_PADDING:
                start, end = ranges[0]
                # One function as long as the code is the code, wherever its writer thought it was.
                if not self._origin <= start < end <= self._origin + size:
                    return table, start
            if any(self._origin <= start < self._origin + size for start, _ in ranges):
                return table, self._origin
        self._findings.problem("unusable_jit_unwind_record")
        return None

    @cached_property
    def _lines(self) -> list[Line]:
        offset = self._entry[LINES]
        head = self._dump.read(offset, _LINES_HEAD.size) if offset else b""
        if len(head) < _LINES_HEAD.size:
            return []
        record_size = _LINES_HEAD.unpack(head)[0]
        if record_size > MAX_LINES_BYTES:
            return []
        data = self._dump.read(offset, record_size)
        return parse_lines(data, self._origin, self.end - self.start, self._is_v8)
