"""Who matches a target right now, according to /proc. Sampling asks BPF, not this."""

from collections import defaultdict
from typing import NamedTuple

from tidprof.process import procfs
from tidprof.targets.target import Target, Task


class ThreadEntry(NamedTuple):
    pid: int
    tid: int
    process_name: bytes
    stat: procfs.Stat
    is_chosen: bool


def chosen_processes(target: Target) -> dict[Task, procfs.Stat]:
    running = _running(target)
    chosen = [task for task, stat in running.items() if _is_chosen(target, task, stat)]
    if target.children:
        chosen += _descendants(chosen, running)
    return {task: running[task] for task in chosen}


def descendants(target: Target) -> list[Task]:
    """Of the processes that match by themselves."""
    running = _running(target)
    return _descendants([t for t, stat in running.items() if _is_chosen(target, t, stat)], running)


def list_threads(target: Target) -> list[ThreadEntry]:
    """All threads of the chosen processes."""
    return [
        ThreadEntry(
            process.id,
            tid,
            process_stat.name,
            stat,
            target.wants_thread(Task(tid, stat.start_ticks), stat.name),
        )
        for process, process_stat in chosen_processes(target).items()
        for tid in procfs.thread_ids(process.id)
        if (stat := procfs.read_stat(process.id, tid))
    ]


def _running(target: Target) -> dict[Task, procfs.Stat]:
    needs_all = target.children or target.is_open_ended
    pids = procfs.process_ids() if needs_all else [task.id for task in target.processes]
    return {
        Task(pid, stat.start_ticks): stat
        for pid in pids
        if (stat := procfs.read_stat(pid)) and not stat.has_ended
    }


def _descendants(ancestors: list[Task], running: dict[Task, procfs.Stat]) -> list[Task]:
    children = defaultdict(list)
    for task, stat in running.items():
        children[stat.parent].append(task)
    family = list(ancestors)
    for task in family:
        family += children.pop(task.id, ())
    return family[len(ancestors) :]


def _is_chosen(target: Target, task: Task, stat: procfs.Stat) -> bool:
    if task in target.processes or any(glob.matches(stat.name) for glob in target.process_globs):
        return True
    if not target.units and not target.cgroups:
        return False
    lines = (procfs.read_file(task.id, "cgroup") or b"").split(b"\n")
    path = next((line[3:] for line in lines if line.startswith(b"0::")), b"") + b"/"
    return any(b"/%s/" % unit in path for unit in target.units) or any(
        path.startswith(cgroup.rstrip(b"/") + b"/") for cgroup in target.cgroups
    )
