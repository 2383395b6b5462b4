"""Decodes what the BPF programs send."""

import ctypes
import functools
import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tidprof.arch import native
from tidprof.arch.machine_state import StackCopy
from tidprof.kernel import abi
from tidprof.profile.model import ContainerName, Thread
from tidprof.profile.text import printable
from tidprof.support.bounded_cache import BoundedCache

# Makes a NamedTuple from all its fields in a third of the time that calling the class takes.
new_tuple = tuple.__new__


class ProcessKey(NamedTuple):
    """One program in one process: neither a reused PID nor an exec has the same key."""

    start_ns: int
    pid: int
    exec_count: int


class Identity(NamedTuple):
    """Which thread a record is about, and which targets may want it."""

    process: ProcessKey
    thread: Thread
    # One bit for each target that the thread belongs to.
    targets: int


class Leaf(bytes):
    """A `struct leaf`: what the thread was doing. Most are never looked into."""

    __slots__ = ()

    @property
    def registers(self) -> bytes:
        """In the kernel's order."""
        return self[_REGISTERS_AT:_CODE_AT]

    @property
    def code(self) -> bytes:
        """From the pc on. Empty if it could not be read."""
        return self[_CODE_AT : _CODE_AT + _leaf_sizes(self, _SIZES_AT)[0]]

    @property
    def stack(self) -> bytes:
        """From the stack pointer on, likewise."""
        return self[_STACK_AT : _STACK_AT + _leaf_sizes(self, _SIZES_AT)[1]]


class RawSample(NamedTuple):
    """A sample as BPF sent it, before its walk is checked or its frames are named."""

    time: int
    identity: Identity
    weight: int
    perf_map_size: int
    # Equal for the samples of one process whose user frames have the same keys and notes.
    signature: int
    token: int
    # Arrays of 64-bit words, from the leaf: addresses, and then `struct frame`s.
    kernel_frames: bytes
    user_frames: bytes
    outcome: int
    flags: int
    # The pc, sp and fp of the first frame that the kernel did not walk.
    next_frame: tuple[int, int, int]
    leaf: Leaf | None
    pages: dict[int, bytes]
    notes: bytes
    # Those of the second runtime that is read in its process.
    second_notes: bytes

    @property
    def leaf_registers(self) -> Sequence[int]:
        """Its pc, sp and fp, whether or not the kernel has walked that frame."""
        return memoryview(self.user_frames).cast("Q")[:3] or self.next_frame

    @property
    def stack_copy(self) -> StackCopy:
        if self.leaf is None:
            return StackCopy(self.pages)
        return StackCopy(self.pages, self.leaf.stack, native.stack_pointer(self.leaf.registers))


class Times(NamedTuple):
    """What the kernel has accounted to a thread."""

    cpu_ns: int = 0
    runqueue_ns: int = 0
    # How often it has been given a CPU, modulo 2**32.
    stints: int = 0


class ClockReading(NamedTuple):
    """The kernel's account of one thread's CPU time so far."""

    time: int
    identity: Identity
    task: int
    born: int
    times: Times
    is_final: bool
    # Under a CPU budget: the times at its last reading that BPF left out, and the weight of what
    # it has used since its last reading, left out or not.
    skipped: Times = Times()
    stands_for: int = 1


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
    stands_for: int
    weight: int
    is_final: int


class Records(NamedTuple):
    """What one drain of the ring has brought, by kind."""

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
_SIZES_AT, _leaf_sizes = abi.Leaf.code_size.offset, struct.Struct("II").unpack_from
_REGISTERS_AT, _CODE_AT, _STACK_AT = (
    member.offset for member in (abi.Leaf.registers, abi.Leaf.code, abi.Leaf.stack)
)
_PAGE = _layout(abi.Page)
_IDENTITY = _layout(abi.ThreadIdentity)
_NO_PAGES: dict[int, bytes] = {}
_SAMPLE_KIND, _LEAF_KIND, _PAGE_KIND, _NOTES_KIND = map(
    int, (abi.RecordKind.SAMPLE, abi.RecordKind.LEAF, abi.RecordKind.PAGE, abi.RecordKind.NOTES)
)
_CPU_AND_TIME = slice(abi.RecordHeader.cpu.offset, _HEADER.size)
# A sweep may sleep between the parts of one sample.
_LONGEST_SENDING_NS = 5_000_000_000


class Identities:
    """Decodes whose a record is, with the name of the container that BPF knows by a number."""

    def __init__(self) -> None:
        # A container's records may still be in the ring when it has gone.
        self._containers = BoundedCache[int, ContainerName](2 * abi.MAX_FOLLOWED_CGROUPS)
        self.decode = functools.lru_cache(4096)(functools.partial(_identity, self._containers))

    def number(self, cgroup_id: int, name: ContainerName) -> int:
        """Call it again now and then, for as long as the container is followed."""
        number = cgroup_id & 0xFFFFFFFF
        if self._containers.find(number) != name:
            self._containers.put(number, name)
        return number


def _identity(containers: BoundedCache[int, ContainerName], raw: bytes) -> Identity:
    start_ns, pid, exec_count, targets, tid, number, *names = _IDENTITY.unpack(raw)
    process_name, thread_name = (printable(name.rstrip(b"\0")) for name in names)
    thread = Thread(pid, tid, process_name, thread_name)
    if container := containers.find(number):
        thread = thread.in_container(container)
    return Identity(ProcessKey(start_ns, pid, exec_count), thread, targets)


def decode_clocks(data: bytes, identities: Identities) -> list[ClockReading]:
    readings, identity_of = [], identities.decode
    for _, _, time, thread, task, born, *figures, stands_for, is_final in _CLOCK.iter_unpack(data):
        times, skipped = new_tuple(Times, figures[:3]), new_tuple(Times, figures[3:])
        fields = time, identity_of(thread), task, born, times, bool(is_final), skipped, stands_for
        readings.append(new_tuple(ClockReading, fields))
    return readings


def decode_name_requests(records: Iterable[bytes], identities: Identities) -> list[NameRequest]:
    return [
        NameRequest(decode_clocks(record, identities)[0], record[0] == abi.RecordKind.BIRTH)
        for record in records
    ]


class RecordDecoder:
    """Joins each sample with the leaf, pages and notes that its CPU sent just before it."""

    def __init__(self, identities: Identities) -> None:
        self._identities = identities
        # By the CPU and time in their headers. The sample that they belong to may get lost.
        self._leaves: dict[bytes, bytes] = {}
        self._notes: dict[bytes, bytes] = {}
        self._second_notes: dict[bytes, bytes] = {}
        self._pages: defaultdict[bytes, dict[int, bytes]] = defaultdict(dict)

    def decode(self, records: Iterable[bytes]) -> Records:
        samples, clocks, waits = decoded = Records([], [], [])
        leaves, notes, second, pages = self._leaves, self._notes, self._second_notes, self._pages
        left_over = [(parts, list(parts)) for parts in (leaves, notes, second, pages) if parts]
        unpack_sample, frames_at, notes_at = _SAMPLE.unpack_from, _SAMPLE.size, _HEADER.size
        identity_of = self._identities.decode
        for record in records:
            kind, origin = record[0], record[_CPU_AND_TIME]
            if kind == _SAMPLE_KIND:
                (
                    _, _, time, who, weight, map_size, signature, token,
                    kernel_frames, _, outcome, flags, pc, sp, fp,
                ) = unpack_sample(record)  # fmt: skip
                user_at = frames_at + 8 * kernel_frames
                fields = (
                    time, identity_of(who), weight, map_size, signature, token,
                    record[frames_at:user_at], record[user_at:],
                    outcome, flags, (pc, sp, fp),
                    leaves.pop(origin, None), pages.pop(origin, _NO_PAGES),
                    notes.pop(origin, b""), second.pop(origin, b"") if second else b"",
                )  # fmt: skip
                samples.append(new_tuple(RawSample, fields))
            elif kind == _NOTES_KIND:
                notes[origin] = record[notes_at:]
            elif kind == _LEAF_KIND:
                leaves[origin] = Leaf(record)
            elif kind == _PAGE_KIND:
                _, _, _, address, page = _PAGE.unpack(record)
                pages[origin][address] = page
            elif kind == abi.RecordKind.SECOND_NOTES:
                second[origin] = record[notes_at:]
            elif kind == abi.RecordKind.WAIT:
                _, _, time, thread, *wait = _WAIT.unpack(record)
                waits.append(WaitReport(time, identity_of(thread), *wait))
            else:
                clocks += decode_clocks(record, self._identities)
        # Drop the parts whose sample has not followed them.
        for parts, origins in left_over if samples else ():
            for origin in origins:
                if samples[-1].time - int.from_bytes(origin[4:], "little") > _LONGEST_SENDING_NS:
                    parts.pop(origin, None)
        return decoded
