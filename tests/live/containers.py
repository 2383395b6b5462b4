"""Stands in for Podman and CRI-O, by making what they make: a cgroup, and a conmon that names it.

The guests run the real engines.
"""

import contextlib
import secrets

from tests.live.running import Running
from tests.live.service.workers import Worker, remove_cgroup
from tests.live.workloads import build


def name_in_cri_o(namespace, pod, container):
    return f"k8s_{container}_{pod}_{namespace}_{secrets.token_hex(4)}_0"


def conmon(container_id, name, prefix=()):
    program = build("pause.c")
    with contextlib.suppress(FileExistsError):
        program.with_name("conmon").hardlink_to(program)
    options = "-c", container_id, "-u", container_id, "-n", name
    return Running(*prefix, program.with_name("conmon"), *options)


@contextlib.contextmanager
def container_cgroup(root, name):
    """In the order of the real ones: the monitor comes first."""
    container_id = secrets.token_hex(32)
    cgroup = root / f"libpod-{container_id}.scope"
    with conmon(container_id, name):
        cgroup.mkdir()
        yield cgroup
        remove_cgroup(cgroup)


@contextlib.contextmanager
def container(root, name, process="phases"):
    with container_cgroup(root, name) as cgroup, Worker(process, cgroup) as worker:
        yield worker
