"""Gives each record its thread's full name, and takes it out of the targets that do not want that.

BPF sends the records of any thread that a target may want. This has the last word, before anything
is counted.
"""

import time
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import TypeVar

from tidprof.kernel.abi import NameOrigin
from tidprof.kernel.records import (
    ClockReading,
    Identity,
    ProcessKey,
    RawSample,
    Records,
    WaitReport,
    new_tuple,
)
from tidprof.kernel.verdicts import Verdicts
from tidprof.pipeline.name_watcher import NameWatcher
from tidprof.pipeline.postponed import Postponed
from tidprof.pipeline.process_names import ProcessNames
from tidprof.pipeline.resolvers import Resolvers
from tidprof.pipeline.thread_judge import Judgement
from tidprof.process import procfs
from tidprof.process.subject import read_subject
from tidprof.profile.findings import Findings
from tidprof.profile.frame_pool import Memo
from tidprof.profile.text import original_bytes, printable
from tidprof.runtimes.registry import THREADED_EXECUTABLES

# A program that has no runtime by this age is unlikely to load one.
_SETTLING_NS = 1_000_000_000
_UNDECIDED_NOTE = (
    "Some samples are left out as undecided: their threads ended, or were renamed, before their "
    "full names could be read."
)

_process_key = attrgetter("identity.process")

Record = TypeVar("Record", RawSample, ClockReading, WaitReport)


class ThreadChooser:
    """Judges each sample, wait and clock reading by the names that its thread had then."""

    def __init__(self, verdicts: Verdicts, resolvers: Resolvers, findings: Findings) -> None:
        self.watcher = NameWatcher(verdicts, findings)
        # While set, a process is searched for its runtime only once that matters to a sample.
        self.saves_work = False
        self.postponed = Postponed()
        self._verdicts, self._resolvers, self._findings = verdicts, resolvers, findings
        # One answer for each thread in a drain, so that its records keep their order.
        self._is_name_to_come = Memo[tuple[ProcessKey, int], bool](self.watcher.is_name_to_come)

    def choose(self, records: Records) -> Records:
        """The samples must be in order, and the history of mappings up to date.

        Once those that it returns are finished, they must go through `postponed`.
        """
        self._meet_processes(records)
        self._is_name_to_come.clear()
        self.postponed.decide_samples(self._decide)
        samples, readings, waits = self.postponed.rejoin(records)
        chosen = Records(
            self._choose_samples(samples),
            list(filter(None, map(self._choose_reading, readings))),
            list(filter(None, map(self._choose_wait, waits))),
        )
        for reading in readings:
            if reading.is_final and (process := self._process_of(reading.identity)):
                process.threads.pop(reading.identity.thread.tid, None)
        return chosen

    def identify(self, readings: Sequence[ClockReading]) -> list[Identity]:
        """The threads that a sweep has found. Those that no target wants have no bits."""
        self._meet_processes(Records([], list(readings), []))
        return [_with(reading, self._judge_reading(reading)).identity for reading in readings]

    def give_up_on_names(self) -> None:
        """For when the targets change, since the records that are held were of the old ones."""
        if self.postponed.times:
            self._findings.problem("undecided_sample", _UNDECIDED_NOTE)
        self.postponed.give_up()

    def forget(self, present: Collection[ProcessKey], unseen_since: int) -> None:
        processes = self.watcher.processes
        for key, process in list(processes.items()):
            if key in present or process.seen_at >= unseen_since:
                process.forget_ended_threads(unseen_since)
            else:
                del processes[key]

    def _choose_samples(self, samples: Sequence[RawSample]) -> list[RawSample]:
        chosen: list[RawSample] = []
        # Most samples are like the one before from their thread, and cost only this look-up. It
        # goes by `id`, since the decoder gives those one identity, which the samples keep alive.
        settled: dict[int, Identity] = {}
        for sample in samples:
            identity = settled.get(id(sample.identity))
            if identity is None:
                judgement = self._judge_sample(sample)
                # The stack of a wait counts for nothing by itself, and the wait may be wanted.
                is_kept = not sample.weight or self._postpone_or_count(sample, judgement)
                kept = judgement._replace(undecided=0) if is_kept else judgement
                identity = _judged(sample.identity, kept)
                if not judgement.undecided and self._is_settled(sample.identity, sample.time):
                    settled[id(sample.identity)] = identity
            if identity.targets:
                chosen.append(new_tuple(RawSample, (sample.time, identity) + sample[2:]))  # noqa: RUF005
            else:
                self._resolvers.drop(sample)
        return chosen

    def _judge_sample(self, sample: RawSample) -> Judgement:
        identity = sample.identity
        judgement = self._judge(identity, sample.time)
        process = self.watcher.processes[identity.process]
        if process.reader is None and identity.targets & judgement.rejecting:
            name = original_bytes(identity.thread.name)
            self._verdicts.reject(process.key, identity.thread.tid, name, judgement.rejecting)
        return judgement

    def _is_settled(self, identity: Identity, moment: int) -> bool:
        """Whether all later samples of this drain with that identity get the same judgement."""
        process = self.watcher.processes[identity.process]
        history = process.threads.get(identity.thread.tid)
        if history is None:
            return process.reader is None
        now, last = (history.candidates(at, identity.thread) for at in (moment, process.seen_at))
        return history.looked_at >= process.seen_at and now == last and len(now) < 2

    def _choose_reading(self, reading: ClockReading) -> ClockReading | None:
        process = self._process_of(reading.identity)
        history = process and process.threads.get(reading.identity.thread.tid)
        kernel_name = original_bytes(reading.identity.thread.name)
        is_unnamed = (
            history and not history.spells and history.is_starting(reading.time, kernel_name)
        )
        if is_unnamed and not reading.is_final:
            return None  # its time is left for the next reading
        judgement = self._judge_reading(reading)
        if self._must_wait(reading.identity, judgement):
            self.postponed.add(reading)
            return None
        return _with(reading, judgement)

    def _choose_wait(self, wait: WaitReport) -> WaitReport | None:
        judgement = self._judge(wait.identity, wait.time)
        return None if self._postpone_or_count(wait, judgement) else _with(wait, judgement)

    def _judge_reading(self, reading: ClockReading) -> Judgement:
        identity = reading.identity
        if (process := self._process_of(identity)) is None or not identity.targets:
            return Judgement(identity.thread)
        process.forget_predecessor(identity.thread.tid, reading.born)
        history, cpu_ns = process.threads.get(identity.thread.tid), reading.times.cpu_ns
        is_idle = history is not None and history.spells and history.cpu_ns == cpu_ns
        judgement = self._judge(identity, reading.time, not (is_idle or reading.is_final))
        if history := process.threads.get(identity.thread.tid):
            history.cpu_ns = cpu_ns
        return judgement

    def _postpone_or_count(self, record: RawSample | WaitReport, judgement: Judgement) -> bool:
        """Returns whether it is undecided only for now."""
        if self._must_wait(record.identity, judgement):
            self.postponed.add(record)
            return True
        self._count_if_undecided(record.identity, judgement)
        return False

    def _decide(self, identity: Identity, moment: int) -> Identity | None:
        judgement = self._judge(identity, moment)
        if self._must_wait(identity, judgement):
            return None
        self._count_if_undecided(identity, judgement)
        return _judged(identity, judgement)

    def _must_wait(self, identity: Identity, judgement: Judgement) -> bool:
        is_undecided = bool(identity.targets & judgement.undecided)
        return is_undecided and self._is_name_to_come[identity.process, identity.thread.tid]

    def _count_if_undecided(self, identity: Identity, judgement: Judgement) -> None:
        if identity.targets & judgement.undecided:
            self._findings.problem("undecided_sample", _UNDECIDED_NOTE)

    def _judge(self, identity: Identity, moment: int, may_look: bool = True) -> Judgement:
        if (process := self._process_of(identity)) is None:
            return Judgement(identity.thread)
        history = None
        if process.reader is not None:
            history = self.watcher.history_of(process, identity, moment, may_look)
        return self.watcher.judge.judge(identity, moment, process, history)

    def _process_of(self, identity: Identity) -> ProcessNames | None:
        return self.watcher.processes.get(identity.process)

    def _meet_processes(self, records: Records) -> None:
        keys = list(map(_process_key, records.samples))
        sampled = dict(zip(keys, records.samples, strict=True))
        others: list[RawSample | ClockReading | WaitReport] = [*records.clocks, *records.waits]
        # One whose threads are all unwanted by the kernel's names may yet load a runtime.
        latest = {
            each.identity.process: each
            for each in others
            if each.identity.targets
            or (each.identity.thread.tid and self._process_of(each.identity))
        }
        ended = {
            each.identity.process
            for each in records.clocks
            if each.is_final and each.identity.thread.is_main
        }
        # A program's last sample may come after the kernel has reported the exec that ends it.
        first_sampled = dict(zip(reversed(keys), reversed(records.samples), strict=True))
        for key, record in (latest | sampled).items():
            since = first_sampled.get(key, record).time
            process = self.watcher.processes.get(key)
            if process is None:
                is_gone = key in ended
                process = ProcessNames(key, "", "") if is_gone else self._describe(key, since)
                self.watcher.processes[key] = process
            process.seen_at, process.name = record.time, record.identity.thread.process
            name = process.executable or process.name
            is_likely = name.startswith(THREADED_EXECUTABLES)
            may_have_names = is_likely and not (key in ended or self.saves_work)
            if key in sampled or self.watcher.judge.tests_names or may_have_names:
                self._find_runtime(process, since, key in sampled, key in ended)

    def _describe(self, key: ProcessKey, moment: int) -> ProcessNames:
        executable = printable(procfs.executable_name(key.pid))
        subject = read_subject(key.pid, executable)
        if executable:
            # Only now is it known whether those belong to a later program.
            self._resolvers.history.update()
            if self._resolvers.history.has_changed_program(key.pid, since=moment):
                executable = subject = ""
        return ProcessNames(key, executable, subject)

    def _find_runtime(
        self, process: ProcessNames, since: int, is_sampled: bool, has_ended: bool
    ) -> None:
        key, began = process.key, process.began
        is_starting = began is not None and time.monotonic_ns() - began < _SETTLING_NS
        if began is None or (is_starting and self._resolvers.program_of(key)):
            sampled_at = process.seen_at if is_sampled else 0
            self._resolvers.find_runtime(key, since, sampled_at, has_ended)
        if process.reader is not None or (program := self._resolvers.program_of(key)) is None:
            return
        began = process.take_reader(program)
        if program.reader is not None:
            self._verdicts.set_name_origin(key, NameOrigin.RUNTIME)
        elif not process.is_left_to_kernel and time.monotonic_ns() - began >= _SETTLING_NS:
            self._verdicts.set_name_origin(key, NameOrigin.KERNEL)
            process.is_left_to_kernel = True


def _with(record: Record, judgement: Judgement) -> Record:
    return record._replace(identity=_judged(record.identity, judgement))


def _judged(identity: Identity, judgement: Judgement) -> Identity:
    targets = identity.targets & ~(judgement.rejecting | judgement.undecided)
    return Identity(identity.process, judgement.thread, targets)
