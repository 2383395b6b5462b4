"""Writes the targets into the maps that BPF tests threads against."""

import contextlib
import dataclasses
import functools
import itertools
import os
import struct
from collections import defaultdict
from collections.abc import Collection, Sequence
from ctypes import c_uint32, c_uint64

from tidprof.errors import TidprofError
from tidprof.kernel import abi
from tidprof.kernel.hashing import WORD_MASK, mix
from tidprof.kernel.maps import Map
from tidprof.kernel.name_patterns import NamePatterns
from tidprof.kernel.thinning import ByKind
from tidprof.process import procfs
from tidprof.targets import census, cgroups
from tidprof.targets.globs import Glob
from tidprof.targets.target import Target, Task

# These mirror bpf/select_cgroup.h.
_CGROUP_NAME = struct.Struct("12Q")
_SYSTEM_UNIT = WORD_MASK
# The size of the map chosen_cgroups.
_MAX_CGROUPS = 1024


def check_limits(targets: Collection[Target]) -> None:
    globs: set[Glob] = set()
    places: set[bytes] = set()
    for target in targets:
        globs.update(target.process_globs, target.thread_globs, target.excluded_globs)
        places.update(target.system_units, target.units, target.cgroups)
    if len(globs) > abi.MAX_PATTERNS:
        raise TidprofError(
            f"there are {len(globs)} name patterns, and the limit is {abi.MAX_PATTERNS}. "
            "Combine some with * or ?."
        )
    if len(places) > _MAX_CGROUPS:
        raise TidprofError(
            f"there are {len(places)} units and cgroups, and the limit is {_MAX_CGROUPS}. "
            "Choose their slice."
        )
    if places or any(target.follows_cgroups for target in targets):
        cgroups.mount_point()


class Selection:
    """Tells BPF which processes and threads to sample."""

    def __init__(self, descriptors: dict[str, int], config: abi.Config, exec_count: int) -> None:
        self._config = config
        self._agent_exec_count = exec_count
        self._settings = Map(descriptors["settings"], c_uint32, abi.Config)
        self._patterns = NamePatterns(descriptors)
        self._cgroups = Map(descriptors["chosen_cgroups"], c_uint64, c_uint64)
        self._processes = Map(descriptors["chosen_processes"], c_uint32, abi.Choice)
        self._threads = Map(descriptors["chosen_threads"], c_uint32, abi.Choice)
        self._targets: Sequence[Target | None] = ()

    def choose(self, targets: Sequence[Target | None]) -> int:
        """Each target gets the bit of its position. The fork hook must be attached by now.

        A target that keeps its position is matched exactly throughout, and keeps its descendants.
        Returns the other bits, which mean nothing in what BPF has sent during the call.
        """
        check_limits(list(filter(None, targets)))
        config = self._config
        pairs = enumerate(itertools.zip_longest(self._targets, targets))
        changed = sum(1 << position for position, (old, new) in pairs if old != new)
        if any(self._targets):
            self._withdraw(changed)
        self._targets = tuple(targets)
        bits = [(1 << position, target) for position, target in enumerate(targets) if target]
        newcomers = [(bit, target) for bit, target in bits if bit & changed]
        config.following_targets = sum(bit for bit, target in bits if target.follows_cgroups)
        self._patterns.write(bits)
        self._write_cgroups(bits)
        for bit, target in newcomers:
            for thread in target.threads:
                self._add(self._threads, thread, bit)
            for process in target.processes:
                self._add(self._processes, process, bit, target.launched)
        config.descendant_targets = sum(bit for bit, target in bits if target.children)
        config.narrowed_targets = sum(bit for bit, target in bits if target.is_narrowed)
        config.thread_glob_targets = sum(bit for bit, target in bits if target.thread_globs)
        config.name_testing_targets = sum(bit for bit, target in bits if target.name_globs)
        config.selects_process_names = any(target.process_globs for _, target in bits)
        config.wait_targets = sum(bit for bit, target in bits if target.wants_waits)
        config.off_cpu_only_targets = sum(bit for bit, target in bits if target.mode == "off-cpu")
        config.selects_thread_ids = any(target.threads for _, target in bits)
        config.has_several_targets = len(bits) > 1
        config.generation += 1
        self._settings.put(c_uint32(0), config)
        if any(target.process_globs for _, target in newcomers):
            self._judge_executables()
        for bit, target in newcomers:
            if target.children and not target.launched:
                self._add_descendants(target, bit)
        return changed

    def judge_cgroups_again(self) -> None:
        """BPF remembers its verdict on each, which a change of the followed ones outdates."""
        self._config.generation += 1
        self._settings.put(c_uint32(0), self._config)

    def leave_stacks_to_sweeps(self) -> None:
        """From the next `choose` on, the scheduler's hooks only time waits."""
        self._config.leaves_stacks_to_sweeps = True

    def keep_one_in(self, counts: ByKind) -> None:
        """From now on BPF sends each record with this chance, and weighs it to make up for that."""
        self._config.keeps_one_in = counts
        self._settings.put(c_uint32(0), self._config)

    def chosen_processes(self) -> list[Task]:
        """Those chosen by id, and the descendants that they have had."""
        choices = self._processes.items()
        return [Task(pid.value, choice.start_ticks) for pid, choice in choices if choice.targets]

    @property
    def follows_children(self) -> bool:
        return bool(self._config.descendant_targets)

    def add_missed_children(self) -> None:
        """For when the fork hook was skipped. /proc tells of those that still have their parent."""
        choices = list(self._processes.items())
        for position, target in enumerate(self._targets):
            if target and target.children:
                bit = 1 << position
                known = (Task(pid.value, c.start_ticks) for pid, c in choices if c.targets & bit)
                with contextlib.suppress(TidprofError):  # the map is full, which BPF counts
                    self._add_descendants(dataclasses.replace(target, processes=(*known,)), bit)

    def _withdraw(self, bits: int) -> None:
        # First, so that no fork passes these bits on behind the walk below.
        self._config.descendant_targets &= ~bits
        self._settings.put(c_uint32(0), self._config)
        for choices in (self._processes, self._threads):
            for task_id, choice in list(choices.items()):
                if _bits_in(choice) & bits:
                    choice.targets &= ~bits
                    choice.executable_targets &= ~bits
                    choice.misled_targets &= ~bits
                    if _bits_in(choice):
                        choices.put(task_id, choice)
                    else:
                        choices.delete(task_id)

    def _add_descendants(self, target: Target, bit: int) -> None:
        # BPF follows forks of those it knows. A second look finds what the others forked meanwhile.
        for _ in range(2):
            for process in census.descendants(target):
                self._add(self._processes, process, bit)

    def _judge_executables(self) -> None:
        """BPF does so at each exec, and passes it on at each fork, from now on."""
        judge, judged = functools.cache(self._patterns.judge_executable), set[int]()
        # A second look finds what the others forked meanwhile.
        for _ in range(2):
            for pid in set(procfs.process_ids()) - judged:
                judged.add(pid)
                matching, misled = judge(procfs.executable_name(pid))
                if (matching or misled) and (stat := procfs.read_stat(pid)):
                    choice = _choice_of(self._processes, Task(pid, stat.start_ticks))
                    if choice is not None:
                        choice.executable_targets, choice.misled_targets = matching, misled
                        self._processes.put(c_uint32(pid), choice)

    def _add(
        self, choices: Map[c_uint32, abi.Choice], task: Task, bit: int, launched: bool = False
    ) -> None:
        if (choice := _choice_of(choices, task)) is None:
            return
        choice.targets |= bit
        if launched:
            choice.launcher_exec_count = self._agent_exec_count + 1
        if not choices.put(c_uint32(task.id), choice):
            raise TidprofError("too many processes or threads are chosen by id. Choose by name.")

    def _write_cgroups(self, bits: list[tuple[int, Target]]) -> None:
        hashes: defaultdict[int, int] = defaultdict(int)
        for bit, target in bits:
            for value in (
                *(mix(_name_hash(unit), _SYSTEM_UNIT) for unit in target.system_units),
                *map(_name_hash, target.units),
                *map(_path_hash, target.cgroups),
            ):
                hashes[value] |= bit
        for key, _ in list(self._cgroups.items()):
            if key.value not in hashes:
                self._cgroups.delete(key)
        for value, mask in hashes.items():
            self._cgroups.put(c_uint64(value), c_uint64(mask))
        self._config.selects_cgroups = bool(hashes or self._config.following_targets)
        if hashes:
            self._config.cgroup_root = os.stat(cgroups.mount_point()).st_ino


def _choice_of(choices: Map[c_uint32, abi.Choice], task: Task) -> abi.Choice | None:
    """Its entry, or a new one. None if the task has ended, and its id belongs to a later one."""
    choice = choices.get(c_uint32(task.id))
    if choice is None or choice.start_ticks < task.start_ticks:
        return abi.Choice(start_ticks=task.start_ticks)
    return choice if choice.start_ticks == task.start_ticks else None


def _bits_in(choice: abi.Choice) -> int:
    return int(choice.targets | choice.executable_targets | choice.misled_targets)


def _name_hash(name: bytes) -> int:
    padded = name[: _CGROUP_NAME.size - 1].ljust(_CGROUP_NAME.size, b"\0")
    return mix(0, *_CGROUP_NAME.unpack(padded))


def _path_hash(path: bytes) -> int:
    names = filter(None, path.split(b"/"))
    return sum(mix(_name_hash(name), depth) for depth, name in enumerate(names, 1)) & WORD_MASK
