"""Processes that are brief, fork, exec or lose their leader, and agents in odd company."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.live.recording import assert_share, count, recording
from tests.live.running import Running
from tests.live.sampled_time import near
from tests.live.workloads import build


@pytest.fixture
def programs(tmp_path):
    """Both have their code at the same addresses, and each is named after its own function."""
    return [
        shutil.copy(build("lives.c", f"-DWORK={name}_work", "-no-pie"), tmp_path / name)
        for name in ("first", "second")
    ]


def is_whole_and_named(line):
    return not line.cut and not any(frame.startswith("[") for frame in line.user_frames)


def assert_each_under_its_own_symbols(lines):
    assert_share(lines, is_whole_and_named, 0.995)
    for process, other in (("first", "second"), ("second", "first")):
        assert not [x for x in lines if x.process == process and f"{other}_work" in x.frames]


@pytest.mark.parametrize("how", ["fork", "exec", "thread_exec", "vfork", "spawn"])
def test_children_that_live_thirty_milliseconds(programs, how):
    first, second = programs
    with Running(first, how, 40, second) as workload:
        workload.await_line("ready")
        with recording("-p", workload.pid, "--children", "--no-source", rate=1999) as recorded:
            workload.send()
            workload.await_json()
            workload.process.kill()

    assert_each_under_its_own_symbols(recorded.lines)
    expected = {"fork": ["first"], "spawn": ["second"]}.get(how, ["first", "second"])
    for name in expected:
        assert count(recorded.lines, lambda line, name=name: f"{name}_work" in line.frames) > 500
    # Half-way through an exec, the new program's code is at the old one's addresses.
    assert not [x for x in recorded.lines if x.process == "second" and "execve" in x.user_frames]
    total = recorded.summary["total"]
    assert total["sampled_cpu_seconds"] in near(total["accounted_cpu_seconds"], recorded.rate)


def record_while_stopped(command, prepare=lambda: None):
    """Every child has gone by the time the agent looks. Their parent has not."""
    with Running(*command) as workload:
        workload.await_line("ready")
        prepare()
        with recording("-p", workload.pid, "--children", "--no-source", rate=299) as recorded:
            recorded.tidprof.process.send_signal(signal.SIGSTOP)
            workload.send()
            workload.await_json()
            recorded.tidprof.process.send_signal(signal.SIGCONT)
            recorded.tidprof.process.send_signal(signal.SIGINT)
    return recorded


def test_brief_forks_of_a_program_that_was_replaced(programs):
    first, second = programs
    recorded = record_while_stopped(
        [first, "fork", 40, second], prepare=lambda: second.replace(first)
    )

    assert_each_under_its_own_symbols(recorded.lines)


def test_brief_programs_whose_files_are_only_in_their_container(programs, tmp_path):
    (inside := tmp_path / "inside").mkdir()
    script = f"""
        mount -t tmpfs none {inside} && cp {programs[0]} {programs[1]} {inside}
        exec {inside}/first exec 40 {inside}/second
    """
    recorded = record_while_stopped(["unshare", "--mount", "sh", "-c", script])

    assert_each_under_its_own_symbols(recorded.lines)


@pytest.mark.parametrize("when", ["early", "late"])
def test_threads_that_outlive_their_leader(programs, when):
    first = programs[0]
    with Running(first, "orphan", 1000, when) as workload:
        workload.await_line("ready")
        while when == "early" and ") Z " not in Path(f"/proc/{workload.pid}/stat").read_text():
            pass
        first.unlink()
        with recording("-p", workload.pid) as recorded:
            workload.send()

    assert_share(recorded.lines, lambda x: not x.cut and x.holds("survive", "first_work"), 0.99)
    assert recorded.total("accounted_cpu_seconds", "survivor") == pytest.approx(1, rel=0.05)


OWN_PID_NAMESPACE = ("unshare", "--pid", "--fork", "--kill-child")


@pytest.mark.parametrize("nesting", [(), OWN_PID_NAMESPACE], ids=["beside", "nested"])
def test_the_agent_in_a_pid_namespace(programs, nesting):
    first, second = programs
    command = (*OWN_PID_NAMESPACE, "--mount-proc", *nesting, first, "exec", 30, second)
    with Running(*command) as workload, Running(second, "work", 60_000):
        workload.await_line("ready")
        namespaces = (f"--pid=/proc/{workload.pid}/ns/pid_for_children", "--mount")
        enter = ("nsenter", "--target", workload.pid, *namespaces)
        pid = 2 if nesting else 1
        # The bystander outside the namespace has this name too.
        arguments = ("-p", pid, "--process", "second", "--children", "--no-source")
        with recording(*arguments, prefix=enter) as recorded:
            workload.send()
            workload.await_json()
            children = Path(f"/proc/{recorded.tidprof.pid}/task/{recorded.tidprof.pid}/children")
            os.kill(int(children.read_text()), signal.SIGINT)

    assert_each_under_its_own_symbols(recorded.lines)
    threads = recorded.summary["threads"]
    assert all(0 < entry["pid"] == entry["tid"] < 100 for entry in threads)
    assert len({entry["pid"] for entry in threads if entry["process"] == "second"}) == 30
    assert recorded.summary["total"]["accounted_cpu_seconds"] == pytest.approx(0.95, rel=0.15)


def test_two_agents_on_one_target(programs):
    with Running(programs[0], "wait", 1500) as workload:
        workload.await_line("ready")
        with (
            recording("-p", workload.pid, rate=1999) as one,
            recording("-p", workload.pid, rate=997) as other,
        ):
            workload.send()
            used = workload.await_json()["used"]
            workload.process.kill()

    for recorded in (one, other):
        assert_share(recorded.lines, lambda x: not x.cut and x.holds("main", "first_work"), 0.997)
        total = recorded.summary["total"]
        assert total["sampled_cpu_seconds"] in near(used, recorded.rate)
        assert total["accounted_cpu_seconds"] == pytest.approx(used, rel=0.02)
