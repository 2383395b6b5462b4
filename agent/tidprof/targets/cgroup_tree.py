"""Walks the cgroup tree, to find containers and the cgroups that match a glob."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tidprof.process.files import Root
from tidprof.profile.model import ContainerName
from tidprof.targets import cgroups
from tidprof.targets.container_names import SANDBOX, ContainerNames, host_root

# With systemd's driver: cri-containerd-ID.scope, crio-, docker-, libpod- and nerdctl- likewise, or
# SLICE:cri-containerd:ID. Without: ID, crio-ID or libpod-ID. A conmon's is not its container's.
_OF_A_CONTAINER = re.compile(rb"(?:.*[-:])?(?<!conmon-)([0-9a-f]{64})(?:\.scope)?")
# A walk of so many takes a quarter of a second.
MAX_CGROUPS = 20_000
_LINKS_OF_A_LEAF = 2


class Container(NamedTuple):
    """One run of a container."""

    name: ContainerName
    # Its runtime's id, and the kernel's for its topmost cgroup.
    id: str
    cgroup_id: int


class Cgroup(NamedTuple):
    """One directory of the tree."""

    # From the root of the tree that is mounted, for which it is empty.
    path: bytes
    id: int
    parent_id: int
    # That which it is in, or is the top of.
    container: Container | None


class CgroupTree:
    """Lists the cgroups as they are at each call. A container keeps the name first found."""

    def __init__(self, top: bytes | None = None, root: Callable[[], Root] = host_root) -> None:
        self._top = cgroups.mount_point() if top is None else top
        self._root = root
        self._known: dict[int, Container] = {}

    def walk(self, enters_containers: bool = True) -> list[Cgroup]:
        """Each comes after its parent. Past MAX_CGROUPS, the deepest are left out."""
        names, known = ContainerNames(self._root()), self._known
        top = os.stat(self._top)
        found, statuses = [Cgroup(b"", top.st_ino, 0, None)], {top.st_ino: top}
        self._known = {}
        for parent in found:
            is_closed = parent.container is not None and not enters_containers
            is_leaf = statuses[parent.id].st_nlink == _LINKS_OF_A_LEAF
            if is_closed or is_leaf or parent.path.count(b"/") == cgroups.MAX_DEPTH:
                continue
            for path, status in self._children(parent.path):
                if len(found) == MAX_CGROUPS:
                    return found
                # What lies in a container is that one's, whatever it calls itself.
                container = parent.container or known.get(status.st_ino)
                # A runtime may give a cgroup to its container's user, so its maker is the parent's.
                maker = statuses[parent.id].st_uid
                container = container or _identify(path, status.st_ino, maker, names)
                if container:
                    self._known[container.cgroup_id] = container
                found.append(Cgroup(path, status.st_ino, parent.id, container))
                statuses[status.st_ino] = status
        return found

    def container_names(self) -> set[ContainerName]:
        found = self.walk(enters_containers=False)
        return {cgroup.container.name for cgroup in found if cgroup.container} - {SANDBOX}

    def processes_in(self, cgroup: Cgroup) -> list[int]:
        """Without those of its descendants, and those outside the agent's PID namespace."""
        try:
            text = Path(os.fsdecode(self._top + cgroup.path), "cgroup.procs").read_text()
        except OSError:
            return []
        return [pid for pid in map(int, text.split()) if pid]

    def _children(self, path: bytes) -> Iterator[tuple[bytes, os.stat_result]]:
        with contextlib.suppress(OSError), os.scandir(self._top + path) as entries:
            for entry in filter(os.DirEntry.is_dir, entries):
                with contextlib.suppress(OSError):  # it has just been removed
                    yield path + b"/" + entry.name, entry.stat()


def looks_like_a_container(path: bytes) -> bool:
    return bool(_OF_A_CONTAINER.fullmatch(os.path.basename(path)))


def _identify(path: bytes, cgroup_id: int, maker: int, names: ContainerNames) -> Container | None:
    *above, last = map(os.fsdecode, path.split(b"/")[1:])
    if found := _OF_A_CONTAINER.fullmatch(os.fsencode(last)):
        container_id = found[1].decode()
        name = names.of_id(container_id, maker)
    else:
        container_id = ""
        name = names.of_containerd_task(above[0], last) if len(above) == 1 else None
    return None if name is None else Container(name, container_id, cgroup_id)
