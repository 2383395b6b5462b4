"""Waits for the GIL and for Java monitors, and the threads that only wait for work."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.live.recording import count, recording
from tests.live.releases import in_release
from tests.live.running import Running
from tests.live.service.serving import serving
from tests.live.test_cpython import python
from tests.live.test_dump import dump
from tests.live.test_hotspot import JAVA, OLD_VERSIONS, compile_for_all, jdk_tool, record
from tests.live.tools import needing
from tests.live.workloads import WORKLOADS
from tidprof.profile.idle import idle_threads
from tidprof.profile.totals import function_totals

GIL, MONITOR, SLEEPING = "[waiting for GIL]", "[waiting for monitor]", "[sleeping]"
CONTENDED = WORKLOADS / "python/contended.py"
TIERS = ("-Xint", "-XX:TieredStopAtLevel=1", "-Xbatch")
rest = pytest.mark.tier("rest")


def caused_share(lines, cause):
    """Of the time asleep."""
    caused = count(lines, lambda line: line.frames[-2:] == (cause, SLEEPING))
    return caused / count(lines, lambda line: line.frames[-1:] == (SLEEPING,))


def charged(profile, cause):
    totals = function_totals(profile)
    return {each.frame.function: ns for each in totals if (ns := each.self_by_wait[cause])}


def assert_gil_waits(command):
    with Running(*command, CONTENDED, 0) as workload:
        workload.await_line("ready")
        with recording("-p", workload.pid, "--mode", "wall", "-d", 1, "--no-source") as recorded:
            pass
    burning = [line for line in recorded.lines if line.thread.startswith("burn-")]
    assert caused_share(burning, GIL) > 0.98
    for thread in ("napper", "locked", "server", "pool_0"):
        # One that has just started may still have had to ask for its turn.
        assert caused_share(recorded.of_thread(thread), GIL) < 0.2, thread
    waits = charged(recorded.profile, GIL)
    assert waits["burn"] > 0.8 * sum(waits.values())
    seconds = recorded.summary["total"]["wait_cause_seconds"]
    assert seconds == {"gil": pytest.approx(sum(waits.values()) / 1e9), "monitor": 0}
    return recorded


def test_a_stripped_pythons_gil_and_its_idle_threads():
    recorded = assert_gil_waits([python("3.11")])
    idle = {thread.name for thread in idle_threads(recorded.profile)}
    assert idle == {"pool_0", "pool_1", "server"}


@rest
@pytest.mark.parametrize("is_stripped", [False, True])
@pytest.mark.parametrize(
    "version", [needing(f"python-3.{minor}", f"3.{minor}") for minor in (8, 10, 12, 13, 14, 15)]
)
def test_the_gil_of_each_version(version, is_stripped, tmp_path):
    program = Path(python(version)).resolve()
    if is_stripped:
        subprocess.run(["strip", "-o", tmp_path / "python", program], check=True)
    home = f"PYTHONHOME={program.parents[1]}"
    assert_gil_waits(["env", home, tmp_path / "python" if is_stripped else program])


@rest
def test_the_gil_of_a_later_debian():
    assert_gil_waits([*in_release("trixie", "python3"), "python3"])


def test_a_target_with_waits_exports_its_gil_waits():
    with Running(python("3.11"), CONTENDED, 0) as workload:
        workload.await_line("ready")
        with serving("-p", workload.pid, "--waits") as served:
            metric = "tidprof_thread_gil_wait_seconds_total"
            before = served.scrape_until(lambda scrape: scrape.total(metric) > 1)
            lines = served.folded("mode=wall&hide-idle")
            after = served.scrape_until(lambda s: s.total(metric) > before.total(metric) + 1)
    waited = count(lines, lambda line: GIL in line.frames) / 1e6
    assert before.total(metric) * 0.9 < waited < after.total(metric)
    assert after.total(metric, thread="burn-*") > 0.9 * after.total(metric)
    assert {"locked", "pool_0"} & {line.thread for line in lines} == {"locked"}


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("classes")
    compile_for_all(directory, JAVA / "Contended.java")
    return directory


def assert_monitor_waits(java, classes, tier):
    command = java, tier, "-cp", classes, "Contended", 1
    recorded = record(command, "--mode", "wall", "--no-source")
    for thread in ("block", "method"):
        assert caused_share(recorded.of_thread(thread), MONITOR) > 0.95, thread
    for thread in ("signal", "parked"):
        assert caused_share(recorded.of_thread(thread), MONITOR) == 0, thread
    waits = charged(recorded.profile, MONITOR)
    assert min(waits["Contended.block()"], waits["Contended.method()"]) > 0.5e9
    assert not [name for name in waits if "monitor" in name.lower()]
    idle = {thread.name for thread in idle_threads(recorded.profile)}
    assert idle & {"block", "method", "signal", "Finalizer"} == {"signal", "Finalizer"}


def test_a_contended_monitor_is_charged_to_the_method_that_asked(classes):
    assert_monitor_waits(jdk_tool(17, "java"), classes, "-Xbatch")


@rest
@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("version", [*OLD_VERSIONS, needing("jdk-21", 21), needing("jdk-25", 25)])
def test_monitors_in_each_version_and_tier(classes, version, tier):
    assert_monitor_waits(jdk_tool(version, "java"), classes, tier)


@rest
def test_monitors_of_a_jvm_without_symbols(classes, tmp_path):
    home = jdk_tool(17, "java").parents[1]
    home = shutil.copytree(home, tmp_path / "jdk", ignore_dangling_symlinks=True)
    subprocess.run(["strip", home / "lib/server/libjvm.so"], check=True)
    for tier in TIERS:
        assert_monitor_waits(home / "bin/java", classes, tier)


@rest
def test_a_dump_says_what_a_thread_waits_for(classes):
    with Running(jdk_tool(17, "java"), "-cp", classes, "Contended", 0) as workload:
        workload.await_line("ready")
        # Such a thread wakes now and then to try the monitor again.
        dumps = (dump("-p", workload.pid) for _ in range(5))
        stacks = next(each for each in dumps if each["block"]["waiting_for"])
    assert (stacks["block"]["state"], stacks["block"]["waiting_for"]) == ("sleeping", "monitor")
    assert stacks["signal"]["waiting_for"] == ""
