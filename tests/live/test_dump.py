"""`tidprof dump`, beside the tools that stop the target to take theirs."""

import contextlib
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live.named_threads import command
from tests.live.running import Running, run_tidprof
from tests.live.test_hotspot import OLD_VERSIONS, VERSIONS, jdk_tool
from tests.live.test_thread_selection import block_all_signals, status_of
from tests.live.tools import needing
from tests.live.workloads import WORKLOADS, build

TRANSFERS = ("transfer-from-savings", "transfer-from-current")


@contextlib.contextmanager
def deadlocked(runtime, **options):
    with Running(*command(runtime, "deadlock", 0), **options) as workload:
        workload.await_line("ready")
        workload.send()
        workload.await_json()
        yield workload


def dump(*arguments):
    """Each thread's stack, by its name."""
    tidprof = run_tidprof("dump", "--json", *arguments)
    assert tidprof.status == 0, tidprof.stderr
    stacks = json.loads(tidprof.stdout)["stacks"]
    return {thread["thread"]: stack for stack in stacks for thread in stack["threads"]}


def functions(stack):
    return [frame["function"] for frame in stack["frames"]]


@pytest.mark.parametrize(
    "runtime", ["python-3.11", *(needing(f"python-3.{n}") for n in (8, 9, 10, 13, 15))]
)
def test_a_deadlock_in_python_as_py_spy_sees_it(runtime):
    with deadlocked(runtime) as workload:
        ours = dump("-p", workload.pid, "--hide-native")
        py_spy = [Path(sys.executable).with_name("py-spy"), "dump", "--json", "--full-filenames"]
        theirs = json.loads(subprocess.check_output([*py_spy, "--pid", str(workload.pid)]))

    theirs = {thread["thread_name"]: thread["frames"] for thread in theirs}
    assert ours.keys() == theirs.keys() == {*TRANSFERS, "MainThread", "busy"}
    for name in (*TRANSFERS, "MainThread"):
        assert ours[name]["state"] == "sleeping"
        assert [
            (frame["function"].rpartition(".")[2], frame["file"], frame["line"])
            for frame in ours[name]["frames"]
        ] == [(f["name"].rpartition(".")[2], f["filename"], f["line"]) for f in theirs[name]]
    assert ours["busy"]["state"] in ("running", "waiting_for_cpu")
    assert "repeat" in functions(ours["busy"])


@pytest.mark.parametrize("version", [*OLD_VERSIONS, *VERSIONS])
def test_a_deadlock_in_java_as_jstack_sees_it(version):
    with deadlocked(f"jdk-{version}") as workload:
        # Up to JDK 23, a thread that waits for a monitor wakes now and then to try it again.
        dumps = (dump("-p", workload.pid, "--hide-native") for _ in range(5))
        ours = next(each for each in dumps if {each[n]["state"] for n in TRANSFERS} == {"sleeping"})
        jstack = [jdk_tool(version, "jstack"), str(workload.pid)]
        text = subprocess.check_output(jstack, text=True).partition("Found one Java-level")[0]

    theirs = dict(re.findall(r'^"(.*?)" #\d+(.*?)\n\n', text, re.M | re.S))
    # jstack itself starts the listener, and compiler threads come and go.
    assert {n for n in theirs.keys() - ours.keys() if "Compiler" not in n} == {"Attach Listener"}
    for name in TRANSFERS:
        places = [(f["function"].partition("(")[0], str(f["line"])) for f in ours[name]["frames"]]
        expected = re.findall(r"at (\S+)\(.*:(\d+)\)", theirs[name])
        assert expected[0][0] == "Named.transfer"
        assert [place for place in places if place[1] != "0"] == expected
    assert any(name.startswith("Named.orders") for name in functions(ours["busy"]))


def test_a_name_that_only_the_heap_has_is_read_between_long_collections():
    """The kernel calls DestroyJavaVM `java`. Checking the heap makes collections last."""
    checks = "-XX:+UnlockDiagnosticVMOptions -XX:+VerifyBeforeGC -XX:+VerifyAfterGC"
    with deadlocked(f"jdk-17 -XX:+UseSerialGC -Xmn384k {checks}") as workload:
        for _ in range(3):
            assert "DestroyJavaVM" in dump("-p", workload.pid)
            assert "DestroyJavaVM" in run_tidprof("threads", "-p", workload.pid).stdout


def test_stacks_that_a_collection_spoils_are_taken_again_however_late_that_is_known():
    """As on a loaded host, a periodic sweep comes before the first stacks are handed out."""
    late_agent = (
        "import sys; from tidprof.pipeline import pipeline; pipeline._IN_FLIGHT_NS = 700_000_000;"
        "from tidprof.cli.main import main; sys.exit(main())"
    )
    with deadlocked("jdk-17 -XX:+UseSerialGC -Xmn512k") as workload:
        arguments = "dump", "--json", "-p", str(workload.pid), "--thread", "transfer-*"
        output = subprocess.check_output([sys.executable, "-c", late_agent, *arguments])

    stacks = json.loads(output)["stacks"]
    assert sorted(each["thread"] for s in stacks for each in s["threads"]) == sorted(TRANSFERS)
    assert all(any(name.startswith("Named.transfer") for name in functions(s)) for s in stacks)


def test_equal_stacks_are_shown_once_with_their_names_and_the_line_being_run():
    with deadlocked("python-3.11") as workload:
        target = "-p", workload.pid, "--thread", "transfer-*"
        plain, whole = run_tidprof("dump", *target), run_tidprof("dump", *target, "--all-frames")
        without_kernel = run_tidprof("dump", *target, "--hide-kernel")

    script = WORKLOADS / "python/named.py"
    line = 1 + script.read_text().splitlines().index("        second.acquire()")
    assert plain.stdout.startswith(f"Process {workload.pid}: python3 named.py, 2 threads\n")
    assert re.findall(r"^(\S+) \(tid \d+\): sleeping$", plain.stdout, re.M) == list(TRANSFERS)
    assert plain.stdout.count(f"    transfer ({script}:{line})\n") == 1
    assert "--all-frames" in plain.stdout
    assert ["_PyEval_EvalFrameDefault" in each.stdout for each in (plain, whole)] == [False, True]
    assert ["(kernel)" in each.stdout for each in (plain, without_kernel)] == [True, False]


def test_nodes_workers():
    with Running(*command("static-node-20", "steady", 60)) as workload:
        workload.await_line("ready")
        asleep = dump("-p", workload.pid, "--thread", "MainThread", "--hide-native")
        workload.send()
        run_tidprof("threads", "-p", workload.pid, "-d", 1.5)  # by when the workers have started
        busy = dump("-p", workload.pid, "--thread", "kafka-consumer-payments-1", "--hide-native")

    script = WORKLOADS / "node/named.js"
    main = next(frame for frame in asleep["MainThread"]["frames"] if frame["function"] == "main")
    assert "readSync" in script.read_text().splitlines()[main["line"] - 1]
    assert str(script) in {f["file"] for f in busy["kafka-consumer-payments-1"]["frames"]}


def test_native_threads_are_not_stopped_or_signalled():
    with Running(build("threads.c", "-g"), "steady", 60, preexec_fn=block_all_signals) as workload:
        workload.await_line("ready")
        workload.send()
        stacks = dump("-p", workload.pid)
        idle = stacks["idle"]["threads"][0]["tid"]
        before = status_of(idle)
        dump("-p", workload.pid)
        after = status_of(idle)
        workload.process.send_signal(signal.SIGSTOP)
        stopped = dump("-p", workload.pid)

    assert stacks.keys() == {"threads", "idle", "bystander", "worker-1", "worker-2"}
    assert not any(stack["cut"] for stack in (*stacks.values(), *stopped.values()))
    assert stacks["idle"]["state"] == "sleeping"
    assert stacks["worker-1"]["state"] in ("running", "waiting_for_cpu")
    assert any(f["file"].endswith("threads.c") and f["line"] for f in stacks["worker-1"]["frames"])
    assert int(after["SigPnd"], 16) == int(after["ShdPnd"], 16) == 0
    assert after["voluntary_ctxt_switches"] == before["voluntary_ctxt_switches"]
    assert {stack["state"] for stack in stopped.values()} == {"stopped"}


def test_a_pattern_that_chooses_nothing_lists_the_names():
    with deadlocked("python-3.11") as workload:
        tidprof = run_tidprof("dump", "-p", workload.pid, "--thread", "transfer")

    assert (tidprof.status, tidprof.stdout) == (1, "")
    assert "'transfer-from-current', 'transfer-from-savings'" in tidprof.stderr
