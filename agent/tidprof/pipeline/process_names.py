"""The names of one process and of its threads, as they change."""

import time

from tidprof.address_space.program import Program
from tidprof.kernel.records import Identity, ProcessKey
from tidprof.pipeline.name_history import NameHistory
from tidprof.process import procfs
from tidprof.profile.text import original_bytes
from tidprof.runtimes.reader import Reader, ThreadId, UnreadableNameError
from tidprof.targets.globs import NAME_BYTES

# Threads that have ended are looked for when there are this many more than the process has.
_SPARE_THREADS = 64


class ProcessNames:
    """What one process is called, and the name history of each of its threads."""

    def __init__(self, key: ProcessKey, executable: str, subject: str) -> None:
        self.key, self.pid = key, key.pid
        # The time of its latest record, and the kernel's name for it then.
        self.seen_at, self.name = 0, ""
        self.executable, self.subject = executable, subject
        # When its program began. None until that has been searched for a runtime.
        self.began: int | None = None
        # Whether BPF has been told that the kernel's names are all there is.
        self.is_left_to_kernel = False
        # The reader of the runtime that names its threads, if there is one.
        self.reader: Reader | None = None
        self.threads: dict[int, NameHistory] = {}
        self._has_own_ids = False

    def take_reader(self, program: Program) -> int:
        """Returns when the program began."""
        age = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - self.key.start_ns
        self.began = max(program.image.since, time.monotonic_ns() - age)
        self.reader, self._has_own_ids = program.reader, program.has_own_pid_namespace
        return self.began

    def note(self, identity: Identity, moment: int) -> NameHistory:
        """Take note of a record from one of its threads."""
        history = self.threads.get(identity.thread.tid)
        kernel_name = original_bytes(identity.thread.name)
        if history is None:
            history = self.threads[identity.thread.tid] = NameHistory(kernel_name, moment)
        elif moment > history.seen_at:
            history.kernel_name, history.seen_at = kernel_name, moment
        history.note_kernel_name(kernel_name)
        return history

    def forget_predecessor(self, tid: int, born: int) -> None:
        """The end of an earlier thread with this id may not have been reported."""
        known = self.threads.get(tid)
        if known is not None and known.seen_at < born:
            del self.threads[tid]

    def note_birth(self, identity: Identity, moment: int) -> None:
        history = self.note(identity, moment)
        history.born, history.inherited_name = moment, original_bytes(identity.thread.name)

    def look_up(self, tid: int, history: NameHistory, deadline: float = 0) -> bool:
        """Add the thread's present names to its history. Returns False if it has ended.

        A first look may wait for a collector, until that `time.monotonic()`.
        """
        if self.reader is None:
            return True
        history.looked_at = time.monotonic_ns()
        history.first_looked_at = history.first_looked_at or history.looked_at
        if history.own_tid is None:
            history.own_tid = procfs.read_own_tid(self.pid, tid) if self._has_own_ids else tid
        is_main, kernel_name = tid == self.pid, history.kernel_name
        if history.own_tid is None and not is_main:
            return False
        try:
            thread = ThreadId(tid, history.own_tid or 0, is_main, kernel_name, history.name)
            name = self.reader.await_thread_name(thread, 0 if history.spells else deadline)
        except UnreadableNameError:
            return True
        now, last = time.monotonic_ns(), history.spells[-1] if history.spells else None
        is_unchanged = last is not None and (last.kernel_name, last.name) == (kernel_name, name)
        if not is_unchanged and (name is None or name[:NAME_BYTES] != kernel_name):
            # The kernel's name may have changed too, since the thread's last record.
            present = procfs.read_thread_name(self.pid, tid)
            if present is None and name is None:
                return False  # its runtime may have known it
            if present is not None and present != kernel_name:
                history.kernel_name = kernel_name = present
                if name is None:
                    return True  # its runtime may have listed it since, along with that change
        if name is not None or not history.is_starting(now, kernel_name):
            history.add(now, kernel_name, name)
        return True

    def forget_ended_threads(self, unseen_since: int) -> None:
        stat = procfs.read_stat(self.pid) if len(self.threads) > _SPARE_THREADS else None
        if stat is not None and len(self.threads) > stat.threads + _SPARE_THREADS:
            living = set(procfs.thread_ids(self.pid))
            self.threads = {
                tid: history
                for tid, history in self.threads.items()
                if tid in living or history.seen_at >= unseen_since
            }
