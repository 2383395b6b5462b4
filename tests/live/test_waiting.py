"""The off-cpu and wall modes. Weights in folded files are microseconds."""

import re
import subprocess
import time
from pathlib import Path

import pytest

from tests.live.recording import assert_share, count, record_workload, recording
from tests.live.running import Running
from tests.live.tools import default_node
from tests.live.workloads import build

SLEEPING, STUCK, RUNNABLE = "[sleeping]", "[uninterruptible]", "[waiting for CPU]"


def seconds(lines, *chain):
    return count(lines, lambda line: line.holds(*chain)) / 1e6


def record_kinds(mode, *arguments):
    with Running(build("waits.c"), "kinds", 0) as workload:
        workload.await_line("ready")
        with recording("-p", workload.pid, "--mode", mode, "-d", 3, *arguments) as recorded:
            pass
    return recorded


def test_each_thread_adds_up_to_the_window_and_kinds_are_told_apart():
    recorded = record_kinds("wall")

    window = recorded.profile.duration_ns / 1e9
    for thread in ("waits", "hung", "napper", "stuck", "spinner-1", "spinner-2"):
        assert seconds(recorded.of_thread(thread)) == pytest.approx(window, rel=0.05), thread
    assert_share(recorded.lines, lambda line: not line.cut, 0.99)
    # This one blocked before sampling began, and was still blocked at its end.
    hung = seconds(recorded.of_thread("hung"), "clone3", "hung", "pause", SLEEPING)
    assert hung == pytest.approx(window, rel=0.01)
    assert seconds(recorded.of_thread("stuck"), "clone3", "stuck", STUCK) > 0.5 * window
    assert seconds(recorded.of_thread("napper"), "napper", "usleep", SLEEPING) > 0.1 * window
    spinner = recorded.of_thread("spinner-1")
    on_cpu = recorded.total("accounted_cpu_seconds", "spinner-1")
    assert seconds(spinner, "spinner", RUNNABLE) == pytest.approx(window - on_cpu, rel=0.05)
    assert seconds(spinner, SLEEPING) == seconds(spinner, STUCK) == 0
    waits = [line for line in recorded.lines if line.frames[-1] in (SLEEPING, STUCK, RUNNABLE)]
    assert not any(frame.startswith("bpf_") for line in waits for frame in line.frames)


def test_off_cpu_has_only_waits_of_only_the_chosen_threads():
    recorded = record_kinds("off-cpu", "--thread", "spinner-1", "--thread", "hung")

    assert {line.thread for line in recorded.lines} == {"spinner-1", "hung"}
    assert {line.frames[-1] for line in recorded.lines} == {SLEEPING, RUNNABLE}


def test_long_waits_are_not_lost_in_a_storm_of_short_ones():
    recorded = record_workload([build("waits.c"), "storm", 6], "--mode", "wall", rate=999)

    asker, truth = recorded.of_thread("asker"), recorded.truth
    assert truth["exchanges"] > 20_000
    assert seconds(asker, "slow_question") == pytest.approx(truth["slow"], rel=0.05)
    assert seconds(asker, "rare_nap") == pytest.approx(truth["napped"], rel=0.05)
    quick = truth["wall"] - truth["slow"] - truth["napped"]
    assert seconds(asker, "quick_question") == pytest.approx(quick, rel=0.05)
    assert recorded.summary["total"]["lost_samples"] == 0


def test_short_lived_threads_add_up_to_their_lifetimes():
    recorded = record_workload([build("waits.c"), "visitors", 3], "--mode", "wall", rate=1999)

    weights = recorded.profile.stacks.items()
    lived = sum(weight.nanoseconds for (thread, _), weight in weights if thread.tid != thread.pid)
    assert lived / 1e9 == pytest.approx(recorded.truth["lived"], rel=0.05)


@pytest.mark.parametrize(("mode", "is_hooked"), [("cpu", False), ("wall", True)])
def test_only_the_waiting_modes_hook_context_switches(mode, is_hooked):
    with (
        Running("sleep", 600) as target,
        recording("-p", target.pid, "--mode", mode) as recorded,
    ):
        infos = Path(f"/proc/{recorded.tidprof.pid}/fdinfo").iterdir()
        hooks = re.findall(r"tp_name:\s*(\w+)", "".join(map(read_if_there, infos)))
        target.process.kill()

    assert "task_rename" in hooks
    assert ("sched_switch" in hooks) == ("sched_wakeup" in hooks) == is_hooked


def read_if_there(path):
    try:
        return path.read_text()
    except FileNotFoundError:
        return ""


NODE = """
function take_lock() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); }
function handle_request() { console.log('ready'); take_lock(); }
handle_request();
"""
PYTHON = """
import threading
def take_lock(): threading.Event().wait()
def handle_request(): print("ready", flush=True); take_lock()
handle_request()
"""
JAVA = """
public class Hung {
    static void take_lock() throws Exception { new java.util.concurrent.Semaphore(0).acquire(); }
    static void handle_request() throws Exception { System.out.println("ready"); take_lock(); }
    public static void main(String[] args) throws Exception { handle_request(); }
}
"""


def java():
    Path("Hung.java").write_text(JAVA)
    subprocess.run(["javac", "Hung.java"], check=True)
    return ["java", "Hung"]


@pytest.mark.parametrize(
    ("command", "spelling"),
    [
        (lambda: [default_node(), "-e", NODE], "{}_[j]"),
        (lambda: ["/usr/bin/python3", "-c", PYTHON], "{}_[j]"),
        (java, "Hung.{}()_[j]"),
    ],
    ids=["node", "python", "java"],
)
def test_a_hung_runtime_shows_its_own_frames(command, spelling, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Running(*command()) as workload:
        workload.await_line("ready")
        time.sleep(0.5)
        with recording("-p", workload.pid, "--mode", "off-cpu", "-d", 1) as recorded:
            pass

    whole = [line for line in recorded.lines if not line.cut]
    hung = seconds(whole, *map(spelling.format, ("handle_request", "take_lock")), SLEEPING)
    assert hung == pytest.approx(recorded.profile.duration_ns / 1e9, rel=0.05)
