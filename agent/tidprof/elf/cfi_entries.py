"""The entries of .eh_frame and .debug_frame: CIEs, and the FDEs that describe functions."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tidprof.elf.cfi_program import Cie, State, run_program
from tidprof.elf.cursor import ABSOLUTE, FORMAT_BITS, INDIRECT, Cursor, DwarfError
from tidprof.elf.rules import Row
from tidprof.support.bounded_cache import BoundedCache

# Room for the most rows that a function may have.
MAX_FDE_BYTES = 1 << 18
# Real CIEs are under 50 bytes.
MAX_CIE_BYTES = 256
# Linkers merge equal CIEs, which leaves a handful.
MAX_CACHED_CIES = 256
# Indexing this many takes seconds. Larger programs come with the linker's index.
MAX_SCANNED_ENTRIES = 1 << 20

# One read of this size holds nearly any entry.
_FIRST_READ_BYTES = 256
_BLOCK_BYTES = 2048
_LONG_FORMAT = 0xFFFFFFFF


class Fde(NamedTuple):
    """A frame description entry: one function's addresses and its undecoded rules."""

    start: int
    end: int
    cie: Cie
    program: Cursor

    def decode(self) -> list[Row]:
        return run_program(self.cie, self.program, self.start, self.end)[0]


class FrameSection:
    """Reads entries by their offset from `address`. Bad ones raise DwarfError."""

    def __init__(
        self,
        read: Callable[[int, int], bytes],
        address: int,
        word_size: int = 8,
        is_debug_frame: bool = False,
    ) -> None:
        self._read = read
        self._address = address
        self._word_size = word_size
        self._is_debug_frame = is_debug_frame
        self._cies = BoundedCache[int, Cie](MAX_CACHED_CIES)
        # The last read, and where it began. Neighbouring functions have neighbouring entries.
        self._block, self._block_offset = b"", 0

    def fde_at(self, offset: int) -> Fde | None:
        """Return None if the entry is a CIE, or describes no code."""
        cursor, cie_offset = self._entry_at(offset, MAX_FDE_BYTES)
        if cie_offset is None:
            return None
        cie = self._cies.find(cie_offset) or self._load_cie(cie_offset)
        start = cursor.pointer(cie.pointer_encoding)
        size = cursor.pointer(cie.pointer_encoding & FORMAT_BITS)
        # Linkers leave the .debug_frame entries of discarded functions at address 0 or -1.
        if (
            not size
            or (start + size) >> 8 * self._word_size
            or (self._is_debug_frame and not start)
        ):
            return None
        if cie.has_augmentation_data:
            cursor.take(cursor.uleb128())
        return Fde(start, start + size, cie, cursor)

    def offsets(self) -> Iterator[int]:
        """Yield the offset of each entry, up to a terminator or the end of the data."""
        offset = 0
        for _ in range(MAX_SCANNED_ENTRIES):
            header_size, length = _parse_length(self._read(offset, 12))
            if not length:
                return
            yield offset
            offset += header_size + length

    def _entry_at(self, offset: int, limit: int) -> tuple[Cursor, int | None]:
        """Return a cursor at the entry's body, and its CIE's offset unless it is a CIE."""
        within = offset - self._block_offset
        if not 0 <= within <= len(self._block) - _FIRST_READ_BYTES:
            self._block, self._block_offset, within = self._read(offset, _BLOCK_BYTES), offset, 0
        data = self._block[within : within + _FIRST_READ_BYTES]
        header_size, length = _parse_length(data)
        size = header_size + length
        if len(data) < size <= limit:
            data = self._read(offset, size)
        if len(data) < size:
            raise DwarfError("entry too long or cut short")
        cursor = Cursor(data[:size], self._address + offset, self._word_size, header_size)
        if self._is_debug_frame:
            link = cursor.integer(4 if header_size == 4 else 8, signed=True)
            return cursor, None if link == -1 else link
        link = cursor.integer(4)
        return cursor, offset + header_size - link if link else None

    def _load_cie(self, offset: int) -> Cie:
        cursor, link = self._entry_at(offset, MAX_CIE_BYTES)
        if link is not None:
            raise DwarfError("not a CIE")
        return self._cies.put(offset, _parse_cie(cursor))


def _parse_length(data: bytes) -> tuple[int, int]:
    """Return the size of an entry's length field, and the length."""
    length = int.from_bytes(data[:4], "little")
    return (12, int.from_bytes(data[4:12], "little")) if length == _LONG_FORMAT else (4, length)


def _parse_cie(cursor: Cursor) -> Cie:
    version = cursor.byte()
    if version not in (1, 3, 4):
        raise DwarfError("unknown CIE version")
    augmentation = cursor.data[cursor.at :].partition(b"\0")[0]
    cursor.take(len(augmentation) + 1)
    if version == 4 and (cursor.byte(), cursor.byte()) != (cursor.word_size, 0):
        raise DwarfError("foreign address or segment size")
    code_factor, data_factor = cursor.uleb128(), cursor.sleb128()
    return_register = cursor.byte() if version == 1 else cursor.uleb128()

    has_data = augmentation.startswith(b"z")
    data_size = cursor.uleb128() if has_data else 0
    program_start = cursor.at + data_size
    encoding = ABSOLUTE
    for letter in augmentation.removeprefix(b"z").decode("latin-1"):
        if letter == "R":
            encoding = cursor.byte()
        elif letter == "P":  # the personality routine and the LSDA only serve exceptions
            cursor.pointer(cursor.byte() & ~INDIRECT)
        elif letter == "L":
            cursor.byte()
        elif letter not in "SBG":  # signal frame; arm64's B key and tagged stack
            raise DwarfError("unknown augmentation")
    cursor.take(max(program_start - cursor.at, 0))

    is_signal_frame = b"S" in augmentation
    cie = Cie(
        code_factor, data_factor, return_register, is_signal_frame, encoding, has_data, State()
    )
    return cie._replace(initial=run_program(cie, cursor, 0, 0)[1])
