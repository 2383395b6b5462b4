"""Holds the files that frames came from, so that they outlast their processes and paths."""

import os

from tidprof.elf.file import ElfError, ElfFile
from tidprof.elf.module import ElfModule
from tidprof.process.files import OpenFile
from tidprof.profile.model import Module

# Each holds a few descriptors and its symbol tables. A desktop maps about a thousand files.
MAX_FILES = 2048


class KeptFiles:
    """The open files of a recording's modules."""

    def __init__(self) -> None:
        self._files: dict[Module, tuple[ElfModule, object]] = {}
        self._ambiguous: set[Module] = set()

    def add(self, module: Module, file: ElfModule) -> None:
        kept = self._files.get(module)
        if kept is None:
            if len(self._files) < MAX_FILES:
                self._files[module] = file, _version(file.elf)
        elif kept[0] is not file and not module.build_id and kept[1] != _version(file.elf):
            self._ambiguous.add(module)

    def __contains__(self, module: Module) -> bool:
        return module in self._files

    def get(self, module: Module) -> ElfModule | None:
        """None if it has been overwritten, or if `module` stands for two different files."""
        file, version = self._files[module]
        return file if module not in self._ambiguous and _version(file.elf) == version else None


def _version(elf: ElfFile) -> object:
    if not isinstance(elf.source, OpenFile):
        return None
    try:
        if elf.build_id:
            return ElfFile(elf.source).build_id
        found = os.fstat(elf.source.fd)
    except (ElfError, OSError):
        return None
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns
