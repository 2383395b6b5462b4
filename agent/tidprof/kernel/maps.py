"""A BPF map, by its descriptor."""

import ctypes
import errno
import struct
import time
from collections.abc import Iterator
from typing import Generic, TypeAlias, TypeVar

from tidprof.kernel.syscall import Command, bpf

_Plain: TypeAlias = ctypes.Structure | ctypes.c_uint32 | ctypes.c_uint64
Key = TypeVar("Key", bound=_Plain)
Value = TypeVar("Value", bound=_Plain)
_OPERATION = struct.Struct("I4xQQ")
_FULL = (errno.E2BIG, errno.ENOSPC, errno.ENOMEM)
# The kernel refuses a change, rather than wait, if a task on this CPU holds the bucket's lock.
_BUSY = (errno.EBUSY, errno.EDEADLK, errno.ETIMEDOUT)
_ATTEMPTS, _PAUSE_SECONDS = 20, 0.001


class Map(Generic[Key, Value]):
    """Reads and changes one map's entries, as ctypes values."""

    def __init__(self, fd: int, key_type: type[Key], value_type: type[Value]) -> None:
        self._fd = fd
        self._key_type = key_type
        self._value_type = value_type

    def get(self, key: Key) -> Value | None:
        value = self._value_type()
        return value if self._call(Command.MAP_LOOKUP, key, value) else None

    def put(self, key: Key, value: Value) -> bool:
        """Return False if the map is full, or stays busy."""
        return self._change(Command.MAP_UPDATE, key, value)

    def delete(self, key: Key) -> None:
        self._change(Command.MAP_DELETE, key, None)

    def items(self) -> Iterator[tuple[Key, Value]]:
        """Entries that change meanwhile may be missed or come twice."""
        previous: Key | None = None
        while self._call(Command.MAP_NEXT_KEY, previous, key := self._key_type()):
            if (value := self.get(key)) is not None:
                yield key, value
            previous = key

    def _change(self, command: Command, key: Key, value: Value | None) -> bool:
        for _ in range(_ATTEMPTS):
            try:
                return self._call(command, key, value)
            except OSError as error:
                if error.errno in _FULL:
                    break
                if error.errno not in _BUSY:
                    raise
            time.sleep(_PAUSE_SECONDS)
        return False

    def _call(self, command: Command, first: _Plain | None, second: _Plain | None) -> bool:
        addresses = (0 if part is None else ctypes.addressof(part) for part in (first, second))
        try:
            bpf(command, _OPERATION.pack(self._fd, *addresses))
        except FileNotFoundError:
            return False
        return True
