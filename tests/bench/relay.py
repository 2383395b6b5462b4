"""Stands between the kernel's ring and a serving agent, to capture records and to play them again.

It writes the bytes that the kernel would, so it depends on nothing above the ring.
"""

import contextlib
import ctypes
import fcntl
import mmap
import os
import struct
import sys
import time
from collections import defaultdict
from typing import NamedTuple

from tests.bench import usage
from tests.live.running import Running
from tests.live.service.serving import Served
from tidprof.kernel import abi
from tidprof.pipeline.urgency import CALM_WAKEUP_INTERVAL_NS

RATE = 99
_PIDFD_GETFD = 438
_SET_PERIOD = 0x40082404
_RING_MAP_TYPE = "27"
_BUSY, _DISCARDED = 1 << 31, 1 << 30
_RING_HEADER = struct.Struct("I4x")
_CPU_AND_TIME, _TID = struct.Struct("=IQ"), struct.Struct("I")
_CPU_AT = _RING_HEADER.size + abi.RecordHeader.cpu.offset
_TID_AT = _RING_HEADER.size + abi.Sample.thread.offset + abi.ThreadIdentity.tid.offset
# No real thread has such an id.
FIRST_TID = 1 << 22
# The kernel asks about the same code only once, so these would not come a second time.
_LESSONS = (abi.Outcome.NO_MAPPING, abi.Outcome.NO_CHUNK)


class Captured(NamedTuple):
    """A sample and the records that came with it, as they lie in the ring."""

    data: bytes
    starts: list[int]
    is_miss: bool


class _RingMemory:
    def __init__(self, fd, size, prot):
        self.size = size
        self.consumer = memoryview(mmap.mmap(fd, mmap.PAGESIZE)).cast("Q")
        pages = memoryview(mmap.mmap(fd, mmap.PAGESIZE + 2 * size, prot=prot, offset=mmap.PAGESIZE))
        self.producer, self.data = pages.cast("Q"), pages[mmap.PAGESIZE :]

    @property
    def used(self):
        return self.producer[0] - self.consumer[0]

    def take(self):
        """Yields each record with its header and padding."""
        while self.used:
            start = self.consumer[0] % self.size
            (length,) = _RING_HEADER.unpack_from(self.data, start)
            if length & _BUSY:
                return
            size = _RING_HEADER.size + ((length & ~_DISCARDED) + 7 & ~7)
            if not length & _DISCARDED:
                yield bytes(self.data[start : start + size])
            self.consumer[0] += size

    def put(self, data):
        """The kernel's ring is mapped twice over. This one is written twice."""
        start = self.producer[0] % self.size
        before_end = min(len(data), self.size - start)
        self.data[start : start + len(data)] = data
        self.data[self.size + start : self.size + start + before_end] = data[:before_end]
        self.data[: len(data) - before_end] = data[before_end:]
        self.producer[0] += len(data)


class Relay:
    def __init__(self, served, memory, bell):
        self.served = served
        # Samples that were written, and those that the ring had no room for.
        self.sent = self.lost = 0
        self._bell = bell
        self._parts = defaultdict(list)
        maps = usage.descriptors(served.pid, "bpf-map")
        number = next(fd for fd, facts in maps.items() if facts["map_type"] == _RING_MAP_TYPE)
        size = int(maps[number]["max_entries"])
        with self._borrowed(number) as ring:
            self._kernels = _RingMemory(ring, size, mmap.PROT_READ)
        self._agents = _RingMemory(memory, size, mmap.PROT_READ | mmap.PROT_WRITE)

    def set_real_rate(self, rate):
        for number in usage.descriptors(self.served.pid, "[perf_event]"):
            with self._borrowed(number) as timer:
                fcntl.ioctl(timer, _SET_PERIOD, struct.pack("Q", 10**9 // rate))

    def capture(self, holds_back):
        """Returns new samples by PID. Only with `holds_back` does the agent not see them yet."""
        captured = defaultdict(list)
        for record in self._kernels.take():
            header = abi.RecordHeader.from_buffer_copy(record, _RING_HEADER.size)
            if header.kind == abi.RecordKind.CLOCK:
                self._send([record], is_urgent=False)
                continue
            self._parts[header.cpu].append(record)
            if header.kind != abi.RecordKind.SAMPLE:
                continue
            parts = self._parts.pop(header.cpu)
            padded = record[_RING_HEADER.size :].ljust(ctypes.sizeof(abi.Sample))
            sample = abi.Sample.from_buffer_copy(padded)
            is_miss = sample.outcome >= abi.Outcome.NO_MAPPING
            if holds_back and sample.outcome not in _LESSONS:
                starts = [sum(map(len, parts[:index])) for index in range(len(parts))]
                pid = sample.thread.process.pid
                captured[pid].append(Captured(b"".join(parts), starts, is_miss))
            else:
                self.sent += self._send([b"".join(parts)], is_miss)
        return captured

    def play(self, sources, periods):
        """In real time. `sources` has an iterator of samples for each CPU, and its one thread."""
        began, period_ns, woken_at = time.monotonic_ns(), 10**9 // RATE, 0
        for number in range(1, periods + 1):
            time.sleep(max(began + number * period_ns - time.monotonic_ns(), 0) / 1e9)
            now, samples, is_urgent = time.monotonic_ns(), [], False
            for cpu, source in enumerate(sources):
                data, starts, is_miss = next(source)
                samples.append(sample := bytearray(data))
                for start in starts:
                    _CPU_AND_TIME.pack_into(sample, start + _CPU_AT, cpu, now + cpu)
                _TID.pack_into(sample, starts[-1] + _TID_AT, FIRST_TID + cpu)
                is_urgent |= is_miss
            # By now the workloads are calm, so BPF would pass on only so many wake-ups.
            if is_urgent := is_urgent and now - woken_at >= CALM_WAKEUP_INTERVAL_NS:
                woken_at = now
            sent = self._send(samples, is_urgent)
            self.sent += sent
            self.lost += len(samples) - sent

    def _send(self, pieces, is_urgent):
        """Returns how many had room. The agent is woken when bpf/output.h would wake it."""
        ring, room, fitting = self._agents, self._agents.size - self._agents.used, []
        for piece in pieces:
            if len(piece) < room:
                fitting.append(piece)
                room -= len(piece)
        ring.put(b"".join(fitting))
        if is_urgent or ring.used > ring.size // 8:
            os.eventfd_write(self._bell, 1)
        return len(fitting)

    @contextlib.contextmanager
    def _borrowed(self, number):
        """A copy of one of the agent's descriptors."""
        with open(os.pidfd_open(self.served.pid), "rb") as process:
            libc = ctypes.CDLL(None, use_errno=True)
            copy = libc.syscall(_PIDFD_GETFD, process.fileno(), number, 0)
        assert copy >= 0, os.strerror(ctypes.get_errno())
        try:
            yield copy
        finally:
            os.close(copy)


@contextlib.contextmanager
def relaying(pids, cpus, history):
    """`tidprof serve` on these processes, with the ring of a host that has so many CPUs."""
    shared = os.memfd_create("ring"), os.eventfd(0)
    agent = [sys.executable, "-m", "tests.bench.relayed_agent", *shared, cpus]
    targets = [word for pid in pids for word in ("-p", pid)]
    command = [*agent, "serve", "--listen", "127.0.0.1:0", "-F", RATE, *targets]
    try:
        with Running(
            *command, pass_fds=shared, env=os.environ | {"STATE_DIRECTORY": history}
        ) as tidprof:
            yield Relay(Served(tidprof), *shared)
    finally:
        for descriptor in shared:
            os.close(descriptor)
