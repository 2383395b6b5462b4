"""Where an ELF file's bytes come from."""

from collections.abc import Iterator
from typing import Protocol

# Large tables are read in pieces of about this size, which keeps peak memory flat.
CHUNK_BYTES = 1 << 18
# One read of this size holds nearly any name.
_FIRST_READ_BYTES = 512


class ByteReader(Protocol):
    """Anything that bytes can be read from at an offset."""

    @property
    def size(self) -> int: ...

    def read(self, offset: int, size: int) -> bytes:
        """Return up to `size` bytes: fewer, or none, at the end."""


class BytesReader:
    """Reads from bytes that are already in memory."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    @property
    def size(self) -> int:
        return len(self._data)

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size] if offset >= 0 else b""


def read_chunks(source: ByteReader, offset: int, size: int, record: int = 1) -> Iterator[bytes]:
    """Yield a range in pieces of whole records, as far as it can be read."""
    step = CHUNK_BYTES - CHUNK_BYTES % record
    for done in range(0, size, step):
        wanted = min(step, size - done)
        chunk = source.read(offset + done, wanted)
        yield chunk[: len(chunk) - len(chunk) % record]
        if len(chunk) < wanted:
            return


def read_string(source: ByteReader, offset: int, room: int, limit: int) -> bytes:
    """Return a terminated string, cut at `limit`; none if it runs out of the `room` it has."""
    for size in (_FIRST_READ_BYTES, limit):
        string, terminator, _ = source.read(offset, max(min(size, room), 0)).partition(b"\0")
        if terminator or len(string) == limit:
            return string
    return b""
