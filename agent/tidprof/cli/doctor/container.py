"""What a container that tidprof runs in keeps from it, and which containers it can see."""

import os
from collections.abc import Iterator

from tidprof.cli.doctor.check import Check, Grade
from tidprof.errors import TidprofError
from tidprof.kernel.loading.requirements import Capability, has_capability
from tidprof.targets import cgroups
from tidprof.targets.cgroup_tree import CgroupTree, looks_like_a_container
from tidprof.targets.container_choice import listed

# PROC_PID_INIT_INO, in the kernel's include/linux/proc_ns.h.
_INITIAL_PID_NAMESPACE = 0xEFFFFFFC
_CGROUP_FIX = (
    "Give the container the host's cgroup namespace (--cgroupns=host), or mount the host's "
    "/sys/fs/cgroup in it."
)


def check_containers() -> Iterator[Check]:
    checks = [_check_pid_namespace(), _check_cgroups()]
    yield from checks
    if all(check.grade is Grade.OK for check in checks):
        yield _check_names()


def _check_pid_namespace() -> Check:
    link = "/proc/self/ns/pid"
    if not os.path.exists(link) or os.stat(link).st_ino == _INITIAL_PID_NAMESPACE:
        return Check(Grade.OK, "PIDs", "this is the host's PID namespace")
    return Check(
        Grade.WARNING,
        "PIDs",
        "this is not the host's PID namespace, so only the processes in it can be profiled. "
        "Start the container with --pid=host, or the pod with hostPID: true.",
    )


def _check_cgroups() -> Check:
    try:
        top = cgroups.mount_point()
    except TidprofError as error:
        return Check(Grade.WARNING, "cgroups", f"{error} In a container: {_CGROUP_FIX}")
    # Every cgroup has this file but the host's root.
    if os.path.exists(top + b"/cgroup.type"):
        text = "only this container's can be seen, so no other container or pod can be chosen."
        return Check(Grade.WARNING, "cgroups", f"{text} {_CGROUP_FIX}")
    return Check(Grade.OK, "cgroups", "the host's whole tree can be seen")


def _check_names() -> Check:
    tree = CgroupTree()
    if names := listed(tree.container_names()):
        return Check(Grade.OK, "containers", names)
    if not any(looks_like_a_container(cgroup.path) for cgroup in tree.walk()):
        return Check(Grade.OK, "containers", "none is running")
    if os.path.exists("/proc/1/root/."):
        cause = "Their runtime keeps its files in an unknown place. Choose them with --cgroup."
    elif has_capability(Capability.SYS_PTRACE):
        cause = "/proc/1/root is forbidden. Lift this container's AppArmor or SELinux confinement."
    else:
        cause = "They are in the host's files. Use sudo, or add CAP_SYS_PTRACE."
    return Check(Grade.WARNING, "containers", f"some are running, with no names to read. {cause}")
