"""Watches the list at a ``__jit_debug_descriptor`` while its owner goes on changing it.

New entries are found by walking from the head to the first unchanged ones. Removals are found by
checking each known entry's own links, in turn. Neither needs one consistent pass over the list.
"""

import struct
import zlib
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from tidprof.elf.byte_reader import ByteReader, BytesReader
from tidprof.process.memory import Memory

# Twice what a large Numba or PostgreSQL process has. It also ends a list that never does.
MAX_ENTRIES = 100_000
# Images are told apart by this much of each end, where their headers and symbols are.
FINGERPRINT_BYTES = 16384
# A check costs some 20 µs. This many are made for each poll, after a change and otherwise.
CHECKS_AFTER_CHANGE = 256
CHECKS_WHEN_IDLE = 2
# An entry may be registered again just as it was, in front of others that are new.
UNCHANGED_RUN = 4

_VERSION, _REGISTER, _UNREGISTER = 1, 1, 2
_DESCRIPTOR = struct.Struct("<IIQQ")
_NODE = struct.Struct("<4Q")


class Descriptor(NamedTuple):
    """GDB's struct jit_descriptor: the head of the list, and the last change to it."""

    version: int
    action: int
    relevant: int
    first: int


class _Node(NamedTuple):
    next: int
    previous: int
    image: int
    size: int


@dataclass(slots=True, eq=False)
class Registration:
    """GDB's struct jit_code_entry: where one registered image is."""

    address: int
    image: int
    size: int
    checksum: int
    # A debugger only walks forwards, so not every runtime keeps the other link right.
    has_back_link: bool


class Added(NamedTuple):
    """An image has been registered."""

    registration: Registration
    # Valid only until the next step of the poll.
    source: ByteReader


class Removed(NamedTuple):
    """An image has been unregistered."""

    registration: Registration


class _Window:
    """A range of the process's memory, read like a file."""

    def __init__(self, memory: Memory, address: int, size: int) -> None:
        self.size = size
        self._memory = memory
        self._address = address

    def read(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        return self._memory.read(self._address + offset, size) if size > 0 <= offset else b""


class GdbList:
    """Polls one list, and reports what has been added to it and removed."""

    def __init__(self, address: int, memory: Memory) -> None:
        self.is_full = False
        self._address = address
        self._memory = memory
        self._descriptor: Descriptor | None = None
        # The one that was checked longest ago comes first.
        self._known: OrderedDict[int, Registration] = OrderedDict()
        self._checks_owed = 0

    def read_descriptor(self) -> Descriptor | None:
        data = self._memory.read(self._address, _DESCRIPTOR.size)
        if len(data) < _DESCRIPTOR.size:
            return None
        found = Descriptor(*_DESCRIPTOR.unpack(data))
        # Some runtimes fill in the version only when they first use the list.
        return found if found.version == _VERSION else Descriptor(_VERSION, 0, 0, 0)

    def poll(self, descriptor: Descriptor) -> Iterator[Added | Removed | None]:
        """Yield the changes, the newest first, and None after each other small step."""
        has_changed, self._descriptor = descriptor != self._descriptor, descriptor
        seen: set[int] = set()
        for change in self._walk(descriptor.first, 0, seen, UNCHANGED_RUN if has_changed else 1):
            has_changed |= change is not None
            yield change
        if has_changed:
            self._checks_owed = len(self._known)
            if descriptor.relevant in self._known:
                self._known.move_to_end(descriptor.relevant, last=False)
            elif descriptor.action == _REGISTER and self._is_linked(descriptor.relevant):
                yield from self._walk(descriptor.relevant, None, seen, 1)
        count = max(min(self._checks_owed, CHECKS_AFTER_CHANGE), CHECKS_WHEN_IDLE)
        self._checks_owed = max(self._checks_owed - count, 0)
        for registration in list(islice(self._known.values(), count)):
            if registration.address not in seen and registration.address in self._known:
                yield from self._check(registration, descriptor, seen)

    def forget_all(self) -> Iterator[Removed]:
        while self._known:
            yield Removed(self._known.popitem()[1])

    def is_unchanged(self, registration: Registration) -> bool:
        node = self._node(registration.address)
        return node is not None and _matches(registration, node, self._fingerprint(node)[0])

    def source_of(self, registration: Registration) -> ByteReader:
        return _Window(self._memory, registration.image, registration.size)

    def _walk(
        self, address: int, previous: int | None, seen: set[int], run: int
    ) -> Iterator[Added | Removed | None]:
        unchanged = 0
        while address and address not in seen and (node := self._node(address)):
            known = self._known.get(address)
            if unchanged >= run and known is not None:
                return
            seen.add(address)
            checksum, source = self._fingerprint(node)
            if known is not None and _matches(known, node, checksum):
                self._known.move_to_end(address)
                unchanged += 1
                yield None
            else:
                unchanged, run = 0, UNCHANGED_RUN
                if known is not None:
                    yield Removed(self._known.pop(address))
                if len(self._known) >= MAX_ENTRIES:
                    self.is_full = True
                    return
                has_back_link = previous is None or node.previous == previous
                # Entries that were unlinked while the walk paused lead into freed memory.
                if not has_back_link and not self._leads_to(previous or 0, address):
                    self._descriptor = None
                    return
                added = Registration(address, node.image, node.size, checksum, has_back_link)
                self._known[address] = added
                yield Added(added, source)
            address, previous = node.next, address

    def _check(
        self, registration: Registration, descriptor: Descriptor, seen: set[int]
    ) -> Iterator[Added | Removed | None]:
        address = registration.address
        if self._is_listed(registration, descriptor):
            yield from self._walk(address, None, seen, 1)
        elif self.read_descriptor() is not None:
            yield Removed(self._known.pop(address))

    def _is_listed(self, registration: Registration, descriptor: Descriptor) -> bool:
        if self._is_linked(registration.address):
            return True
        # The first entry has no link to get wrong, so judge a missing link by the list's others.
        first = self._node(descriptor.first)
        second = first and self._node(first.next)
        if first is None or (registration.has_back_link and not (second and second.previous == 0)):
            return False
        is_named = (descriptor.action, descriptor.relevant) == (_UNREGISTER, registration.address)
        return not is_named and self._node(registration.address) is not None

    def _is_linked(self, address: int) -> bool:
        node = self._node(address)
        return node is not None and self._leads_to(node.previous, address)

    def _leads_to(self, previous: int, address: int) -> bool:
        if previous:
            node = self._node(previous)
            return node is not None and node.next == address
        descriptor = self.read_descriptor()
        return descriptor is not None and descriptor.first == address

    def _node(self, address: int) -> _Node | None:
        data = self._memory.read(address, _NODE.size) if address else b""
        return _Node(*_NODE.unpack(data)) if len(data) == _NODE.size else None

    def _fingerprint(self, node: _Node) -> tuple[int, ByteReader]:
        window = _Window(self._memory, node.image, node.size)
        if node.size <= 2 * FINGERPRINT_BYTES:
            data = window.read(0, node.size)
            return zlib.crc32(data), BytesReader(data)
        last = window.read(node.size - FINGERPRINT_BYTES, FINGERPRINT_BYTES)
        return zlib.crc32(last, zlib.crc32(window.read(0, FINGERPRINT_BYTES))), window


def _matches(registration: Registration, node: _Node, checksum: int) -> bool:
    return (registration.image, registration.size, registration.checksum) == (*node[2:], checksum)
