"""Finds containers' names in what the kubelet and the runtimes keep on the node.

It asks no socket and no API server, since whoever may ask those may also start containers.
"""

import contextlib
import functools
import json
import os
import re
from typing import Any

from tidprof.process import procfs
from tidprof.process.files import Root
from tidprof.process.mounts import remote_mounts
from tidprof.profile.model import ContainerName
from tidprof.profile.text import printable

# The container that only holds a pod's namespaces. No glob matches it.
SANDBOX = ContainerName()

# The kubelet makes these links for every runtime: logSymlink in pkg/kubelet/kuberuntime/legacy.go.
_KUBELET_LINKS = b"/var/log/containers"
_KUBELET_LINK = re.compile(r"([^_]+)_([^_]+)_(.+)-([0-9a-f]{64})\.log")
# What CRI-O and cri-dockerd call a pod's container: its name, pod, namespace, uid and attempt.
_KUBERNETES_NAME = re.compile(r"k8s_([^_]+)_([^_]+)_([^_]+)_[^_]+_\d+")
_CONTAINERD_STATES = (b"/run/containerd", b"/run/k3s/containerd")
_CONTAINERD_TASKS = b"/io.containerd.runtime.v2.task"
_DOCKER_ROOTS = ("/var/lib/docker", "/var/snap/docker/common/var-lib-docker")
_MAX_FILE_SIZE = 4 << 20


def host_root() -> Root:
    """In a container that shares the host's PIDs, process 1 leads to the host's files."""
    try:
        return Root("/proc/1/root", remote_mounts(1))
    except OSError:
        return Root("/", remote_mounts(os.getpid()))


class ContainerNames:
    """One look at the node. Each source is read when it is first needed, and then kept."""

    def __init__(self, root: Root) -> None:
        self._root = root

    def of_id(self, container_id: str, maker: int) -> ContainerName | None:
        """`maker` is the user who made its cgroup. Only root's can be the system's container."""
        if maker:
            name = self._monitored.get((container_id, maker))
            return ContainerName(container=name) if name else None
        if found := self._kubelet_links.get(container_id):
            return found
        if name := self._monitored.get((container_id, 0)) or self._docker_name(container_id):
            return _from_runtimes_name(name)
        bundles = self._containerd_bundles.items()
        return next((self._in_bundle(path) for (_, i), path in bundles if i == container_id), None)

    def of_containerd_task(self, namespace: str, task: str) -> ContainerName | None:
        """For one from `ctr run`, whose id is any word, and whose cgroup's path is these two."""
        if (bundle := self._containerd_bundles.get((namespace, task))) is None:
            return None
        name = self._in_bundle(bundle)
        return ContainerName(container=printable(task)) if name is None else name

    @functools.cached_property
    def _kubelet_links(self) -> dict[str, ContainerName]:
        links = filter(None, map(_KUBELET_LINK.fullmatch, self._list(_KUBELET_LINKS)))
        return {link[4]: ContainerName(*map(printable, link.group(2, 1, 3))) for link in links}

    @functools.cached_property
    def _monitored(self) -> dict[tuple[str, int], str]:
        """By id and user. Podman and CRI-O start a conmon for each container, and name it so."""
        names = {}
        for pid in procfs.process_ids():
            if procfs.read_file(pid, "comm") != b"conmon\n":
                continue
            words = os.fsdecode(procfs.read_file(pid, "cmdline") or b"").split("\0")
            options = dict(zip(reversed(words[:-1]), reversed(words[1:]), strict=True))
            status = procfs.read_status(pid)
            # A process in a container may call itself what it likes.
            if status and not status.is_in_inner_namespace and {"-c", "-n"} <= options.keys():
                names[options["-c"], max(status.user_ids)] = printable(options["-n"])
        return names

    @functools.cached_property
    def _containerd_bundles(self) -> dict[tuple[str, str], bytes]:
        return {
            (namespace, task): b"/".join([tasks, os.fsencode(namespace), os.fsencode(task)])
            for tasks in (state + _CONTAINERD_TASKS for state in _CONTAINERD_STATES)
            for namespace in self._list(tasks)
            for task in self._list(tasks + b"/" + os.fsencode(namespace))
        }

    @functools.cached_property
    def _docker_roots(self) -> list[str]:
        chosen = _text_at(self._read_json(b"/etc/docker/daemon.json"), "data-root")
        return [*filter(None, [chosen]), *_DOCKER_ROOTS]

    def _docker_name(self, container_id: str) -> str:
        paths = (f"{root}/containers/{container_id}/config.v2.json" for root in self._docker_roots)
        names = (_text_at(self._read_json(os.fsencode(path)), "Name") for path in paths)
        return printable(next(filter(None, names), "").removeprefix("/"))

    def _in_bundle(self, bundle: bytes) -> ContainerName | None:
        """By the annotations of containerd's CRI plugin, or of nerdctl."""
        config = self._read_json(bundle + b"/config.json")

        def annotation(key: str) -> str:
            return printable(_text_at(config, "annotations", key))

        if annotation("io.kubernetes.cri.container-type") == "sandbox":
            return SANDBOX
        keys = ("sandbox-namespace", "sandbox-name", "container-name")
        name = ContainerName(*(annotation(f"io.kubernetes.cri.{key}") for key in keys))
        name = name if all(name) else ContainerName(container=annotation("nerdctl/name"))
        return name if name.container else None

    def _list(self, directory: bytes) -> list[str]:
        try:
            return self._root.names_in(directory)
        except OSError:
            return []

    def _read_json(self, path: bytes) -> Any:
        """None if it is missing or half written. A later look tries again."""
        with contextlib.suppress(OSError, ValueError, RecursionError):
            return json.loads(self._root.open(path).read(0, _MAX_FILE_SIZE))
        return None


def _from_runtimes_name(name: str) -> ContainerName:
    if (found := _KUBERNETES_NAME.fullmatch(name)) is None:
        return ContainerName(container=name)
    return SANDBOX if found[1] == "POD" else ContainerName(*found.group(3, 2, 1))


def _text_at(document: Any, *keys: str) -> str:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, str) else ""
