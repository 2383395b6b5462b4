"""A resolver for each program that is being sampled."""

import contextlib
import functools
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from tidprof.address_space.binaries import Binaries
from tidprof.address_space.program import Program
from tidprof.kernel.abi import Outcome
from tidprof.kernel.records import ClockReading, ProcessKey, RawSample
from tidprof.kernel.sampler import Sampler
from tidprof.naming.symbols import Symbols
from tidprof.pipeline.batch import PackedSample
from tidprof.pipeline.resolver import Resolver
from tidprof.process.events import Event, Gap, KernelCode
from tidprof.process.history import History
from tidprof.profile.cuts import Cut
from tidprof.profile.findings import Findings
from tidprof.profile.frame_pool import Ending, PackedStack
from tidprof.profile.text import printable

_MAX_ERROR_LENGTH = 200
# In frames, of about 500 bytes each.
_MIN_STALE_POOL = 8192


def _read_events(sampler: Sampler, symbols: Symbols) -> list[Event]:
    """As a method it would make a cycle, which keeps the targets' files open after a recording."""
    events = sampler.timers.read_events()
    for event in events:
        if isinstance(event, KernelCode | Gap):
            symbols.kernel.note(event)
    return events


class Resolvers:
    """Hands each sample to its program's `Resolver`.

    A failure in reading one process costs only that one's user frames.
    """

    def __init__(self, sampler: Sampler, symbols: Symbols, findings: Findings) -> None:
        self.history = History(functools.partial(_read_events, sampler, symbols))
        self.reads_runtimes = self.uploads_rules = True
        self._sampler = sampler
        self._symbols = symbols
        self._findings = findings
        self._binaries = Binaries(findings)
        self._resolvers: dict[ProcessKey, Resolver] = {}
        self._latest_by_pid: dict[int, Resolver] = {}
        self._set_aside: set[ProcessKey] = set()
        # The samples of a process that was set aside between two runs.
        self._salvaged: list[PackedSample] = []
        # The parents of children that have a runtime, and whether each has been looked for.
        self._unknown_parents: dict[int, bool] = {}

    @property
    def is_in_a_hurry(self) -> bool:
        return any(resolver.is_in_a_hurry for resolver in self._resolvers.values())

    def update(self) -> None:
        """Learn what has been mapped and unmapped, in processes and in the kernel."""
        self.history.update()
        self._symbols.kernel.refresh()

    def prepare(self, key: ProcessKey, warms_up: bool = False) -> None:
        """Find the program's runtime now, so that even its first sample has that one's frames."""
        now = time.monotonic_ns()
        self.history.update()
        if key not in self._set_aside:
            with self._containing_failure(key, []):
                resolver = self._resolver_of(key, now)
                resolver.last_seen = now
                resolver.look_around(now)
                if warms_up:
                    resolver.warm_up(now)

    def find_runtime(self, key: ProcessKey, moment: int, sampled_at: int, has_ended: bool) -> None:
        """As `prepare`, for a process that a record from `moment` has come from.

        `sampled_at` is the time of its latest sample, or 0.
        """
        if key not in self._set_aside:
            with self._containing_failure(key, self._salvaged):
                resolver = self._resolver_of(key, moment)
                resolver.has_exited |= has_ended
                resolver.last_seen = now = time.monotonic_ns()
                if sampled_at:
                    resolver.program.finder.last_sampled_at = sampled_at
                resolver.look_around(now)

    def program_of(self, key: ProcessKey) -> Program | None:
        resolver = self._resolvers.get(key)
        return None if resolver is None else resolver.program

    def take_unknown_parents(self) -> set[int]:
        """Those that only fork. Once they are prepared, later children inherit their runtime."""
        pids = {pid for pid, was_taken in self._unknown_parents.items() if not was_taken}
        self._unknown_parents.update(dict.fromkeys(pids, True))
        return pids

    def prepare_among(self, pids: Collection[int], readings: Iterable[ClockReading]) -> None:
        for key in {reading.identity.process for reading in readings}:
            if key.pid in pids:
                self.prepare(key)

    def add(self, samples: Iterable[RawSample], finished: list[PackedSample]) -> None:
        """In the order of their times."""
        by_process: defaultdict[ProcessKey, list[RawSample]] = defaultdict(list)
        for sample in samples:
            if sample.user_frames or sample.outcome != Outcome.WHOLE:
                by_process[sample.identity.process].append(sample)
            else:
                finished.append(self._without_user_frames(sample, ""))
        for key, its_own in by_process.items():
            resolver = self._resolvers.get(key)
            if resolver is None and key not in self._set_aside:
                with self._containing_failure(key, finished):
                    resolver = self._resolver_of(key, its_own[0].time)
            if resolver is None:
                cut = Cut.AGENT_FAILED.value
                finished += (self._without_user_frames(sample, cut) for sample in its_own)
            else:
                resolver.add(its_own)

    def renew_pool_if_stale(self) -> None:
        """The pool only grows, so it is replaced when most of its frames have gone out of use."""
        size = len(self._symbols.pool.entries)
        if size < _MIN_STALE_POOL or self._salvaged:
            return
        if size > 2 * sum(resolver.known_frames for resolver in self._resolvers.values()):
            self._symbols.renew_pool()
            for resolver in self._resolvers.values():
                resolver.forget_frames()

    def drop(self, sample: RawSample) -> None:
        """For a sample that does not count."""
        key = sample.identity.process
        has_notes = sample.notes or sample.second_notes
        if has_notes and (program := self.program_of(key)) and program.reader:
            with self._containing_failure(key, self._salvaged):
                program.reader.learn_from(sample)

    def retake_waits(self, pid: int) -> None:
        if pid in self._latest_by_pid:
            self._latest_by_pid[pid].retake_waits()

    def note_exit(self, key: ProcessKey) -> None:
        if key in self._resolvers:
            self._resolvers[key].has_exited = True

    def run(self, drained_at: int, finished: list[PackedSample], pause: Callable[[], None]) -> int:
        """Returns the time before which every sample is now finished.

        `pause` is called between the pieces of slow work, for whatever cannot wait until the end.
        """
        finished += self._salvaged
        self._salvaged.clear()
        complete_until = drained_at
        for key, resolver in list(self._resolvers.items()):
            with self._containing_failure(key, finished):
                resolver.run(drained_at, time.monotonic_ns(), finished, pause)
                self._look_for_parent(resolver.program)
                if (oldest := resolver.oldest_waiting) is not None:
                    complete_until = min(complete_until, oldest)
                elif resolver.program.has_ended and resolver.last_seen < drained_at:
                    self._retire(key)
        return complete_until

    def tidy(self, present: Collection[ProcessKey], idle_since: int, needed_from: int) -> None:
        for key, resolver in list(self._resolvers.items()):
            self._advise(resolver)
            idle = resolver.last_seen < idle_since and resolver.oldest_waiting is None
            if idle and key not in present:
                self._retire(key)
        pids = {key.pid for key in present}
        self._set_aside.intersection_update(present)
        self._unknown_parents = {p: t for p, t in self._unknown_parents.items() if p in pids}
        in_use = {resolver.program.image for resolver in self._resolvers.values()}
        self.history.forget(needed_from, in_use, pids)

    def retire_all(self) -> None:
        for key in list(self._resolvers):
            self._retire(key)

    def _resolver_of(self, key: ProcessKey, moment: int) -> Resolver:
        resolver = self._resolvers.get(key)
        if resolver is None:
            image = self.history.claim(key.pid, moment)
            program = Program(
                image, self.history, self._binaries, self._findings, self.reads_runtimes
            )
            parent = self._latest_by_pid.get(image.origin[0]) if image.origin else None
            if parent is not None and parent.key.exec_count == key.exec_count:
                program.parents_readers = parent.program.readers
            resolver = Resolver(key, program, self._sampler, self._symbols, self.uploads_rules)
            self._resolvers[key] = self._latest_by_pid[key.pid] = resolver
        return resolver

    def _look_for_parent(self, program: Program) -> None:
        origin = program.image.origin
        if origin and program.reader and origin[0] not in self._latest_by_pid:
            self._unknown_parents.setdefault(origin[0], False)

    @contextlib.contextmanager
    def _containing_failure(self, key: ProcessKey, finished: list[PackedSample]) -> Iterator[None]:
        already = len(finished)
        try:
            yield
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            cause = printable(repr(error)[:_MAX_ERROR_LENGTH])
            self._findings.problem(
                "process_set_aside",
                f"Reading process {key.pid} failed, so its samples have only kernel frames from "
                f"then on. Please report this: {cause} in {place.name}, line {place.lineno}.",
            )
            self._set_aside.add(key)
            if (resolver := self._remove(key)) is not None:
                done = {(sample.thread.tid, sample.time) for sample in finished[already:]}
                left = {(s.identity.thread.tid, s.time): s for s in resolver.unfinished()}
                cut = Cut.AGENT_FAILED.value
                finished += (self._without_user_frames(left[k], cut) for k in left.keys() - done)

    def _without_user_frames(self, sample: RawSample, cut: str) -> PackedSample:
        _, thread, targets = sample.identity
        kernel = self._symbols.kernel_ids(sample.kernel_frames, sample.time)
        stack = PackedStack(kernel + self._symbols.pool.id_of(Ending(cut, False)))
        return PackedSample(sample.time, sample.weight, targets, thread, stack)

    def _advise(self, resolver: Resolver) -> None:
        for advice in resolver.advice():
            self._findings.note(advice)

    def _retire(self, key: ProcessKey) -> None:
        self._advise(self._resolvers[key])
        self._remove(key)

    def _remove(self, key: ProcessKey) -> Resolver | None:
        resolver = self._resolvers.pop(key, None)
        if resolver is not None:
            resolver.close()
            if self._latest_by_pid.get(key.pid) is resolver:
                del self._latest_by_pid[key.pid]
        return resolver
