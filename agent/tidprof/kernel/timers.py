"""One cpu-clock event per CPU. It runs the sampler, and reports mmaps, forks and execs."""

import contextlib
import errno
import fcntl
import functools
import mmap
import os
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tidprof.errors import TidprofError
from tidprof.kernel.barrier import memory_barrier
from tidprof.kernel.syscall import syscall
from tidprof.process.events import Event, Executed, Forked, Gap, Mapped
from tidprof.process.mappings import Mapping, plain_path

# Holds the records of about 400 short programs, and the agent is woken at a quarter.
_RING_SIZE = 512 << 10
_ATTRIBUTES = struct.Struct("IIQQQQQI40xi32x")
_TYPE_SOFTWARE, _CPU_CLOCK, _SAMPLE_TIME, _READ_TIME_ENABLED, _FD_CLOEXEC = 1, 0, 4, 1, 8
# disabled, exclude_idle, mmap, comm, task, watermark, sample_id_all, mmap2, comm_exec, use_clockid
_FLAGS = sum(1 << bit for bit in (0, 7, 8, 9, 13, 14, 18, 23, 24, 25))
_ENABLE, _DISABLE, _SET_BPF = 0x2400, 0x2401, 0x40042408
_HEAD, _TAIL = 128, 129  # in words, within struct perf_event_mmap_page
_COMM, _THROTTLE, _FORK, _MMAP2 = 3, 5, 7, 10
_MISC_COMM_EXEC = 1 << 13
_RECORD_START = struct.Struct("IHHII")
_MMAP2_FIELDS = struct.Struct("16xQQQIIQ16x")
# An mmap record with the longest path. With less room than this, the kernel may be dropping some.
_LARGEST_RECORD = 4200


def online_cpus() -> list[int]:
    ranges = Path("/sys/devices/system/cpu/online").read_text().strip().split(",")
    bounds = [[int(number) for number in text.split("-")] for text in ranges]
    return [cpu for bound in bounds for cpu in range(bound[0], bound[-1] + 1)]


class _Timer:
    def __init__(self, cpu: int, period_ns: int, program: int) -> None:
        attributes = _ATTRIBUTES.pack(
            *(_TYPE_SOFTWARE, _ATTRIBUTES.size, _CPU_CLOCK, period_ns, _SAMPLE_TIME),
            *(_READ_TIME_ENABLED, _FLAGS, _RING_SIZE // 4, time.CLOCK_MONOTONIC),
        )
        self.fd = syscall("perf_event_open", attributes, -1, cpu, -1, _FD_CLOEXEC)
        fcntl.ioctl(self.fd, _SET_BPF, program)
        self._ring = mmap.mmap(self.fd, mmap.PAGESIZE + _RING_SIZE)
        self._words = memoryview(self._ring).cast("Q")
        self._last_time = 0
        self.throttles = 0

    def is_running(self) -> bool:
        """An event stops for good when its CPU goes offline, and so does its time enabled."""
        return os.read(self.fd, 16) != os.read(self.fd, 16)

    def read(self) -> Iterator[Event]:
        head, tail = self._words[_HEAD], self._words[_TAIL]
        if head == tail:
            return
        memory_barrier()
        start = mmap.PAGESIZE + tail % _RING_SIZE
        data = self._ring[start : start + head - tail]
        data += self._ring[mmap.PAGESIZE : mmap.PAGESIZE + head - tail - len(data)]
        overflowed = self._words[_HEAD] - tail > _RING_SIZE - _LARGEST_RECORD
        memory_barrier()
        self._words[_TAIL] = head
        position = 0
        while position < len(data):
            kind, misc, size, pid, other_pid = _RECORD_START.unpack_from(data, position)
            record = data[position : position + size]
            position += size
            self._last_time = moment = int.from_bytes(record[-8:], "little")
            if kind == _MMAP2:
                yield Mapped(moment, pid, functools.partial(_decode_mapping, record, moment))
            elif kind == _FORK and pid != other_pid:
                yield Forked(moment, pid, other_pid)
            elif kind == _COMM and misc & _MISC_COMM_EXEC:
                yield Executed(moment, pid)
            elif kind == _THROTTLE:
                self.throttles += 1
        # The kernel's own notice of a loss comes only with its next record, which is too late.
        if overflowed:
            yield Gap(self._last_time)

    def close(self) -> None:
        self._words.release()
        self._ring.close()
        os.close(self.fd)


def _decode_mapping(record: bytes, moment: int) -> Mapping:
    start, size, offset, major, minor, inode = _MMAP2_FIELDS.unpack_from(record)
    path = plain_path(record[_MMAP2_FIELDS.size :].partition(b"\0")[0])
    device = os.makedev(major, minor)
    return Mapping(start, start + size, offset if inode else 0, device, inode, path, moment)


class Timers:
    def __init__(self, period_ns: int, program: int) -> None:
        try:
            self._timers = {cpu: _Timer(cpu, period_ns, program) for cpu in online_cpus()}
        except OSError as error:
            fix = "Boot a kernel built with CONFIG_PERF_EVENTS=y."
            if error.errno in (errno.EACCES, errno.EPERM):
                fix = (
                    "Run tidprof with sudo, or with CAP_SYS_ADMIN: CAP_PERFMON is enough only "
                    "where kernel.perf_event_paranoid is 2 or less."
                )
            elif error.errno == errno.EMFILE:
                fix = "Raise the limit on open files (ulimit -n)."
            raise TidprofError(f"cannot open the CPU timers: {error.strerror}. {fix}") from None
        self._period_ns, self._program = period_ns, program
        self._early: list[Event] = []
        self._is_on = False
        self._checked_at = self._old_throttles = 0

    @property
    def descriptors(self) -> list[int]:
        return [timer.fd for timer in self._timers.values()]

    @property
    def throttles(self) -> int:
        return self._old_throttles + sum(timer.throttles for timer in self._timers.values())

    def cover_new_cpus(self, watch: Callable[[int], None]) -> dict[int, bool]:
        """The CPUs that were online with no running timer, and whether each has one now."""
        if not self._is_on:
            return {}
        last_check, self._checked_at = self._checked_at, time.monotonic_ns()
        for cpu in [cpu for cpu, timer in self._timers.items() if not timer.is_running()]:
            timer = self._timers.pop(cpu)
            self._early += timer.read()
            self._old_throttles += timer.throttles
            timer.close()
        bare = [cpu for cpu in online_cpus() if cpu not in self._timers]
        for cpu in bare:
            # A service has given up the capability for this.
            with contextlib.suppress(OSError):
                self._timers[cpu] = timer = _Timer(cpu, self._period_ns, self._program)
                fcntl.ioctl(timer.fd, _ENABLE, 0)
                watch(timer.fd)
        if bare:
            self._early.append(Gap(last_check))  # nothing has told of what was mapped there
        return {cpu: cpu in self._timers for cpu in bare}

    def switch(self, on: bool) -> None:
        self._is_on, self._checked_at = on, time.monotonic_ns()
        for timer in self._timers.values():
            fcntl.ioctl(timer.fd, _ENABLE if on else _DISABLE, 0)

    def read_events(self) -> list[Event]:
        """All events up to now, in order."""
        now = time.monotonic_ns()
        events = self._early + [event for timer in self._timers.values() for event in timer.read()]
        events.sort(key=lambda event: event.time)
        # A later event may have a cause in a ring that was read before it got there.
        self._early = [event for event in events if event.time > now]
        return events[: len(events) - len(self._early)]

    def close(self) -> None:
        for timer in self._timers.values():
            timer.close()
