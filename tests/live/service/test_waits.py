"""`mode=` on the profile routes."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.live.running import Running
from tests.live.service.serving import serving
from tests.live.workloads import build
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.profile.model import CodeKind

CONFIG = """
history.directory = "state"
history.resolution = "1s"
[targets.waiting]
pid = {pid}
thread = ["hung", "napper"]
waits = {waits}
[targets.plain]
pid = {pid}
thread = "spinner-*"
"""


@pytest.fixture
def configure(tmp_path):
    with Running(build("waits.c"), "kinds", 0) as workload:
        workload.await_line("ready")

        def write(waits):
            (tmp_path / "a.toml").write_text(CONFIG.format(pid=workload.pid, waits=waits))
            return tmp_path / "a.toml"

        yield write


def fetch(served, path):
    answer = served.get(path)
    assert answer.status == 200, answer
    return pprof_reader.parse(answer.body)


def seconds_by_thread(profile):
    totals = {}
    for (thread, _), weight in profile.stacks.items():
        totals[thread.name] = totals.get(thread.name, 0) + weight.nanoseconds / 1e9
    return totals


def leaf_kinds(profile):
    return {stack.frames[-1].kind for _, stack in profile.stacks}


def test_each_mode_now_and_from_the_stored_history(configure):
    config = configure("true")
    with serving("--config", config, "-F", 499) as served:
        wall = fetch(served, "/debug/pprof/profile?seconds=4&mode=wall")
        cpu = fetch(served, "/debug/pprof/profile?seconds=1")
        waits = fetch(served, "/debug/pprof/profile?seconds=1&mode=off-cpu")
        assert served.get("/profile?mode=wall&target=plain").status == 400
        assert served.get("/profile?mode=wal").status == 400
        assert served.scrape().total("tidprof_samples_total", thread="hung") == 0
    with serving("--config", config) as served:
        start = wall.start_ns // 10**9 + 1
        past = fetch(served, f"/profile?format=pprof&mode=wall&from={start}&to={start + 3}")

    assert (wall.mode, cpu.mode, waits.mode, past.mode) == ("wall", "cpu", "off-cpu", "wall")
    assert seconds_by_thread(wall) == pytest.approx({"hung": 4, "napper": 4}, rel=0.05)
    assert seconds_by_thread(past) == pytest.approx({"hung": 3, "napper": 3}, rel=0.05)
    assert "spinner-1" in seconds_by_thread(cpu)
    assert CodeKind.WAITING not in leaf_kinds(cpu)
    assert leaf_kinds(waits) == {CodeKind.WAITING}


def test_a_capture_has_all_of_a_wait_although_the_agent_is_late_for_its_end(configure):
    with serving("--config", configure("true")) as served, ThreadPoolExecutor() as pool:
        path = "/debug/pprof/profile?seconds=1&mode=off-cpu&thread=hung"
        profile = pool.submit(fetch, served, path)
        time.sleep(0.5)
        os.kill(served.pid, signal.SIGSTOP)
        time.sleep(0.6)
        os.kill(served.pid, signal.SIGCONT)

        assert seconds_by_thread(profile.result()) == pytest.approx({"hung": 1}, rel=0.001)


def test_a_reload_cannot_load_the_hooks_but_can_switch_them(configure):
    with serving("--config", configure("false")) as served:
        configure("true")
        assert "takes a restart" in served.reload()
    with serving("--config", configure("true")) as served:
        for waits in ("false", "true"):
            configure(waits)
            assert "reloaded" in served.reload()
        profile = fetch(served, "/debug/pprof/profile?seconds=1&mode=off-cpu&thread=hung")

    assert seconds_by_thread(profile) == pytest.approx({"hung": 1}, rel=0.05)
