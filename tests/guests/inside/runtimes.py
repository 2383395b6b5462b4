"""The known chains of node and the JVM with no flags, and node's by its perf map and jitdump."""

import signal
from pathlib import Path

import pytest

from tests.guests.inside.layout import CLASSES, NODE_ROOT
from tests.guests.inside.programs import SORTING
from tests.live import test_full_names, test_hotspot, test_jit_runtimes, test_v8
from tests.live.recording import assert_share, count, recording
from tests.live.running import Running
from tests.live.workloads import WORKLOADS, build
from tidprof.kernel.loading.compiler import CARRIED_DIRECTORY


def record(command, *options, chooser="-p", rate=299):
    """For a workload that prints "ready", works once it reads a line, prints JSON and stays."""
    with Running(*command, cwd="/tmp") as workload:
        workload.await_line("ready")
        with recording(chooser, workload.pid, "--no-source", *options, rate=rate) as recorded:
            workload.send()
            workload.await_json()
            recorded.tidprof.process.send_signal(signal.SIGINT)
    return recorded


def test_the_guests_own_bcc_compiles_programs_that_work():
    """The other tests use those that the host compiled."""
    busy = ("sh", "-c", "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done")
    carried = CARRIED_DIRECTORY.rename(CARRIED_DIRECTORY.with_name("set-aside"))
    try:
        with recording("--no-source", "--", *busy, rate=299) as recorded:
            pass
    finally:
        carried.rename(CARRIED_DIRECTORY)

    assert_share(recorded.lines, lambda x: not x.cut and x.holds("__libc_start_main"), 0.98)


def node_command(*arguments):
    scripts = WORKLOADS / "node"
    mounts = "".join(f"mount --rbind {path} {NODE_ROOT}{path}; " for path in ("/proc", "/dev"))
    start = f'{mounts} cp {scripts}/* {NODE_ROOT}; exec chroot {NODE_ROOT} node "$@"'
    for directory in ("proc", "dev", "tmp"):
        Path(NODE_ROOT, directory).mkdir(exist_ok=True)
    return ["unshare", "--mount", "sh", "-c", start, "sh", *arguments]


def record_node(*flags, options=()):
    """node stays when it is done, since the agent may not have read all its functions by then."""
    command = node_command(*flags, "-r", "/stay.js", "/chain.js", 9)
    return record(command, *options, chooser="-t", rate=99)


def test_node_without_flags():
    recorded = record_node()

    test_v8.assert_chain(recorded)
    assert_share(recorded.lines, lambda line: not line.cut, 0.98)


@pytest.mark.parametrize("switch", ["--perf-basic-prof", "--perf-prof"])
def test_node_by_what_it_publishes(switch):
    flags = (switch, "--interpreted-frames-native-stack", "--no-turbo-inlining")
    lines = record_node(*flags, options=["--no-runtimes"]).lines

    chain = test_jit_runtimes.generated("top", "middle", "compare", "tiny")
    test_jit_runtimes.assert_no_caller_lost(lines, *chain)
    test_jit_runtimes.assert_whole_and_named(lines, "_start", *chain[:2])
    assert count(lines, lambda line: line.holds(*chain)) > 0


def java(*arguments):
    program = test_hotspot.jdk_tool(17, "java")
    return record([program, "-cp", CLASSES, *arguments]).of_thread("busy")


def test_java_through_a_native_callback():
    test_hotspot.assert_true_sorting(java("Sorting", build(*SORTING), 3))


def test_java_prologues_stubs_and_adapters():
    test_hotspot.assert_true_calls(java(*test_hotspot.CALLS_FLAGS["mixed"], "Calls", 4))


@pytest.mark.parametrize("runtime", ["java", "node"])
def test_threads_by_their_full_names(runtime):
    java = [test_hotspot.jdk_tool(17, "java"), "-cp", CLASSES, "Named"]
    command = java if runtime == "java" else node_command("/named.js")
    recorded = record([*command, "steady", 8], "--thread", test_full_names.ORDERS, rate=49)

    assert test_full_names.names_in(recorded) == test_full_names.ORDERS_THREADS
