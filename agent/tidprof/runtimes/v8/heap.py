"""Reads V8's objects while they are being moved and freed. Pointers here are tagged."""

from collections.abc import Container, Iterator

from tidprof.process.memory import Memory
from tidprof.runtimes.v8.build import Build
from tidprof.support.bounded_cache import BoundedCache
from tidprof.support.work_budget import WorkBudget

# Bounds the work that one process can cause, at several times that of a large program's warm-up.
_BYTES_PER_SECOND = 256 << 20
# A system call takes about as long as going through this many bytes.
_BYTES_PER_READ = 4096
# One read of this size holds every fixed field that is wanted, of any object.
_HEAD_SIZE = 72
# And one of this size holds most arrays whole.
_FIRST_CONTENTS_SIZE = 1024
# The kinds of object that are read have a few dozen maps between them.
_MAX_MAPS = 1024
# A table of source positions takes about one byte for three of source.
_MAX_ARRAY_BYTES = 4 << 20
# Names are made of a few pieces, and the source of a script is flattened before it is compiled.
_MAX_STRING_PIECES = 64
_CHUNK_CHARACTERS = 1 << 18
# The bits of a string's type, and the fields of those that refer to other memory.
# See src/objects/instance-type.h and src/objects/string.h.
_REPRESENTATION, _ONE_BYTE, _UNCACHED = 7, 8, 16
_SEQUENTIAL, _CONS, _EXTERNAL, _SLICED, _THIN = 0, 1, 2, 3, 5
_FIRST, _SECOND = 16, 24
# src/objects/fixed-array.h
_ARRAY_LENGTH = 8


class BadObjectError(Exception):
    """The memory does not hold what it should, most likely because the collector has run."""


class HeapObject:
    """An object's address and type, and a copy of its first bytes."""

    __slots__ = ("address", "head", "type")

    def __init__(self, address: int, instance_type: int, head: bytes) -> None:
        self.address = address
        self.type = instance_type
        self.head = head

    def word(self, offset: int) -> int:
        return int.from_bytes(self.head[offset : offset + 8], "little")

    def u32(self, offset: int) -> int:
        return int.from_bytes(self.head[offset : offset + 4], "little")

    def smi(self, offset: int) -> int:
        return int.from_bytes(self.head[offset + 4 : offset + 8], "little", signed=True)


class Heap:
    """Reads objects from one process's V8 heap, and checks the type of each.

    Every method may raise BadObjectError.
    """

    def __init__(self, memory: Memory, build: Build) -> None:
        self._memory = memory
        self.build = build
        self._types = BoundedCache[int, int](_MAX_MAPS)
        # The type of the objects that have a map, if that map has been met lately.
        self.known_type = self._types.get
        self.budget = WorkBudget(_BYTES_PER_SECOND / 1e9, burst=_BYTES_PER_SECOND)

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes: fewer, or none, where memory cannot be read."""
        if not self.budget.spend(size + _BYTES_PER_READ):
            raise BadObjectError
        return self._memory.read(address, size)

    def heads(self, pointers: list[int]) -> list[bytes]:
        """The first bytes of each of these objects, unchecked. Zeros where one cannot be read."""
        heads = self.gather([pointer & ~3 for pointer in pointers], _HEAD_SIZE)
        return heads + [bytes(_HEAD_SIZE)] * (len(pointers) - len(heads))

    def gather(self, addresses: list[int], size: int) -> list[bytes]:
        """That many bytes at each address, up to the first that cannot be read."""
        if not self.budget.spend(len(addresses) * size + _BYTES_PER_READ):
            raise BadObjectError
        spans = [size] * (2 * len(addresses))
        spans[::2] = addresses
        data = self._memory.read_spans(spans)
        return [data[at : at + size] for at in range(0, len(data) - size + 1, size)]

    def exactly(self, address: int, size: int) -> bytes:
        data = self.read(address, size)
        if len(data) != size:
            raise BadObjectError
        return data

    def word_at(self, address: int) -> int:
        return int.from_bytes(self.exactly(address, 8), "little")

    def load(self, pointer: int, *types: int, size: int = _HEAD_SIZE) -> HeapObject:
        """With `types`, it must be of one of them. A weak pointer will do."""
        if not pointer & 1:
            raise BadObjectError
        address = pointer & ~3
        head = self.read(address, size)
        map_word = int.from_bytes(head[:8], "little")
        if not map_word & 1:  # it has just been moved, and this is where to
            address, head = map_word, self.read(map_word, size)
            map_word = int.from_bytes(head[:8], "little")
        instance_type = self.known_type(map_word) or self.type_of_map(map_word)
        if types and instance_type not in types:
            raise BadObjectError
        return HeapObject(address, instance_type, head)

    def type_of_map(self, pointer: int) -> int:
        instance_type = self._types.find(pointer)
        if instance_type is None:
            offset = self.build.map_type - 1
            if self._u16_at(self.word_at(pointer - 1) + offset) != self.build.meta_map_type:
                raise BadObjectError
            instance_type = self._types.put(pointer, self._u16_at(pointer + offset))
        return instance_type

    def byte_array(self, pointer: int) -> bytes:
        return self._contents(pointer, self.build.byte_array_types, self.build.array_data)

    def bytecodes(self, pointer: int) -> bytes:
        return self._contents(pointer, (self.build.bytecode_type,), self.build.bytecode_data)

    def elements(self, pointer: int, count: int | None = None) -> list[int]:
        """The first `count` elements of an array, or all of them."""
        array = self.load(pointer, *self.build.array_types, size=_FIRST_CONTENTS_SIZE)
        count = array.smi(_ARRAY_LENGTH) if count is None else count
        if not 0 <= count <= min(array.smi(_ARRAY_LENGTH), _MAX_ARRAY_BYTES // 8):
            raise BadObjectError
        return memoryview(self._part_of(array, self.build.array_data, 8 * count)).cast("Q").tolist()

    def is_string(self, found: HeapObject) -> bool:
        return found.type < self.build.first_other_type

    def text(self, string: HeapObject, limit: int) -> str:
        """The first `limit` characters."""
        return "".join(
            data.decode("latin-1" if width == 1 else "utf-16-le", "replace")
            for data, width in self.pieces(string, limit)
        )

    def pieces(self, string: HeapObject, limit: int) -> Iterator[tuple[bytes, int]]:
        """Yield the first `limit` characters in runs, each with the width of its characters."""
        length = self.build.string_length
        pending = [(string, 0, min(string.u32(length), limit))]
        for _ in range(_MAX_STRING_PIECES):
            if not pending:
                return
            string, start, end = pending.pop()
            if not self.is_string(string) or end > string.u32(length):
                raise BadObjectError
            shape = string.type & _REPRESENTATION
            if shape in (_SEQUENTIAL, _EXTERNAL):
                yield from self._characters(string, start, end)
                continue
            first = self.load(string.word(_FIRST))
            if shape == _CONS:
                middle = first.u32(length)
                if end > middle:
                    second = self.load(string.word(_SECOND))
                    pending.append((second, max(start - middle, 0), end - middle))
                if start < middle:
                    pending.append((first, start, min(end, middle)))
            elif shape == _THIN:
                pending.append((first, start, end))
            elif shape == _SLICED and (offset := string.smi(_SECOND)) >= 0:
                pending.append((first, offset + start, offset + end))
            else:
                break
        raise BadObjectError

    def _characters(self, string: HeapObject, start: int, end: int) -> Iterator[tuple[bytes, int]]:
        width = 1 if string.type & _ONE_BYTE else 2
        if string.type & _REPRESENTATION == _SEQUENTIAL:
            data = string.address + self.build.string_data
        elif string.type & _UNCACHED:
            data = self.word_at(string.word(_FIRST) + 8)  # the embedder's resource caches it
        else:
            data = string.word(_SECOND)
        for at in range(start, end, _CHUNK_CHARACTERS):
            yield self.exactly(data + width * at, width * min(end - at, _CHUNK_CHARACTERS)), width

    def _contents(self, pointer: int, types: Container[int], offset: int) -> bytes:
        array = self.load(pointer, size=_FIRST_CONTENTS_SIZE)
        size = array.smi(_ARRAY_LENGTH)
        if array.type not in types or not 0 <= size <= _MAX_ARRAY_BYTES:
            raise BadObjectError
        return self._part_of(array, offset, size)

    def _part_of(self, array: HeapObject, offset: int, size: int) -> bytes:
        if offset + size <= len(array.head):
            return array.head[offset : offset + size]
        return self.exactly(array.address + offset, size)

    def _u16_at(self, address: int) -> int:
        return int.from_bytes(self.exactly(address, 2), "little")
