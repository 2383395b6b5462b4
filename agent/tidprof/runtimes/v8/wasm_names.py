"""Finds the names of a WebAssembly module's functions, in its bytes.

The format is in the WebAssembly specification, under "Binary Format" and "Name Section".
"""

import contextlib
from array import array
from collections.abc import Callable, Iterator

from tidprof.elf.cursor import Cursor, DwarfError

_HEADER = b"\0asm\1\0\0\0"
_CUSTOM_SECTION, _EXPORT_SECTION = 0, 7
_NAME_SECTION, _FUNCTION_NAMES, _FUNCTION_EXPORT = b"name", 1, 0
# An id, a size, and the name of a custom section if it is that short.
_SECTION_HEAD_SIZE = 16
_MAX_SECTIONS = 256
# kV8MaxWasmTotalFunctions, in src/wasm/wasm-limits.h.
_MAX_FUNCTIONS = 2_000_000
# The names of about 300,000 functions of C++ or Rust. Those beyond it are not seen.
_MAX_LIST_BYTES = 32 << 20

# From an offset in the module and a size. It may raise, or return less.
Read = Callable[[int, int], bytes]


def find_names(read: Read, size: int) -> "array[int]":
    """By function: where the length and then the bytes of its name are, or 0.

    A module that has been stripped of its names still has those of its exports.
    """
    places = array("I")
    if read(0, len(_HEADER)) != _HEADER:
        return places
    with contextlib.suppress(DwarfError):
        for index, place in _listed_names(read, size):
            if index < _MAX_FUNCTIONS:
                places.frombytes(bytes(places.itemsize * max(index + 1 - len(places), 0)))
                places[index] = place
    return places


def name_in(data: bytes) -> bytes:
    """As much as `data` holds of the name that it starts with."""
    cursor = Cursor(data)
    try:
        length = cursor.uleb128()
    except DwarfError:
        return b""
    return data[cursor.at : cursor.at + length]


def _listed_names(read: Read, size: int) -> Iterator[tuple[int, int]]:
    """The exports come first in a module, so the name section has the last word."""
    for kind, start, end in _sections(read, len(_HEADER), size):
        if kind == _EXPORT_SECTION:
            yield from _exports(Cursor(read(start, min(end - start, _MAX_LIST_BYTES)), start))
        elif kind == _CUSTOM_SECTION:
            head = Cursor(read(start, min(end - start, _SECTION_HEAD_SIZE)))
            if head.uleb128() == len(_NAME_SECTION) and head.take(4) == _NAME_SECTION:
                for part, first, last in _sections(read, start + head.at, end):
                    if part == _FUNCTION_NAMES:
                        data = read(first, min(last - first, _MAX_LIST_BYTES))
                        yield from _name_map(Cursor(data, first))


def _sections(read: Read, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The id and the extent of each."""
    for _ in range(_MAX_SECTIONS):
        if at >= end:
            return
        head = Cursor(read(at, min(end - at, _SECTION_HEAD_SIZE)))
        kind, size = head.byte(), head.uleb128()
        start, at = at + head.at, at + head.at + size
        yield kind, start, min(at, end)


def _exports(cursor: Cursor) -> Iterator[tuple[int, int]]:
    for _ in range(min(cursor.uleb128(), _MAX_FUNCTIONS)):
        place = cursor.address + cursor.at
        cursor.take(cursor.uleb128())
        kind, index = cursor.byte(), cursor.uleb128()
        if kind == _FUNCTION_EXPORT:
            yield index, place


def _name_map(cursor: Cursor) -> Iterator[tuple[int, int]]:
    for _ in range(min(cursor.uleb128(), _MAX_FUNCTIONS)):
        index, place = cursor.uleb128(), cursor.address + cursor.at
        cursor.take(cursor.uleb128())
        yield index, place
