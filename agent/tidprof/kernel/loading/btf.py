"""Finds struct layouts in the kernel's BTF, so that no kernel headers are needed."""

import struct
from collections.abc import Collection, Iterator
from typing import NamedTuple

_STRUCT, _UNION, _FUNC = 4, 5, 12
# By kind, in 32-bit words: what follows a type's header, and what follows for each member.
_FIXED_WORDS = {1: 1, 3: 3, 14: 1, 17: 1}
_MEMBER_WORDS = {4: 3, 5: 3, 6: 2, 13: 2, 15: 3, 19: 3}


class Layout(NamedTuple):
    """The size of one of the kernel's structs, and the offsets of its members."""

    size: int
    offsets: dict[str, int]


class Btf:
    """Searches the kernel's description of its own types."""

    def __init__(self, data: bytes) -> None:
        header, types_at, types_size, names_at, names_size = struct.unpack_from("5I", data, 4)
        self._names = data[header + names_at :][:names_size]
        self._words = words = memoryview(data)[header + types_at :][:types_size].cast("I")
        self._positions = [0]  # by type id, which starts at 1
        fixed = [3 + _FIXED_WORDS.get(kind, 0) for kind in range(32)]
        per_member = [_MEMBER_WORDS.get(kind, 0) for kind in range(32)]
        position, end, append = 0, len(words), self._positions.append
        while position < end:
            append(position)
            info = words[position + 1]
            kind = info >> 24 & 31
            position += fixed[kind] + per_member[kind] * (info & 0xFFFF)

    def layouts(self, names: Collection[str]) -> dict[str, Layout]:
        """Describe those of the named structs that exist."""
        return {
            name: Layout(self._words[self._positions[type_id] + 2], dict(self._members(type_id)))
            for name, type_id in self._find(_STRUCT, names).items()
        }

    def function_ids(self, names: Collection[str]) -> dict[str, int]:
        return self._find(_FUNC, names)

    def _find(self, kind: int, names: Collection[str]) -> dict[str, int]:
        wanted = {self._names.find(b"\0%s\0" % name.encode()) + 1: name for name in names}
        wanted.pop(0, None)
        found: dict[str, int] = {}
        words = self._words
        for type_id, position in enumerate(self._positions):
            if words[position] in wanted and words[position + 1] >> 24 & 31 == kind and type_id:
                found[wanted.pop(words[position])] = type_id
                if not wanted:
                    break
        return found

    def _members(self, type_id: int) -> Iterator[tuple[str, int]]:
        position = self._positions[type_id]
        info = self._words[position + 1]
        if info >> 24 & 31 not in (_STRUCT, _UNION):
            return
        for member in range(position + 3, position + 3 + 3 * (info & 0xFFFF), 3):
            name_at, member_type, bits = self._words[member : member + 3]
            offset = (bits & 0xFFFFFF if info >> 31 else bits) // 8
            if name_at:
                yield self._names[name_at : self._names.index(0, name_at)].decode(), offset
            else:
                yield from ((name, offset + inner) for name, inner in self._members(member_type))
