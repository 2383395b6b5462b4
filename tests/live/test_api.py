"""Recording from Python, inside a program that has a life of its own."""

import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tidprof
from tests.live.named_threads import command
from tests.live.running import PATIENCE_SECONDS, Running
from tests.live.workloads import build


def leaves(profile):
    return {stack.frames[-1].function for _, stack in profile.stacks if stack.frames}


def test_a_thread_records_until_the_target_ends(tmp_path):
    started = threading.Event()
    with ThreadPoolExecutor(1) as pool, Running(build("scattered.cpp")) as workload:
        workload.await_line("ready")
        recording = pool.submit(tidprof.record, workload.pid, frequency=499, started=started)
        assert started.wait(PATIENCE_SECONDS), recording.result()
        workload.send()
        profile = recording.result(PATIENCE_SECONDS)
    assert {"shop::price(int)", "shop::price(double)"} <= leaves(profile)
    assert len(profile.timeline) == sum(weight.samples for weight in profile.stacks.values())
    tidprof.save(profile, tmp_path / "a.pb.gz")
    assert tidprof.load(tmp_path / "a.pb.gz") == profile


def test_a_blocked_process_in_wall_mode():
    with Running(build("scattered.cpp")) as workload:
        workload.await_line("ready")
        profile = tidprof.record(workload.pid, duration=0.5, mode="wall")
    assert profile.mode == "wall"
    assert "[sleeping]" in leaves(profile)


def test_the_caller_is_left_as_it_was():
    def state():
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        descriptors = sorted(os.listdir("/proc/self/fd"))
        return handlers, dict(os.environ), descriptors, threading.active_count()

    stop = threading.Event()
    stop.set()
    with Running(build("shapes.c"), "plain", 600) as workload:
        workload.await_line("ready")
        workload.send()
        gc.collect()  # what earlier tests left open
        before = state()
        tidprof.record(workload.pid, duration=0.3)
        tidprof.record(workload.pid, stop=stop)
        assert state() == before


@pytest.mark.parametrize(
    "workload", ["write", "gdb", "python-3.11", "jdk-17", "static-node-20", "node's perf map"]
)
def test_a_recording_leaves_nothing_for_the_collector(workload, tmp_path):
    """Or a service would hold the files and memory of ended processes until its next collection."""
    if workload in ("write", "gdb"):
        arguments = build("small_jit.c"), workload, "alone", 5, 0.2
    elif workload == "node's perf map":
        node, *rest = command("static-node-20", "steady", 5)
        arguments = node, "--perf-basic-prof", *rest
    else:
        arguments = command(workload, "steady", 5)
    with Running(*arguments, cwd=tmp_path) as running:
        running.await_line("ready")
        running.send()
        gc.collect()
        gc.set_debug(gc.DEBUG_SAVEALL)
        try:
            profile = tidprof.record(running.pid, duration=0.7, frequency=499)
            tidprof.save(profile, tmp_path / "as_history_does.pb.gz")
            gc.collect()
            kinds = {type(each) for each in gc.garbage}
        finally:
            gc.set_debug(0)
            gc.garbage.clear()

    assert profile.sources
    assert not [kind for kind in kinds if kind.__module__.startswith("tidprof.")]
