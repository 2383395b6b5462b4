"""A jitdump's bytes: the file, continued by what its writer has yet to flush."""

from tidprof.process.files import OpenFile


class DumpBytes:
    """Reads a jitdump as if its writer had flushed all that it has written."""

    def __init__(self, file: OpenFile) -> None:
        self.flushed = 0
        self._file = file
        # Kept until the file has it, which after a crash is never.
        self._tail = b""
        self._is_discarded = False

    @property
    def size(self) -> int:
        return self.flushed + len(self._tail)

    def read(self, offset: int, size: int) -> bytes:
        if self._is_discarded:
            return b""
        wanted = max(min(size, self.flushed - offset), 0)
        data = self._file.read(offset, wanted) if wanted else b""
        if len(data) < wanted:
            return data
        start = max(offset - self.flushed, 0)
        return data + self._tail[start : start + size - wanted]

    def grow(self, flushed: int) -> bool:
        """Take the file's new size. Tell whether it holds what was seen in the buffer."""
        arrived = self._tail[: flushed - self.flushed]
        is_as_seen = not arrived or self._file.read(self.flushed, len(arrived)) == arrived
        self.flushed, self._tail = flushed, self._tail[len(arrived) :]
        return is_as_seen

    def continue_with(self, tail: bytes) -> None:
        if len(tail) >= len(self._tail):
            self._tail = tail

    def discard(self) -> None:
        """The file now holds something else, which descriptions still in use must not read."""
        self._is_discarded = True
