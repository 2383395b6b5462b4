"""HotSpot's compressed tables, and the spelling of its names."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tidprof.runtimes.hotspot.spelling import stable_name

# The JVM inlines 15 levels, and method handles add some of their own.
_MAX_SCOPES = 128
# CompressedLineNumberWriteStream, in share/oops/method.cpp.
_LONG_PAIR = 0xFF
_PARAMETER = re.compile(rb"(\[*)(?:L([^;]*);|([BCDFIJSZ]))")
_PRIMITIVES = {
    b"B": b"byte",
    b"C": b"char",
    b"D": b"double",
    b"F": b"float",
    b"I": b"int",
    b"J": b"long",
    b"S": b"short",
    b"Z": b"boolean",
}


class Scope(NamedTuple):
    """One method, inlined or not, and the place in its bytecode."""

    # In the compiled method's table of metadata, from 1.
    method_index: int
    # Negative on the way into the method.
    bci: int


def read_unsigned(data: bytes, offset: int, excluded: int) -> tuple[int, int]:
    """One UNSIGNED5 number and the offset after it. From JDK 20, one byte value is `excluded`."""
    # share/utilities/unsigned5.hpp, and before that share/code/compressedStream.hpp.
    value = 0
    for shift in (0, 6, 12, 18, 24):
        byte = data[offset]
        offset += 1
        value += (byte - excluded) << shift
        if byte < 192:
            break
    return value, offset


def read_scopes(data: bytes, offset: int, excluded: int) -> list[Scope]:
    """From the innermost inlined method to the compiled one. Empty if they are not sound."""
    # share/code/debugInfoRec.cpp writes them.
    scopes: list[Scope] = []
    try:
        while offset > 0 and len(scopes) < _MAX_SCOPES:
            sender, offset = read_unsigned(data, offset, excluded)
            index, offset = read_unsigned(data, offset, excluded)
            scopes.append(Scope(index, read_unsigned(data, offset, excluded)[0] - 1))
            offset = sender
    except IndexError:
        return []
    return [] if offset else scopes


def read_lines(data: bytes, excluded: int) -> Iterator[tuple[int, int]]:
    """Each bytecode index at which a line starts, and that line."""
    offset = bci = line = 0
    try:
        while byte := data[offset]:
            offset += 1
            if byte == _LONG_PAIR:
                bci_step, offset = read_unsigned(data, offset, excluded)
                line_step, offset = read_unsigned(data, offset, excluded)
                bci, line = bci + _signed(bci_step), line + _signed(line_step)
            else:
                bci, line = bci + (byte >> 3), line + (byte & 7)
            yield bci, line & 0xFFFF
    except IndexError:
        return


def _signed(value: int) -> int:
    return (value >> 1) ^ -(value & 1)


def method_name(holder: bytes, name: bytes, descriptor: bytes) -> bytes:
    """As in the JVM's own perf map, less the return type: "java.lang.String.indexOf(int, int)"."""
    parameters = (
        (_PRIMITIVES.get(letter) or kind.replace(b"/", b".")) + b"[]" * len(brackets)
        for brackets, kind, letter in _PARAMETER.findall(descriptor.rpartition(b")")[0])
    )
    return stable_name(b"%s.%s(%s)" % (holder.replace(b"/", b"."), name, b", ".join(parameters)))
