"""Decodes what the BPF programs send."""

import ctypes
import functools
import struct
from collections.abc import Iterable
from typing import NamedTuple

from tidprof.kernel import abi
from tidprof.profile.model import Thread
from tidprof.profile.text import printable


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


class ClockReading(NamedTuple):
    time: int
    identity: Identity
    task: int
    born: int
    cpu_ns: int
    runqueue_ns: int
    is_final: bool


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
_SAMPLE_KIND, _LEAF_KIND, _PAGE_KIND = map(
    int, (abi.RecordKind.SAMPLE, abi.RecordKind.LEAF, abi.RecordKind.PAGE)
)


@functools.lru_cache(maxsize=4096)
def _identity(raw: bytes) -> Identity:
    start_ns, pid, exec_count, targets, tid, _, *names = _IDENTITY.unpack(raw)
    process_name, thread_name = (printable(name.rstrip(b"\0")) for name in names)
    thread = Thread(pid, tid, process_name, thread_name)
    return Identity(ProcessKey(start_ns, pid, exec_count), thread, targets)


def decode_clocks(data: bytes) -> list[ClockReading]:
    return [
        ClockReading(time, _identity(thread), task, born, cpu_ns, runqueue_ns, bool(is_final))
        for _, _, time, thread, task, born, cpu_ns, runqueue_ns, is_final, _ in _CLOCK.iter_unpack(
            data
        )
    ]


class RecordDecoder:
    """Joins each sample with the leaf, pages and notes that its CPU sent just before it."""

    def __init__(self) -> None:
        # By CPU, with the time of the sample that they belong to: that one may have been lost.
        self._leaves: dict[int, tuple[int, Leaf]] = {}
        self._pages: dict[int, tuple[int, dict[int, bytes]]] = {}
        self._notes: dict[int, tuple[int, bytes]] = {}

    def decode(self, records: Iterable[bytes]) -> Records:
        samples, clocks, waits = decoded = Records([], [], [])
        for record in records:
            kind = record[0]
            if kind == _SAMPLE_KIND:
                samples.append(self._sample(record))
            elif kind == _LEAF_KIND:
                _, cpu, time, code_size, stack_size, registers, code, stack = _LEAF.unpack(record)
                self._leaves[cpu] = time, Leaf(registers, code[:code_size], stack[:stack_size])
            elif kind == _PAGE_KIND:
                _, cpu, time, address, page = _PAGE.unpack(record)
                if cpu not in self._pages or self._pages[cpu][0] != time:
                    self._pages[cpu] = time, {}
                self._pages[cpu][1][address] = page
            elif kind == abi.RecordKind.NOTES:
                _, cpu, time = _HEADER.unpack_from(record)
                self._notes[cpu] = time, record[_HEADER.size :]
            elif kind == abi.RecordKind.WAIT:
                _, _, time, thread, *wait = _WAIT.unpack(record)
                waits.append(WaitReport(time, _identity(thread), *wait))
            else:
                clocks += decode_clocks(record)
        return decoded

    def _sample(self, record: bytes) -> RawSample:
        fields = _SAMPLE.unpack_from(record)
        _, cpu, time, thread, weight, map_size, token, kernel_count, _, outcome, flags = fields[:11]
        user_at = _SAMPLE.size + 8 * kernel_count
        leaf_time, leaf = self._leaves.pop(cpu, (0, None))
        pages_time, pages = self._pages.pop(cpu, (0, _NO_PAGES))
        notes_time, notes = self._notes.pop(cpu, (0, b""))
        return RawSample(
            time,
            _identity(thread),
            weight,
            map_size,
            token,
            record[_SAMPLE.size : user_at],
            record[user_at:],
            outcome,
            flags,
            fields[11:],
            leaf if leaf_time == time else None,
            pages if pages_time == time else _NO_PAGES,
            notes if notes_time == time else b"",
        )
