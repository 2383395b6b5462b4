"""A follower for each program that is being sampled."""

import time
from collections.abc import Collection

from tidprof.kernel.abi import Outcome
from tidprof.kernel.records import ProcessKey, RawSample
from tidprof.kernel.sampler import Sampler
from tidprof.naming.symbols import Symbols
from tidprof.pipeline.batch import Sample
from tidprof.pipeline.follower import Follower
from tidprof.process.history import History
from tidprof.profile.findings import Findings
from tidprof.profile.model import Stack
from tidprof.program.binaries import Binaries
from tidprof.program.program import Program


class Followers:
    def __init__(self, sampler: Sampler, symbols: Symbols, findings: Findings) -> None:
        self.history = History(sampler.timers.read_events)
        self.reads_runtimes = True
        self._sampler = sampler
        self._symbols = symbols
        self._findings = findings
        self._binaries = Binaries(findings)
        self._followers: dict[ProcessKey, Follower] = {}

    @property
    def is_in_a_hurry(self) -> bool:
        return any(follower.is_in_a_hurry for follower in self._followers.values())

    def prepare(self, key: ProcessKey) -> None:
        """Find the program's runtime now, so that even its first sample has that one's frames."""
        now = time.monotonic_ns()
        self.history.update()
        follower = self._follower_of(key, now)
        follower.last_seen = now
        follower.look_around(now)

    def add(self, sample: RawSample, finished: list[Sample]) -> None:
        key, thread, targets = sample.identity
        if not sample.user_frames and sample.outcome == Outcome.WHOLE:
            stack = Stack(self._symbols.kernel_frames(sample.kernel_frames))
            finished.append(Sample(sample.time, sample.weight, targets, thread, stack))
        else:
            self._follower_of(key, sample.time).add(sample)

    def note_exit(self, key: ProcessKey) -> None:
        if key in self._followers:
            self._followers[key].program.end()

    def run(self, drained_at: int, finished: list[Sample]) -> int:
        """Returns the time before which every sample is now finished."""
        complete_until = drained_at
        for key, follower in list(self._followers.items()):
            follower.run(drained_at, time.monotonic_ns(), finished)
            if (oldest := follower.oldest_waiting) is not None:
                complete_until = min(complete_until, oldest)
            elif follower.program.has_ended and follower.last_seen < drained_at:
                self._retire(key)
        return complete_until

    def tidy(self, present: Collection[ProcessKey], idle_since: int, needed_from: int) -> None:
        for key, follower in list(self._followers.items()):
            self._advise(follower)
            idle = follower.last_seen < idle_since and follower.oldest_waiting is None
            if idle and key not in present:
                self._retire(key)
        in_use = {follower.program.image for follower in self._followers.values()}
        self.history.forget(needed_from, in_use, {key.pid for key in present})

    def retire_all(self) -> None:
        for key in list(self._followers):
            self._retire(key)

    def _follower_of(self, key: ProcessKey, moment: int) -> Follower:
        follower = self._followers.get(key)
        if follower is None:
            image = self.history.claim(key.pid, moment)
            program = Program(
                image, self.history, self._binaries, self._findings, self.reads_runtimes
            )
            follower = self._followers[key] = Follower(key, program, self._sampler, self._symbols)
        return follower

    def _advise(self, follower: Follower) -> None:
        if advice := follower.advice():
            self._findings.note(advice)

    def _retire(self, key: ProcessKey) -> None:
        follower = self._followers.pop(key)
        self._advise(follower)
        follower.close()
