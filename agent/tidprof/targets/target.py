"""A choice of processes and threads."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tidprof.errors import TidprofError
from tidprof.process import procfs
from tidprof.profile.model import Thread
from tidprof.targets.cgroup_tree import Cgroup
from tidprof.targets.cgroups import is_within_glob
from tidprof.targets.container_choice import ContainerChoice
from tidprof.targets.globs import Glob
from tidprof.targets.matching import matches_thread

MODES = ("cpu", "off-cpu", "wall")


class Task(NamedTuple):
    """A process or thread, and no later one with the same id."""

    id: int
    start_ticks: int


@dataclass(frozen=True, slots=True)
class Target:
    """The processes and threads that one set of selectors has chosen."""

    name: str = "default"
    # A process is chosen if any of these match...
    processes: tuple[Task, ...] = ()
    process_globs: tuple[Glob, ...] = ()
    # Units of the system itself, units of anyone, and absolute cgroup v2 paths.
    system_units: tuple[bytes, ...] = ()
    units: tuple[bytes, ...] = ()
    cgroups: tuple[bytes, ...] = ()
    cgroup_globs: tuple[bytes, ...] = ()
    containers: ContainerChoice = field(default_factory=ContainerChoice)
    children: bool = False
    # ...and then its threads that match any of these, or all if there are none...
    threads: tuple[Task, ...] = ()
    thread_globs: tuple[Glob, ...] = ()
    # ...except these.
    excluded_globs: tuple[Glob, ...] = ()
    # The processes are the agent's own forks, which count only once they have called exec.
    launched: bool = False
    # What is measured: one of MODES.
    mode: str = "cpu"

    @property
    def wants_waits(self) -> bool:
        return self.mode != "cpu"

    @property
    def is_narrowed(self) -> bool:
        return bool(self.threads or self.thread_globs)

    @property
    def is_open_ended(self) -> bool:
        """Whether a process may start to match when none does now."""
        by_cgroup = self.system_units or self.units or self.cgroups or self.follows_cgroups
        return bool(self.process_globs or by_cgroup)

    @property
    def follows_cgroups(self) -> bool:
        """Whether the agent must look at each new cgroup, since BPF cannot judge it alone."""
        return bool(self.cgroup_globs or self.containers)

    def wants_cgroup(self, cgroup: Cgroup) -> bool:
        """By container, pod or glob. It then wants the descendants too."""
        container = cgroup.container
        if self.containers and container and self.containers.accepts(container.name, container.id):
            return True
        return any(is_within_glob(cgroup.path, glob) for glob in self.cgroup_globs)

    @property
    def name_globs(self) -> tuple[Glob, ...]:
        """All that it tests the names of threads against."""
        return *self.thread_globs, *self.excluded_globs

    def lists_id(self, tid: int) -> bool:
        return any(thread.id == tid for thread in self.threads)

    def wants_thread(self, thread: Thread) -> bool:
        """For a thread of one of its processes."""
        if matches_thread(self.excluded_globs, thread):
            return False
        is_listed = self.lists_id(thread.tid) or matches_thread(self.thread_globs, thread)
        return is_listed or not self.is_narrowed

    def wants_names_from(self, tid: int, start: bytes) -> bool | None:
        """As `wants_thread`, if only the start of the name is known. None if that is too little."""
        excluded = {glob.matches_names_from(start) for glob in self.excluded_globs}
        listed = {glob.matches_names_from(start) for glob in self.thread_globs}
        listed.add(self.lists_id(tid) or not self.is_narrowed)
        if True in excluded or listed == {False}:
            return False
        return True if True in listed and None not in excluded else None


def find_process(pid: int) -> Task:
    status, stat = procfs.read_status(pid), procfs.read_stat(pid)
    if status is None or stat is None:
        raise TidprofError(f"there is no process {pid}. Find the right PID with 'ps' or 'pgrep'.")
    if status.pid != pid:
        raise TidprofError(
            f"{pid} is a thread of process {status.pid}. "
            f"Use -t {pid} for that thread, or -p {status.pid} for them all."
        )
    if stat.has_ended:
        raise TidprofError(f"process {pid} has already exited. Choose one that is running.")
    return Task(pid, stat.start_ticks)


def find_threads(tids: Iterable[int]) -> dict[Task, Task]:
    """Map each thread to its process."""
    found = {}
    for tid in tids:
        status = procfs.read_status(tid)
        stat = procfs.read_stat(status.pid, tid) if status else None
        if status is None or stat is None:
            raise TidprofError(
                f"there is no thread {tid}. List them with 'tidprof threads -p PID'."
            )
        found[Task(tid, stat.start_ticks)] = find_process(status.pid)
    return found
