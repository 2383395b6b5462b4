"""The last few seconds of samples and accounting."""

from collections import Counter, deque
from collections.abc import Collection
from dataclasses import dataclass, field

from tidprof.pipeline.batch import Batch, Sample
from tidprof.process import procfs
from tidprof.profile.filters import keep_threads
from tidprof.profile.model import Profile, Thread, Tick
from tidprof.profile.stolen_time import leave_out_stolen_time

# When it began, and each of its batches with the samples unpacked.
_Interval = tuple[int, list[tuple[Batch, list[Sample]]]]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """What `top` shows until its next update."""

    profile: Profile
    runqueue_ns: Counter[Thread] = field(default_factory=Counter)
    # The chosen threads that existed at its end, idle ones included.
    present: frozenset[Thread] = frozenset()

    def profile_of(self, threads: Collection[Thread]) -> Profile:
        return keep_threads(self.profile, threads.__contains__)


class Window:
    """Adds the most recent batches up into snapshots.

    Made of whole intervals, since the kernel's accounting is read only at their ends.
    """

    def __init__(self, now: int, intervals: int) -> None:
        self._intervals: deque[_Interval] = deque(maxlen=intervals)
        self._open: _Interval = (now, [])
        # At the ends of the intervals.
        self._host_times = deque([procfs.read_host_time()], maxlen=intervals + 1)

    def add(self, batch: Batch) -> None:
        self._open[1].append((batch, batch.unpack()))

    def close_interval(self, now: int, empty: Profile, present: frozenset[Thread]) -> Snapshot:
        """`empty` starts at `now`, by the wall clock. It is filled and moved back."""
        self._intervals.append(self._open)
        self._open = (now, [])
        self._host_times.append(procfs.read_host_time())
        began = self._intervals[0][0]
        empty.duration_ns = now - began
        empty.start_ns -= empty.duration_ns
        snapshot = Snapshot(empty, present=present)
        for batch, samples in (drain for _, drains in self._intervals for drain in drains):
            batch.add_accounting_to(snapshot.profile)
            for time, weight, _, thread, stack, _ in samples:
                snapshot.profile.add(thread, stack, weight)
                snapshot.profile.timeline.append(Tick(max(time - began, 0), weight, thread, stack))
            for usage in batch.usage:
                snapshot.runqueue_ns[usage.thread] += usage.runqueue_ns
        leave_out_stolen_time(snapshot.profile, self._host_times[-1].since(self._host_times[0]))
        return snapshot
