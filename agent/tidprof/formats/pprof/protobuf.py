"""The part of the protocol buffer wire format that pprof uses."""

import re
from collections.abc import Iterator

_VARINT = 0
_LENGTH_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}
_MASK_64 = 2**64 - 1
# 64 bits at seven a byte.
_MAX_VARINT_BYTES = 10
_ONE_BYTE = [bytes([value]) for value in range(0x80)]

# Cuts a packed field into its still encoded values. A stray byte becomes a piece of its own.
split_packed = re.compile(rb"[\x80-\xff]{0,9}[\x00-\x7f]|[\x80-\xff]").findall


def varint(value: int) -> bytes:
    if 0 <= value < 0x80:
        return _ONE_BYTE[value]
    value &= _MASK_64
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def number_field(field: int, value: int) -> bytes:
    return varint(field << 3 | _VARINT) + varint(value) if value else b""


def number_fields(values: dict[int, int]) -> bytes:
    return b"".join([number_field(field, value) for field, value in values.items()])


def bytes_field(field: int, payload: bytes) -> bytes:
    return varint(field << 3 | _LENGTH_DELIMITED) + varint(len(payload)) + payload


def signed(value: int) -> int:
    return value - 2**64 if value >> 63 else value


def read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the value and the offset after it."""
    value = shift = 0
    for byte in data[offset : offset + _MAX_VARINT_BYTES]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value & _MASK_64, offset + shift // 7
    raise ValueError("a number is cut short")


def read_packed(value: int | bytes) -> list[int]:
    """The numbers in one occurrence of a repeated field, whether it is packed or not."""
    if isinstance(value, int):
        return [value]
    if value.isascii():
        return list(value)
    pieces = split_packed(value)
    numbers = {piece: read_varint(piece, 0)[0] for piece in set(pieces)}
    return list(map(numbers.__getitem__, pieces))


def read_fields(data: bytes) -> Iterator[tuple[int, int | bytes, int]]:
    """Yield each field's number, value and offset. Raises `ValueError` for a bad message."""
    offset, size = 0, len(data)
    while offset < size:
        start = offset
        tag = data[offset]
        offset += 1
        if tag >= 0x80:
            tag, offset = read_varint(data, start)
        field, wire_type = tag >> 3, tag & 7
        if field and wire_type in (_VARINT, _LENGTH_DELIMITED):
            if offset < size and (value := data[offset]) < 0x80:
                offset += 1
            else:
                value, offset = read_varint(data, offset)
            if wire_type == _VARINT:
                yield field, value, start
                continue
        elif field and wire_type in _FIXED_SIZES:
            value = _FIXED_SIZES[wire_type]
        else:
            raise ValueError("a field has an impossible tag")
        if offset + value > size:
            raise ValueError("a field is cut short")
        yield field, data[offset : offset + value], start
        offset += value
