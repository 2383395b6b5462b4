"""Decides, from what is known of a thread's names, which targets want it and what to call it."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from tidprof.address_space.thread_listing import with_full_name
from tidprof.kernel.records import Identity
from tidprof.pipeline.name_history import NameHistory
from tidprof.pipeline.process_names import ProcessNames
from tidprof.profile.findings import Findings
from tidprof.profile.model import Thread
from tidprof.profile.text import original_bytes, printable
from tidprof.targets.globs import NAME_BYTES
from tidprof.targets.matching import matches_thread, notes_on_cuts
from tidprof.targets.target import Target

_MAX_REMEMBERED = 8192


class Judgement(NamedTuple):
    """A thread under its full name, and the targets that do not want it."""

    thread: Thread
    # One bit for each target that does not want it, and for each that may or may not.
    rejecting: int = 0
    undecided: int = 0


class ThreadJudge:
    """Tests threads' full names against the targets' globs."""

    def __init__(self, targets: Sequence[Target | None], findings: Findings) -> None:
        self._targets = [(1 << position, each) for position, each in enumerate(targets) if each]
        self._testing = [(bit, each) for bit, each in self._targets if each.name_globs]
        self.tests_names = bool(self._testing)
        # A name is judged once, however many samples have it.
        self._by_names = functools.lru_cache(_MAX_REMEMBERED)(
            functools.partial(_judge_names, self._targets, findings)
        )

    def judge(
        self, identity: Identity, moment: int, process: ProcessNames, history: NameHistory | None
    ) -> Judgement:
        """For a record from `moment`. Without a history, the kernel's name is the only one."""
        thread, details = identity.thread, (identity.targets, process.executable, process.subject)
        if history is None:
            return self._by_names(thread, *details, None, None)
        candidates = history.candidates(moment, thread)
        if not candidates:
            return self._without_full_name(thread, process, history)
        if candidates[0].name is not None and not thread.is_main:
            # A record from its first moments still has the name of the thread that started it.
            thread = thread._replace(name=printable(candidates[0].kernel_name))
        likely = self._by_names(thread, *details, candidates[0].name, candidates[0].other_name)
        if not candidates[1:]:
            return likely
        other = self._by_names(thread, *details, candidates[1].name, candidates[1].other_name)
        agreed = likely.rejecting & other.rejecting
        return Judgement(likely.thread, agreed, likely.rejecting ^ other.rejecting)

    def rejecting_now(self, process: ProcessNames, tid: int, history: NameHistory) -> int:
        """The targets that do not want the thread, going by the last look at it."""
        thread = Thread(process.pid, tid, process.name, printable(history.kernel_name))
        spell = history.spells[-1] if history.spells else None
        if spell is None or spell.kernel_name != history.kernel_name:
            return 0
        details = thread, 0, process.executable, process.subject
        return self._by_names(*details, spell.name, spell.other_name).rejecting

    def _without_full_name(
        self, thread: Thread, process: ProcessNames, history: NameHistory
    ) -> Judgement:
        """It ended, or was renamed again, before its runtime could be asked."""
        thread = with_full_name(thread, process.executable, process.subject, None, None)
        start = original_bytes(thread.name)
        is_own = thread.name != thread.process and start != history.inherited_name
        rejecting = undecided = 0
        for bit, target in self._testing:
            wanted: bool | None
            if is_own and len(start) < NAME_BYTES:
                wanted = target.wants_thread(thread)
            elif not is_own and matches_thread(target.excluded_globs, thread):
                wanted = False
            else:
                # A runtime gives the kernel the start of a name, or nothing.
                wanted = target.wants_names_from(thread.tid, start if is_own else b"")
                if thread.name == thread.process and not target.excluded_globs:
                    wanted = target.wants_thread(thread) or wanted
            rejecting |= bit * (wanted is False)
            undecided |= bit * (wanted is None)
        return Judgement(thread, rejecting, undecided)


def _judge_names(
    targets: Sequence[tuple[int, Target]],
    findings: Findings,
    thread: Thread,
    sampling_targets: int,
    executable: str,
    subject: str,
    name: bytes | None,
    kernel_name: bytes | None,
) -> Judgement:
    thread = with_full_name(thread, executable, subject, name, kernel_name)
    for bit, target in targets:
        if bit & sampling_targets:
            for note in notes_on_cuts(thread, target.name_globs, target.process_globs):
                findings.note(note)
    rejecting = (bit for bit, each in targets if each.name_globs and not each.wants_thread(thread))
    return Judgement(thread, sum(rejecting))
