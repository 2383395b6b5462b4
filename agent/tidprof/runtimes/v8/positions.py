"""Decodes the tables that lead from code to bytecode, to a place in a script, and to a line."""

import struct
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_PREFIX_SCALES = {0: 1, 1: 2}  # the bytecodes Wide and ExtraWide
_INLINING = struct.Struct("<Qi4x")
_LINE_FEED, _CARRIAGE_RETURN, _LINE_SEPARATOR = 0x0A, 0x0D, 0x2028


class Position(NamedTuple):
    # In characters from the start of the script; -1 if unknown.
    offset: int
    # Which of the code's inlinings it is in; -1 for the function's own code.
    inlining: int


class Inlining(NamedTuple):
    call: Position
    # The inlined function's place among the code's literals; -1 for the code's own function.
    literal: int


class Steps(NamedTuple):
    """A value that changes at each of some ascending offsets."""

    starts: "array[int]"
    values: "array[int]"

    def at(self, offset: int) -> int | None:
        index = bisect_right(self.starts, offset)
        return self.values[index - 1] if index else None


NO_STEPS = Steps(array("q"), array("q"))


def unpack_position(raw: int) -> Position:
    is_in_script = not raw & 1  # otherwise it is a line of V8's own source
    return Position((raw >> 1 & 0x3FFFFFFF) - 1 if is_in_script else -1, (raw >> 31 & 0xFFFF) - 1)


def parse_positions(table: bytes, flag_bits: int) -> Steps:
    """From an offset in code or bytecode to a packed position."""
    numbers = _variable_length_numbers(table)
    if len(numbers) % 2:
        return NO_STEPS
    changes = numbers[1::2]
    starts = np.cumsum(numbers[::2] >> flag_bits) - 1  # -1 is the function's entry
    return Steps(_compact(starts), _compact(np.cumsum(changes >> 1 ^ -(changes & 1))))


def parse_baseline_offsets(table: bytes, bytecodes: bytes, sizes: bytes) -> Steps:
    """From an offset in baseline code to one in its bytecode.

    The table has only the length of the prologue and of each bytecode's code, so the bytecodes
    have to be counted off. `sizes` has one row for each scale of operands.
    """
    row, offsets, at = len(sizes) // 3, array("q", [-1]), 0
    while at < len(bytecodes):
        offsets.append(at)
        scale = _PREFIX_SCALES.get(bytecodes[at], 0)
        at += bool(scale)
        if at == len(bytecodes) or bytecodes[at] >= row or not sizes[scale * row + bytecodes[at]]:
            return NO_STEPS
        at += sizes[scale * row + bytecodes[at]]
    lengths = _variable_length_numbers(table)
    if len(lengths) != len(offsets) or at != len(bytecodes):
        return NO_STEPS
    return Steps(_compact(np.cumsum(lengths) - lengths), offsets)


def parse_inlinings(table: bytes) -> list[Inlining]:
    whole = table[: len(table) - len(table) % _INLINING.size]
    return [Inlining(unpack_position(raw), index) for raw, index in _INLINING.iter_unpack(whole)]


def find_line_starts(pieces: Iterable[tuple[bytes, int]], limit: int) -> "array[int] | None":
    """Where each line after the first starts. None if there are more than `limit`."""
    starts, base, follows_return = array("I"), 0, False
    for data, width in pieces:
        text = np.frombuffer(data, f"<u{width}")
        if not len(text):
            continue
        if follows_return and text[0] == _LINE_FEED:
            starts.pop()
        is_feed, ends = text == _LINE_FEED, text == _CARRIAGE_RETURN
        ends[:-1] &= ~is_feed[1:]
        if width == 2:
            ends |= text >> 1 == _LINE_SEPARATOR >> 1  # and the paragraph separator after it
        starts.frombytes((np.flatnonzero(ends | is_feed) + base + 1).astype(np.uint32).tobytes())
        if len(starts) > limit:
            return None
        base, follows_return = base + len(text), text[-1] == _CARRIAGE_RETURN
    return starts


def _variable_length_numbers(data: bytes) -> NDArray[np.int64]:
    """Seven bits to a byte, the lowest first. A number that is cut short is left out."""
    raw = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(raw < 0x80) + 1
    if not len(ends):
        return np.empty(0, np.int64)
    starts = np.concatenate(([0], ends[:-1]))
    places = np.arange(ends[-1]) - np.repeat(starts, ends - starts)
    bits = (raw[: ends[-1]] & 0x7F).astype(np.int64) << 7 * np.minimum(places, 8)
    numbers: NDArray[np.int64] = np.bitwise_or.reduceat(bits, starts)
    return numbers


def _compact(numbers: NDArray[np.int64]) -> "array[int]":
    return array("q", numbers.tobytes())
