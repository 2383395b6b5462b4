"""The tables in which a JVM publishes the layout of its own structures."""

from collections.abc import Iterator
from functools import cached_property

from tidprof.process.memory import Memory
from tidprof.runtimes.reader import Host

# No table has 1,500 entries, nor an entry ten words, nor a name 100 bytes.
_MAX_ENTRIES = 4096
_MAX_STRIDE = 128
_MAX_NAME = 128
_PAGE_SIZE = 4096
# JDK 8 has HotSpot 25, and JDK 7 has 24.
_HOTSPOT_AHEAD = 17


class UnpublishedError(Exception):
    """The JVM's tables do not have something that tidprof needs.

    Its argument is the name that the tables lack.
    """


def number(data: bytes, offset: int, size: int = 8) -> int:
    return int.from_bytes(data[offset : offset + size], "little")


def read_number(memory: Memory, address: int, size: int = 8) -> int:
    """0 where memory cannot be read."""
    return int.from_bytes(memory.read(address, size), "little")


def read_text(memory: Memory, address: int) -> bytes:
    return memory.read(address, _MAX_NAME).partition(b"\0")[0]


class VmStructs:
    """Looks offsets and constants up in the tables that a JVM exports.

    A field is named as "Type::_field", a type or a constant as in the JVM's source.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self.memory = host.memory
        # The offset of each field, the address of each static one, sizes, and constants.
        self._values: dict[str, int] = {}
        self._pages: dict[int, bytes] = {}
        fields = ("TypeName", "FieldName", "IsStatic", "Offset", "Address")
        for kind, field, is_static, offset, address in self._entries("Struct", *fields):
            name = f"{self._text(kind)}::{self._text(field)}"
            self._values[name] = address if is_static & 0xFFFFFFFF else offset
        for kind, size in self._entries("Type", "TypeName", "Size"):
            self._values[self._text(kind)] = size
        for constant, value in self._entries("IntConstant", "Name", "Value"):
            self._values[self._text(constant)] = value & 0xFFFFFFFF
        self._pages.clear()

    @property
    def is_filled_in(self) -> bool:
        """The library's initialisers fill the tables in, this one after that of the fields."""
        return "oopSize" in self._values and "Symbol::_length" in self._values

    def version(self) -> int:
        """That of the JDK. 0 until the JVM has started."""
        major = self.static("Abstract_VM_Version::_vm_major_version", 4)
        # Before JDK 9, which has several code heaps, HotSpot had numbers of its own.
        return major - _HOTSPOT_AHEAD if major and "CodeCache::_heap" in self else major

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __call__(self, *names: str) -> int:
        """By the first of the names that this version knows."""
        for name in names:
            if name in self._values:
                return self._values[name]
        raise UnpublishedError(names[0])

    def static(self, name: str, size: int = 8) -> int:
        return read_number(self.memory, self(name), size)

    def field(self, address: int, name: str, size: int = 8) -> int:
        return read_number(self.memory, address + self(name), size)

    def address_of(self, symbol: bytes) -> int:
        """0 if the library has no such symbol."""
        address = self._host.module.address_of(symbol)
        return 0 if address is None else self._host.bias + address

    def flag(self, name: bytes) -> bool:
        """The value of a -XX switch. False if this version lacks it."""
        return bool(read_number(self.memory, self._flags.get(name.decode(), 0), 1))

    @cached_property
    def _flags(self) -> dict[str, int]:
        """The address of each one's value."""
        flag = "JVMFlag" if "JVMFlag" in self else "Flag"
        size, count = min(self(flag), _MAX_STRIDE), self.static(f"{flag}::numFlags")
        table = self.memory.read(self.static(f"{flag}::flags"), min(count, _MAX_ENTRIES) * size)
        name, address = self(f"{flag}::_name"), self(f"{flag}::_addr")
        flags = {
            self._text(number(table, start + name)): number(table, start + address)
            for start in range(0, len(table), size or 1)
        }
        self._pages.clear()
        return flags

    def _text(self, address: int) -> str:
        """Until the kernel has the layout, stacks are cut, so whole pages of names are read."""
        offset = address % _PAGE_SIZE
        page = self._pages.get(address - offset)
        if page is None:
            page = self._pages[address - offset] = self.memory.read(
                address - offset, _PAGE_SIZE + _MAX_NAME
            )
        return page[offset : offset + _MAX_NAME].partition(b"\0")[0].decode("latin-1")

    def _entries(self, table: str, *members: str) -> Iterator[list[int]]:
        stride = self._exported(f"{table}EntryArrayStride")
        offsets = [self._exported(f"{table}Entry{member}Offset") for member in members]
        if not 8 <= stride <= _MAX_STRIDE:
            return
        data = self.memory.read(self._exported(f"{table}s"), _MAX_ENTRIES * stride)
        for start in range(0, len(data) - stride + 1, stride):
            entry = [number(data, start + offset) for offset in offsets]
            if not entry[0]:
                return
            yield entry

    def _exported(self, name: str) -> int:
        address = self.address_of(b"gHotSpotVM" + name.encode())
        return address and read_number(self.memory, address)
