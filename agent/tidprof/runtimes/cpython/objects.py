"""Reads dictionaries, attributes, strings and integers from a running CPython.

The layouts are those of Include/internal/pycore_dict.h and pycore_object.h. The objects change
while they are read, so each one's type is checked.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from tidprof.runtimes.cpython.builds import Build
from tidprof.runtimes.reader import MAX_THREAD_NAME, Host, UnreadableNameError
from tidprof.support.bounded_cache import BoundedCache

# Counted from the end of the object's header, which is longer in a free-threaded build.
# See Include/cpython/object.h, dictobject.h, longintrepr.h and Objects/moduleobject.c.
TYPE_NAME, TYPE_SIZE, TYPE_FLAGS, TYPE_DICT_OFFSET = 8, 16, 152, 272
DICT_KEYS = 16  # the values follow
MODULE_DICT = 0
INTEGER_DIGITS = 8
# A list's size and items, a set's mask and table, and what a weak reference refers to.
# See listobject.h, setobject.h and weakrefobject.h there.
_LIST, _SET, _REFERENT = struct.Struct("<QQ"), struct.Struct("<16xQQ"), 0
# A set's entry is a key and its hash, which is this once the key has been removed.
_SET_ENTRY, _REMOVED = struct.Struct("<Qq"), -1
_MAX_TYPE_NAME = 64
# dk_log2_index_bytes, dk_kind and dk_nentries; up to 3.10, dk_size and dk_nentries.
_KEYS, _KEYS_OF_3_10 = struct.Struct("<9xBB13xQ"), struct.Struct("<8xQ16xQ")
_KEYS_WITH_HASHES = 0
# The flags of a type, in Include/object.h.
_INLINE_VALUES, _MANAGED_DICT, _INT_SUBCLASS, _STR_SUBCLASS = 1 << 2, 1 << 4, 1 << 24, 1 << 28
_DICT_SUBCLASS = 1 << 29
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
_MAX_ENTRIES = 1 << 18
_MAX_REMEMBERED = 1024


class _Entries(NamedTuple):
    keys: Sequence[int]
    values: Sequence[int]


class Objects:
    """Reads one process's Python objects by their addresses.

    Every method may raise UnreadableNameError.
    """

    def __init__(self, host: Host, build: Build) -> None:
        self._memory = host.memory
        self._minor, self._offsets = build.minor, build.offsets
        self._header = build.offsets["object_size"]
        self._is_free_threaded = self._header > 16
        self._flags = BoundedCache[int, int](_MAX_REMEMBERED)
        self._type_names = BoundedCache[int, str](_MAX_REMEMBERED)
        # The address of the key that a name was last found under. Such strings are interned.
        self._interned: dict[str, int] = {}

    def word(self, address: int) -> int:
        return self.number(address, 8)

    def number(self, address: int, size: int) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def type_name(self, address: int) -> str:
        kind = self._type_of(address)
        if (name := self._type_names.find(kind)) is None:
            text = self._memory.read(self.word(kind + self._header + TYPE_NAME), _MAX_TYPE_NAME)
            name = self._type_names.put(kind, text.partition(b"\0")[0].decode(errors="replace"))
        return name

    def list_items(self, address: int) -> Sequence[int]:
        size, items = _LIST.unpack(self.read(address + self._header, _LIST.size))
        return memoryview(self.read(items, 8 * min(size, _MAX_ENTRIES))).cast("Q").tolist()

    def weakly_held(self, references: int) -> list[int]:
        """What the weak references in a set refer to."""
        mask, table = _SET.unpack(self.read(references + self._header, _SET.size))
        entries = _SET_ENTRY.iter_unpack(self.read(table, _SET_ENTRY.size * min(mask + 1, 1 << 20)))
        keys = (key for key, key_hash in entries if key and key_hash != _REMOVED)
        return [self.word(key + self._header + _REFERENT) for key in keys]

    def byte_string(self, address: int) -> bytes:
        size = min(self.word(address + self._offsets["bytes_size"]), _MAX_ENTRIES)
        return self.read(address + self._offsets["bytes_data"], size)

    def values(self, dictionary: int) -> Sequence[int]:
        """In the order in which they were added."""
        return [value for value in self._entries_of(dictionary).values if value]

    def size(self, dictionary: int) -> int:
        return self.word(dictionary + self._header)

    def item(self, dictionary: int, name: str) -> int:
        """0 if there is none."""
        return self._find(self._entries_of(dictionary), name)

    def module_dict(self, module: int) -> int:
        return self.word(module + self._header + MODULE_DICT)

    def attribute(self, instance: int, name: str) -> int:
        """One that the instance itself holds. 0 if there is none."""
        kind = self._type_of(instance)
        dictionary, values = self._storage(instance, kind)
        if dictionary:
            return self.item(dictionary, name)
        # The instances of a class share their keys, and each has only an array of values.
        keys = self.word(kind + self._offsets["type_shared_keys"])
        return self._find(self._entries(keys, values), name) if values else 0

    def small_integer(self, address: int) -> int:
        """Its lowest 30 bits, or 0 if it is something else."""
        if not address or not self._flags_of(self._type_of(address)) & _INT_SUBCLASS:
            return 0
        return int.from_bytes(self.read(address + self._header + INTEGER_DIGITS, 4), "little")

    def string(self, address: int) -> str:
        offsets = self._offsets
        header = self.read(address, offsets["string_ascii_data"])
        (kind,) = struct.unpack_from("<Q", header, offsets["object_type"])
        length, _, state = struct.unpack_from("<QQI", header, offsets["string_length"])
        state >>= offsets["string_kind_shift"]
        width, is_compact, is_ascii = state & 7, state >> 3 & 1, state >> 4 & 1
        if not self._flags_of(kind) & _STR_SUBCLASS or width not in _ENCODINGS:
            raise UnreadableNameError
        data = address + offsets["string_ascii_data" if is_ascii else "string_wide_data"]
        if not is_compact:
            data = self.word(address + offsets["string_wide_data"])
        characters = self.read(data, width * min(length, MAX_THREAD_NAME))
        return characters.decode(_ENCODINGS[width], "backslashreplace")

    def _storage(self, instance: int, kind: int) -> tuple[int, int]:
        """The instance's dictionary if it has one by now, or else its array of values."""
        flags = self._flags_of(kind)
        if self._minor <= 10 or not flags & _MANAGED_DICT:
            return self.word(instance + self.word(kind + self._header + TYPE_DICT_OFFSET)), 0
        dictionary = self.word(instance - (8 if self._is_free_threaded else 24))
        if self._minor == 11:
            return dictionary, self.word(instance - 32)
        if self._minor == 12:
            return (0, dictionary + 1) if dictionary & 1 else (dictionary, 0)
        size = self._header if self._minor == 13 else self.word(kind + self._header + TYPE_SIZE)
        return dictionary, instance + size if flags & _INLINE_VALUES else 0

    def _entries_of(self, dictionary: int) -> _Entries:
        if not self._flags_of(self._type_of(dictionary)) & _DICT_SUBCLASS:
            raise UnreadableNameError
        place = dictionary + self._header + DICT_KEYS
        pointers = self.read(place, 16)
        entries = self._entries(*struct.unpack("<QQ", pointers))
        if self.read(place, 16) != pointers:
            raise UnreadableNameError  # it has grown meanwhile, and freed what was read
        return entries

    def _entries(self, keys: int, values: int) -> _Entries:
        if self._minor <= 10:
            slots, count = _KEYS_OF_3_10.unpack(self.read(keys, _KEYS_OF_3_10.size))
            index_size = 1 if slots <= 0xFF else 2 if slots <= 0xFFFF else 4
            start, words = _KEYS_OF_3_10.size + slots * index_size, 3
        else:
            index_bits, kind, count = _KEYS.unpack(self.read(keys, _KEYS.size))
            start, words = _KEYS.size + (1 << index_bits), 3 if kind == _KEYS_WITH_HASHES else 2
        if count > _MAX_ENTRIES:
            raise UnreadableNameError
        table = memoryview(self.read(keys + start, 8 * words * count)).cast("Q")
        if not values:
            return _Entries(table[words - 2 :: words].tolist(), table[words - 1 :: words].tolist())
        # From 3.13 on, a few bytes that say how full it is come first.
        own = self.read(values + (8 if self._minor >= 13 else 0), 8 * count)
        return _Entries(table[words - 2 :: words].tolist(), memoryview(own).cast("Q").tolist())

    def _find(self, entries: _Entries, name: str) -> int:
        keys = entries.keys
        if self._interned.get(name) not in keys:
            found = next((key for key in keys if key and self._is_string(key, name)), None)
            if found is None:
                return 0
            self._interned[name] = found
        return entries.values[keys.index(self._interned[name])]

    def _is_string(self, address: int, ascii_text: str) -> bool:
        start = self._offsets["string_ascii_data"]
        data = self._memory.read(address + start, len(ascii_text) + 1)
        return data == ascii_text.encode() + b"\0" and self.string(address) == ascii_text

    def _type_of(self, address: int) -> int:
        return self.word(address + self._offsets["object_type"])

    def _flags_of(self, kind: int) -> int:
        flags = self._flags.find(kind)
        return flags or self._flags.put(kind, self.word(kind + self._header + TYPE_FLAGS))

    def read(self, address: int, size: int) -> bytes:
        data = self._memory.read(address, size)
        if len(data) < size:
            raise UnreadableNameError
        return data
