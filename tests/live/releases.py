"""Runs programs of a Debian release that this machine need not have, as a container would."""

import shlex

from tests.guests.debian import program_tree
from tests.live.workloads import WORKLOADS

_SHARED = ("/proc", "/dev", "/tmp", str(WORKLOADS))


def in_release(release, package):
    """What to put before a command of that package. Its first use downloads the package."""
    return in_tree(program_tree("amd64", release, package))


def in_tree(tree, *more_shared):
    """The command replaces all that starts it, and so has the PID of what was started."""
    inside = [(path, shlex.quote(f"{tree}{path}")) for path in map(str, (*_SHARED, *more_shared))]
    mounts = (f"mkdir -p {to}; mount --rbind {shlex.quote(path)} {to}" for path, to in inside)
    script = "; ".join((*mounts, f'exec chroot {shlex.quote(str(tree))} "$@"'))
    return ["unshare", "--mount", "sh", "-ec", script, "sh"]
