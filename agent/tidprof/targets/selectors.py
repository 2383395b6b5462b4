"""A target as the user spells it, on the command line or in the config file."""

from dataclasses import dataclass

from tidprof.errors import UsageError
from tidprof.targets import cgroups, systemd
from tidprof.targets.container_choice import (
    ContainerChoice,
    checked_container_glob,
    checked_pod_glob,
)
from tidprof.targets.globs import compile_globs
from tidprof.targets.target import Target, find_process, find_threads


@dataclass(frozen=True, slots=True)
class Selectors:
    """The options or config keys that choose processes and threads, as they were given.

    The fields are named after the options.
    """

    pid: tuple[int, ...] = ()
    tid: tuple[int, ...] = ()
    process: tuple[str, ...] = ()
    unit: tuple[str, ...] = ()
    cgroup: tuple[str, ...] = ()
    container: tuple[str, ...] = ()
    pod: tuple[str, ...] = ()
    children: bool = False
    thread: tuple[str, ...] = ()
    exclude_thread: tuple[str, ...] = ()

    @property
    def chooses_processes(self) -> bool:
        return bool(self.pid or self.tid or self._chooses_by_name)

    @property
    def chooses_containers(self) -> bool:
        return bool(self.container or self.pod)

    @property
    def _chooses_by_name(self) -> bool:
        return bool(self.process or self.unit or self.cgroup or self.chooses_containers)

    def resolve(self, name: str = "default", earlier: Target | None = None) -> Target:
        """Raises TidprofError if a process or thread does not exist.

        An id that `earlier` has too keeps its meaning, even if it has been reused since.
        """
        earlier = earlier or Target()
        known = {task.id: task for task in earlier.processes}
        processes = {known.get(pid) or find_process(pid) for pid in self.pid}
        kept = {task.id: task for task in earlier.threads if task.id in self.tid}
        found = find_threads(tid for tid in self.tid if tid not in kept)
        by_name = self._chooses_by_name
        for thread, process in found.items():
            if self.pid and process not in processes and not (self.children or by_name):
                raise UsageError(
                    f"thread {thread.id} belongs to process {process.id}, which -p does not name. "
                    "Leave -p out, or add that process."
                )
        if not self.pid and not by_name:
            processes = {*found.values(), *(earlier.processes if kept else ())}
        units = list(map(cgroups.unit_directory, self.unit))
        system_units = systemd.units_of_the_system(units)
        paths = list(map(cgroups.path_in_tree, self.cgroup))
        return Target(
            name=name,
            processes=tuple(sorted(processes)),
            process_globs=compile_globs(self.process),
            system_units=tuple(unit for unit in units if unit in system_units),
            units=tuple(unit for unit in units if unit not in system_units),
            cgroups=tuple(path for path in paths if not cgroups.is_glob(path)),
            cgroup_globs=tuple(filter(cgroups.is_glob, paths)),
            containers=ContainerChoice(
                pod=tuple(map(checked_pod_glob, self.pod)),
                container=tuple(map(checked_container_glob, self.container)),
            ),
            children=self.children,
            threads=tuple(sorted([*kept.values(), *found])),
            thread_globs=compile_globs(self.thread),
            excluded_globs=compile_globs(self.exclude_thread),
        )
