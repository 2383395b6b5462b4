"""Targets in other namespaces, under other users, with files that must not be believed."""

import contextlib
import os
from pathlib import Path

import pytest

from tests.live.recording import assert_share, count, recording
from tests.live.running import Running
from tests.live.workloads import build

USER, STRANGER = 54321, 54322
UNKNOWN = "[unknown jit]_[j]"


@contextlib.contextmanager
def contained(*arguments, before=""):
    """PID 1 of its own namespace, with an empty /tmp. Yields it, and its PID on the host."""
    # The program lives in the host's /tmp, so it is run through a descriptor.
    script = f"""
        exec 3< {build("mapped_jit.c")}
        mount -t tmpfs none /tmp
        {before}
        exec unshare --pid --mount-proc --fork \\
            setpriv --reuid {USER} --regid {USER} --clear-groups --pdeathsig KILL \\
            /proc/self/fd/3 "$@"
    """
    with Running("unshare", "--mount", "sh", "-c", script, "sh", *arguments) as container:
        container.await_line("ready")
        yield (
            container,
            int(Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text()),
        )


def record_contained(*arguments, before=""):
    with contained(*arguments, before=before) as (container, pid), recording("-p", pid) as recorded:
        container.send()
    recorded.pid = pid
    return recorded


def is_named(line):
    return not line.cut and line.holds("work", "first_[j]", "leaf")


def test_by_its_host_pid_with_a_map_that_grows():
    recorded = record_contained("publish")

    assert {entry["pid"] for entry in recorded.summary["threads"]} == {recorded.pid}
    first, second = recorded.of_thread("first"), recorded.of_thread("second")
    assert_share(first, is_named, 0.995)
    # The second function is published later, at the address of the first.
    assert_share(second, lambda line: line.holds("clone3", "work", "second_[j]", "leaf"), 0.995)
    assert count(first, lambda line: "second_[j]" in line.frames) == 0
    assert count(second, lambda line: "first_[j]" in line.frames) == 0


def test_only_a_thread_that_is_not_the_leader():
    with contained("publish") as (container, pid):
        (tid,) = {int(name) for name in os.listdir(f"/proc/{pid}/task")} - {pid}
        with recording("-t", tid, "--exclude-thread", "second") as recorded:
            container.send()

    assert {(entry["pid"], entry["tid"]) for entry in recorded.summary["threads"]} == {(pid, tid)}
    assert_share(recorded.lines, is_named, 0.995)


# The workload's code is at this address, so a map that were believed would name it.
PLANTED = "echo '10000000 1000 planted' >"
IN_PLACE_OF_THE_MAP = {
    "a FIFO": "mkfifo /tmp/perf-1.map",
    "a symbolic link": f"{PLANTED} /tmp/other; ln -s /tmp/other /tmp/perf-1.map",
    "another user": f"{PLANTED} /tmp/perf-1.map; chown {STRANGER} /tmp/perf-1.map",
    "from before": f"{PLANTED} /tmp/perf-1.map; chown {USER} /tmp/perf-1.map; sleep 0.3",
}


@pytest.mark.parametrize("reason", IN_PLACE_OF_THE_MAP)
def test_a_file_that_is_not_the_targets_map_is_refused(reason):
    recorded = record_contained("silent", before=IN_PLACE_OF_THE_MAP[reason])

    assert count(recorded.lines, lambda line: "planted_[j]" in line.frames) == 0
    assert_share(recorded.lines, lambda line: line.holds("clone3", "work", UNKNOWN, "leaf"), 0.985)
    assert [note for note in recorded.summary["notes"] if "perf-1.map" in note and reason in note]
