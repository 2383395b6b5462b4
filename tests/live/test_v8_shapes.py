"""WebAssembly, asm.js and regular expressions in V8, and the programs that embed it."""

import functools

import pytest

from tests.live import javascript
from tests.live.browsers import chromium
from tests.live.javascript import DIRECTORY, main_thread, of_shape
from tests.live.recording import (
    assert_share,
    count,
    record_cpu_seconds,
    record_while_held_up,
    recording,
)
from tests.live.running import Running, run_tidprof
from tests.live.scripts import record_until_done, stacks_of
from tests.live.test_dump import dump
from tests.live.test_v8 import DEBIANS_18, node_command
from tests.live.tools import in_the_full_tier, needing, tool
from tests.live.workloads import WORKLOADS
from tidprof.profile.model import UNKNOWN_JIT_FRAME

pytestmark = pytest.mark.xdist_group("v8 shapes")

NODES = [
    DEBIANS_18,
    "static-node-20",
    *(needing(f"node-{version}") for version in (22, 24, 26)),
]
STEADY = ("callback", "wasm", "asm", "pattern")
MAP_FLAGS = "--perf-basic-prof,--interpreted-frames-native-stack"
PAGE = f"{(DIRECTORY / 'page.html').as_uri()}#callback,wasm,pattern"


def command(node, *flags):
    return [*node_command(node), "--expose-gc", *flags, DIRECTORY / "node.mjs"]


def record(node, seconds, *shapes, flags=(), rate=999):
    return main_thread(record_until_done([*command(node, *flags), seconds, *shapes], rate=rate))


@functools.cache
def record_steady(node):
    return record(node, 0.8, *STEADY)


def assert_patterns_are_marked(stacks):
    def is_marked(stack):
        own = [frame.function for frame in stack.frames if frame.is_of_language]
        return own[-2] == "pattern" and own[-1].startswith("(regular expression)")

    assert_share(of_shape(stacks, "pattern"), is_marked, 0.97)


@pytest.mark.parametrize("node", NODES)
def test_known_chains(node):
    javascript.assert_known_chains(record_steady(node), STEADY)


@pytest.mark.parametrize("node", NODES)
@pytest.mark.parametrize("shape", ["wasm", "asm"])
def test_modules_by_function(node, shape):
    javascript.assert_three_to_one(of_shape(record_steady(node), shape))


@pytest.mark.parametrize("node", NODES)
def test_a_function_that_is_first_seen_before_it_is_compiled_has_its_name(node):
    late = [*node_command(node), WORKLOADS / "node" / "compiled_late.js"]
    stacks = main_thread(record_until_done(late))
    named = {f.function for x in stacks for f in x.frames if f.function.startswith("late_")}

    assert len(named) == 20
    assert_share(stacks, lambda x: UNKNOWN_JIT_FRAME not in x.frames, 0.97)


@pytest.mark.parametrize("node", NODES)
def test_regular_expressions_are_marked(node):
    assert_patterns_are_marked(record_steady(node))


@pytest.mark.parametrize("node", NODES)
@pytest.mark.parametrize(
    ("flag", "tier"), [("--liftoff-only", "liftoff"), ("--no-liftoff", "turbofan")]
)
def test_the_tier_of_webassembly(node, flag, tier):
    stacks = record(node, 0.3, "wasm", flags=[flag])

    assert {f.tier for stack in stacks for f in stack.frames if f.function == "heavy"} == {tier}


@pytest.mark.parametrize("node", NODES[3:])
def test_inlined_webassembly(node):
    """The flag has it optimised sooner."""
    stacks = of_shape(record(node, 1, "relayed", flags=["--wasm-tiering-budget=9999"]), "relayed")
    inlined = [x for x in stacks if any(f.inlined and f.function == "split" for f in x.frames)]

    javascript.assert_known_chains(stacks, ["relayed"])
    assert_share(stacks, lambda x: x.names[-2:] in (("split", "heavy"), ("split", "light")), 0.95)
    assert count(inlined) > 100


@pytest.mark.parametrize("node", NODES)
def test_no_impossible_chain_among_discarded_modules(node):
    """One that goes before the agent has looked has no names."""
    stacks = record(node, 2, "churn", rate=1999)
    named = {
        f.function for stack in stacks for f in stack.frames if f.function.startswith("split_")
    }

    javascript.assert_possible(stacks, ["churn", "wasm"])
    assert len(named) >= 5


@pytest.mark.parametrize("node", NODES[-1:])
def test_no_impossible_chain_when_code_is_read_long_after_it_ran(node):
    churn = *command(node), 4, "churn"
    recorded = record_while_held_up(churn, pauses=50, running=0.02, stopped=0.06)
    stacks = main_thread(recorded)

    javascript.assert_possible(stacks, ["churn", "wasm"])
    assert count(stacks, lambda stack: "reply" in stack.names) > 200


@pytest.mark.parametrize("node", NODES)
def test_a_blocked_thread_in_a_dump_and_in_wall_mode(node):
    with Running(*command(node), 0.3, "wasm") as workload:
        workload.send()
        workload.await_json()
        (dumped,) = dump("-t", workload.pid, "--hide-native").values()
        with recording("-t", workload.pid, "--mode", "wall", "-d", 0.3) as recorded:
            pass
    chain = ("run", "wasm", "call_out", "back")
    functions = [frame["function"] for frame in reversed(dumped["frames"])]

    assert [name for name in functions if name in chain] == list(chain)
    assert {stack.names for stack in main_thread(recorded)} == {chain}


def assert_named_by_a_map(stacks):
    """A map has no inlined functions, and `tiny` and `middle` soon are."""
    frames = {frame for stack in stacks for frame in stack.frames if frame.is_of_language}
    weighs = {frame for frame in frames if frame.function == "weigh"}
    in_split = [stack for stack in of_shape(stacks, "wasm") if "split" in stack.names]

    assert_share(stacks, lambda x: not x.cut and x.names[:1] == ("run",), 0.97)
    assert_share(of_shape(stacks, "callback"), lambda x: "weigh" in x.names, 0.9)
    assert_share(in_split, lambda x: x.names[-1] in ("heavy", "light"), 0.97)
    assert_patterns_are_marked(stacks)
    assert not [frame for frame in frames if frame.function.startswith(("JS:", "Stub:", "RegExp"))]
    assert {(f.file.rpartition("/")[2], f.start_line) for f in weighs} == {("shapes.js", 10)}
    assert "turbofan" in {frame.tier for frame in weighs}


@pytest.mark.needs("deno")
def test_deno_with_its_map(tmp_path):
    deno = tool("deno", "../@deno/linux-x64-glibc/deno")
    words = deno, "run", "-A", f"--v8-flags={MAP_FLAGS}", DIRECTORY / "node.mjs", 1
    recorded = record_until_done([*words, "callback", "wasm", "pattern"], cwd=tmp_path)

    assert_named_by_a_map(main_thread(recorded))


@pytest.mark.parametrize("flag", [in_the_full_tier(f"--js-flags={MAP_FLAGS}")])
def test_one_renderer_of_chromium_with_its_map(flag):
    with chromium(PAGE, flag) as browser:
        recorded = record_cpu_seconds(browser.page_pid, 3, "-t", browser.page_pid)

    assert_named_by_a_map(main_thread(recorded))
    assert all(stack.is_main for stack in stacks_of(recorded))
    assert not recorded.summary["notes"]


@pytest.mark.parametrize("flag", [in_the_full_tier(f"--js-flags={MAP_FLAGS}")])
def test_doctor_gives_chromiums_flag(flag):
    with chromium(PAGE) as browser:
        doctor = run_tidprof("doctor", "-p", browser.page_pid).stdout

    assert "Chromium" in doctor.partition("runtime")[2].splitlines()[0]
    assert f"--no-sandbox {flag}" in " ".join(doctor.split())
