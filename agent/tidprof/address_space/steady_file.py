"""Names are read when they are first needed, and by then a file may have been written over."""

import zlib
from typing import NamedTuple

from tidprof.elf.file import ElfError, ElfFile
from tidprof.process.files import OpenFile

_END_BYTES = 16 << 10


class _Stamp(NamedTuple):
    size: int
    written_at: int
    inode_changed_at: int


class SteadyFile(OpenFile):
    """A mapped file that never gives the bytes of a later build at the same path.

    Reads as empty from the moment that it holds another build. Raises ElfError.
    """

    def __init__(self, file: OpenFile) -> None:
        self.fd, self._file = file.fd, file
        self._stamp: _Stamp | None = self._read_stamp()
        self._build_id = ElfFile(file).build_id
        self._ends = self._checksum_ends()

    @property
    def is_unchanged(self) -> bool:
        if self._stamp is not None and (stamp := self._read_stamp()) != self._stamp:
            self._stamp = stamp if self._was_only_touched(self._stamp, stamp) else None
        return self._stamp is not None

    def read(self, offset: int, size: int) -> bytes:
        data = super().read(offset, size)
        # A write changes the file's times before it changes the contents.
        return data if self.is_unchanged else b""

    def _read_stamp(self) -> _Stamp:
        found = self.status()
        return _Stamp(found.st_size, found.st_mtime_ns, found.st_ctime_ns)

    def _checksum_ends(self) -> int:
        """The headers are at one end, and the names of the symbols at the other."""
        tail = self._file.read(max(self.size - _END_BYTES, 0), _END_BYTES)
        return zlib.crc32(tail, zlib.crc32(self._file.read(0, _END_BYTES)))

    def _was_only_touched(self, before: _Stamp, now: _Stamp) -> bool:
        """Deleting it changes the inode's time too, and `cp -p` can restore the other."""
        if now.size != before.size or self._checksum_ends() != self._ends:
            return False
        try:
            is_same_build = ElfFile(self._file).build_id == self._build_id
        except ElfError:
            return False
        return is_same_build and (bool(self._build_id) or now.written_at == before.written_at)
