"""What an agent may meet on a host, where no setting of the machine has to change."""

import contextlib
import signal
import sys
from ctypes import c_uint32

import pytest

import tidprof
from tests.live.recording import assert_share, count, record_workload, recording
from tests.live.running import Running
from tests.live.sampled_time import about
from tests.live.service.workers import Worker, own_cgroup, unique_name
from tests.live.workloads import WORKLOADS
from tidprof.pipeline.startup import open_sampler
from tidprof.profile.quality import quality_by_thread
from tidprof.runtimes.cpython.reader import CPythonReader
from tidprof.targets.target import Target, find_process

BUSY_PYTHON = "/usr/bin/python3", "-c", "print('ready', flush=True)\nwhile True: pass"


def test_bpf_programs_that_come_and_go_keep_their_own_names():
    recorded = record_workload([sys.executable, WORKLOADS / "bpf_programs.py", 5], rate=999)

    for name, other in (("one", "two"), ("two", "one")):
        lines = recorded.of_process(name)
        assert_share(lines, lambda line, n=name: line.frames[-1].endswith(f"_{n}_[k]"), 0.5)
        assert not [line for line in lines if line.frames[-1].endswith(f"_{other}_[k]")]


@pytest.mark.parametrize("offset", [100_000, -20])
def test_an_agent_in_a_time_namespace(offset):
    prefix = (
        "unshare",
        "--fork",
        "--kill-child",
        f"--monotonic={offset}",
        f"--boottime={2 * offset}",
    )
    with Worker() as worker, recording("-p", worker.pid, prefix=(*prefix, "--time")) as recorded:
        worker.do("first 0.5")
        worker.process.kill()

    assert count(recorded.lines, lambda x: not x.cut and x.holds("first")) in about(0.5, 499)
    assert 0.5 <= recorded.summary["total"]["accounted_cpu_seconds"] < 0.55
    assert max(tick.offset_ns for tick in recorded.profile.timeline) < recorded.profile.duration_ns


@pytest.mark.parametrize("option", ["--unit", "--cgroup"])
def test_an_agent_in_a_cgroup_namespace_sees_the_hosts_units(option):
    name = unique_name()
    with own_cgroup(".slice") as root:
        (unit := root / f"{name}.service").mkdir(), (container := root / "agent.scope").mkdir()
        enter = "sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec unshare --cgroup "$@"', container
        place = name if option == "--unit" else f"/{root.name}/{unit.name}"
        with Worker(name, unit) as worker, recording(option, place, prefix=enter) as recorded:
            worker.do("first 0.3")
            recorded.tidprof.process.send_signal(signal.SIGINT)

    assert "no process matches" not in recorded.tidprof.stderr
    assert count(recorded.of_process(name)) == count(recorded.lines)
    assert count(recorded.lines) in about(0.3, 499)


def test_children_whose_fork_was_missed_are_found():
    script = "exec 3<&0; read line; cat <&3 & echo $!; wait"
    with Running("sh", "-c", script) as shell, contextlib.closing(open_sampler(99)) as sampler:
        selection = sampler.selection
        selection.choose([Target(processes=(find_process(shell.pid),), children=True)])
        shell.send()
        child = find_process(int(shell.await_line()))
        selection._processes.delete(c_uint32(child.id))
        assert child not in selection.chosen_processes()

        selection.add_missed_children()
        assert child in selection.chosen_processes()


@pytest.mark.parametrize("method", ["__init__", "refresh", "name", "arrange"])
def test_a_reader_that_fails_costs_only_its_own_process_its_frames(monkeypatch, method):
    monkeypatch.setattr(CPythonReader, method, lambda *_: 1 / 0)
    with Running(*BUSY_PYTHON) as python, Worker() as worker:
        python.await_line("ready")
        worker.send("first 30")
        profile = tidprof.record([python.pid, worker.pid], duration=1, frequency=499)
    by_pid = {thread.pid: quality for thread, quality in quality_by_thread(profile).items()}

    assert profile.problems == {"process_set_aside": 1}
    assert any("ZeroDivisionError" in note for note in profile.notes)
    assert by_pid[python.pid].cut_stacks == {"agent_failed": by_pid[python.pid].samples}
    assert by_pid[worker.pid].whole_stacks == by_pid[worker.pid].samples
    for quality in by_pid.values():
        assert quality.samples in about(quality.accounted_ns / 1e9, 499)
