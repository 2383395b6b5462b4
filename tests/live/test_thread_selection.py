"""Exactly the chosen threads, with the time that their own clocks show."""

import os
import signal
from pathlib import Path

import pytest

from tests.live.recording import count, record_workload, recording
from tests.live.running import Running, let_run, run_tidprof
from tests.live.sampled_time import near
from tests.live.tools import in_the_full_tier
from tests.live.workloads import build

# Enough for the sampled time of a few seconds to be held to about 5%.
RATE = 1999


def threads(scenario, seconds):
    return [build("threads.c"), scenario, seconds]


def assert_times(recorded, thread, truth, **stints):
    assert recorded.total("sampled_cpu_seconds", thread) in near(truth, recorded.rate, **stints)
    assert recorded.total("accounted_cpu_seconds", thread) == pytest.approx(truth, rel=0.02)
    assert recorded.total("samples", thread) == count(recorded.of_thread(thread))


def test_steady_threads_beside_a_busy_bystander():
    recorded = record_workload(threads("steady", 3), "--thread", "worker-?", rate=RATE)

    assert {line.thread for line in recorded.lines} == {"worker-1", "worker-2"}
    assert {entry["thread"] for entry in recorded.summary["threads"]} == {"worker-1", "worker-2"}
    assert_times(recorded, "worker-1", recorded.truth["used"][0])
    assert_times(recorded, "worker-2", recorded.truth["used"][1])
    assert recorded.summary["total"]["lost_samples"] == 0


@pytest.mark.parametrize(("rate", "seconds"), [in_the_full_tier(99, 12), (RATE, 3)])
def test_threads_that_live_two_milliseconds(rate, seconds, request):
    command = threads("brief", seconds)
    if request.node.execution_count > 1:
        # A busy hypervisor steals most from CPUs that idle and wake each other, as these do.
        command = ["taskset", "-c", min(os.sched_getaffinity(0)), *command]
    recorded = record_workload(command, "--thread", "brief", rate=rate)

    assert len(recorded.summary["threads"]) > 1000
    assert_times(recorded, "brief", recorded.truth["used"][0], stint_seconds=0.0015)


def test_an_idle_chosen_thread_has_no_samples():
    with Running(*threads("steady", 60)) as workload:
        workload.await_line("ready")
        workload.send()
        with recording("-p", workload.pid, "--thread", "idle", "-d", 1, rate=RATE) as recorded:
            pass

    assert recorded.lines == []
    assert recorded.summary["total"]["accounted_cpu_seconds"] == 0
    assert "no samples" in recorded.tidprof.stderr


def test_a_thread_is_in_the_set_only_while_it_has_the_name():
    recorded = record_workload(threads("renaming", 5), "--thread", "chosen", rate=RATE)

    assert {line.thread for line in recorded.lines} == {"chosen"}
    assert count(recorded.lines, lambda line: "while_not_chosen" in line.frames) == 0
    assert_times(recorded, "chosen", recorded.truth["used"][0], stint_seconds=0.0004)


def test_exclusion_wins():
    options = ["--thread", "*er*", "--exclude-thread", "*-2", "--exclude-thread", "by*"]
    recorded = record_workload(threads("steady", 0.5), *options)

    assert {line.thread for line in recorded.lines} == {"worker-1"}


def test_a_thread_id_implies_its_process():
    with Running(*threads("steady", 0.5)) as workload:
        tid = int(workload.await_line("first thread").split()[-1])
        with recording("-t", tid) as recorded:
            workload.send()

    assert [(t["pid"], t["tid"]) for t in recorded.summary["threads"]] == [(workload.pid, tid)]
    assert count(recorded.lines) > 100


def test_an_identical_process_is_not_sampled():
    with Running(*threads("steady", 60)) as twin:
        twin.await_line("ready")
        twin.send()
        recorded = record_workload(threads("steady", 0.3))

    assert len({entry["pid"] for entry in recorded.summary["threads"]} - {twin.pid}) == 1
    assert twin.pid not in {entry["pid"] for entry in recorded.summary["threads"]}


@pytest.mark.parametrize("children", [True, False])
def test_present_and_future_descendants(children):
    steady, shapes = build("threads.c"), build("shapes.c")
    # The first child exists before sampling starts. The second is a later grandchild.
    script = f"{steady} steady 0.3; (echo | {shapes} plain 0.5; true); true"
    with Running("sh", "-c", script) as shell:
        shell.await_line("ready")
        with recording("-p", shell.pid, *["--children"] * children) as recorded:
            shell.send()

    # These names are in use for too short a time to be sure of a sample.
    passing = {"sh", "shapes", "done"} if children else {"sh"}
    processes = {line.process for line in recorded.lines}
    assert processes - passing == ({"threads", "shape"} if children else set())
    assert children or {entry["pid"] for entry in recorded.summary["threads"]} <= {shell.pid}


def test_the_target_is_never_stopped_or_signalled():
    with Running(*threads("renaming", 60), preexec_fn=block_all_signals) as workload:
        workload.await_line("ready")
        workload.send()
        with recording("-p", workload.pid) as recorded:
            before = status_of(workload.pid)
            let_run(workload.pid, 1)
            recorded.tidprof.process.send_signal(signal.SIGINT)
        after = status_of(workload.pid)

    assert count(recorded.lines) > 100
    # A signal would stay pending, and a stop of any kind is a voluntary switch.
    assert int(after["SigPnd"], 16) == int(after["ShdPnd"], 16) == 0
    assert before["TracerPid"] == "0"
    assert after["voluntary_ctxt_switches"] == before["voluntary_ctxt_switches"]


def block_all_signals():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def test_a_pattern_that_matches_nothing_lists_the_names():
    recorded = record_workload(threads("steady", 0.1), "--thread", "wroker-*")

    assert "no thread matches 'wroker-*'" in recorded.tidprof.stderr
    assert "'bystander', 'idle', 'threads', 'worker-1', 'worker-2'" in recorded.tidprof.stderr


def test_threads_lists_the_busy_ones_first():
    with Running(*threads("steady", 60)) as workload:
        tid = workload.await_line("first thread").split()[-1]
        workload.send()
        listing = run_tidprof("threads", "-p", workload.pid, "--exclude-thread", "by*")

    rows = [line.split() for line in listing.stdout.splitlines()[1:]]
    assert listing.status == 0
    assert {row[-1] for row in rows[:2]} == {"worker-1", "worker-2"}
    assert {row[-1]: row[2] for row in rows[2:]} == {"idle": "0.0%", "[main]": "0.0%"}
    assert all(5 < float(row[2].rstrip("%")) < 105 for row in rows[:2])
    assert [str(workload.pid), tid] in [row[:2] for row in rows]
