"""Recording from Python, inside a program that has a life of its own."""

import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import tidprof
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
