"""Names are read when they are first needed, and by then a file may have been written over."""

import os

from tidprof.elf.file import ElfError, ElfFile
from tidprof.process.files import OpenFile


class SteadyFile(OpenFile):
    """Reads as empty from the moment that it holds another build. Raises ElfError."""

    def __init__(self, file: OpenFile) -> None:
        self.fd, self._file = file.fd, file
        self._stamp: tuple[int, int] | None = self._read_stamp()
        self._build_id = ElfFile(file).build_id

    @property
    def is_unchanged(self) -> bool:
        if self._stamp is not None and (stamp := self._read_stamp()) != self._stamp:
            was_only_touched = stamp[0] == self._stamp[0] and self._has_same_build_id()
            self._stamp = stamp if was_only_touched else None
        return self._stamp is not None

    def read(self, offset: int, size: int) -> bytes:
        data = super().read(offset, size)
        # A write changes the file's time before it changes the contents.
        return data if self.is_unchanged else b""

    def _read_stamp(self) -> tuple[int, int]:
        found = os.fstat(self.fd)
        return found.st_size, found.st_mtime_ns

    def _has_same_build_id(self) -> bool:
        try:
            return bool(self._build_id) and ElfFile(self._file).build_id == self._build_id
        except ElfError:
            return False
