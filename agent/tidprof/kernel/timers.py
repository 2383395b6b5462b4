"""The cpu-clock events that run the sampler.

A timer of exactly 99 Hz meets a job that runs every second at the same phases for ever. So each
CPU has two timers, whose rates are drawn at random and add up to the one asked for. Every sample
keeps the same weight, and no program can know the periods to keep step with.
"""

import contextlib
import errno
import fcntl
import os
import random
import struct
import time
from collections.abc import Callable
from pathlib import Path

from tidprof.errors import TidprofError
from tidprof.kernel.mapping_ring import RING_SIZES, MappingRing
from tidprof.kernel.syscall import syscall
from tidprof.process.events import Event, Gap
from tidprof.targets.cpus import cpus_text, parse_cpus

# The slower timer's share of the rate. In simulation, a narrower range or a third timer makes it
# more likely that some timer nearly fits a program's period.
_SLOWER_SHARE = 0.1, 0.5
# New periods throw away those under way, one sample on average, so they are drawn rarely.
_REDRAW_AFTER_NS, _REDRAW_AFTER_PERIODS = 60 * 10**9, 3000

_ATTRIBUTES = struct.Struct("IIQQQQQI40xi32x")
# An event that never fires, and only reports.
_DUMMY = 9
_TYPE_SOFTWARE, _CPU_CLOCK, _SAMPLE_TIME, _READ_TIME_ENABLED, _FD_CLOEXEC = 1, 0, 4, 1, 8
# exclude_idle, use_clockid
_TIMER_FLAGS = 1 << 7 | 1 << 25
# mmap, comm, task, watermark, sample_id_all, mmap2, comm_exec, ksymbol
_REPORTING_FLAGS = sum(1 << bit for bit in (8, 9, 13, 14, 18, 23, 24, 29))
_ENABLE, _DISABLE, _SET_PERIOD, _SET_BPF = 0x2400, 0x2401, 0x40082404, 0x40042408
# The agent is woken when a ring holds this much.
_WAKEUP_BYTES = RING_SIZES[-1] * 3 // 4

# Those to sample, or None for all.
Cpus = frozenset[int] | None


def online_cpus() -> list[int]:
    return _list_cpus("online")


def possible_cpu_count() -> int:
    """One more than the highest number that a CPU can have until the next boot."""
    return _list_cpus("possible")[-1] + 1


def _list_cpus(kind: str) -> list[int]:
    return sorted(parse_cpus(Path("/sys/devices/system/cpu", kind).read_text()))


def check_cpus(cpus: Cpus) -> None:
    if cpus is not None and cpus.isdisjoint(online_cpus()):
        raise TidprofError(
            f"none of the chosen CPUs, {cpus_text(cpus)}, is online. "
            f"Choose among {cpus_text(online_cpus())}."
        )


def draw_periods(period_ns: int) -> tuple[int, int]:
    """A short and a long period, which together tick as often as this one."""
    share = random.uniform(*_SLOWER_SHARE)
    return round(period_ns / (1 - share)), round(period_ns / share)


class _CpuTimers:
    """One CPU's pair. They tick from the start. The faster one also reports mappings.

    A CPU that is not sampled has no timer. It still reports, since a target may map code there.
    """

    def __init__(self, cpu: int, period_ns: int, is_sampled: bool) -> None:
        self.ring: MappingRing | None = None
        self._cpu, self._period_ns, self._is_sampled = cpu, period_ns, is_sampled
        self._events: list[int] = []
        kind, periods = (_CPU_CLOCK, draw_periods(period_ns)) if is_sampled else (_DUMMY, [1])
        try:
            for period, flags in zip(periods, (_REPORTING_FLAGS, 0), strict=False):
                attributes = _ATTRIBUTES.pack(
                    *(_TYPE_SOFTWARE, _ATTRIBUTES.size, kind, period, _SAMPLE_TIME),
                    *(_READ_TIME_ENABLED, _TIMER_FLAGS | flags),
                    *(_WAKEUP_BYTES if flags else 0, time.CLOCK_MONOTONIC),
                )
                self._events.append(
                    syscall("perf_event_open", attributes, -1, cpu, -1, _FD_CLOEXEC)
                )
        except OSError:
            self.close()
            raise
        self.fd = self._events[0]

    def control(self, request: int, argument: int = 0) -> None:
        for event in self._events:
            fcntl.ioctl(event, request, argument)

    def attach(self, program: int) -> None:
        if self._is_sampled:
            self.control(_SET_BPF, program)

    def redraw(self) -> None:
        if not self._is_sampled:
            return
        for event, period in zip(self._events, draw_periods(self._period_ns), strict=True):
            fcntl.ioctl(event, _SET_PERIOD, struct.pack("Q", period))

    def is_running(self) -> bool:
        """An event stops for good when its CPU goes offline, and so does its time enabled."""
        if not self._is_sampled:
            return self._cpu in online_cpus()  # to read the event would interrupt it
        return os.read(self.fd, 16) != os.read(self.fd, 16)

    def close_ring(self) -> None:
        if self.ring is not None:
            self.ring.close()
            self.ring = None

    def close(self) -> None:
        self.close_ring()
        while self._events:
            os.close(self._events.pop())


class Timers:
    """Every CPU's pair of timers, and the reports of mappings that come with them.

    Make it before the programs are loaded, and `attach` one afterwards.

    A new timer waits a whole period, which would leave the start of a recording unsampled. After
    ticking through the load, each is at a random point of its period, where it stops and resumes.
    """

    def __init__(self, period_ns: int, cpus: Cpus = None) -> None:
        check_cpus(cpus)
        self._period_ns, self._sampled = period_ns, cpus
        self._program = self._ring_size = 0
        self._cpus: dict[int, _CpuTimers] = {}
        self._early: list[Event] = []
        self._is_on = False
        self._checked_at = self._old_throttles = 0
        self._drawn_at = time.monotonic_ns()
        try:
            for cpu in online_cpus():
                self._cpus[cpu] = self._open(cpu)
        except OSError as error:
            self.close()
            fix = "Boot a kernel built with CONFIG_PERF_EVENTS=y."
            if error.errno in (errno.EACCES, errno.EPERM):
                fix = (
                    "Run tidprof with sudo, or with CAP_SYS_ADMIN: CAP_PERFMON is enough only "
                    "where kernel.perf_event_paranoid is 2 or less."
                )
            elif error.errno == errno.EMFILE:
                fix = "Raise the limit on open files (ulimit -n)."
            raise TidprofError(f"cannot open the CPU timers: {error.strerror}. {fix}") from None

    def attach(self, program: int) -> None:
        """It leaves the timers switched off."""
        self.switch(on=False)
        self._program = program
        for timers in self._cpus.values():
            timers.attach(program)
        for size in RING_SIZES:
            try:
                for timers in self._cpus.values():
                    timers.ring = MappingRing(timers.fd, size)
                self._ring_size = size
                return
            except PermissionError:
                for timers in self._cpus.values():
                    timers.close_ring()
        raise TidprofError(
            "cannot map the CPU timers' rings: this user may lock no more memory, perhaps since "
            "another profiler is running. Raise 'ulimit -l', or give tidprof CAP_IPC_LOCK."
        )

    @property
    def descriptors(self) -> list[int]:
        return [timers.fd for timers in self._cpus.values()]

    @property
    def unsampled_cpus(self) -> set[int]:
        """Those that are online, and that the user has left out."""
        return set() if self._sampled is None else self._cpus.keys() - self._sampled

    @property
    def throttles(self) -> int:
        return self._old_throttles + sum(ring.throttles for ring in self._rings())

    def redraw_if_due(self) -> None:
        """An unlucky pair of periods must not last for as long as a service does."""
        now = time.monotonic_ns()
        if now - self._drawn_at > max(_REDRAW_AFTER_NS, _REDRAW_AFTER_PERIODS * self._period_ns):
            self._drawn_at = now
            for timers in self._cpus.values():
                timers.redraw()

    def cover_new_cpus(self, watch: Callable[[int], None]) -> dict[int, bool]:
        """The CPUs that were online with no running timer, and whether each has one now."""
        if not self._is_on:
            return {}
        last_check, self._checked_at = self._checked_at, time.monotonic_ns()
        for cpu in [cpu for cpu, timers in self._cpus.items() if not timers.is_running()]:
            timers = self._cpus.pop(cpu)
            if timers.ring is not None:
                self._early += timers.ring.read(time.monotonic_ns())
                self._old_throttles += timers.ring.throttles
            timers.close()
        bare = [cpu for cpu in online_cpus() if cpu not in self._cpus]
        for cpu in bare:
            # A service has given up the capability for this.
            with contextlib.suppress(OSError):
                self._cpus[cpu] = timers = self._open(cpu)
                timers.attach(self._program)
                timers.ring = MappingRing(timers.fd, self._ring_size)
                watch(timers.fd)
        if bare:
            self._early.append(Gap(last_check))  # nothing has told of what was mapped there
        return {cpu: cpu in self._cpus for cpu in bare}

    def switch(self, on: bool) -> None:
        self._is_on, self._checked_at = on, time.monotonic_ns()
        for timers in self._cpus.values():
            timers.control(_ENABLE if on else _DISABLE)

    def read_events(self) -> list[Event]:
        """All events up to now, in order."""
        # A later event may have a cause in a ring that was read before it got there.
        now = time.monotonic_ns()
        events, self._early = self._early, []
        events += (event for ring in self._rings() for event in ring.read(now))
        return sorted(events, key=lambda event: event.time)

    def close(self) -> None:
        for timers in self._cpus.values():
            timers.close()

    def _open(self, cpu: int) -> _CpuTimers:
        return _CpuTimers(cpu, self._period_ns, self._sampled is None or cpu in self._sampled)

    def _rings(self) -> list[MappingRing]:
        return [timers.ring for timers in self._cpus.values() if timers.ring is not None]
