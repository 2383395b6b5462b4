"""Writes what JIT runtimes write, for a code map that runs on a clock of the test's own."""

import os
import random
import struct
import time

from tidprof.jit.code_map import CodeMap
from tidprof.process.files import OpenFile, Root
from tidprof.profile.findings import Findings

MS = 1_000_000
SECOND = 1000 * MS
OWN_PID = 4321
STDIO_LIST = 0x500


def machine_code(seed, size=64):
    return random.Random(seed).randbytes(size)


def header(pid=OWN_PID, padding=0, flags=0, created=0):
    return struct.pack("<6I2Q", 0x4A695444, 1, 40, 0, padding, pid, created, flags)


def record(kind, stamp, body):
    return struct.pack("<IIQ", kind, 16 + len(body), stamp) + body


def load(stamp, address, name, code=None, pid=OWN_PID):
    code = machine_code(name) if code is None else code
    head = struct.pack("<II4Q", pid, pid, address, address, len(code), 1)
    return record(0, stamp, head + name + b"\0" + code)


def move(stamp, old, new, size=64):
    return record(1, stamp, struct.pack("<II5Q", OWN_PID, OWN_PID, new, old, new, size, 1))


def lines(stamp, address, entries):
    body = b"".join(struct.pack("<QII", at, line, 0) + file + b"\0" for at, line, file in entries)
    return record(2, stamp, struct.pack("<QQ", address, len(entries)) + body)


def close(stamp):
    return record(3, stamp, b"")


def eh_frame(distance, size, frame_size):
    """One function, `distance` bytes from the table, that sets up its frame in four bytes."""
    cie = struct.pack("<II", 20, 0) + b"\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0"
    fde = struct.pack("<IIiI", 16, 28, distance - 32, size) + bytes([0, 0x44, 0x0E, frame_size])
    return cie + fde + bytes(4)


def unwind(stamp, frame_size, size=64, error=0, header_first=False):
    index = b"\x01\x1b\x03\x3b" + bytes(16)
    table = eh_frame(-(size + 7 & -8) - 20 * header_first + error, size, frame_size)
    payload = index + table if header_first else table + index
    return record(4, stamp, struct.pack("<3Q", len(payload), 20, len(payload)) + payload)


def dummy_unwind(stamp):
    return record(4, stamp, struct.pack("<3Q", 20, 20, 0) + b"\x01\x1b\x03\x3b" + bytes(20))


def elf_image(address, functions, frames=b"", frames_address=0, relocatable=False):
    """`functions` are (name, offset, size). The text is 256 bytes, and .eh_frame follows it."""
    names, symbols = b"\0", bytes(24)
    for name, offset, size in functions:
        symbols += struct.pack("<IBBHQQ", len(names), 0x12, 0, 1, offset, size)
        names += name + b"\0"
    sections = [
        (b".text", 1, 6, address, bytes(256), 0),
        (b".eh_frame" if frames else b".data", 1, 2, frames_address, frames, 0),
        (b".symtab", 2, 0, 0, symbols, 4),
        (b".strtab", 3, 0, 0, names, 0),
        (b".rela.eh_frame" if relocatable else b".comment", 4, 0, 0, b"", 3),
    ]
    titles = b"\0" + b"".join(title + b"\0" for title, *_ in sections) + b".shstrtab\0"
    body, table = b"", bytes(64)
    for title, kind, flags, at, data, link in [*sections, (b".shstrtab", 3, 0, 0, titles, 0)]:
        place = titles.index(b"\0" + title + b"\0") + 1
        table += struct.pack("<II4QI20x", place, kind, flags, at, 64 + len(body), len(data), link)
        body += data
    head = struct.pack("<HHIQQQI6H", 1, 62, 1, 0, 0, 64 + len(body), 0, 64, 0, 0, 64, 7, 6)
    return b"\x7fELF\x02\x01\x01" + bytes(9) + head + body + table


class FakeMemory:
    def __init__(self, size=1 << 20):
        self.data = bytearray(size)
        self.reads = 0
        self.before_read = lambda address: None

    def write(self, address, data):
        self.data[address : address + len(data)] = data

    def read(self, address, size):
        self.reads += 1
        self.before_read(address)
        return bytes(self.data[address : address + size])


class GdbRuntime:
    """Keeps the list as LLVM does. A slot is the memory of one entry and its image."""

    SLOT_BYTES = 1280

    def __init__(self, memory, descriptor=0x100, heap=0x40000):
        self.memory = memory
        self.descriptor = descriptor
        self._heap = heap
        memory.write(descriptor, struct.pack("<I", 1))

    def entry(self, slot):
        return self._heap + slot * self.SLOT_BYTES

    def register(self, slot, image):
        entry, first = self.entry(slot), self.word(self.descriptor + 16)
        self.memory.write(entry, struct.pack("<4Q", first, 0, entry + 32, len(image)) + image)
        if first:
            self.set_word(first + 8, entry)
        self.memory.write(self.descriptor + 4, struct.pack("<IQQ", 1, entry, entry))

    def unregister(self, slot):
        """Leaves the entry's bytes as they are, as `free` may."""
        entry = self.entry(slot)
        following, previous = self.word(entry), self.word(entry + 8)
        self.set_word(previous or self.descriptor + 16, following)
        if following:
            self.set_word(following + 8, previous)
        self.memory.write(self.descriptor + 4, struct.pack("<IQ", 2, entry))

    def word(self, address):
        return int.from_bytes(self.memory.data[address : address + 8], "little")

    def set_word(self, address, value):
        self.memory.write(address, struct.pack("<Q", value))


class Target:
    """A process with a root directory of its own, and a caller that caches as far as it may."""

    def __init__(self, directory, memory=None, started_wall_ns=None, user_ids=None):
        (directory / "tmp").mkdir(exist_ok=True)
        self.map_path = directory / "tmp" / f"perf-{OWN_PID}.map"
        self.dump_path = directory / f"jit-{OWN_PID}.dump"
        self.memory = memory or FakeMemory()
        self.findings = Findings()
        self.code_map = CodeMap(
            os.getpid(),
            OWN_PID,
            frozenset([os.getuid()] if user_ids is None else user_ids),
            Root(str(directory)),
            self.memory,
            started_wall_ns or time.time_ns() - SECOND,
            self.findings,
        )
        self._cache = {}

    def append_map(self, text):
        with self.map_path.open("ab") as file:
            file.write(text)
        return self.map_path.stat().st_size

    def begin_dump(self, *records, head=None, is_direct=True):
        """With `is_direct` the process has no stdio streams; without, nothing is known of them."""
        self.dump_path.write_bytes((header() if head is None else head) + b"".join(records))
        self.code_map.add_jitdump(b"jit.dump", OpenFile(os.open(self.dump_path, os.O_RDONLY)))
        if is_direct:
            self.code_map.set_stdio_list(STDIO_LIST)

    def append_dump(self, *records):
        with self.dump_path.open("ab") as file:
            file.write(b"".join(records))

    def refresh(self, now_ns):
        self.code_map.refresh(now_ns)
        while self.code_map.has_backlog:
            self.code_map.refresh(now_ns)

    def code(self, time_ns, address, size=None, seen=b""):
        for start, end in self.code_map.advance(time_ns, size):
            self._cache = {at: x for at, x in self._cache.items() if not start <= at < end}
        code, version = self._cache.get(address, (None, None))
        if code is None and version != self.code_map.version:
            code = self.code_map.find(address, seen)
            self._cache[address] = code, self.code_map.version
        return code

    def name(self, time_ns, address, size=None, seen=b""):
        code = self.code(time_ns, address, size, seen)
        return code and code.name

    def frame_size(self, time_ns, address, seen=b""):
        row = self.code(time_ns, address, seen=seen).row_at(address)
        return row and row.rule.cfa.offset


def surviving(entries, address):
    """The naive model: the last entry over `address`, unless a later one overlaps it."""
    for index in reversed(range(len(entries))):
        start, end, *_ = entries[index]
        if start <= address < end:
            is_hit = any(low < end and start < high for low, high, *_ in entries[index + 1 :])
            return None if is_hit else entries[index]
    return None
