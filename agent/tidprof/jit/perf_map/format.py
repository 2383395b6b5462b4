"""The text of a perf map: lines of ``START SIZE NAME``, in hexadecimal with or without 0x."""

import re
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tidprof.jit.code import MAX_NAME_BYTES
from tidprof.jit.ranges import ADDRESS_LIMIT, MAX_CODE_BYTES, Entries

# Writers that pad their columns stay within the width of an address.
MAX_BLANKS = 18
MAX_LINE_BYTES = MAX_NAME_BYTES + 128

_BLANK, _OTHER = 16, 17
_VALUES = np.full(256, _OTHER, np.uint8)
_VALUES[list(b"0123456789abcdefABCDEF \t")] = [*range(16), *range(10, 16), _BLANK, _BLANK]
_PADDING = b"\n" * 64
_FIELDS = re.compile(rb"[ \t]*(?:0[xX])?[0-9a-fA-F]+[ \t]+(?:0[xX])?[0-9a-fA-F]+[ \t]+")
_V8_UNFINISHED = re.compile(rb"RegExp\S*:|(?:JS|LazyCompile|Function):(?!(?s:.*):\d+:\d+\Z)")
_V8_FINISHED = re.compile(rb"RegExp|(?s:.*):\d+:\d+\Z")


class Lines(NamedTuple):
    """The entries in a piece of a perf map, and how many lines made no sense."""

    # ORDER is the offset of each line in the file.
    entries: Entries
    malformed: int


def parse_lines(data: bytes, offset: int) -> Lines:
    """Parse the complete lines of `data`, which starts at a line, at `offset` in the file."""
    text = np.frombuffer(data + _PADDING, np.uint8)
    ends = np.flatnonzero(text[: len(data)] == ord("\n"))
    lines = np.append(0, ends + 1)[:-1]
    starts, after_start, has_start = _hex_fields(text, lines)
    sizes, after_size, has_size = _hex_fields(text, np.where(has_start, after_start, lines))
    names = _skip_blanks(text, np.where(has_start & has_size, after_size, lines))
    valid = has_start & has_size & (text[names] != ord("\n")) & (text[names] != ord("\r"))
    valid &= (starts > 0) & (sizes >= 0) & (sizes <= MAX_CODE_BYTES)
    valid &= starts <= ADDRESS_LIMIT - sizes
    entries = np.stack((starts, starts + sizes, lines + offset))
    malformed = np.count_nonzero(~valid & (ends > lines))
    return Lines(entries.compress(valid & (sizes > 0), axis=1), int(malformed))


def parse_name(data: bytes) -> bytes:
    """Return the name in the line that `data` starts with."""
    fields = _FIELDS.match(data)
    if fields is None:
        return b""
    first, *others = data[fields.end() :].split(b"\n", 16)
    name = first.removesuffix(b"\r")
    # V8 writes a name's own line breaks as they are. The last piece may be incomplete.
    joined = name
    for line in others[:-1]:
        if not _V8_UNFINISHED.match(joined) or _FIELDS.match(line):
            break
        joined += b"\n" + line
        if _V8_FINISHED.match(joined):
            name = joined
    return name[:MAX_NAME_BYTES]


def _hex_fields(text: NDArray[np.uint8], at: Entries) -> tuple[Entries, Entries, NDArray[np.bool_]]:
    """Return each field's value, where it ends, and whether it is a number and then a blank."""
    at = _skip_blanks(text, at)
    at = at + 2 * ((text[at] == ord("0")) & (text[at + 1] | 0x20 == ord("x")))
    digits = _VALUES.take(sliding_window_view(text, 17)[at])
    lengths = (digits > 15).argmax(axis=1)
    packed = np.ascontiguousarray(digits[:, 0:16:2] << 4 | digits[:, 1:16:2] & 15)
    values = packed.view(">u8")[:, 0] >> ((64 - 4 * lengths) % 64).astype(np.uint64)
    after = at + lengths
    return values.astype(np.int64), after, (lengths > 0) & (_VALUES[text[after]] == _BLANK)


def _skip_blanks(text: NDArray[np.uint8], at: Entries) -> Entries:
    for _ in range(MAX_BLANKS):
        if not (blank := _VALUES[text[at]] == _BLANK).any():
            break
        at = at + blank
    return at
