"""A mount that stops answering costs names, and never stalls the agent.

An agent takes a minute to start here, so each watches all the targets: a service that was there
before the mount hung, and a recording that begins afterwards.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from tests.guests.inside.machine import RATE, assert_samples_go_on, busy, load_modules
from tests.guests.inside.programs import SMALL_JIT
from tests.live.plugins import PluginHost, library
from tests.live.recording import assert_share, count, recording
from tests.live.running import Running, cpu_seconds
from tests.live.service.serving import serving
from tests.live.workloads import WORKLOADS, build
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.profile.waits import wait_of

BUSY_PYTHON = "def spin():\n    print('ready', flush=True)\n    while True: pass\nspin()"
# For each target that has something on the mount, a function that it is always in.
FUNCTIONS = {
    "library": "one_work",
    "perf map": "counts_down",
    "jitdump": "outer_0",
    "runtime": "spin",
}
SECONDS = 12


class Sampled(NamedTuple):
    functions: tuple[str, ...]
    samples: int


def on_cpu(profile, pid):
    return [
        Sampled(tuple(frame.function for frame in stack.frames), weight.samples)
        for (thread, stack), weight in profile.stacks.items()
        if thread.pid == pid and not wait_of(stack)
    ]


@contextlib.contextmanager
def mounted(real, path):
    """`path` shows what is in `real`, for as long as the daemon that this gives answers."""
    with Running("bindfs", "-f", "-o", "attr_timeout=0,entry_timeout=0", real, path) as daemon:
        while not os.path.ismount(path):
            time.sleep(0.1)
        yield daemon
        subprocess.run(["umount", "--lazy", path], check=True)


def start_targets(stack, mount):
    def start(*command, **options):
        target = stack.enter_context(Running(*command, **options))
        target.await_line("ready")
        return target

    with_tmp_there = "unshare", "--mount", "sh", "-c", 'mount --bind "$0" /tmp && exec "$@"', mount
    python, scripts = "/usr/bin/python3", WORKLOADS / "python"
    targets = {
        "fault": start(python, scripts / "stuck.py", mount, "fault"),
        "lock": start(python, scripts / "stuck.py", mount, "lock"),
        "perf map": start(*with_tmp_there, python, scripts / "publishes.py"),
        "runtime": start(mount / "python3", "-c", BUSY_PYTHON, env={"PYTHONHOME": "/usr"}),
        "jitdump": start(build(*SMALL_JIT), "write", "data", 3600, 3600, cwd=mount),
        "library": stack.enter_context(PluginHost()),
        "bystander": stack.enter_context(busy()),
    }
    targets["jitdump"].send()
    targets["library"].start("one", 3_600_000, mount / "one")
    for target in targets.values():
        for tid in os.listdir(f"/proc/{target.pid}/task"):
            os.setpriority(os.PRIO_PROCESS, int(tid), 19)  # or the agent would start more slowly
    return targets


def next_seconds(served, seconds):
    answer = served.get(f"/debug/pprof/profile?seconds={seconds}&mode=wall")
    assert answer.status == 200, answer
    return pprof_reader.parse(answer.body)


def await_names(served, pids):
    for _ in range(20):
        profile = next_seconds(served, 3)
        seen = {name: on_cpu(profile, pids[name]) for name in FUNCTIONS}
        if all(any(FUNCTIONS[name] in x.functions for x in seen[name]) for name in FUNCTIONS):
            return
    pytest.fail(f"some have no names while the mount answers: {seen}\n{served.tidprof.stderr}")


@pytest.fixture(scope="module")
def hang(tmp_path_factory):
    load_modules()
    real, mount = tmp_path_factory.mktemp("real"), tmp_path_factory.mktemp("mount")
    shutil.copy(library("one"), real / "one")
    shutil.copy("/usr/bin/python3", real)
    for name in ("code", "data"):
        (real / name).write_bytes(b"\xc3" * (1 << 20))  # ret
    seen = SimpleNamespace()
    with mounted(real, mount) as daemon, contextlib.ExitStack() as stack:
        targets = start_targets(stack, mount)
        seen.pids = {name: target.pid for name, target in targets.items()}
        chosen = "-p", ",".join(map(str, seen.pids.values()))
        stack.callback(daemon.process.send_signal, signal.SIGCONT)

        with serving(*chosen, "--waits", "-F", RATE) as served:
            await_names(served, seen.pids)
            daemon.process.send_signal(signal.SIGSTOP)
            targets["fault"].send(), targets["lock"].send()
            time.sleep(8)  # by when both are stuck
            seen.served = next_seconds(served, SECONDS)
            assert_samples_go_on(served)
            seen.scrape = served.scrape()

        with recording(*chosen, "--mode", "wall", "--no-source", rate=RATE) as seen.recorded:
            before = cpu_seconds(seen.pids["bystander"])
            time.sleep(SECONDS)
            # On a slow host the agent leaves it too little of that time to count on.
            while cpu_seconds(seen.pids["bystander"]) - before < 1.5:
                time.sleep(0.5)
            seen.bystander_seconds = cpu_seconds(seen.pids["bystander"]) - before
            seen.recorded.tidprof.process.send_signal(signal.SIGINT)

        seen.is_locked = {}
        for name in ("fault", "lock"):
            with Running("timeout", "-sKILL", 3, "cat", f"/proc/{seen.pids[name]}/maps") as reader:
                seen.is_locked[name] = reader.finish() != 0
    return seen


def test_the_targets_were_stuck(hang):
    assert hang.is_locked == {"fault": False, "lock": True}


def test_no_sample_is_lost(hang):
    bystander = on_cpu(hang.recorded.profile, hang.pids["bystander"])

    assert hang.scrape.total("tidprof_samples_lost_total") == 0
    assert hang.recorded.summary["total"]["lost_samples"] == 0
    assert count(bystander) > 0.8 * hang.bystander_seconds * RATE > RATE


@pytest.mark.parametrize("name", FUNCTIONS)
def test_what_was_read_before_keeps_its_names(hang, name):
    sampled = on_cpu(hang.served, hang.pids[name])

    assert_share(sampled, lambda each: FUNCTIONS[name] in each.functions, 0.97, RATE)


@pytest.mark.parametrize(
    ("name", "placeholder", "note"),
    [
        ("library", "[one+0x", "one cannot be read (its mount does not answer)"),
        ("runtime", "[python3+0x", "python3 cannot be read (its mount does not answer)"),
        ("perf map", "[unknown jit]", "is not readable (its mount does not answer)"),
        ("jitdump", "[unknown jit]", "was not read: its mount does not answer"),
    ],
)
def test_what_cannot_be_read_has_no_names(hang, name, placeholder, note):
    sampled = on_cpu(hang.recorded.profile, hang.pids[name])

    assert note in hang.recorded.tidprof.stderr
    assert_share(sampled, lambda each: placeholder in "".join(each.functions), 0.97, RATE)


@pytest.mark.parametrize("name", ["fault", "lock"])
def test_a_stuck_thread_has_its_time(hang, name):
    for profile in (hang.served, hang.recorded.profile):
        waited_ns = sum(
            weight.nanoseconds
            for (thread, _), weight in profile.stacks.items()
            if (thread.pid, thread.name) == (hang.pids[name], "jumps")
        )
        assert waited_ns > 0.9 * SECONDS * 1e9, profile.notes
