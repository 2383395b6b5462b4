"""Python in forked children, in uWSGI, in greenlets, and in unusual builds."""

import http.client
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import greenlet
import pytest

from tests.live.recording import assert_share, count, record_workload, recording
from tests.live.running import Running
from tests.live.test_cpython import LOOP, VERSIONS, python, python_chain
from tests.live.tools import installed, needing
from tests.live.workloads import WORKLOADS

HOSTS = WORKLOADS / "python/hosts.py"
UNKNOWN = "[unknown python]"


def launch(program, scene, *options, **running):
    arguments = "--no-source", *options, "--", program, HOSTS, scene
    with recording(*arguments, rate=999, **running) as recorded:
        pass
    return recorded


@pytest.mark.parametrize("version", [*VERSIONS, "installed since boot"])
def test_brief_children_have_their_frames_from_the_start(version, tmp_path):
    is_new = version == "installed since boot"
    program = shutil.copy("/usr/bin/python3", tmp_path) if is_new else python(version)
    recorded = record_workload([program, HOSTS, "forks"], "--children", rate=999)

    assert_share(recorded.lines, lambda line: UNKNOWN not in python_chain(line), 0.99)
    assert_share(recorded.lines, lambda line: not line.cut, 0.99)
    assert count(recorded.lines, lambda line: python_chain(line).endswith(" spin")) > 400


def test_a_wait_that_began_before_the_runtime_was_known():
    recorded = launch("/usr/bin/python3", "waits", "--mode", "wall")

    assert count(recorded.lines, lambda line: "await_database" in python_chain(line)) >= 4e6


@pytest.mark.parametrize("is_stripped", [False, True])
def test_a_greenlets_stack_starts_at_its_entry(tmp_path, is_stripped):
    package = shutil.copytree(greenlet.__path__[0], tmp_path / "greenlet")
    if is_stripped:
        subprocess.run(["strip", *package.glob("_greenlet*.so")], check=True)
    recorded = launch(sys.executable, "greenlets", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    lines = [line for line in recorded.lines if "take_turns" in python_chain(line)]

    assert_share(lines, lambda line: not line.cut, 0.97)
    entries = {python_chain(line).split()[0] for line in lines if not line.cut}
    assert entries == {"greenlets.<locals>.red", "greenlets.<locals>.blue"}
    assert all(line.frames.count(LOOP) <= 1 for line in lines)


@pytest.mark.needs("python-3.15")
def test_a_build_in_which_the_loop_has_no_frame_of_its_name(tmp_path):
    renaming = ["objcopy", f"--redefine-sym={LOOP}=_PyEval_Caller", python("3.15").resolve()]
    subprocess.run([*renaming, tmp_path / "python"], check=True)
    command = "env", f"PYTHONHOME={installed('python-3.15')}", tmp_path / "python", HOSTS, "loop"
    with recording("--no-source", "--", *command, rate=999) as recorded:
        pass
    lines = recorded.lines

    assert not any(LOOP in line.frames for line in lines)
    assert_share(lines, lambda line: python_chain(line) == "<module> loop spin", 0.75)


@pytest.mark.parametrize("version", [needing(f"python-{v}", v) for v in ("3.13", "3.14", "3.15")])
def test_the_jits_code_is_its_python_function(version):
    recorded = launch(python(version), "loop", env=os.environ | {"PYTHON_JIT": "1"})
    lines = [line for line in recorded.lines if "spin_[j]" in line.frames]

    assert_share(lines, lambda x: not x.cut and python_chain(x) == "<module> loop spin", 0.98)
    assert any(f.tier == "jit" for _, stack in recorded.profile.stacks for f in stack.frames)


def ask(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path)
    assert connection.getresponse().read() == b"ok"
    connection.close()


@pytest.mark.parametrize("build", ["debian", needing("uwsgi")])
def test_uwsgi_with_two_interpreters_and_two_threads(build):
    uwsgi = ["uwsgi", "--plugin=python3"] if build == "debian" else [installed(build) / "bin/uwsgi"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        mounts = [f"--mount=/{name}={HOSTS}" for name in "ab"]
        options = "--threads=2", "--manage-script-name", "-L", f"--http-socket=fd://{descriptor}"
        with Running(*uwsgi, *options, *mounts, pass_fds=[descriptor]) as server:
            ask(port, "/a")
            with recording("-p", server.pid, rate=999) as recorded, ThreadPoolExecutor(2) as pool:
                list(pool.map(ask, [port] * 48, ["/a", "/a", "/b", "/b"] * 12))
                time.sleep(0.05)
                recorded.tidprof.process.send_signal(signal.SIGINT)

    assert len({thread.tid for thread, _ in recorded.profile.stacks}) == 2
    assert_share(recorded.lines, lambda line: python_chain(line) == "application spin", 0.95)
    assert_share(recorded.lines, lambda line: UNKNOWN not in python_chain(line), 0.995)
