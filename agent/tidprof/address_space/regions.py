"""Finds the binary, and its place, behind each of a process's executable mappings."""

import mmap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tidprof.address_space.binaries import Binaries, Binary
from tidprof.elf.file import ElfError
from tidprof.process.files import OpenFile, Root
from tidprof.process.guarded import read_memory_file
from tidprof.process.history import History, Image
from tidprof.process.mapped_files import Evidence, open_binary
from tidprof.process.mappings import VDSO, Mapping, parse_maps
from tidprof.process.memory import Memory
from tidprof.process.mounts import HungMountError
from tidprof.profile.findings import Findings
from tidprof.profile.text import printable

_PE_MAGIC = b"MZ"
_HUGE_PAGE_SIZE = 2 << 20
_PROBES, _PROBE_SIZE = 5, 64


class Region(NamedTuple):
    """An executable mapping, with the file or the generated code that it holds."""

    mapping: Mapping
    binary: Binary | None = None
    # An address in the process, less this, is an address in the file.
    bias: int = 0
    is_generated: bool = False
    # Its file's mount does not answer, so even reading its pages from memory could block.
    is_hung: bool = False
    # The program has copied part of this file's code into memory of its own.
    copied_from: bytes = b""

    @property
    def path(self) -> bytes:
        return self.copied_from or self.mapping.path


def is_second_copy(mapping: Mapping, others: Iterable[Mapping]) -> bool:
    """V8 maps its builtins again, beside its generated code and far from the rest of their file."""
    size = mapping.end - mapping.start
    return bool(mapping.inode) and any(
        (other.inode, other.device) == (mapping.inode, mapping.device)
        and other.offset < mapping.offset <= other.offset + other.end - other.start - size
        for other in others
    )


def may_be_huge_pages(mapping: Mapping) -> bool:
    return not (mapping.start | mapping.end) % _HUGE_PAGE_SIZE


class RegionFinder:
    """Works out the `Region` of each of one program's mappings."""

    def __init__(
        self,
        image: Image,
        history: History,
        root: Root | None,
        memory: Memory,
        binaries: Binaries,
        findings: Findings,
    ) -> None:
        self._image, self._history = image, history
        self._root, self._memory = root, memory
        self._binaries, self._findings = binaries, findings
        self._listed_files: list[Mapping] | None = None
        # The time of the process's latest sample.
        self.last_sampled_at = 0

    def find(self, mapping: Mapping, moment: int) -> Region:
        """The mapping was there at `moment`, which is 0 if no sample shows that."""
        if mapping.is_anonymous:
            return self._copied_text(mapping, moment) or Region(mapping, is_generated=True)
        unknown = Region(mapping, None, mapping.start - mapping.offset, mapping.is_memory)
        try:
            if mapping.path == VDSO:
                # A 32-bit process has a different one, and no 64-bit process has it so low.
                binary = self._binaries.vdso if mapping.start >> 32 else None
            else:
                file = self._open(mapping, moment)
                if file.read(0, 2) == _PE_MAGIC:
                    return Region(mapping, is_generated=True)  # .NET's precompiled code
                binary = self._binaries.load(file, mapping.path, self._root)
        except (OSError, ElfError) as error:
            if may_be_huge_pages(mapping) and (copy := self._copied_text(mapping, moment)):
                return copy
            if not mapping.is_memory:
                reason = getattr(error, "strerror", None) or error
                note = f"{printable(mapping.path)} cannot be read ({reason}), so it has no names."
                self._findings.problem("unreadable_module", note)
            return unknown._replace(is_hung=isinstance(error, HungMountError))
        biases = [] if binary is None else self._biases(binary, mapping)
        return Region(mapping, binary, biases[0]) if biases else unknown

    def moved_code(self, mapping: Mapping, original: Region, code: range) -> Region | None:
        """If the anonymous mapping is a copy of exactly that part of the original's file."""
        binary, bias = original.binary, mapping.start - code.start
        pages = -(-len(code) // mmap.PAGESIZE)
        if binary is None or mapping.end - mapping.start != pages * mmap.PAGESIZE:
            return None
        # The rest of the last page is not copied.
        is_copy = self._is_copy(mapping._replace(end=mapping.start + len(code)), binary, bias)
        path = original.copied_from or original.mapping.path
        return Region(mapping, binary, bias, copied_from=path) if is_copy else None

    def _open(self, mapping: Mapping, moment: int) -> OpenFile:
        image = self._image
        is_latest = image.tables[-1].find(mapping.start) == mapping
        # What a child has inherited was there at the fork, however long ago its parent mapped it.
        seen_at = max(moment, image.dated(mapping).since, image.since)
        evidence = Evidence(
            is_latest and image.is_current,
            seen_at,
            max(seen_at, self.last_sampled_at) if is_latest else seen_at,
        )
        file = open_binary((image.pid, *image.ancestors), self._root, mapping, evidence)
        if evidence.is_still_mapped:
            # Only now is it known whether another file had taken its place by that opening.
            self._history.update()
            if not image.is_current or image.tables[-1].find(mapping.start) != mapping:
                evidence = evidence._replace(is_still_mapped=False, probably_seen_at=seen_at)
                return open_binary((image.pid, *image.ancestors), self._root, mapping, evidence)
        return file

    def _biases(self, binary: Binary, mapping: Mapping) -> list[int]:
        """Best first. Where segments share a page, the file's other mappings settle the doubt."""

        def candidates(each: Mapping) -> list[int]:
            places = binary.module.elf.placements(each.offset, each.end - each.start)
            return [each.start - place for place in places]

        biases = candidates(mapping)
        if len(biases) > 1:
            mappings = self._image.table_at(max(mapping.since, self.last_sampled_at)).mappings
            others = [candidates(m) for m in mappings if m[3:5] == mapping[3:5] and m != mapping]
            biases.sort(key=lambda bias: -sum(bias in each for each in others))
        return biases

    def _copied_text(self, mapping: Mapping, moment: int) -> Region | None:
        """Programs move their code to huge pages, at the same addresses, to spare the TLB."""
        for neighbour in self._neighbours(mapping):
            try:
                file = self._open(neighbour, moment)
                binary = self._binaries.load(file, neighbour.path, self._root)
            except (OSError, ElfError):
                continue
            for bias in self._biases(binary, neighbour):
                if self._is_copy(mapping, binary, bias):
                    return Region(mapping, binary, bias, copied_from=neighbour.path)
        return None

    def _neighbours(self, mapping: Mapping) -> Iterator[Mapping]:
        """Mappings of files that touch this one, or that it has replaced."""
        for table in reversed(self._image.tables[-4:]):
            touching = table.overlapping(mapping.start - 1, mapping.end + 1)
            files = (m for m in touching if m.inode and not m.is_memory and m != mapping)
            yield from (m for m in files if not is_second_copy(m, table.mappings))
        if may_be_huge_pages(mapping) and not mapping.since:
            # If all of the code was moved, only the file's data is left beside it.
            if self._listed_files is None:
                listed = parse_maps(read_memory_file(self._image.pid, "maps"), b"")
                self._listed_files = [m for m in listed if m.inode and not m.is_memory]
            near = range(mapping.start - _HUGE_PAGE_SIZE, mapping.end + _HUGE_PAGE_SIZE)
            yield from (m for m in self._listed_files if m.start in near or m.end in near)

    def _is_copy(self, mapping: Mapping, binary: Binary, bias: int) -> bool:
        elf, size = binary.module.elf, mapping.end - mapping.start
        if not elf.holds_code(mapping.start - bias, mapping.end - bias):
            return False
        probes = (mapping.start + size * index // _PROBES for index in range(_PROBES))
        pairs = [(at, elf.read_at(at - bias, _PROBE_SIZE)) for at in probes]
        seen = [(code, self._memory.read(at, len(code))) for at, code in pairs if code]
        # A uprobe may have changed one place. The process may have gone, or still be copying.
        return bool(seen) and 2 * sum(now == code or not any(now) for code, now in seen) > len(seen)
