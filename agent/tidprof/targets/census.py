"""Who matches a target right now, according to /proc. Sampling asks BPF, not this."""

import dataclasses
import os
from collections import defaultdict

from tidprof.process import procfs
from tidprof.profile.model import ContainerName, Thread
from tidprof.profile.text import printable
from tidprof.targets import cgroups
from tidprof.targets.cgroup_tree import CgroupTree
from tidprof.targets.matching import matches_process
from tidprof.targets.target import Target, Task


def chosen_processes(target: Target) -> dict[Task, procfs.Stat]:
    running = _running(target)
    chosen = _chosen_among(running, target)
    if target.children:
        chosen += _descendants(chosen, running)
    return {task: running[task] for task in chosen}


def descendants(target: Target) -> list[Task]:
    """Of the processes that match by themselves."""
    running = _running(target)
    return _descendants(_chosen_among(running, target), running)


def count_busier_children(target: Target) -> int:
    """The descendants that are left out, if they have used more CPU than the chosen processes."""
    if target.children or target.threads:
        return 0
    running = _running(dataclasses.replace(target, children=True))
    chosen = _chosen_among(running, target)
    others = set(_descendants(chosen, running)) - set(chosen)
    others = {task for task in others if task.id != os.getpid()}
    ticks = [sum(running[task].cpu_ticks for task in tasks) for tasks in (chosen, others)]
    return len(others) if ticks[1] > ticks[0] else 0


def in_followed_cgroups(target: Target) -> dict[int, ContainerName]:
    """By PID, those that it chooses by container, pod or glob. Only the first two give a name."""
    if not target.follows_cgroups:
        return {}
    tree = CgroupTree()
    return {
        pid: cgroup.container.name if cgroup.container and target.containers else ContainerName()
        for cgroup in filter(target.wants_cgroup, tree.walk())
        for pid in tree.processes_in(cgroup)
    }


def _chosen_among(running: dict[Task, procfs.Stat], target: Target) -> list[Task]:
    followed = in_followed_cgroups(target)
    return [t for t, stat in running.items() if t.id in followed or _is_chosen(target, t, stat)]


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
    if task in target.processes:
        return True
    if target.process_globs:
        executable = printable(procfs.executable_name(task.id))
        leader = Thread(task.id, task.id, printable(stat.name), "", executable=executable)
        if matches_process(target.process_globs, leader):
            return True
    if not (target.units or target.system_units or target.cgroups):
        return False
    place = cgroups.place_of(task.id)
    return (
        any(unit in place.names for unit in target.units)
        or any(unit in place.system_units for unit in target.system_units)
        or any(map(place.is_within, target.cgroups))
    )
