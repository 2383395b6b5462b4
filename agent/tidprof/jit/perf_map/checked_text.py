"""Reads a file a second time, and notices when its writer has since rewritten it."""

import zlib
from array import array

from tidprof.process.files import OpenFile

# Checking one name costs the checksum of a page or two: some 10 µs.
PAGE_BYTES = 8192
# The start is kept whole, so that a usual map still names waiting samples after a rewrite.
KEPT_BYTES = 1 << 20
# Bounds the search for a change in a file that was written to but kept its size.
MAX_PAGES_COMPARED = 128


class CheckedText:
    """The bytes of `file` from `start` to `end`, as they were when first read."""

    def __init__(self, file: OpenFile, start: int) -> None:
        self.start = self.end = start
        self._file = file
        self._kept = bytearray()
        self._checksums = array("I")

    def extend(self, data: bytes) -> None:
        self._kept += data[: KEPT_BYTES - len(self._kept)]
        rest = memoryview(data)
        while rest:
            used = (self.end - self.start) % PAGE_BYTES
            part, rest = rest[: PAGE_BYTES - used], rest[PAGE_BYTES - used :]
            self._checksums.append(zlib.crc32(part, self._checksums.pop() if used else 0))
            self.end += len(part)

    def read(self, offset: int, size: int) -> bytes | None:
        """Return up to `size` bytes, or None if they are gone."""
        low, high = offset - self.start, min(offset + size, self.end) - self.start
        if high <= len(self._kept):
            return bytes(self._kept[low:high])
        pages = []
        for index in range(low // PAGE_BYTES, -(-high // PAGE_BYTES)):
            if (page := self._page(index)) is None:
                return None
            pages.append(page)
        return b"".join(pages)[low % PAGE_BYTES :][: high - low]

    def is_intact(self, thorough: bool) -> bool:
        """Compare the first and last page with the file; if `thorough`, others too."""
        if not (count := len(self._checksums)):
            return True
        step = -(-count // MAX_PAGES_COMPARED) if thorough else count
        return all(self._page(index) is not None for index in {*range(0, count, step), count - 1})

    def _page(self, index: int) -> bytes | None:
        offset = self.start + index * PAGE_BYTES
        data = self._file.read(offset, min(PAGE_BYTES, self.end - offset))
        return data if data and zlib.crc32(data) == self._checksums[index] else None
