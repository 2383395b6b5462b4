"""The call-frame information of one ELF file."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from operator import itemgetter

from tidprof.elf.byte_reader import BytesReader
from tidprof.elf.cfi import FrameIndex, FunctionRules, RowIndex, scan_section
from tidprof.elf.cfi_entries import FrameSection
from tidprof.elf.cursor import Cursor, DwarfError
from tidprof.elf.file import EM_AARCH64, MAX_SECTION_BYTES, PT_GNU_EH_FRAME, ElfFile
from tidprof.elf.go_frames import GoFrames
from tidprof.elf.go_table import GoTable
from tidprof.elf.implied_rules import implied_rows
from tidprof.elf.rules import Row

# The index takes 8 bytes for each function. A browser has about a million.
MAX_INDEXED_FUNCTIONS = 1 << 22

# The only table format that linkers write: 32-bit offsets from the start of the header.
_TABLE_ENCODING = 0x3B
# Four bytes and two encoded pointers.
_MAX_HEADER_BYTES = 32
_FUNCTION_ALIGNMENT = 16
_row_start = itemgetter(0)


class CallFrameInfo:
    """All the unwind rules of one file.

    Rows from Go's table, .eh_frame, .debug_frame and the code, in that order. Nothing raises.

    `debug` gives the separate debug file and `go` the table. Each is called when it is needed.
    """

    def __init__(
        self,
        elf: ElfFile,
        debug: Callable[[], ElfFile | None],
        go: Callable[[], GoTable | None],
        on_corrupt: Callable[[], None],
    ) -> None:
        self._elf = elf
        self._debug = debug
        self._go_table = go
        self._on_corrupt = on_corrupt
        self._word_size = 8 if elf.is_64bit else 4

    def row_at(self, address: int) -> Row | None:
        for index in self._indexes():
            if row := index.row_at(address):
                return row
        return next(iter(implied_rows(self._elf, address, address + 1)), None)

    def rows_between(self, start: int, end: int) -> list[Row]:
        """Return the rows that overlap the range, in order. A gap has no information."""
        rows: list[Row] = []
        sources: list[Callable[[int, int], list[Row]]]
        sources = [index.rows_between for index in self._indexes()]
        sources.append(partial(_implied_rows_in_gap, self._elf))
        for source in sources:
            gaps = zip(
                [0, *(row.end for row in rows)],
                [*(row.start for row in rows), 1 << 64],
                strict=True,
            )
            rows += [
                row if low <= row.start and row.end <= high else _clip(row, low, high)
                for low, high in gaps
                if low < high
                for row in source(max(low, start), min(high, end))
            ]
            rows.sort(key=_row_start)
        return rows

    def function_at(self, address: int) -> FunctionRules | None:
        for index in self._indexes():
            if function := index.function_at(address):
                return function
        return None

    def function_start(self, address: int) -> int | None:
        function = self.function_at(address)
        return function.start if function else None

    def next_function_start(self, address: int) -> int | None:
        """Return the first start of a function above `address`."""
        starts = (index.next_function_start(address) for index in self._indexes())
        return min((start for start in starts if start is not None), default=None)

    def _indexes(self) -> Iterator[RowIndex]:
        if self._go:
            yield self._go
        if self._eh_frame:
            yield self._eh_frame
        # Go's own .debug_frame only repeats its table, less the marks on stack switches.
        if not self._go and self._debug_frame:
            yield self._debug_frame

    @cached_property
    def _go(self) -> GoFrames | None:
        table = self._go_table()
        return GoFrames(table, self._on_corrupt) if table else None

    @cached_property
    def _eh_frame(self) -> FrameIndex | None:
        if header := self._elf.segment(PT_GNU_EH_FRAME):
            try:
                return self._index_from_header(header.address)
            except DwarfError:
                self._on_corrupt()
        section = self._elf.section(".eh_frame")
        return self._scan(self._elf.section_data(section), section.address) if section else None

    @cached_property
    def _debug_frame(self) -> FrameIndex | None:
        data = _debug_frame_data(self._elf) or _debug_frame_data(self._debug())
        return self._scan(data, 0, is_debug_frame=True)

    def _index_from_header(self, base: int) -> FrameIndex | None:
        elf = self._elf
        cursor = Cursor(elf.read_at(base, _MAX_HEADER_BYTES), base, self._word_size)
        version, address_encoding, count_encoding, table_encoding = cursor.take(4)
        if version != 1:
            raise DwarfError("unknown header version")
        address = cursor.pointer(address_encoding, base)
        if table_encoding != _TABLE_ENCODING:
            section = elf.section(".eh_frame")
            return self._scan(
                elf.read_at(address, section.size if section else MAX_SECTION_BYTES), address
            )
        count = cursor.pointer(count_encoding, base)
        table = elf.read_at(base + cursor.at, 8 * min(count, MAX_INDEXED_FUNCTIONS))
        if len(table) != 8 * count:
            raise DwarfError("index too large or cut short")
        entries = FrameSection(lambda at, size: elf.read_at(base + at, size), base, self._word_size)
        pairs = memoryview(table).cast("i")
        return FrameIndex(entries, pairs[0::2], pairs[1::2], base, self._on_corrupt)

    def _scan(self, data: bytes, address: int, is_debug_frame: bool = False) -> FrameIndex | None:
        section = FrameSection(BytesReader(data).read, address, self._word_size, is_debug_frame)
        starts, offsets = scan_section(section, self._on_corrupt)
        return FrameIndex(section, starts, offsets, 0, self._on_corrupt) if starts else None


def _implied_rows_in_gap(elf: ElfFile, start: int, end: int) -> list[Row]:
    # Most gaps are the padding between functions, which is not worth a read.
    is_padding = end - start < _FUNCTION_ALIGNMENT and elf.machine != EM_AARCH64
    return [] if is_padding or start >= end else implied_rows(elf, start, end)


def _clip(row: Row, low: int, high: int) -> Row:
    return Row(max(row.start, low), min(row.end, high), row.rule)


def _debug_frame_data(elf: ElfFile | None) -> bytes:
    if elf is None:
        return b""
    section = elf.section(".debug_frame") or elf.section(".zdebug_frame")
    return elf.section_data(section) if section else b""
