"""The top level of a pprof file, which is the same whoever wrote it.

protobuf decodes each entry, but the file is cut into entries here. The library cannot stop at a
limit: for a file of empty entries that gzip packs into 250 kB, it takes gigabytes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from tidprof.formats.pprof import messages
from tidprof.formats.unpacking import MAX_RECORDS, MAX_STACK_FRAMES, too_large
from tidprof.profile.model import Frame

# The wire types of protobuf.dev/programming-guides/encoding.
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_MAX_VARINT_BYTES = 10
# Room for the deepest stack, with ids of any likely size.
_MAX_ENTRY_BYTES = 8 * MAX_STACK_FRAMES
_FIELD_NAMES = {field.number: field.name for field in messages.Profile.DESCRIPTOR.fields}


class Tables(NamedTuple):
    """The fields of a file's `messages.Profile`, by name. Its messages are still encoded."""

    numbers: Counter[str]
    messages: defaultdict[str, list[bytes]]
    last_string_offset: int


def read_tables(data: bytes) -> Tables:
    numbers: Counter[str] = Counter()
    entries: defaultdict[str, list[bytes]] = defaultdict(list)
    last_string_offset = 0
    offset = None
    try:
        for count, (field, value, offset) in enumerate(_read_fields(data)):
            if count == MAX_RECORDS:
                raise too_large(f"{MAX_RECORDS:,} entries")
            name = _FIELD_NAMES.get(field, "")
            if isinstance(value, int):
                numbers[name] = value - (value >> 63 << 64)
            else:
                entries[name].append(value)
                if name == "string_table":
                    last_string_offset = offset
    except ValueError as error:
        place = "at byte 0" if offset is None else f"after the entry at unpacked byte {offset}"
        raise ValueError(f"{error} {place}") from None
    return Tables(numbers, entries, last_string_offset)


def decode(kind: Any, entry: bytes) -> Any:
    """`kind` is one of `messages`. Raises ValueError."""
    if len(entry) > _MAX_ENTRY_BYTES:
        raise ValueError("a stack is impossibly deep")
    try:
        return kind.FromString(entry)
    except DecodeError:
        raise ValueError("a field is cut short, or has an impossible tag") from None


def from_root(locations: list[list[Frame]]) -> tuple[Frame, ...]:
    """pprof lists both a sample's locations and a location's lines from the leaf."""
    if sum(map(len, locations)) > MAX_STACK_FRAMES:
        raise ValueError("a stack is impossibly deep")
    return tuple(chain.from_iterable(locations))[::-1]


def _read_fields(data: bytes) -> Iterator[tuple[int, int | bytes, int]]:
    """Each field's number, value and offset."""
    offset = 0
    while offset < len(data):
        start = offset
        tag, offset = _read_varint(data, offset)
        field, wire_type = tag >> 3, tag & 7
        if field and wire_type in (_VARINT, _LENGTH_DELIMITED):
            value, offset = _read_varint(data, offset)
        elif field and wire_type in _FIXED_SIZES:
            value = _FIXED_SIZES[wire_type]
        else:
            raise ValueError("a field has an impossible tag")
        if wire_type == _VARINT:
            yield field, value, start
        elif offset + value > len(data):
            raise ValueError("a field is cut short")
        else:
            yield field, data[offset : offset + value], start
            offset += value


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """The value, and the offset after it."""
    if offset < len(data) and data[offset] < 0x80:
        return data[offset], offset + 1
    value = 0
    for place, byte in enumerate(data[offset : offset + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value % 2**64, offset + place + 1
    raise ValueError("a number is cut short")
