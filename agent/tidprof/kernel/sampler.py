"""The loaded BPF programs, as one object. Closing it, or dying, removes them from the kernel."""

import os
import select
import sys
import time
from contextlib import ExitStack
from ctypes import c_uint32, c_uint64

from tidprof.kernel import abi, syscall
from tidprof.kernel.followed_cgroups import NOTICE_RING_SIZE, FollowedCgroups
from tidprof.kernel.footprint import Footprint, measure_footprint, read_facts
from tidprof.kernel.loading import hazards, loader, requirements
from tidprof.kernel.losses import Losses
from tidprof.kernel.maps import Map
from tidprof.kernel.records import ClockReading, Identities, RecordDecoder, Records, decode_clocks
from tidprof.kernel.ring import Ring
from tidprof.kernel.selection import Selection
from tidprof.kernel.thinning import KEEP_ALL, ByKind, add_records
from tidprof.kernel.timers import Cpus, Timers, online_cpus, possible_cpu_count
from tidprof.kernel.unwind_tables import UnwindTables
from tidprof.kernel.verdicts import REQUEST_RING_SIZE, Verdicts
from tidprof.kernel.wait_hooks import WaitHooks

# Programs on one tracepoint run in this order.
_HOOKS = {
    "on_fork": "sched_process_fork",
    "on_rename": "task_rename",
    "on_new_executable": "task_rename",
    "on_exit": "sched_process_exit",
    "on_free": "sched_process_free",
    "on_new_cgroup": "cgroup_mkdir",
}
# In the order of `enum stage`. Those of the runtimes follow.
_COMMON_STAGES = ("walk", "send")
# The ring holds about half a second of samples that each carry a 16 kB copy of their stack.
_RING_BYTES_PER_HERTZ = 8 << 10
_MIN_RING_SIZE, _MAX_RING_SIZE = 8 << 20, 64 << 20


class Sampler:
    """Loads the BPF programs, attaches them, and hands out their records."""

    def __init__(self, rate: int, needs: loader.Needs, cpus: Cpus = None) -> None:
        requirements.check_rate(rate)
        requirements.check_privileges()
        hazards.check_kernel()
        self.period_ns = round(1e9 / rate)
        wanted = 1 << (rate * len(online_cpus()) * _RING_BYTES_PER_HERTZ).bit_length()
        ring_size = min(max(wanted, _MIN_RING_SIZE), _MAX_RING_SIZE)
        self._needs = needs
        self._resources = ExitStack()
        self.timers = Timers(self.period_ns, cpus)
        self._resources.callback(self.timers.close)
        try:
            sizes = {
                "records": ring_size,
                "name_requests": REQUEST_RING_SIZE,
                "new_cgroups": NOTICE_RING_SIZE,
                "cpu_walks": possible_cpu_count(),
            }
            self.descriptors = loader.load(needs, sizes)
            for descriptor in self.descriptors.values():
                self._own(descriptor)
            self._open(self.descriptors, ring_size)
        except BaseException:
            self.close()
            raise

    def _open(self, descriptors: dict[str, int], ring_size: int) -> None:
        self._counters = Map(descriptors["counters"], c_uint32, c_uint64)
        self._exiting = Map(descriptors["exiting"], c_uint64, abi.Clock)
        self._identities = Identities()
        self._decoder = RecordDecoder(self._identities)
        self.losses = Losses(descriptors)
        # The records that would have come so far, if BPF had left none out.
        self.unthinned = ByKind()
        # The time of the last record drained, if the ring held more.
        self.stopped_short_at: int | None = None
        self._ring = Ring(descriptors["records"], ring_size)
        self._resources.callback(self._ring.close)
        self.tables = UnwindTables(descriptors, self._needs.runtimes)

        agent = self._describe_agent(0)
        config = abi.Config(self.period_ns, ring_size, agent.pid_namespace)
        config.pid_namespace_level = agent.pid_namespace_level
        config.keeps_one_in = KEEP_ALL
        self.selection = Selection(descriptors, config, agent.exec_count)
        self.verdicts = Verdicts(descriptors, config, self._identities)
        self._resources.callback(self.verdicts.requests.close)
        self.followed_cgroups = FollowedCgroups(descriptors, self._identities)
        self._resources.callback(self.followed_cgroups.notices.close)

        self._link_stages("timer")
        self.wait_hooks: WaitHooks | None = None
        if "on_switch" in descriptors:
            self._link_stages("switch")
            self.wait_hooks = WaitHooks(descriptors)
            self._resources.callback(self.wait_hooks.close)
        for program, tracepoint in _HOOKS.items():
            self._own(syscall.attach_raw_tracepoint(tracepoint, descriptors[program]))
        self._sweep_link = self._own(syscall.link_iterator(descriptors["sweep"]))
        self.timers.attach(descriptors["on_timer"])

        self._wakeups = self._resources.enter_context(select.epoll())
        rings = self._ring, self.verdicts.requests, self.followed_cgroups.notices
        for descriptor in (*(ring.fd for ring in rings), *self.timers.descriptors):
            self.watch(descriptor)
        self._births = self._resources.enter_context(select.epoll())
        self._births.register(self.verdicts.requests.fd, select.EPOLLIN | select.EPOLLET)

    def wait(self, seconds: float) -> bool:
        """Return True early if there is urgent work, or a watched descriptor became readable.

        Return False early if a thread is born whose name must be read.
        """
        events = self._wakeups.poll(max(seconds, 0))
        return any(descriptor != self.verdicts.requests.fd for descriptor, _ in events)

    def wait_for_birth(self, seconds: float) -> None:
        """Sleep, unless a thread is born whose name must be read."""
        end = time.monotonic() + seconds
        # epoll rounds up to a whole millisecond, which would keep the agent in step with a timer.
        if not self._births.poll(max(seconds - 0.001, 0)):
            time.sleep(max(end - time.monotonic(), 0))

    def watch(self, descriptor: int) -> None:
        # Edge-triggered: the ring nearly always holds something, and BPF says when it is urgent.
        self._wakeups.register(descriptor, select.EPOLLIN | select.EPOLLET)

    def drain(self, at_most: int = sys.maxsize) -> Records:
        records = self._ring.drain(at_most)
        # Every record starts with its kind, its CPU and its time.
        last_time = int.from_bytes(records[-1][8:16], "little") if records else 0
        self.stopped_short_at = last_time if len(records) == at_most else None
        decoded = self._decoder.decode(records)
        self.unthinned = add_records(self.unthinned, decoded, self.period_ns)
        return decoded

    def sweep(self) -> list[ClockReading]:
        """Read the clock of every thread of every chosen process."""
        return decode_clocks(syscall.read_iterator(self._sweep_link), self._identities)

    def unfreed_threads(self) -> list[ClockReading]:
        """Threads that have exited, but whose final reading is yet to come."""
        clocks = b"".join(bytes(clock) for _, clock in self._exiting.items())
        return decode_clocks(clocks, self._identities)

    def counter(self, which: abi.Counter) -> int:
        value = self._counters.get(c_uint32(which))
        return 0 if value is None else value.value

    def skipped_runs(self, *hooks: str) -> int:
        """Of these hooks, or all. Linux 7 skips one while another task is preempted inside it."""
        facts = (read_facts(self.descriptors[name]) for name in hooks or _HOOKS)
        return sum(int(each.get("recursion_misses", 0)) for each in facts)

    def footprint(self) -> Footprint:
        """Any thread may ask."""
        return measure_footprint(self.descriptors)

    def inode_address(self, descriptor: int) -> int:
        """Where the kernel keeps an open file's inode. It stays there while the file is open."""
        return int(self._describe_agent(descriptor).inode)

    def close(self) -> None:
        self._resources.close()

    def _link_stages(self, origin: str) -> None:
        stages = Map(self.descriptors[f"{origin}_stages"], c_uint32, c_uint32)
        for index, stage in enumerate((*_COMMON_STAGES, *self._needs.runtimes)):
            # A runtime that takes steps inside the walk has no stage of its own.
            if (program := self.descriptors.get(f"on_{origin}_{stage}")) is not None:
                stages.put(c_uint32(index), c_uint32(program))

    def _describe_agent(self, descriptor: int) -> abi.AgentFacts:
        syscall.run_program(self.descriptors["describe_agent"], descriptor)
        facts = Map(self.descriptors["facts"], c_uint32, abi.AgentFacts).get(c_uint32(0))
        assert facts is not None, "an array has all its entries"
        return facts

    def _own(self, descriptor: int) -> int:
        self._resources.callback(os.close, descriptor)
        return descriptor
