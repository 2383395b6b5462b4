"""The known chains of node and the JVM with no flags, and node's by its perf map and jitdump."""

from pathlib import Path

import pytest

from tests.guests.guest import CLASSES, NODE_ROOT
from tests.guests.inside.pacing import record_paced
from tests.guests.inside.programs import SORTING
from tests.live import test_hotspot, test_jit_runtimes, test_v8
from tests.live.recording import assert_share, count
from tests.live.workloads import WORKLOADS, build


def record_node(*flags, options=()):
    """node stays when it is done, since the agent may not have read all its functions by then."""
    scripts = WORKLOADS / "node"
    mounts = "".join(f"mount --rbind {path} {NODE_ROOT}{path}; " for path in ("/proc", "/dev"))
    start = f'{mounts} cp {scripts}/* {NODE_ROOT}; exec chroot {NODE_ROOT} node "$@"'
    for directory in ("proc", "dev", "tmp"):
        Path(NODE_ROOT, directory).mkdir(exist_ok=True)
    command = ["unshare", "--mount", "sh", "-c", start, "sh", *flags, "-r", "/stay.js", "/chain.js"]
    return record_paced([*command, 9], *options, chooser="-t", rate=39)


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
    return record_paced([program, "-cp", CLASSES, *arguments]).of_thread("busy")


def test_java_through_a_native_callback():
    # Emulation slows calls far more than loops. This keeps the true time in the comparator.
    busy = java("-Dlaps=2000000", "-Dcount=4", "Sorting", build(*SORTING), 9)

    assert_share(busy, test_hotspot.is_whole_with(*test_hotspot.CHAIN), 0.95)


def test_java_prologues_stubs_and_adapters():
    test_hotspot.assert_true_calls(java(*test_hotspot.CALLS_FLAGS["mixed"], "Calls", 4))
