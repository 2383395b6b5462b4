"""Facts from /proc. A process may vanish at any moment, which gives None or nothing."""

import os
from typing import NamedTuple

from tidprof.profile.stolen_time import HostTime

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class Stat(NamedTuple):
    """What /proc/PID/stat says of a process or thread."""

    name: bytes
    state: str
    parent: int
    cpu_ticks: int
    threads: int
    # Since boot. With the id, this tells a task from a later one that reuses the id.
    start_ticks: int
    stack_start: int

    @property
    def has_ended(self) -> bool:
        # A leader that exits before its threads is a zombie while they run on.
        return self.state in "ZX" and self.threads <= 1


class Status(NamedTuple):
    """What /proc/PID/status says of its ids."""

    pid: int
    # The process's id in its own PID namespace.
    own_pid: int
    user_ids: frozenset[int]
    is_in_inner_namespace: bool


def read_file(pid: int, name: str) -> bytes | None:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return None


def read_stat(pid: int, tid: int | None = None) -> Stat | None:
    text = read_file(pid, "stat" if tid is None else f"task/{tid}/stat")
    if not text:
        return None
    head, _, tail = text.rpartition(b") ")
    fields = tail.split()
    return Stat(
        name=head.partition(b"(")[2],
        state=fields[0].decode(),
        parent=int(fields[1]),
        cpu_ticks=int(fields[11]) + int(fields[12]),
        threads=int(fields[17]),
        start_ticks=int(fields[19]),
        stack_start=int(fields[25]),
    )


def read_status(task_id: int) -> Status | None:
    """Describe the process that a process id or a thread id belongs to."""
    text = read_file(task_id, "status")
    if not text:
        return None
    fields = {key: rest.split() for key, _, rest in (x.partition(b":") for x in text.split(b"\n"))}
    pid = int(fields[b"Tgid"][0])
    pids = fields.get(b"NStgid", fields[b"Tgid"])
    return Status(pid, int(pids[-1]), frozenset(map(int, fields[b"Uid"])), len(pids) > 1)


def read_own_tid(pid: int, tid: int) -> int | None:
    """A thread's id in its own PID namespace, which is the one that its runtime knows."""
    text = read_file(pid, f"task/{tid}/status") or b""
    ids = text.partition(b"\nNSpid:")[2].partition(b"\n")[0].split()
    return int(ids[-1]) if ids else None


def read_thread_name(pid: int, tid: int) -> bytes | None:
    text = read_file(pid, f"task/{tid}/comm")
    return text[:-1] if text else None


def executable_name(pid: int) -> bytes:
    """Without its directory. Empty for a kernel thread, or without the right to look."""
    try:
        path = os.readlink(b"/proc/%d/exe" % pid)
    except OSError:
        return b""
    return os.path.basename(path.removesuffix(b" (deleted)"))


def living_thread(pid: int) -> int:
    """An id under which /proc shows the process's memory: the leader may have exited."""
    stat = read_stat(pid)
    if stat is not None and stat.state == "Z":
        return next((tid for tid in thread_ids(pid) if tid != pid), pid)
    return pid


def read_host_time() -> HostTime:
    try:
        with open("/proc/stat", "rb") as file:
            user, nice, system, _, _, irq, softirq, steal = map(int, file.readline().split()[1:9])
    except OSError:
        return HostTime(0, 0)  # /proc is mounted with subset=pid
    tick_ns = 10**9 // TICKS_PER_SECOND
    return HostTime((user + nice + system + irq + softirq) * tick_ns, steal * tick_ns)


def process_ids() -> list[int]:
    return _numbered_entries("/proc")


def thread_ids(pid: int) -> list[int]:
    return _numbered_entries(f"/proc/{pid}/task")


def _numbered_entries(directory: str) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(directory) if name.isdigit())
    except OSError:
        return []
