"""`tidprof dump --tasks`, beside what asyncio and Go say of themselves."""

import json
import os
import re
import subprocess

import pytest

from tests.live.recording import recording
from tests.live.running import Running, run_tidprof
from tests.live.test_cpython import python
from tests.live.test_toolchains import go_command
from tests.live.tools import CACHE, needing
from tests.live.workloads import WORKLOADS

SUSPENDED = WORKLOADS / "python/suspended.py"
rest = pytest.mark.tier("rest")


def dump_tasks(pid, except_in=None):
    """By name: what each awaits, and its frames from the outermost."""
    tidprof = run_tidprof("dump", "--tasks", "--json", "-p", pid)
    assert tidprof.status == 0, tidprof.stderr
    groups = json.loads(tidprof.stdout)["suspended"]
    return {
        task["name"]: (task["awaits"], [[f["function"], f["line"]] for f in group["frames"][::-1]])
        for group in groups
        for task in group["tasks"]
        if except_in not in (frame["function"] for frame in group["frames"])
    }


def assert_asyncio_tasks(version, *arguments):
    with Running(python(version), SUSPENDED, *arguments) as workload:
        theirs = workload.await_json()
        # Tasks in C and in Python are numbered apart, so the main one may have a namesake.
        ours = dump_tasks(workload.pid, except_in="main")
    # asyncio itself does not see into an asynchronous generator.
    assert [name for name, _ in ours["stream"][1]] == ["stream", "rows", "Event.wait"]
    del ours["stream"][1][1:]
    assert {name: ours[name][1] for name in theirs} == theirs
    assert [ours[name][0] for name in ("query-5", "caller", "gatherer")] == [
        "Future",
        "task query-0",
        "gather of query-1, query-2",
    ]
    assert "done" not in ours


def test_asyncio_tasks_as_asyncio_sees_them():
    assert_asyncio_tasks("3.11")


@rest
@pytest.mark.parametrize("implementation", ["c", "python"])
@pytest.mark.parametrize("version", [needing(f"python-3.{n}", f"3.{n}") for n in range(12, 16)])
def test_asyncio_tasks_of_each_version(version, implementation):
    assert_asyncio_tasks(version, implementation)


@rest
def test_the_text_and_the_notes_that_lead_to_it():
    with Running(python("3.11"), SUSPENDED) as workload:
        workload.await_json()
        plain, full = (run_tidprof("dump", "-p", workload.pid, *more) for more in ([], ["--tasks"]))
        with recording("-p", workload.pid, "--mode", "wall", "-d", 0.5) as recorded:
            pass
    assert re.search(r"query-7: awaits Future\nand 4 more\n    Lock.acquire \(", full.stdout)
    assert "query" not in plain.stdout
    hints = ["dump --tasks" in each.stderr for each in (plain, recorded.tidprof, full)]
    assert hints == [True, True, False]


@rest
@pytest.mark.needs("python-3.10")
def test_an_older_python_is_named_as_the_cause():
    with Running(python("3.10"), "-uc", "print('ready'); input()") as workload:
        workload.await_line("ready")
        tidprof = run_tidprof("dump", "--tasks", "-p", workload.pid)
    assert "tasks of CPython 3.10 cannot be read" in tidprof.stderr


@pytest.mark.parametrize(
    ("version", "flags"),
    [
        ("debian", ["-ldflags=-s -w"]),
        pytest.param("latest", [], marks=[rest, pytest.mark.needs("go")]),
        pytest.param(
            "latest", ["-ldflags=-s -w", "-buildmode=pie"], marks=[rest, pytest.mark.needs("go")]
        ),
    ],
)
def test_goroutines_as_go_sees_them(version, flags, tmp_path):
    build = [go_command(version), "build", "-buildvcs=false", *flags, "-o", tmp_path, "./suspended"]
    subprocess.run(
        build, cwd=WORKLOADS / "go", env=os.environ | {"GOCACHE": str(CACHE / "go")}, check=True
    )
    with Running(tmp_path / "suspended") as workload:
        workload.await_line("ready")
        ours = dump_tasks(workload.pid)
    _, _, others = workload.stdout.partition("\n\n")
    waiting = re.findall(r"^(goroutine \d+) \[(.*?)\]:\n(.*?)^created by", others, re.M | re.S)
    assert len(waiting) == 15
    for name, reason, text in waiting:
        awaits, frames = ours[name]
        places = re.findall(r"^(\S+)\(.*\n.*:(\d+)", text, re.M)[::-1]
        # Go leaves out its runtime's frames, and the wrapper that a go statement makes.
        own = [(f, str(line)) for f, line in frames if re.match(r"main\.(?!main\.)", f)]
        assert (awaits, own) == (reason, [each for each in places if each[0].startswith("main.")])
        assert frames[0][0] == "runtime.goexit"
