"""The records of a jitdump file, as Linux's tools/perf specifies them and runtimes write them."""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from tidprof.jit.ranges import Entries, Entry, as_entries, is_code_range

# The fields of an entry after START, END and ORDER, which is the offset of its record.
# LOAD, LINES and UNWIND are the offsets of the records that describe the code, or 0.
STAMP, LOAD, LINES, UNWIND = 3, 4, 5, 6
FIELDS = 7
# Values of LOAD. No code is at a VACATED range. A move is a MOVED_FROM and then a MOVED_TO.
VACATED, MOVED_FROM, MOVED_TO = 0, -1, -2

HEADER_BYTES = 40
LOAD_HEAD_BYTES = 56
# A record's head and name must fit in this. V8 cuts names at 4 kB.
MAX_HEAD_BYTES = 65536
# Writers pad to 8 bytes at most. Anything much longer is a corrupt size.
MAX_PADDING = 64
# Threads take their stamp before they take the file's lock, so stamps step back a little.
MAX_STEP_BACK_NS = 10_000_000_000
# Line records come just before their code, or at most a module's worth before it.
MAX_WAITING_LINES = 16384
# Bounds the time that one call spends looking for a record after a corrupt one.
MAX_ATTEMPTS = 2048

_LOAD, _MOVE, _LINES, _CLOSE, _UNWIND, _KINDS = 0, 1, 2, 3, 4, 32
_MAGIC = 0x4A695444
_V8_PADDING = 0xDEADBEEF
_USES_CYCLE_COUNTER = 1
_HEADER = struct.Struct("<6I2Q")
_PREFIX = struct.Struct("<IIQ")
_LOAD_BODY = struct.Struct("<16xI12xQQ")
_MOVE_BODY = struct.Struct("<16xI12xQQQ8x")
_TWO_WORDS = struct.Struct("<16xQQ")


class Header(NamedTuple):
    """What the start of a jitdump says of its writer."""

    size: int
    pid: int
    is_v8: bool
    uses_cycle_counter: bool


class Load(NamedTuple):
    """A JIT_CODE_LOAD record: some new code and its name."""

    address: int
    size: int
    name: bytes
    # From the start of the record; 0 if the record holds no code.
    code_offset: int


@dataclass(slots=True)
class Context:
    """What carries over from one piece of the file to the next."""

    # The writer, by which records are found again after a corrupt one.
    pid: int
    # Stamps above this are corrupt. None if stamps cannot be judged, and are not used.
    latest_stamp: int | None = None
    stamp: int = 0
    # In a dump inherited from a parent: our own id, and the stamp from which only it counts.
    fork: tuple[int, int] | None = None
    unwind: int = 0
    lines: dict[int, int] = field(default_factory=dict)
    is_lost: bool = False
    is_closed: bool = False


class Records(NamedTuple):
    """What one piece of a jitdump holds."""

    entries: Entries
    # Where to go on. It may lie beyond the data, whose last record need not be read whole.
    offset: int
    corrupt: int


def parse_header(data: bytes) -> Header | None:
    if len(data) < HEADER_BYTES:
        return None
    # The machine is not checked: CPython 3.13.0 writes 0.
    magic, _, size, _, padding, pid, _, flags = _HEADER.unpack_from(data)
    if magic != _MAGIC or not HEADER_BYTES <= size <= MAX_HEAD_BYTES:
        return None
    return Header(size, pid, padding == _V8_PADDING, bool(flags & _USES_CYCLE_COUNTER))


def parse_stamp(data: bytes) -> int | None:
    return _PREFIX.unpack_from(data)[2] if len(data) >= _PREFIX.size else None


def parse_load(data: bytes) -> Load | None:
    """Parse the head of a load record. A name that `data` cuts short is returned cut."""
    if len(data) < LOAD_HEAD_BYTES:
        return None
    kind, record_size, _ = _PREFIX.unpack_from(data)
    _, address, size = _LOAD_BODY.unpack_from(data)
    name, terminator, _ = data[LOAD_HEAD_BYTES:record_size].partition(b"\0")
    code_offset = LOAD_HEAD_BYTES + len(name) + 1
    has_code = terminator and code_offset + size <= record_size
    return Load(address, size, name, code_offset if has_code else 0) if kind == _LOAD else None


def parse_records(data: bytes, offset: int, file_size: int, context: Context) -> Records:
    """Parse the records that start in `data`, at `offset` in the file, and are complete there."""
    entries: list[Entry] = []
    at = corrupt = 0
    is_tail = offset + len(data) >= file_size
    while at + _PREFIX.size <= len(data) and corrupt < MAX_ATTEMPTS:
        if context.is_lost:
            at = _find_record(data, at, is_tail, context)
            if context.is_lost:
                break
        kind, size, stamp = _PREFIX.unpack_from(data, at)
        is_sound = _is_sound(data, at, kind, size)
        if is_sound and kind not in (_LOAD, _MOVE, _UNWIND):
            is_sound = not _hides_records(data, at, size, context)
        if is_sound is None or (is_sound and offset + at + size > file_size):
            break
        if is_sound and _is_timely(stamp, context):
            if context.latest_stamp is not None and stamp > context.stamp:
                context.stamp = stamp
            corrupt += not _take(data, at, kind, offset + at, context, entries)
        else:
            corrupt += 1
            _vacate(data, at, kind, offset + at, context, entries)
        context.is_closed = is_sound and kind == _CLOSE
        context.is_lost = not is_sound
        at += size if is_sound else 1
    return Records(as_entries(entries, FIELDS), offset + at, corrupt)


def _is_sound(data: bytes, at: int, kind: int, size: int) -> bool | None:
    """Tell whether a record's size agrees with its contents; None if more data is needed."""
    left = len(data) - at
    if kind == _LOAD:
        if size <= LOAD_HEAD_BYTES:
            return False
        head = size if size < MAX_HEAD_BYTES else MAX_HEAD_BYTES
        if (name_end := data.find(0, at + LOAD_HEAD_BYTES, at + head)) < 0:
            return None if left < head else False
        rest = at + size - name_end - 1
        code_size: int = _LOAD_BODY.unpack_from(data, at)[2]
        return 0 <= rest - code_size < MAX_PADDING or rest < 8
    if kind == _MOVE:
        if not 0 <= size - _MOVE_BODY.size < MAX_PADDING:
            return False
        return True if left >= _MOVE_BODY.size else None
    if kind not in (_LINES, _UNWIND):
        return kind < _KINDS and _PREFIX.size <= size <= MAX_HEAD_BYTES
    if size < _TWO_WORDS.size:
        return False
    if left < _TWO_WORDS.size:
        return None
    first, second = _TWO_WORDS.unpack_from(data, at)
    if kind == _UNWIND:
        return bool(0 <= size - 40 - first < MAX_PADDING and second <= first)
    return bool(16 * second <= size - _TWO_WORDS.size <= 4096 * second + MAX_PADDING)


def _is_timely(stamp: int, context: Context) -> bool:
    latest = context.latest_stamp
    return latest is None or context.stamp - MAX_STEP_BACK_NS <= stamp <= latest


def _hides_records(data: bytes, at: int, size: int, context: Context) -> bool:
    """Tell whether a size that cannot be checked by itself reaches over other records."""
    if at + size + _PREFIX.size <= len(data):
        kind, next_size, stamp = _PREFIX.unpack_from(data, at + size)
        if _is_timely(stamp, context) and _is_sound(data, at + size, kind, next_size) is not False:
            return False
    return _find_code_record(data, at + _PREFIX.size, min(at + size, len(data)), context)[1]


def _take(
    data: bytes, at: int, kind: int, order: int, context: Context, entries: list[Entry]
) -> bool:
    stamp = context.stamp
    if kind == _LOAD:
        pid, address, size = _LOAD_BODY.unpack_from(data, at)
        unwind, context.unwind = context.unwind, 0
        lines = context.lines.pop(address, 0)
        if not is_code_range(address, size):
            return bool(size == 0)
        if context.fork is None or pid == context.fork[0] or stamp < context.fork[1]:
            entries.append((address, address + size, order, stamp, order, lines, unwind))
    elif kind == _UNWIND:
        size, header_size = _TWO_WORDS.unpack_from(data, at)
        context.unwind = order if size > header_size else 0
    elif kind == _LINES:
        if len(context.lines) >= MAX_WAITING_LINES:
            context.lines.clear()
        context.lines[_TWO_WORDS.unpack_from(data, at)[0]] = order
    elif kind == _MOVE:
        pid, old, new, size = _MOVE_BODY.unpack_from(data, at)
        if not (is_code_range(old, size) and is_code_range(new, size)):
            return False
        if context.fork is None or pid == context.fork[0] or stamp < context.fork[1]:
            entries.append((old, old + size, order, stamp, MOVED_FROM, 0, 0))
            entries.append((new, new + size, order + 1, stamp, MOVED_TO, 0, 0))
    return True


def _vacate(
    data: bytes, at: int, kind: int, order: int, context: Context, entries: list[Entry]
) -> None:
    """Keep a corrupt load from leaving its predecessor's name, or passing on its own rules."""
    context.unwind = 0
    if at + LOAD_HEAD_BYTES > len(data):
        return
    pid, address, size = _LOAD_BODY.unpack_from(data, at)
    is_load = kind == _LOAD or (
        kind >= _KINDS and data[at + 24 : at + 32] == data[at + 32 : at + 40]
    )
    if is_load and pid == context.pid and is_code_range(address, 1):
        context.lines.pop(address, None)
        # The size may be the corrupt field, but the code is never longer than its record.
        size = min(size, _PREFIX.unpack_from(data, at)[1]) if is_code_range(address, size) else 1
        entries.append((address, address + max(size, 1), order, context.stamp, VACATED, 0, 0))


def _find_record(data: bytes, start: int, is_tail: bool, context: Context) -> int:
    """Return where the next record starts, or else where to go on looking."""
    at, is_found = _find_code_record(data, start, len(data), context)
    if not is_found:
        # Leave room to step back to the records that describe the one yet to be found.
        room = min(MAX_HEAD_BYTES, (at - start) if is_tail else (at - start) // 2)
        return at - room
    context.is_lost = False
    for kind in (_UNWIND, _LINES, _UNWIND):
        at = _step_back(data, start, at, kind, context)
    return at


def _find_code_record(data: bytes, start: int, end: int, context: Context) -> tuple[int, bool]:
    """Look for a sound load or move. Return its place, or how far there certainly is none."""
    writer = context.pid.to_bytes(4, "little")
    at = start
    for _ in range(MAX_ATTEMPTS):
        if (found := data.find(writer, at + _PREFIX.size, end)) < 0:
            return max(at, end - _PREFIX.size - len(writer)), False
        at = found - _PREFIX.size
        kind, size, stamp = _PREFIX.unpack_from(data, at)
        if kind in (_LOAD, _MOVE) and _is_timely(stamp, context):
            is_sound = _is_sound(data, at, kind, size)
            if is_sound is not False:
                return at, bool(is_sound)
        at += 1
    return at, False


def _step_back(data: bytes, start: int, end: int, kind: int, context: Context) -> int:
    """Return the start of a record of this kind that ends at `end`, or else `end`."""
    at = end
    for _ in range(MAX_ATTEMPTS):
        if (at := data.rfind(kind.to_bytes(4, "little"), start, at)) < 0:
            break
        _, size, stamp = _PREFIX.unpack_from(data, at)
        if at + size == end and _is_timely(stamp, context) and _is_sound(data, at, kind, size):
            return at
    return end
