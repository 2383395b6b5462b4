"""Reads threads' full names in time, and tells BPF which threads need not be sampled.

A new thread may soon be gone, so its name is read at once, between drains if need be. After that a
name is read again only when the thread has run, so idle threads cost nothing.
"""

import math
import time
from collections.abc import Callable, Sequence

from tidprof.kernel.records import ClockReading, Identity, ProcessKey
from tidprof.kernel.verdicts import Verdicts
from tidprof.pipeline.name_history import START_UP_NS, NameHistory
from tidprof.pipeline.process_names import ProcessNames
from tidprof.pipeline.thread_judge import ThreadJudge
from tidprof.process import procfs
from tidprof.profile.findings import Findings
from tidprof.targets.target import Target

# While threads are being born. It is longer than BPF's pause between two wake-ups.
_POLL_INTERVAL_NS = 8_000_000
# Many threads rename themselves first of all, so a new one is looked at until it is this old.
_INFANCY_NS = 6_000_000
# With BPF's own interval between requests, a rename takes effect within a second.
_RENAME_INTERVAL_NS = 400_000_000
# How long a thread's first name is tried for, before its records are given up.
_FIRST_NAME_PATIENCE_NS = 2_000_000_000


class NameWatcher:
    """Looks threads' names up whenever BPF asks or a record needs them."""

    def __init__(self, verdicts: Verdicts, findings: Findings) -> None:
        self._verdicts, self._findings = verdicts, findings
        self.judge = ThreadJudge((), findings)
        self.processes: dict[ProcessKey, ProcessNames] = {}
        # Whether a thread has been renamed into a target since this was last cleared.
        self.has_admitted = False
        # Until this `time.monotonic()`, a name that a collector is moving is waited for.
        self.patient_until = 0.0
        self._watches_idle_threads = False
        self._infants: list[tuple[ProcessNames, int]] = []
        self._readings: list[ClockReading] = []
        self._polled_at = self._born_at = self._looked_at_all = 0

    def retarget(self, targets: Sequence[Target | None]) -> None:
        self.judge = ThreadJudge(targets, self._findings)
        for process in self.processes.values():
            for history in process.threads.values():
                # BPF drops its verdicts with the old targets, and the next sweep gives new ones.
                history.rejecting, history.cpu_ns = 0, -1
        # Where waits count, a thread that another has renamed cannot be left until it next runs.
        self._watches_idle_threads = any(t and t.wants_waits and t.name_globs for t in targets)

    def wait(self, seconds: float, sleep: Callable[[float], bool | None]) -> bool:
        """Read names for that long, or until `sleep` returns True, which this then does too."""
        end = time.monotonic_ns() + seconds * 1e9
        while not sleep((min(end, self._next_poll()) - time.monotonic_ns()) / 1e9):
            if time.monotonic_ns() >= end:
                return False
            self.poll()
        return True

    def poll_if_due(self) -> None:
        """For the pauses in a long piece of work."""
        is_due = time.monotonic_ns() - self._polled_at > _POLL_INTERVAL_NS
        if is_due and (self._infants or not self._verdicts.requests.is_empty):
            self.poll()

    def poll(self) -> None:
        """Answer BPF's requests."""
        self._polled_at = now = time.monotonic_ns()
        for reading, is_birth in self._verdicts.take_requests():
            identity = reading.identity
            if (process := self.processes.get(identity.process)) is None:
                continue
            process.forget_predecessor(identity.thread.tid, reading.born)
            if is_birth:
                process.note_birth(identity, reading.time)
                self._infants.append((process, identity.thread.tid))
                self._born_at = now
            else:
                self._readings.append(reading)
                self.history_of(process, identity, reading.time)
        self._infants = [each for each in self._infants if self._needs_another_look(*each)]
        if self._watches_idle_threads and now - self._looked_at_all > 1.5 * _RENAME_INTERVAL_NS:
            self._looked_at_all = now
            for process in self.processes.values():
                for tid, history in list(process.threads.items()):
                    self._look_up(process, tid, history)

    def take_readings(self) -> list[ClockReading]:
        """Those that came as requests."""
        readings, self._readings = self._readings, []
        return readings

    def history_of(
        self, process: ProcessNames, identity: Identity, moment: int, may_look: bool = True
    ) -> NameHistory:
        """For a record from `moment`. It has a look from after then, if that is possible."""
        history = process.note(identity, moment)
        # A first name is tried for again after each poll.
        due_at = moment if history.spells else max(moment, self._polled_at)
        if may_look and history.looked_at < due_at:
            self._look_up(process, identity.thread.tid, history)
        # BPF has dropped the verdict, as it does when the kernel's name changes.
        if identity.targets & history.rejecting and moment > history.rejected_at:
            history.rejecting = 0
            self._judge_again(process, identity.thread.tid, history)
        return history

    def is_name_to_come(self, thread: tuple[ProcessKey, int]) -> bool:
        """Whether no look has found the thread's first name, though a later one still may."""
        key, tid = thread
        process = self.processes.get(key)
        if process is None or (history := process.threads.get(tid)) is None or history.spells:
            return False
        if self._polled_at - history.first_looked_at > _FIRST_NAME_PATIENCE_NS:
            return False
        stat = procfs.read_stat(process.pid, tid)
        return stat is not None and stat.state not in "ZX"

    def _judge_again(self, process: ProcessNames, tid: int, history: NameHistory) -> None:
        """Tell BPF if the thread's latest names give another verdict than it has."""
        if self.judge.tests_names or history.rejecting:
            rejecting = self.judge.rejecting_now(process, tid, history)
            if rejecting != history.rejecting:
                self.has_admitted |= bool(history.rejecting & ~rejecting)
                self._tell_verdict(process, tid, history, rejecting)

    def _next_poll(self) -> float:
        if self._infants or self._born_at == self._polled_at != 0:
            return self._polled_at + _POLL_INTERVAL_NS
        if self.judge.tests_names and any(process.reader for process in self.processes.values()):
            return self._polled_at + _RENAME_INTERVAL_NS
        return math.inf

    def _needs_another_look(self, process: ProcessNames, tid: int) -> bool:
        history = process.threads.get(tid)
        if history is None:
            return False
        age = time.monotonic_ns() - history.born
        is_running = self._look_up(process, tid, history)
        return is_running and age < (_INFANCY_NS if history.spells else START_UP_NS)

    def _look_up(self, process: ProcessNames, tid: int, history: NameHistory) -> bool:
        is_running = process.look_up(tid, history, self.patient_until)
        if is_running:
            self._judge_again(process, tid, history)
        return is_running

    def _tell_verdict(
        self, process: ProcessNames, tid: int, history: NameHistory, rejecting: int
    ) -> None:
        self._verdicts.reject(process.key, tid, history.kernel_name, rejecting)
        history.rejecting, history.rejected_at = rejecting, time.monotonic_ns()
