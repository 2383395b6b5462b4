"""How units and cgroups are named in the cgroup v2 tree."""

import fnmatch
import itertools
import re
from pathlib import Path
from typing import NamedTuple

from tidprof.errors import TidprofError, UsageError
from tidprof.process import procfs
from tidprof.profile.text import printable

# These two mirror bpf/select_cgroup.h.
MAX_DEPTH = 16
NAME_BYTES = 95

_TYPES_WITH_PROCESSES = ("service", "scope", "slice", "socket", "mount", "swap")
_TYPES_WITHOUT = ("target", "timer", "path", "device", "automount")
# systemd puts "_" before a directory's name where it could clash with one of the kernel's files.
_CLASHING = re.compile(
    r"[_.].*|cgroup\..*|(cpu|cpuacct|cpuset|io|blkio|memory|devices|pids)\.[a-z]+"
)


class Place(NamedTuple):
    """A process's cgroup, as the names on its path."""

    names: list[bytes]
    # It is outside the agent's cgroup namespace, so the first names may be hidden.
    is_outside: bool

    @property
    def system_units(self) -> list[bytes]:
        """Only slices lie above these. What is below another unit is a user's or a container's."""
        slices = list(itertools.takewhile(lambda name: name.endswith(b".slice"), self.names))
        return self.names[: len(slices) + 1]

    def is_within(self, path: bytes) -> bool:
        wanted = list(filter(None, path.split(b"/")))
        tails = [wanted[at:] for at in range(len(wanted))] if self.is_outside else [wanted]
        return any(self.names[: len(tail)] == tail for tail in tails)


def place_of(pid: int) -> Place:
    lines = (procfs.read_file(pid, "cgroup") or b"").split(b"\n")
    names = next((line[3:] for line in lines if line.startswith(b"0::")), b"").split(b"/")
    return Place([name for name in names if name not in (b"", b"..")], b".." in names)


def mount_point() -> bytes:
    """Of the root of the agent's cgroup namespace, or of a cgroup above it."""
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    mounts = (line.split()[3:5] for line in lines if b" - cgroup2 " in line)
    # A pod may have both its own tree and the host's, whose root shows as "/../..".
    if whole := [(root.count(b".."), place) for root, place in mounts if not root.strip(b"/.")]:
        return max(whole, key=lambda mount: mount[0])[1]
    raise TidprofError(
        "units, cgroups and containers need the cgroup v2 tree, which is not mounted. "
        "Mount it, or choose processes by name."
    )


def unit_directory(unit: str) -> bytes:
    """The name of a unit's cgroup. As with systemctl, ".service" is implied."""
    shown = printable(unit)
    stem, dot, kind = unit.rpartition(".")
    if not dot or kind not in (*_TYPES_WITH_PROCESSES, *_TYPES_WITHOUT):
        stem, kind = unit, "service"
    if kind in _TYPES_WITHOUT:
        raise UsageError(f"'{shown}' is a kind of unit that has no processes. Name its service.")
    if stem.endswith("@") or "*" in stem or "?" in stem:
        raise UsageError(
            f"'{shown}' is a pattern, and a unit is chosen by its whole name. "
            "Name each instance, or the slice that holds them ('systemctl status' shows it)."
        )
    if not re.fullmatch(r"[\w:.\\@-]+", stem, re.ASCII):
        raise UsageError(
            f"'{shown}' is not a unit's name. 'systemctl list-units' shows them; "
            "a path is chosen as a cgroup."
        )
    if (stem, kind) == ("-", "slice"):
        raise UsageError("the root slice has no directory of its own. Choose the cgroup '/'.")
    name = f"{stem}.{kind}"
    return _checked_name((f"_{name}" if _CLASHING.fullmatch(name) else name).encode())


def path_in_tree(path: str) -> bytes:
    """The path as /proc/PID/cgroup spells it. The user may have included the mount point."""
    raw = path.encode(errors="surrogateescape").removeprefix(b"0::")
    names = [name for name in raw.split(b"/") if name]
    if not path or b".." in names or b"." in names:
        raise UsageError(
            f"'{printable(path)}' is not a cgroup's path. Give it as /proc/PID/cgroup shows it, "
            "like /system.slice/cron.service; its descendants are included."
        )
    mount = mount_point().split(b"/")[1:]
    if names[: len(mount)] == mount:
        del names[: len(mount)]
    if len(names) > MAX_DEPTH:
        raise UsageError(
            f"'{printable(path)}' is over {MAX_DEPTH} levels deep. Choose its processes by name."
        )
    return b"/" + b"/".join(names if is_glob(raw) else map(_checked_name, names))


def is_glob(path: bytes) -> bool:
    return b"*" in path or b"?" in path


def is_within_glob(path: bytes, glob: bytes) -> bool:
    """As in a shell, * and ? stay within one name, and ** stands for any number of names."""
    names = path.split(b"/")[1:]
    # How many of the names the glob's parts so far can stand for.
    counts = {0}
    for part in glob.replace(b"[", b"[[]").split(b"/")[1:]:
        if part == b"**":
            counts = set(range(min(counts, default=len(names) + 1), len(names) + 1))
        else:
            counts = {n + 1 for n in counts if names[n:] and fnmatch.fnmatchcase(names[n], part)}
    return bool(counts)


def _checked_name(name: bytes) -> bytes:
    # BPF reads no more than this, so such a name would match others that begin like it.
    if len(name) >= NAME_BYTES:
        raise UsageError(
            f"the name '{printable(name)}' is longer than {NAME_BYTES - 1} bytes. "
            "Choose the slice or cgroup above it."
        )
    return name
