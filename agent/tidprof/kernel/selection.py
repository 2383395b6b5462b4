"""Writes the targets into the maps that BPF tests threads against."""

import os
import struct
from collections import defaultdict
from collections.abc import Sequence
from ctypes import c_uint32, c_uint64
from pathlib import Path

from tidprof.errors import TidprofError
from tidprof.kernel import abi
from tidprof.kernel.maps import Map
from tidprof.targets import census
from tidprof.targets.globs import Glob
from tidprof.targets.target import Target, Task

# These three mirror bpf/select_cgroup.h.
_CGROUP_NAME = struct.Struct("12Q")
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15
_WORD = (1 << 64) - 1


class Selection:
    def __init__(self, descriptors: dict[str, int], config: abi.Config, exec_count: int) -> None:
        self._config = config
        self._agent_exec_count = exec_count
        self._settings = Map(descriptors["settings"], c_uint32, abi.Config)
        self._patterns = Map(descriptors["patterns"], c_uint32, abi.Pattern)
        self._cgroups = Map(descriptors["chosen_cgroups"], c_uint64, c_uint64)
        self._processes = Map(descriptors["chosen_processes"], c_uint32, abi.Choice)
        self._threads = Map(descriptors["chosen_threads"], c_uint32, abi.Choice)

    def choose(self, targets: Sequence[Target]) -> None:
        """Each target gets the bit of its position. The fork hook must be attached by now."""
        config = self._config
        bits = [(1 << position, target) for position, target in enumerate(targets)]
        self._write_patterns(bits)
        self._write_cgroups(bits)
        for bit, target in bits:
            for thread in target.threads:
                self._add(self._threads, thread, bit)
            for process in target.processes:
                self._add(self._processes, process, bit, target.launched)
        config.descendant_targets = sum(bit for bit, target in bits if target.children)
        config.narrowed_targets = sum(bit for bit, target in bits if target.is_narrowed)
        config.selects_thread_ids = any(target.threads for target in targets)
        config.generation += 1
        self._settings.put(c_uint32(0), config)
        for bit, target in bits:
            if target.children and not target.launched:
                self._add_descendants(target, bit)

    def chosen_processes(self) -> list[Task]:
        """Those chosen by id, and the descendants that they have had."""
        return [Task(pid.value, choice.start_ticks) for pid, choice in self._processes.items()]

    def _add_descendants(self, target: Target, bit: int) -> None:
        # BPF follows forks of those it knows. A second look finds what the others forked meanwhile.
        for _ in range(2):
            for process in census.chosen_processes(target):
                self._add(self._processes, process, bit)

    def _add(
        self, choices: Map[c_uint32, abi.Choice], task: Task, bit: int, launched: bool = False
    ) -> None:
        choice = choices.get(c_uint32(task.id))
        if choice is None or choice.start_ticks != task.start_ticks:
            choice = abi.Choice(0, task.start_ticks, self._agent_exec_count + 1 if launched else 0)
        choice.targets |= bit
        if not choices.put(c_uint32(task.id), choice):
            raise TidprofError("too many processes or threads are chosen by id. Choose by name.")

    def _write_patterns(self, bits: list[tuple[int, Target]]) -> None:
        verdicts: defaultdict[Glob, abi.Verdict] = defaultdict(abi.Verdict)
        for bit, target in bits:
            for glob in target.process_globs:
                verdicts[glob].process_targets |= bit
            for glob in target.thread_globs:
                verdicts[glob].thread_targets |= bit
            for glob in target.excluded_globs:
                verdicts[glob].excluding_targets |= bit
        if len(verdicts) > abi.MAX_PATTERNS:
            raise TidprofError(
                f"there are {len(verdicts)} name patterns, and the limit is {abi.MAX_PATTERNS}. "
                "Combine some with * or ?."
            )
        for index, (glob, verdict) in enumerate(verdicts.items()):
            pattern = abi.Pattern(verdict, glob.stay, glob.accept, 0, glob.enter)
            self._patterns.put(c_uint32(index), pattern)
        self._config.pattern_count = len(verdicts)
        self._config.selects_process_names = any(target.process_globs for _, target in bits)

    def _write_cgroups(self, bits: list[tuple[int, Target]]) -> None:
        hashes: defaultdict[int, int] = defaultdict(int)
        for bit, target in bits:
            for value in (*map(_name_hash, target.units), *map(_path_hash, target.cgroups)):
                hashes[value] |= bit
        for value, mask in hashes.items():
            if not self._cgroups.put(c_uint64(value), c_uint64(mask)):
                raise TidprofError("too many units and cgroups are chosen. Choose their slice.")
        self._config.selects_cgroups = bool(hashes)
        if hashes:
            self._config.cgroup_root = _cgroup_root_id()


def _mix(value: int, word: int) -> int:
    value = (value ^ word) * _HASH_MULTIPLIER & _WORD
    return value ^ value >> 32


def _name_hash(name: bytes) -> int:
    value = 0
    for word in _CGROUP_NAME.unpack(name[: _CGROUP_NAME.size - 1].ljust(_CGROUP_NAME.size, b"\0")):
        value = _mix(value, word)
    return value


def _path_hash(path: bytes) -> int:
    names = filter(None, path.split(b"/"))
    return sum(_mix(_name_hash(name), depth) for depth, name in enumerate(names, 1)) & _WORD


def _cgroup_root_id() -> int:
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        fields = line.split()
        if b" - cgroup2 " in line and fields[3] == b"/":
            return os.stat(fields[4]).st_ino
    raise TidprofError(
        "units and cgroups need the cgroup v2 tree, which is not mounted. "
        "Mount it, or choose processes by name."
    )
