"""Workloads that burn CPU on request, and cgroups to put them in."""

import contextlib
import itertools
import os
import shutil
import time
from pathlib import Path

from tests.live.running import PATIENCE_SECONDS, Running
from tests.live.workloads import build
from tidprof.targets import cgroups

_numbers = itertools.count()


def unique_name():
    """Of no process on the host but those that a test starts under it. It has no digits."""
    digits = f"{os.getpid()}x{next(_numbers)}"
    return "tp" + digits.translate(str.maketrans("0123456789", "abcdefghij"))


class Worker(Running):
    """tests/workloads/phases.c, which has its name and cgroup from its first instruction."""

    def __init__(self, name="phases", cgroup=None, prefix=(), **options):
        program = build("phases.c")
        if not (renamed := program.with_name(name)).exists():
            shutil.copy(program, renamed)
        if cgroup is not None:
            prefix = ("sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup, *prefix)
        super().__init__(*prefix, renamed, **options)
        self.await_line("ready")

    def do(self, line):
        self.send(line)
        self.await_line("done")


@contextlib.contextmanager
def own_cgroup(ending=""):
    """A new directory in the cgroup v2 tree. It is removed with all that was made inside."""
    root = Path(os.fsdecode(cgroups.mount_point()), f"tidprof-test-{unique_name()}{ending}")
    root.mkdir()
    try:
        yield root
    finally:
        for directory, _, _ in os.walk(root, topdown=False):
            remove_cgroup(Path(directory))


def remove_cgroup(directory):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while "populated 1" in (directory / "cgroup.events").read_text():
        assert time.monotonic() < deadline, f"{directory} still has processes"
        time.sleep(0.02)
    directory.rmdir()
