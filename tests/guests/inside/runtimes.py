"""The known chains of node and the JVM with no flags, and node's by its perf map and jitdump."""

import signal
from pathlib import Path

import pytest

from tests.guests.guest import CLASSES, NODE_ROOT
from tests.guests.inside.programs import SORTING
from tests.live import test_hotspot, test_jit_runtimes, test_v8
from tests.live.recording import assert_share, count, recording
from tests.live.running import Running
from tests.live.workloads import WORKLOADS, build


def record(command, *options, chooser="-p", rate=99):
    with Running(*command, cwd="/tmp") as workload:
        workload.await_line("ready")
        with recording(chooser, workload.pid, "--no-source", *options, rate=rate) as recorded:
            workload.send()
            recorded.truth = workload.await_json()
            recorded.tidprof.process.send_signal(signal.SIGINT)
    return recorded


def record_node(*flags, options=()):
    """Emulated, the agent takes long to learn so much code. So the rate is low, and node stays."""
    scripts = WORKLOADS / "node"
    mounts = "".join(f"mount --rbind {path} {NODE_ROOT}{path}; " for path in ("/proc", "/dev"))
    start = f'{mounts} cp {scripts}/* {NODE_ROOT}; exec chroot {NODE_ROOT} node "$@"'
    for directory in ("proc", "dev", "tmp"):
        Path(NODE_ROOT, directory).mkdir(exist_ok=True)
    command = ["unshare", "--mount", "sh", "-c", start, "sh", *flags, "-r", "/stay.js", "/chain.js"]
    return record([*command, 14], *options, chooser="-t", rate=29)


def test_node_without_flags():
    recorded = record_node()

    test_v8.assert_chain(recorded)
    assert_share(recorded.lines, lambda line: not line.cut, 0.95)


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


@pytest.mark.parametrize("flags", [(), ("-Xint",)], ids=["no_flags", "interpreted"])
def test_java_through_a_native_callback(flags):
    busy = java(*flags, "Sorting", build(*SORTING), 5)

    assert_share(busy, test_hotspot.is_whole_with(*test_hotspot.CHAIN), 0.95)


@pytest.mark.parametrize("flags", test_hotspot.CALLS_FLAGS.values(), ids=test_hotspot.CALLS_FLAGS)
def test_java_prologues_stubs_and_adapters(flags):
    test_hotspot.assert_true_calls(java(*flags, "Calls", 6))
