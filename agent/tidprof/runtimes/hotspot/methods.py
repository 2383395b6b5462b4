"""Names a JVM's methods, and tells one from another that has taken its address."""

import struct
import time
from array import array
from bisect import bisect_right
from typing import NamedTuple

from tidprof.kernel.hashing import mix
from tidprof.process.memory import Memory
from tidprof.profile.model import Frame, language_frame
from tidprof.profile.text import printable
from tidprof.runtimes.hotspot.bytecode import may_call
from tidprof.runtimes.hotspot.encoding import method_name, read_lines
from tidprof.runtimes.hotspot.layout import LOW_HALF, Layout
from tidprof.runtimes.hotspot.structs import VmStructs, number, read_number
from tidprof.support.bounded_cache import BoundedCache

# In each generation, about 10 MB. javac runs a third as many.
_MAX_METHODS = 16384
# A class file allows 64 kB, but real names are far shorter.
_MAX_SYMBOL, _USUAL_SYMBOL = 1024, 128
# The lines of the largest method, at five bytes for each of its bytecodes.
_MAX_LINE_TABLE = 5 << 16
_MAX_HEADER = 256
_POOLS_FILE = "ConstantPool::_source_file_name_index"
_HASHED_END = struct.Struct("<4Q")


class Bytecode(NamedTuple):
    """What is read to recognise a method."""

    code: range
    # As bpf/runtimes/hotspot.h makes it: the tags of the names of the class and of the method.
    identity: int
    header: bytes
    pool: int
    holder_name: int
    name: int
    # All the reads that led to it, for `read_spans`, and what they gave.
    spans: "array[int]"
    seen: bytes


class Method:
    """A Java method's names, lines and bytecode."""

    __slots__ = (
        "_lines",
        "_starts",
        "bytecode",
        "file",
        "gone_since",
        "known_since",
        "may_call",
        "name",
        "start_line",
    )

    def __init__(self, name: str, file: str, lines: list[tuple[int, int]], bytecode: bytes) -> None:
        self.name = name
        self.bytecode = bytecode
        self.may_call = may_call(bytecode)
        self.file = file
        self.start_line = lines[0][1] if lines else 0
        self.known_since = time.monotonic_ns()
        # When another was seen at its address. A later one may be the same class, reloaded.
        self.gone_since: int | None = None
        self._starts = array("H", [bci & 0xFFFF for bci, _ in lines])
        self._lines = array("H", [0] + [line for _, line in lines])

    def line_at(self, bci: int) -> int:
        return self._lines[bisect_right(self._starts, max(bci, 0))]

    def frame(self, line: int, tier: str, inlined: bool = False) -> Frame:
        return language_frame(self.name, self.file, self.start_line, line, tier, inlined)


class _Trail(Memory):
    """Passes reads on, and notes what they gave, so that all can be repeated in one."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.spans, self.seen = array("Q"), b""

    def read(self, address: int, size: int) -> bytes:
        return self.note(address, self._memory.read(address, size), 0, size)

    def note(self, address: int, data: bytes, offset: int, size: int) -> bytes:
        """For a part of some data that was read at `address`."""
        if part := data[offset : offset + size]:
            self.spans.extend((address + offset, len(part)))
            self.seen += part
        return part


class Methods:
    """Finds the `Method` at an address in the JVM's metaspace, now or at a sample's time."""

    def __init__(self, vm: VmStructs, layout: Layout, excluded_bytes: int) -> None:
        self._memory = vm.memory
        self._layout = layout
        self._excluded_bytes = excluded_bytes
        self._signature_index = vm("ConstMethod::_signature_index")
        self._size_in_words = vm("ConstMethod::_constMethod_size")
        self._flags = vm("ConstMethod::_flags._flags", "ConstMethod::_flags")
        self._has_lines = vm(
            "ConstMethodFlags::_misc_has_linenumber_table", "ConstMethod::_has_linenumber_table"
        )
        self._is_file_in_pool = _POOLS_FILE in vm
        self._file_index = vm(_POOLS_FILE, "InstanceKlass::_source_file_name_index")
        self._known = BoundedCache[tuple[int, int], Method](_MAX_METHODS)
        self._newest = BoundedCache[int, Method](_MAX_METHODS)
        self._bytecodes = BoundedCache[int, Bytecode](_MAX_METHODS)
        self.replacements = 0
        self._in_batch: dict[int, Bytecode | None] = {}

    def begin_batch(self) -> None:
        self._in_batch.clear()

    def recent_bytecode(self, address: int) -> Bytecode | None:
        """What is there now, or was when this batch had been taken."""
        if address not in self._in_batch:
            self._in_batch[address] = self.bytecode(address)
        return self._in_batch[address]

    def find(self, address: int, identity: int, time_ns: int) -> Method | None:
        """The method that had this identity then, if it is known or still there."""
        method = self._known.find((address, identity))
        if method is not None and (method.gone_since is None or time_ns < method.gone_since):
            return method
        bytecode = self.bytecode(address)
        if bytecode is None:
            return None
        # BPF reads no tag from a page of the class archive that the JVM has never touched.
        seen_bits = sum(mask for mask in (LOW_HALF, LOW_HALF << 32) if identity & mask)
        return self.of(address, bytecode) if bytecode.identity & seen_bits == identity else None

    def at(self, address: int) -> Method | None:
        """The method that is there now."""
        bytecode = self.bytecode(address)
        return None if bytecode is None else self.of(address, bytecode)

    def bytecode(self, address: int) -> Bytecode | None:
        """One read tells that nothing has changed, where finding it afresh takes seven."""
        known = self._bytecodes.find(address)
        if known is not None and self._is_unchanged(known):
            return known
        trail, layout = _Trail(self._memory), self._layout
        constants = read_number(trail, address + layout.method_constants)
        header = self._memory.read(constants, min(layout.constants_size, _MAX_HEADER))
        # The rest of the header has flags and pointers that change as the method runs.
        trail.note(constants, header, layout.constants_pool, 8)
        trail.note(constants, header, layout.constants_name_index, 2)
        trail.note(constants, header, layout.constants_code_size, 2)
        pool = number(header, layout.constants_pool)
        holder = read_number(trail, pool + layout.pool_holder)
        holder_name = read_number(trail, holder + layout.class_name)
        name_index = number(header, layout.constants_name_index, 2)
        name = read_number(trail, pool + layout.pool_size + 8 * name_index)
        holder_tag, name_tag = self._tag(holder_name, trail), self._tag(name, trail)
        if not (holder_tag and name_tag):
            return None
        start = constants + layout.constants_size
        code = range(start, start + number(header, layout.constants_code_size, 2))
        identity = holder_tag << 32 | name_tag
        found = Bytecode(code, identity, header, pool, holder_name, name, trail.spans, trail.seen)
        return self._bytecodes.put(address, found)

    def _is_unchanged(self, bytecode: Bytecode) -> bool:
        return self._memory.read_spans(bytecode.spans) == bytecode.seen

    def of(self, address: int, bytecode: Bytecode) -> Method | None:
        method = self._known.find((address, bytecode.identity))
        if method is None or method.gone_since is not None:
            method = self._read(bytecode)
            # The class may have been unloaded in the middle of that.
            if method is None or not self._is_unchanged(bytecode):
                return None
            self._remember(address, bytecode.identity, method)
        return method

    def _remember(self, address: int, identity: int, method: Method) -> None:
        if (former := self._newest.find(address)) is not None:
            former.gone_since = method.known_since
            self.replacements += 1
        self._known.put((address, identity), self._newest.put(address, method))

    def _tag(self, symbol: int, trail: "_Trail") -> int:
        """As symbol_tag in bpf/runtimes/hotspot.h."""
        layout, data = self._layout, self._memory.read(symbol, _USUAL_SYMBOL)
        own_hash = number(trail.note(symbol, data, layout.symbol_hash, 2), 0, 2)
        length = number(trail.note(symbol, data, layout.symbol_length, 2), 0, 2)
        end_at, size = layout.symbol_body + length, min(length, _HASHED_END.size - 1)
        if end_at <= len(data):
            end = trail.note(symbol, data, end_at - size, size)
        else:
            end = trail.read(symbol + end_at - size, size)
        words = _HASHED_END.unpack(end.ljust(_HASHED_END.size, b"\0"))
        return mix(symbol, length << 16 | own_hash, *words) >> 32 | 1 if words[0] & 0xFF else 0

    def _read(self, bytecode: Bytecode) -> Method | None:
        code, _, header, pool, *names = bytecode[:6]
        holder, name = map(self._symbol, names)
        descriptor = self._symbol(self._pool_entry(pool, number(header, self._signature_index, 2)))
        if not holder or not name or not descriptor.startswith(b"("):
            return None
        file = b""
        owner = pool
        if not self._is_file_in_pool:
            owner = read_number(self._memory, pool + self._layout.pool_holder)
        if index := read_number(self._memory, owner + self._file_index, 2):
            file = holder[: holder.rfind(b"/") + 1] + self._symbol(self._pool_entry(pool, index))
        table = b""
        if number(header, self._flags, 2) & self._has_lines:
            size = 8 * number(header, self._size_in_words, 4) - len(header) - len(code)
            table = self._memory.read(code.stop, min(size, _MAX_LINE_TABLE))
        lines = sorted(read_lines(table, self._excluded_bytes))
        spelling = printable(method_name(holder, name, descriptor))
        return Method(spelling, printable(file), lines, self._memory.read(code.start, len(code)))

    def _pool_entry(self, pool: int, index: int) -> int:
        return read_number(self._memory, pool + self._layout.pool_size + 8 * index)

    def _symbol(self, address: int) -> bytes:
        data = self._memory.read(address, _MAX_SYMBOL)
        return data[self._layout.symbol_body :][: number(data, self._layout.symbol_length, 2)]
