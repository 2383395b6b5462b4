"""Decodes what the BPF programs send."""

import ctypes
import functools
import struct
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tidprof.arch import native
from tidprof.arch.machine_state import StackCopy
from tidprof.kernel import abi
from tidprof.profile.model import Thread
from tidprof.profile.text import printable

# Makes a NamedTuple from all its fields in a third of the time that calling the class takes.
new_tuple = tuple.__new__


class ProcessKey(NamedTuple):
    """One program in one process: neither a reused PID nor an exec has the same key."""

    start_ns: int
    pid: int
    exec_count: int


class Identity(NamedTuple):
    process: ProcessKey
    thread: Thread
    # One bit for each target that the thread belongs to.
    targets: int


class Leaf(NamedTuple):
    """What the thread was doing: its registers in the kernel's order, and what they point at."""

    registers: bytes
    code: bytes
    stack: bytes


class RawSample(NamedTuple):
    time: int
    identity: Identity
    weight: int
    perf_map_size: int
    token: int
    # Arrays of 64-bit words, from the leaf: addresses, and for user frames address, sp and fp.
    kernel_frames: bytes
    user_frames: bytes
    outcome: int
    flags: int
    # The pc, sp and fp of the first frame that the kernel did not walk.
    next_frame: tuple[int, int, int]
    leaf: Leaf | None
    pages: dict[int, bytes]
    notes: bytes

    @property
    def stack_copy(self) -> StackCopy:
        if self.leaf is None:
            return StackCopy(self.pages)
        return StackCopy(self.pages, self.leaf.stack, native.stack_pointer(self.leaf.registers))


class ClockReading(NamedTuple):
    time: int
    identity: Identity
    task: int
    born: int
    cpu_ns: int
    runqueue_ns: int
    is_final: bool
    # How often it has been given a CPU, modulo 2**32.
    stints: int = 0


class NameRequest(NamedTuple):
    """Asks for the full name of a thread that has just been born, or is running."""

    reading: ClockReading
    is_birth: bool


class WaitReport(NamedTuple):
    """A wait that has ended, or one that goes on, as far as `time`. See struct wait."""

    time: int
    identity: Identity
    since: int
    ready_at: int
    captured_at: int
    site: int
    rarity: int
    kind: int
    weight: int
    is_final: int


class Records(NamedTuple):
    samples: list[RawSample]
    clocks: list[ClockReading]
    waits: list[WaitReport]


def _layout(kind: type[ctypes.Structure], *, whole: str = "", until: str = "") -> struct.Struct:
    """A flat, fast unpacker for a struct. Arrays, and the member `whole`, come out as bytes."""
    codes = []
    for name, member, *_ in kind._fields_:
        if name == until:
            break
        if name == whole or issubclass(member, ctypes.Array):
            codes.append(f"{ctypes.sizeof(member)}s")
        elif issubclass(member, ctypes.Structure):
            codes.append(_layout(member).format)
        else:
            codes.append(vars(member)["_type_"])
    return struct.Struct("".join(codes))


_SAMPLE = _layout(abi.Sample, whole="thread", until="frames")
_CLOCK = _layout(abi.Clock, whole="thread")
_WAIT = _layout(abi.Wait, whole="thread")
_HEADER = _layout(abi.RecordHeader)
_LEAF = _layout(abi.Leaf)
_PAGE = _layout(abi.Page)
_IDENTITY = _layout(abi.ThreadIdentity)
_NO_PAGES: dict[int, bytes] = {}
_SAMPLE_KIND, _LEAF_KIND, _PAGE_KIND, _NOTES_KIND = map(
    int, (abi.RecordKind.SAMPLE, abi.RecordKind.LEAF, abi.RecordKind.PAGE, abi.RecordKind.NOTES)
)
_EXTRA_KINDS = frozenset((_LEAF_KIND, _PAGE_KIND, _NOTES_KIND))


@functools.lru_cache(maxsize=4096)
def _identity(raw: bytes) -> Identity:
    start_ns, pid, exec_count, targets, tid, _, *names = _IDENTITY.unpack(raw)
    process_name, thread_name = (printable(name.rstrip(b"\0")) for name in names)
    thread = Thread(pid, tid, process_name, thread_name)
    return Identity(ProcessKey(start_ns, pid, exec_count), thread, targets)


def decode_clocks(data: bytes) -> list[ClockReading]:
    return [
        new_tuple(ClockReading, (time, _identity(thread), *figures, bool(is_final), stints))
        for _, _, time, thread, *figures, is_final, stints in _CLOCK.iter_unpack(data)
    ]


def decode_name_requests(records: Iterable[bytes]) -> list[NameRequest]:
    return [
        NameRequest(decode_clocks(record)[0], record[0] == abi.RecordKind.BIRTH)
        for record in records
    ]


class _Extras:
    """What a CPU has sent ahead of the sample that has this time. That one may get lost."""

    __slots__ = ("leaf", "notes", "pages", "time")

    def __init__(self) -> None:
        self.begin(0)

    def begin(self, time: int) -> None:
        self.time = time
        self.leaf: Leaf | None = None
        self.pages = _NO_PAGES
        self.notes = b""


class RecordDecoder:
    """Joins each sample with the leaf, pages and notes that its CPU sent just before it."""

    def __init__(self) -> None:
        self._by_cpu: defaultdict[int, _Extras] = defaultdict(_Extras)

    def decode(self, records: Iterable[bytes]) -> Records:
        samples, clocks, waits = decoded = Records([], [], [])
        by_cpu, unpack_sample, frames_at = self._by_cpu, _SAMPLE.unpack_from, _SAMPLE.size
        for record in records:
            kind = record[0]
            if kind == _SAMPLE_KIND:
                _, cpu, time, who, weight, size, token, count, _, outcome, flags, pc, sp, fp = (
                    unpack_sample(record)
                )
                extras = by_cpu[cpu]
                if extras.time != time:
                    extras = _NO_EXTRAS
                user_at = frames_at + 8 * count
                fields = (
                    time, _identity(who), weight, size, token,
                    record[frames_at:user_at], record[user_at:],
                    outcome, flags, (pc, sp, fp),
                    extras.leaf, extras.pages, extras.notes,
                )  # fmt: skip
                samples.append(new_tuple(RawSample, fields))
            elif kind in _EXTRA_KINDS:
                _, cpu, time = _HEADER.unpack_from(record)
                extras = by_cpu[cpu]
                if extras.time != time:
                    extras.begin(time)
                if kind == _NOTES_KIND:
                    extras.notes = record[_HEADER.size :]
                elif kind == _LEAF_KIND:
                    _, _, _, code_size, stack_size, registers, code, stack = _LEAF.unpack(record)
                    extras.leaf = new_tuple(Leaf, (registers, code[:code_size], stack[:stack_size]))
                else:
                    _, _, _, address, page = _PAGE.unpack(record)
                    extras.pages = extras.pages or {}
                    extras.pages[address] = page
            elif kind == abi.RecordKind.WAIT:
                _, _, time, thread, *wait = _WAIT.unpack(record)
                waits.append(WaitReport(time, _identity(thread), *wait))
            else:
                clocks += decode_clocks(record)
        return decoded


_NO_EXTRAS = _Extras()
